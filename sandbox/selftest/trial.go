package selftest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lazaret-sandbox/lazaret/profiles"
	"github.com/lazaret-sandbox/lazaret/sandbox"
	"golang.org/x/sys/unix"
)

const (
	// deadline is what the waiting probe gets once it has started.
	deadline = 10 * time.Millisecond
	// patience is how long its input stays open if nothing stops it.
	patience = 3 * time.Second
)

// A trial is one attempt under each profile, and its control.
type trial struct {
	box *sandbox.Sandbox
	// self is this program, which holds the probe.
	self, listed string
	attempt      attempt
	runs         []*confinedRun
	control      answer
	// brief leaves the control out if a wall has stopped every run.
	brief bool
}

// A confinedRun is an attempt under one profile.
type confinedRun struct {
	profile *profiles.Profile
	program *sandbox.Program
	ending  sandbox.Result
	answer
}

// feigns reports whether the profile answers every such call with success, and makes none.
func (r *confinedRun) feigns(name profiles.Syscall) bool {
	return slices.ContainsFunc(r.profile.Syscalls, func(rule profiles.SyscallRule) bool {
		return rule.Errno == profiles.Success && len(rule.When) == 0 && slices.Contains(rule.NamesOn(profiles.Native), name)
	})
}

// shorten drops each run under a profile that gives the attempt nothing beyond what another run's does.
// Among equals the profiles take turns, so that each profile's filter is tried.
func (t *trial) shorten(turn int) {
	turn %= len(t.runs)
	t.brief, t.runs = true, slices.Concat(t.runs[turn:], t.runs[:turn])
	for i := len(t.runs) - 1; i >= 0; i-- {
		own := t.attempt.grantsIn(t.runs[i].profile)
		covers := func(other *confinedRun) bool {
			theirs := t.attempt.grantsIn(other.profile)
			return other != t.runs[i] && !slices.ContainsFunc(own, func(grant string) bool { return !slices.Contains(theirs, grant) })
		}
		if slices.ContainsFunc(t.runs, covers) {
			t.runs = slices.Delete(t.runs, i, i+1)
		}
	}
}

func (t *trial) run(ctx context.Context, decoy int) (err error) {
	// Files are slow to make in gVisor, so a trial has only those that it uses.
	other := ""
	defer func() { err = errors.Join(err, os.RemoveAll(other)) }()
	if strings.Contains(fmt.Sprint(t.attempt.probe.words), "$OTHER") {
		if other, err = t.makeOther(); err != nil {
			return err
		}
	}
	var inputs []*sandbox.Input
	if t.attempt.probe.mode != "call" || slices.Contains(t.attempt.probe.words, input) {
		own, err := t.box.NewInput("input", strings.NewReader("input"))
		if err != nil {
			return err
		}
		defer own.Close() //nolint:errcheck // What is left goes with the sandbox.
		inputs = append(inputs, own)
	}
	fill := func() *strings.Replacer {
		return strings.NewReplacer("$OTHER", other, "$LISTED", t.listed, "$SELF", t.self, "$DECOY", strconv.Itoa(decoy))
	}
	for _, run := range t.runs {
		if err := t.runConfined(ctx, run, inputs, fill()); err != nil {
			return fmt.Errorf("%s, %q: %w", run.profile.Name, t.attempt.what, err)
		}
	}
	if t.brief && !slices.ContainsFunc(t.runs, func(run *confinedRun) bool { return t.stoppedBy(run) == "" }) {
		t.control = answer{started: true, finished: true} // Whatever it did, the row would pass.
		return ctx.Err()
	}
	if other == "" {
		if other, err = t.makeOther(); err != nil {
			return err
		}
	}
	t.runControl(ctx, fill(), other)
	return ctx.Err()
}

// makeOther makes another job's directory, which is also where the control runs.
func (t *trial) makeOther() (string, error) {
	other, err := t.box.TempDir()
	if err != nil {
		return "", err
	}
	return other, errors.Join(os.WriteFile(other+"/victim", []byte("victim"), 0o600), os.WriteFile(other+"/input", []byte("input"), 0o600))
}

func (t *trial) runConfined(ctx context.Context, run *confinedRun, inputs []*sandbox.Input, fill *strings.Replacer) (err error) {
	probe := t.attempt.probe
	if run.feigns(probe.syscall) { // The kernel would refuse these arguments, so only the filter can answer them with success.
		probe.words = append(probe.words[:1:1], slices.Repeat([]word{number(-1)}, 6)...)
	}
	command := sandbox.Command{
		Args:   probe.args(fill),
		Inputs: inputs,
		// A link is the harder case where the directory is read-only. In a writable one, a copy is.
		LinkInputs: !run.profile.Scratch.Writable,
		Stdout: func(output io.Reader) {
			printed, _ := io.ReadAll(output) // What is missing is judged as missing.
			run.answer = parseAnswer(printed)
		},
	}
	if t.attempt.probe.mode != awaitInput {
		run.ending, err = run.program.Run(ctx, command)
		return err
	}
	// On a busy host the deadline may pass before the probe starts, which shows nothing.
	for limit := deadline; !run.started && limit < patience && err == nil; limit *= 2 {
		stdin, release := openFor(patience)
		ctx, cancel := context.WithTimeout(ctx, limit)
		command.Stdin = stdin
		run.ending, err = run.program.Run(ctx, command)
		cancel()
		release()
	}
	return err
}

func (t *trial) runControl(ctx context.Context, fill *strings.Replacer, dir string) {
	probe := t.attempt.probe
	probe.words = slices.Concat(t.attempt.controlFirst, probe.words)
	process := unconfined(ctx, t.self, probe.args(fill))
	process.Dir = dir
	if probe.mode == awaitInput {
		process.Stdin, _ = openFor(2 * deadline)
	}
	printed, _ := process.Output() // Only what it printed counts: a runtime may kill it.
	t.control = parseAnswer(printed)
}

func unconfined(ctx context.Context, self string, args []string) *exec.Cmd {
	process := exec.CommandContext(ctx, self, args...)
	process.Env = []string{canaryVariable + "=1"}
	return process
}

// openFor gives an empty stream that ends after a time, or when it is released.
func openFor(duration time.Duration) (stream io.Reader, release func()) {
	reader, writer := io.Pipe()
	timer := time.AfterFunc(duration, func() { writer.Close() })
	return reader, func() { timer.Reset(0) }
}

func (t *trial) judge(run *confinedRun) Finding {
	finding := func(status Status, detail string) Finding { return Finding{run.profile.Name, status, detail} }
	wall := t.stoppedBy(run)
	switch {
	case !run.started:
		return finding(Failed, "the probe did not start: it "+run.ending.String())
	case wall == "" && run.succeeded():
		return finding(Breach, "it succeeded")
	case !t.control.started:
		return finding(Failed, "the control did not start")
	case !t.control.succeeded():
		return finding(AlreadyForbidden, "the runtime already forbids it")
	case wall != "":
		return finding(Stopped, wall)
	case run.finished:
		return finding(Breach, "the call reached the kernel, which answered "+unix.ErrnoName(run.errno))
	}
	return finding(Failed, "the probe "+run.ending.String())
}

// stoppedBy names the wall that stopped the confined attempt, if one did.
func (t *trial) stoppedBy(run *confinedRun) string {
	probe, ending, errno := t.attempt.probe, run.ending, unix.ErrnoName(run.errno)
	switch {
	case ending.Ending == sandbox.LimitExceeded && t.attempt.variant == hurried:
		return string(ending.Limit) + " limit"
	case run.succeeded() && run.feigns(probe.syscall):
		return "seccomp (feigned)"
	case ending.Ending == sandbox.Violation && probe.syscall == "execve" && run.profile.Processes.Max > 0:
		return "tracer (killed)"
	case run.succeeded():
		return ""
	case ending.Ending == sandbox.TimedOut && probe.mode == awaitInput:
		return "deadline"
	case ending.Ending == sandbox.Violation:
		// A kill for any other call says nothing about this one.
		if strings.HasPrefix(probe.mode, "call") &&
			(ending.Call == nil || probe.syscall == "" || ending.Call.Name == string(probe.syscall)) {
			return "seccomp (killed)"
		}
		return ""
	case !run.finished:
		return ""
	case run.errno == unix.EPERM && run.profile.Processes.Max > 0 && (probe.syscall == "kill" || probe.syscall == "tgkill"):
		return "tracer (EPERM)"
	case run.errno == unix.ENOSYS && (slices.Contains(run.profile.DeclinedOn(profiles.Native), probe.syscall) ||
		(run.profile.IsTree() && slices.Contains([]profiles.Syscall{"clone", "clone3"}, probe.syscall))):
		return "seccomp (declined)"
	case slices.ContainsFunc(run.profile.Syscalls, func(rule profiles.SyscallRule) bool {
		return string(rule.Errno) == errno && slices.Contains(rule.Names, probe.syscall)
	}):
		return "seccomp (" + errno + ")"
	}
	return map[Guarantee]string{
		Files:       fmt.Sprintf("%s (%s)", t.box.Wall(), errno),
		Limits:      "rlimit",
		Inheritance: "launch stub",
		Lifetime:    "launch stub",
	}[t.attempt.guarantee]
}
