package pdf

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/lazaret-sandbox/lazaret/profiles"
	"github.com/lazaret-sandbox/lazaret/sandbox"
	"github.com/lazaret-sandbox/lazaret/tools"
	"golang.org/x/sync/semaphore"
)

// A tool is a program with a built-in profile of the same name.
type tool struct {
	name string
	release
	slots   *semaphore.Weighted
	profile func() (*profiles.Profile, error)
	program func() (*sandbox.Program, error)
	version func() string
}

func newTool(box *sandbox.Sandbox, slots *semaphore.Weighted, name string, from release) *tool {
	t := &tool{name: name, release: from, slots: slots}
	t.version = sync.OnceValue(t.askVersion)
	t.profile = sync.OnceValues(func() (*profiles.Profile, error) { return profiles.Load(name) })
	t.program = sync.OnceValues(func() (*sandbox.Program, error) {
		profile, err := t.profile()
		if err != nil {
			return nil, err
		}
		program, err := box.Prepare(profile, name)
		if err != nil {
			return nil, tools.Fail(tools.ToolUnavailable, fmt.Sprintf("%v: install the %s package", err, t.debianPackage))
		}
		return program, nil
	})
	return t
}

// An invocation is one run of a tool.
type invocation struct {
	inputs []*sandbox.Input
	args   []string
	// needsNoSlot is set by a caller that already holds a slot, and for a run that only prints a version.
	needsNoSlot bool
	// codes are the exit codes with which the tool answers for a file, good or bad.
	codes  []int
	stdout func(untrusted io.Reader)
	// stderr gets each line. It may be nil.
	stderr func(untrusted []byte)
}

// errCarriedOn marks a tool that skipped what it had no memory for, and exited 0.
var errCarriedOn = errors.New("carried on")

// errOutOfCPU marks a tool that met its limit on CPU time.
var errOutOfCPU = errors.New("out of CPU time")

// errOutOfTime tells the end of a file's own time from the caller's deadline.
var errOutOfTime = errors.New("out of time")

// run runs the tool and returns its exit code. Any other ending is a failure. The run is charged to ctx's [clock].
func (t *tool) run(ctx context.Context, call invocation) (code int, err error) {
	program, err := t.program()
	if err != nil {
		return 0, err
	}
	if !call.needsNoSlot {
		if err := t.slots.Acquire(ctx, 1); err != nil {
			return 0, err
		}
		defer t.slots.Release(1)
	}

	own := clockOf(ctx)
	ctx, cancel := context.WithTimeoutCause(ctx, own.left, errOutOfTime)
	defer cancel()
	result, err := tools.Run(ctx, tools.Call{
		Tool: t.name, Program: program, Codes: call.codes, Line: call.stderr,
		Command: sandbox.Command{Args: call.args, Inputs: call.inputs, LinkInputs: true, Stdout: call.stdout},
	})
	switch own.left -= result.Wall; {
	case err == nil:
		return result.Code, nil
	case result.Ending == sandbox.TimedOut && errors.Is(context.Cause(ctx), errOutOfTime):
		return 0, tools.Fail(tools.Timeout, fmt.Sprintf("%s was still running when the file's %v ran out", t.name, rounded(own.allowed)))
	case result.Ending == sandbox.TimedOut && errors.Is(ctx.Err(), context.DeadlineExceeded):
		return 0, tools.Fail(tools.Timeout, t.name+" was still running when the caller's deadline passed")
	case result.Limit == sandbox.CPULimit:
		return 0, errors.Join(err, errOutOfCPU)
	case result.Ending == sandbox.Exited && result.Code == 0 && asFailure(err).Code == tools.LimitExceeded:
		return 0, errors.Join(err, errCarriedOn)
	}
	return 0, err
}

// garbled returns the failure for a tool that claims success, but did not print what it always prints.
func (t *tool) garbled() error {
	return cmp.Or[error](t.tooOld(), tools.Fail(tools.Crashed, t.name+" gave output that could not be read"))
}

func containsAny(line []byte, phrases ...string) bool {
	return slices.ContainsFunc(phrases, func(phrase string) bool { return bytes.Contains(line, []byte(phrase)) })
}

// together runs tasks side by side. The first to fail calls stop, so a task must
// not fail for what is merely the file's fault: the outcome would depend on timing.
func together(stop func(), tasks ...func() error) error {
	errs := make([]error, len(tasks))
	do := func(i int) {
		if errs[i] = tasks[i](); errs[i] != nil {
			stop()
		}
	}
	var running sync.WaitGroup
	for i := 1; i < len(tasks); i++ {
		running.Go(func() { do(i) })
	}
	do(0) // The first task runs here, so that it starts first.
	running.Wait()
	return worst(errs...)
}

// worst returns the error that an operator most needs to hear of, and the first of several that are equally severe.
func worst(errs ...error) error {
	return slices.MaxFunc(errs, func(a, b error) int { return severity(a) - severity(b) })
}

func severity(err error) int {
	if err == nil {
		return 0
	}
	switch code := asFailure(err).Code; {
	case code == tools.SandboxViolation:
		return 5
	case code.Abnormal():
		return 4
	case errors.Is(err, context.Canceled):
		return 2
	case OutcomeOf(code) == Incomplete:
		return 3
	}
	return 1
}

func asFailure(err error) *tools.Failure {
	if known, ok := errors.AsType[*tools.Failure](err); ok {
		return known
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return tools.Fail(tools.Timeout, "the caller's deadline passed while the file was waiting for its turn")
	}
	return tools.Fail(tools.ToolUnavailable, err.Error())
}
