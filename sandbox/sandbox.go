// Package sandbox runs one program under one profile and says how it ended.
//
// [Open] chooses the file wall, [Sandbox.Prepare] works out once what a program
// may do, and [Program.Run] starts it in a fresh sandbox each time. The program
// is taken to be hostile from its first instruction. If a wall cannot be raised,
// nothing runs.
//
// To review the confinement, read confine in stub.c.
//
// # What it does not protect
//
// The program shares the kernel, and can attack it through the system calls
// that its profile allows. Under Landlock and the broker it can stat any path,
// and so learn names, sizes and times, though not contents. Whatever it writes is untrusted.
package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/lazaret-sandbox/lazaret/profiles"
	"golang.org/x/sys/unix"
)

// A Wall is a way to keep a program from files.
type Wall string

// The file walls.
const (
	Landlock   Wall = "landlock"
	Namespaces Wall = "namespaces"
	Broker     Wall = "broker"
)

// walls are in the order in which they are tried. Each has the hint for a host where it fails.
var walls = []struct {
	Wall
	hint string
}{
	{Landlock, "use Linux 5.13 or later with landlock in its lsm= list, and a seccomp profile that allows the landlock calls"},
	{Namespaces, "allow user and mount namespaces (in gVisor, with --oci-seccomp=false)"},
	{Broker, traceHint + "; in gVisor, use a release of December 2026 or later"},
}

// DefaultScratch is a tmpfs on most hosts and in most containers.
const DefaultScratch = "/dev/shm"

// Config sets up a [Sandbox]. Its zero value is right for most hosts.
type Config struct {
	// Wall forces one file wall. By default it is the first that works of Landlock, namespaces and the broker.
	Wall Wall
	// Scratch is a directory on a tmpfs for inputs and working directories.
	Scratch string
}

// A Sandbox starts confined programs. It is safe for concurrent use.
type Sandbox struct {
	wall        Wall
	landlockABI int
	workspace   *workspace
}

// A HostError says what the host lacks, and what to change.
type HostError struct {
	Err  error
	Hint string
}

func (e *HostError) Error() string { return e.Err.Error() }
func (e *HostError) Unwrap() error { return e.Err }

const scratchHint = "set --scratch or LAZARET_SCRATCH to a writable directory on a tmpfs"

// Open tries the file walls until one works here, or fails with a [HostError].
func Open(config Config) (*Sandbox, error) {
	if !slices.Contains([]Wall{"", Landlock, Namespaces, Broker}, config.Wall) {
		return nil, fmt.Errorf("unknown file wall %q: use %s, %s or %s", config.Wall, Landlock, Namespaces, Broker)
	}
	workspace, err := openWorkspace(cmp.Or(config.Scratch, DefaultScratch))
	if err != nil {
		return nil, &HostError{err, scratchHint}
	}
	var failures, hints []string
	for _, wall := range walls {
		if config.Wall != "" && config.Wall != wall.Wall {
			continue
		}
		s := &Sandbox{wall: wall.Wall, workspace: workspace}
		if err := s.try(); err != nil {
			failures, hints = append(failures, fmt.Sprint(wall.Wall, ": ", err)), append(hints, wall.hint)
			continue
		}
		if s.wall != Namespaces { // That wall mounts a tmpfs of its own for each run.
			if err := workspace.needTmpfs(); err != nil {
				return nil, &HostError{errors.Join(err, s.Close()), scratchHint}
			}
		}
		return s, nil
	}
	summary := "no file wall works here, so nothing runs"
	if config.Wall != "" {
		summary = "the chosen file wall does not work here"
	}
	err = fmt.Errorf("%s: %s", summary, strings.Join(failures, "; "))
	return nil, &HostError{errors.Join(err, workspace.close()), strings.Join(hints, "; or ")}
}

// try launches no program: if only the exec fails, every wall went up.
func (s *Sandbox) try() error {
	if s.wall == Landlock {
		return s.tryLandlock()
	}
	var empty profiles.Profile
	for _, limit := range empty.Limits.ByKey() {
		limit.Max = 64 // Enough for the stub in each unit.
	}
	nothing, err := s.prepare(&empty, &profiles.Resolved{})
	if err != nil {
		return err
	}
	result, err := nothing.Run(context.Background(), Command{})
	if errors.Is(err, stubError{"execute ", unix.ENOENT}) {
		return nil
	}
	return cmp.Or(err, fmt.Errorf("a trial launch %v", result))
}

// Wall says which file wall is in use.
func (s *Sandbox) Wall() Wall { return s.wall }

// LandlockABI is the kernel's Landlock version, or 0 under another wall.
func (s *Sandbox) LandlockABI() int { return s.landlockABI }

// Close removes the sandbox's directory, with any inputs still in it.
func (s *Sandbox) Close() error { return s.workspace.close() }
