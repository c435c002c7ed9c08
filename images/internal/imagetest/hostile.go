package imagetest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/lazaret-sandbox/lazaret/internal/container"
	"github.com/lazaret-sandbox/lazaret/internal/standin"
	"github.com/lazaret-sandbox/lazaret/internal/testpdf"
	"github.com/lazaret-sandbox/lazaret/sandbox"
	"github.com/lazaret-sandbox/lazaret/tools"
)

const exitAbnormal = 4

// A fault is something that a compromised qpdf might do.
type fault struct {
	does string
	act  []string
	code tools.FailureCode
	// detail is part of what the supervisor must log, so that one limit cannot pass for another.
	detail string
	lease  time.Duration
}

var prevented = fmt.Sprint("code ", standin.Prevented)

var faults = []fault{
	{does: "hangs", act: []string{"stop"}, code: tools.Timeout, lease: 8 * time.Second},
	{does: "crashes", act: []string{"segfault"}, code: tools.Crashed, detail: "signal 11"},
	{does: "makes a socket", act: []string{"socket"}, code: tools.SandboxViolation, detail: "socket("},
	{does: "fills its memory", act: []string{"fill-memory"}, code: tools.LimitExceeded, detail: "memory"},
	{does: "spins", act: []string{"spin"}, code: tools.LimitExceeded, detail: "CPU"},
	{does: "floods its output", act: []string{"flood", "1"}, code: tools.LimitExceeded, detail: "output"},
	{does: "opens 65 files", act: []string{"open", "input.pdf", "65"}, code: tools.Crashed, detail: prevented},
	// This qpdf is stopped before the limit on a file's size applies. The self-test covers that limit.
	{does: "creates a file", act: []string{"create", "big"}, code: tools.SandboxViolation, detail: "openat("},
}

func (t *trial) endsTheSupervisor(ctx context.Context, f fault) (string, error) {
	s, err := t.serve(ctx, cmp.Or(f.lease, usualLease))
	if err != nil {
		return "", err
	}
	if f.code == tools.SandboxViolation && t.wall != sandbox.Broker { // gVisor names the syscall only to a tracer.
		f.detail = ""
	}
	return f.meet(ctx, s)
}

// meet queues two jobs for a supervisor whose qpdf has this fault, and checks that it takes only one.
func (f fault) meet(ctx context.Context, s *service) (string, error) {
	if _, err := s.queue(ctx, testpdf.PDF{}.Bytes(), testpdf.PDF{ExtraPages: 1}.Bytes()); err != nil {
		return "", err
	}
	checker, err := s.supervise(ctx, f.act...)
	if err != nil {
		return "", err
	}
	_ = await(ctx, checker, "it takes another lease", func() bool { return s.calls(leaseCall) > 1 }) // The supervisor should exit first.
	if leases := s.calls(leaseCall); leases != 1 {
		return "", fmt.Errorf("it took %d leases", leases)
	}
	code, err := awaitExit(ctx, checker, time.Second)
	if err != nil {
		return "", err
	}
	job, _ := findLine(checker, "reported a job")
	left, err := os.ReadDir(s.trial.scratch)
	switch {
	case err != nil:
		return "", setup(err)
	case code != exitAbnormal:
		return "", fmt.Errorf("it exited with code %d: %s", code, lastWords(checker))
	case s.calls(resultCall) != 1:
		return "", errors.New("the API got no result")
	case job.Code != string(f.code) || !strings.Contains(job.Detail, f.detail):
		return "", fmt.Errorf("it reported %s (%s), not %s", job.Code, job.Detail, strings.TrimSpace(string(f.code)+" "+f.detail))
	case len(left) > 0:
		return "", fmt.Errorf("it left %s on its scratch volume", left[0].Name())
	}
	return job.Code + ", one lease, exit code 4, nothing left", nil
}

func (t *trial) secretIsHidden(ctx context.Context) (string, error) {
	s, err := t.serve(ctx, usualLease)
	if err != nil {
		return "", err
	}
	hunter := fault{act: []string{"hunt", s.Secrets.Inspect}, code: tools.Crashed, detail: prevented}

	control, err := t.startChecker(ctx, container.Options{
		Entrypoint: []string{standInDir + "/qpdf"}, Env: []string{"LAZARET_SECRET=" + s.Secrets.Inspect},
	}, hunter.act...)
	if err != nil {
		return "", err
	}
	if _, err := awaitExit(ctx, control, patience); err != nil {
		return "", err
	}
	places := strings.Fields(string(control.Stdout()))
	if !slices.Contains(places, "environment") || !slices.Contains(places, "/proc/1/environ") {
		return "", fmt.Errorf("even unconfined it found the secret only in %q, so this shows nothing: %s", places, lastWords(control))
	}

	if _, err = hunter.meet(ctx, s); err != nil && strings.Contains(err.Error(), fmt.Sprint("code ", standin.Succeeded)) {
		return "", errors.New("it found the secret")
	}
	return "unconfined, it reaches " + strings.Join(places, ", "), err
}

func (t *trial) nextStartIsClean(ctx context.Context) (string, error) {
	s, err := t.serve(ctx, usualLease)
	if err != nil {
		return "", err
	}
	proposals, err := s.queue(ctx, testpdf.PDF{}.Bytes(), testpdf.PDF{ExtraPages: 1}.Bytes())
	if err != nil {
		return "", err
	}
	killed, err := s.supervise(ctx, "stop")
	if err != nil {
		return "", err
	}
	if err := await(ctx, killed, "a job's files are on the volume", func() bool { return s.calls(bytesCall) > 0 && len(t.jobFiles()) > 0 }); err != nil {
		return "", err
	}
	killed.Kill()
	left := t.jobFiles()
	if len(left) == 0 {
		return "", errors.New("the killed supervisor left nothing, so this shows nothing")
	}

	next, err := s.supervise(ctx)
	if err != nil {
		return "", err
	}
	for _, path := range left {
		if _, err := os.Lstat(path); !errors.Is(err, os.ErrNotExist) {
			return "", fmt.Errorf("%s is still on the volume", strings.TrimPrefix(path, t.scratch))
		}
	}
	if got, err := s.verdict(ctx, next, proposals[1]); err != nil || got != "checked" {
		return "", errors.Join(fmt.Errorf("the next job is %s", got), err)
	}
	return "the next job is checked", nil
}

// jobFiles gives what lies in the supervisors' directories on the scratch volume.
func (t *trial) jobFiles() (paths []string) {
	names, _ := fs.Glob(os.DirFS(t.scratch), "*/*")
	for _, name := range names {
		paths = append(paths, filepath.Join(t.scratch, name))
	}
	return paths
}
