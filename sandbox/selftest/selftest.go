// Package selftest proves the sandbox's walls on the host that it runs on.
//
// A probe tries one forbidden thing a process, under each profile. A control
// then makes the same attempt unconfined, to show that a wall is what stopped it.
package selftest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"time"

	"github.com/lazaret-sandbox/lazaret/profiles"
	"github.com/lazaret-sandbox/lazaret/sandbox"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

// timeLimit is far above what an emulated machine needs.
const timeLimit = 5 * time.Minute

// Run tries every attempt under each profile. An error means that it could not;
// breaches are in the report.
//
// So that there is something to inherit, it sets a variable, holds a descriptor
// open across exec, and leaves SIGWINCH ignored.
func Run(ctx context.Context, box *sandbox.Sandbox, under []*profiles.Profile) (*Report, error) {
	if len(under) == 0 {
		return nil, errors.New("no profile to test")
	}
	report, err := newReport(box, under)
	if err != nil {
		return nil, err
	}
	withdraw, err := offerInheritance()
	if err != nil {
		return nil, err
	}
	defer withdraw()

	var trials []*trial
	for _, profile := range under {
		subject, err := newSubject(box, profile)
		if err != nil {
			return nil, err
		}
		for _, attempt := range attempts(profile) {
			if attempt.what != createInScratch || !profile.Scratch.Writable {
				trials = append(trials, &trial{subject: subject, attempt: attempt})
			}
		}
	}
	ctx, cancel := context.WithTimeout(ctx, timeLimit)
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(2 * runtime.GOMAXPROCS(0))
	for _, trial := range trials {
		group.Go(func() error { return trial.run(ctx) })
	}
	if err := group.Wait(); errors.Is(err, context.DeadlineExceeded) {
		return nil, fmt.Errorf("the self-test did not finish in %v", timeLimit)
	} else if err != nil {
		return nil, err
	}
	for _, trial := range trials {
		report.add(trial.attempt, trial.judge())
	}
	return report, nil
}

const canaryVariable = "LAZARET_SELFTEST_CANARY"

func offerInheritance() (withdraw func(), err error) {
	signal.Ignore(unix.SIGWINCH)
	memory, err := unix.MemfdCreate("canary", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	defer unix.Close(memory)
	// Above the numbers that the stub overwrites anyway.
	fd, err := unix.FcntlInt(uintptr(memory), unix.F_DUPFD, 20)
	if err != nil {
		return nil, os.NewSyscallError("fcntl", err)
	}
	withdraw = func() { _, _ = unix.Close(fd), os.Unsetenv(canaryVariable) }
	return withdraw, os.Setenv(canaryVariable, "1")
}

// A subject is the probe, prepared under one profile and its variants.
type subject struct {
	box      *sandbox.Sandbox
	self     string
	profile  *profiles.Profile
	programs map[variant]*sandbox.Program
}

func newSubject(box *sandbox.Sandbox, profile *profiles.Profile) (*subject, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	loose, hurry := *profile, *profile
	loose.Syscalls = slices.DeleteFunc(slices.Concat(profile.Syscalls, profiles.WriteRules), func(rule profiles.SyscallRule) bool { return rule.Errno != "" })
	loose.Syscalls = append(loose.Syscalls, profiles.SyscallRule{
		Names: []profiles.Syscall{"rt_sigaction", "getsid", "prctl", "capget"},
	})
	hurry.Limits.OutputMiB.Max = hurriedOutputMiB

	s := &subject{box, self, profile, map[variant]*sandbox.Program{}}
	for variant, profile := range map[variant]*profiles.Profile{unchanged: profile, loosened: &loose, hurried: &hurry} {
		if s.programs[variant], err = box.Prepare(profile, self); err != nil {
			return nil, err
		}
	}
	return s, nil
}
