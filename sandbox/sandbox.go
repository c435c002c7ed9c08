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
// that its profile allows. Under Landlock it can stat any path, and so learn
// names, sizes and times, though not contents. Whatever it writes is untrusted.
package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/lazaret-sandbox/lazaret/profiles"
	"golang.org/x/sys/unix"
)

// A Wall is a way to keep a program from files.
type Wall string

// The two file walls.
const (
	Landlock   Wall = "landlock"
	Namespaces Wall = "namespaces"
)

// DefaultScratch is a tmpfs on most hosts and in most containers.
const DefaultScratch = "/dev/shm"

// Config sets up a [Sandbox]. Its zero value is right for most hosts.
type Config struct {
	// Wall forces one file wall. By default it is Landlock wherever that works.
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

// Open finds a file wall that works here, or fails with a [HostError].
func Open(config Config) (*Sandbox, error) {
	if config.Wall != "" && config.Wall != Landlock && config.Wall != Namespaces {
		return nil, fmt.Errorf("unknown file wall %q: use %s or %s", config.Wall, Landlock, Namespaces)
	}
	s := &Sandbox{wall: Namespaces}
	var noLandlock error
	if config.Wall != Namespaces {
		if s.landlockABI, noLandlock = landlockABI(); noLandlock == nil {
			s.wall = Landlock
		} else if config.Wall == Landlock {
			return nil, &HostError{noLandlock, landlockHint}
		}
	}

	var err error
	// The namespace wall mounts a tmpfs of its own for each run.
	if s.workspace, err = openWorkspace(cmp.Or(config.Scratch, DefaultScratch), s.wall == Landlock); err != nil {
		return nil, &HostError{err, "set --scratch or LAZARET_SCRATCH to a writable directory on a tmpfs"}
	}
	if s.wall == Namespaces {
		if err := s.tryNamespaces(); err != nil {
			hint := namespacesHint
			if noLandlock != nil {
				err, hint = fmt.Errorf("no file wall works here, so nothing runs: %w; %w", noLandlock, err), landlockHint+"; or "+hint
			}
			return nil, &HostError{errors.Join(err, s.Close()), hint}
		}
	}
	return s, nil
}

const (
	landlockHint   = "use Linux 5.13 or later with landlock in its lsm= list, and a seccomp profile that allows the landlock calls"
	namespacesHint = "allow user and mount namespaces; in gVisor, use a 2026 release or later, without --oci-seccomp"
)

// tryNamespaces launches no program: if only the exec fails, every wall went up.
func (s *Sandbox) tryNamespaces() error {
	base, err := profiles.Load("base")
	if err != nil {
		return err
	}
	nothing, err := s.prepare(base, &profiles.Resolved{})
	if err != nil {
		return err
	}
	_, err = nothing.Run(context.Background(), Command{})
	if errors.Is(err, stubError{"execute ", unix.ENOENT}) {
		return nil
	}
	return fmt.Errorf("namespaces are unavailable (%w)", err)
}

// Wall says which file wall is in use.
func (s *Sandbox) Wall() Wall { return s.wall }

// LandlockABI is the kernel's Landlock version, or 0 under the other wall.
func (s *Sandbox) LandlockABI() int { return s.landlockABI }

// Close removes the sandbox's directory, with any inputs still in it.
func (s *Sandbox) Close() error { return s.workspace.close() }
