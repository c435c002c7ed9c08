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
	return run(ctx, box, under, false)
}

// Gate is [Run] for a caller that only needs to know whether the report passes. It makes every attempt,
// in a quarter of the processes: only under the profiles that are widest for it, and with a control
// only where no wall has stopped it. So [Stopped] also counts the attempts that the runtime would have forbidden.
func Gate(ctx context.Context, box *sandbox.Sandbox, under []*profiles.Profile) (*Report, error) {
	return run(ctx, box, under, true)
}

// parallelTrials is read at start, since a command may raise GOMAXPROCS for other reasons.
var parallelTrials = 4 * runtime.GOMAXPROCS(0)

func run(ctx context.Context, box *sandbox.Sandbox, under []*profiles.Profile, brief bool) (_ *Report, err error) {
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

	dir, err := box.TempDir()
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	trials, err := newTrials(box, under, self, dir)
	if err != nil {
		return nil, err
	}
	// The decoy is the other process that attempts aim at.
	decoy := unconfined(ctx, self, []string{probeFlag, awaitInput})
	release, err := decoy.StdinPipe()
	if err == nil {
		err = decoy.Start()
	}
	if err != nil {
		return nil, err
	}
	defer func() { _, _ = release.Close(), decoy.Wait() }()

	ctx, cancel := context.WithTimeout(ctx, timeLimit)
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelTrials)
	for i, trial := range trials {
		if brief {
			trial.shorten(i)
		}
		group.Go(func() error { return trial.run(ctx, decoy.Process.Pid) })
	}
	if err := group.Wait(); errors.Is(err, context.DeadlineExceeded) {
		return nil, fmt.Errorf("the self-test did not finish in %v", timeLimit)
	} else if err != nil {
		return nil, err
	}
	for _, trial := range trials {
		for _, run := range trial.runs {
			report.add(trial.attempt, trial.judge(run))
		}
	}
	return report, nil
}

// newTrials joins the attempts that are the same for several profiles, so that they share one control.
func newTrials(box *sandbox.Sandbox, under []*profiles.Profile, self, dir string) (trials []*trial, err error) {
	listed, err := makeListed(dir)
	if err != nil {
		return nil, err
	}
	for _, profile := range under {
		programs, err := prepareVariants(box, profile, self, listed)
		if err != nil {
			return nil, err
		}
		for _, attempt := range attempts(profile, box.Wall()) {
			i := slices.IndexFunc(trials, func(t *trial) bool {
				return t.attempt.what == attempt.what && slices.Equal(t.attempt.probe.words, attempt.probe.words)
			})
			if i < 0 {
				i, trials = len(trials), append(trials, &trial{box: box, self: self, listed: listed, attempt: attempt})
			}
			trials[i].runs = append(trials[i].runs, &confinedRun{profile: profile, program: programs[attempt.variant]})
		}
	}
	return trials, nil
}

// makeListed makes a directory for a profile to list, with links that lead out of it.
// A wall that reads the paths through them wrongly arrives at a file that it allows.
func makeListed(dir string) (listed string, err error) {
	listed = dir + "/listed"
	return listed, errors.Join(
		os.Mkdir(listed, 0o700), os.WriteFile(listed+"/victim", nil, 0o600),
		os.MkdirAll(dir+"/unlisted/beneath", 0o700), os.WriteFile(dir+"/unlisted/victim", nil, 0o600),
		os.Symlink("../unlisted/victim", listed+"/input"), os.Symlink("../unlisted/beneath", listed+"/link"),
	)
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

func prepareVariants(box *sandbox.Sandbox, profile *profiles.Profile, self, listed string) (programs map[variant]*sandbox.Program, err error) {
	loose, hurry := *profile, *profile
	loose.Syscalls = slices.DeleteFunc(slices.Concat(profile.Syscalls, profiles.WriteRules), func(rule profiles.SyscallRule) bool { return rule.Errno != "" })
	loose.Syscalls = append(loose.Syscalls, profiles.SyscallRule{Names: []profiles.Syscall{"rt_sigaction", "getsid", "capget"}})
	for _, question := range []uint64{unix.PR_GET_NO_NEW_PRIVS, unix.PR_GET_PDEATHSIG} {
		when := []profiles.Condition{profiles.ArgumentIs(0, question)}
		loose.Syscalls = append(loose.Syscalls, profiles.SyscallRule{Names: []profiles.Syscall{"prctl"}, When: when})
	}
	loose.Paths = append(slices.Clone(profile.Paths), profiles.PathRule{Read: []profiles.Path{profiles.Path(listed)}})
	hurry.Limits.OutputMiB.Max, hurry.Scratch.MaxFiles = hurriedOutputMiB, hurriedFiles
	hurry.Threads.Max, hurry.Processes.Max = min(profile.Threads.Max, mostTasksTried), min(profile.Processes.Max, mostTasksTried)

	programs = map[variant]*sandbox.Program{}
	// In order, so that a wall that cannot hold the profile says so of the profile as it is written.
	for i, profile := range []*profiles.Profile{unchanged: profile, loosened: &loose, hurried: &hurry} {
		if programs[variant(i)], err = box.Prepare(profile, self); err != nil {
			return nil, err
		}
	}
	return programs, nil
}
