package container

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"

	_ "github.com/opencontainers/cgroups/devices" // Lets libcontainer restrict devices.
	"github.com/opencontainers/runc/libcontainer"
	_ "github.com/opencontainers/runc/libcontainer/nsenter" // Makes the namespaces before Go starts.
	"github.com/opencontainers/runc/libcontainer/specconv"
	"github.com/opencontainers/runtime-spec/specs-go"
)

// libcontainer sets a container up by running this program again, as "init".
func init() {
	if len(os.Args) == 2 && os.Args[1] == "init" && os.Getenv("_LIBCONTAINER_INITPIPE") != "" {
		libcontainer.Init()
	}
}

// Libcontainer is the library behind runc, which Docker and containerd use by default.
type Libcontainer struct {
	// NoLandlock answers Landlock's calls with ENOSYS, as a kernel without it does.
	NoLandlock bool
}

// Name is "libcontainer" or "no-landlock".
func (r Libcontainer) Name() string {
	if r.NoLandlock {
		return "no-landlock"
	}
	return "libcontainer"
}

func withoutLandlock(profile *specs.LinuxSeccomp) {
	calls := []string{"landlock_create_ruleset", "landlock_add_rule", "landlock_restrict_self"}
	for i, rule := range profile.Syscalls {
		profile.Syscalls[i].Names = slices.DeleteFunc(slices.Clone(rule.Names), func(name string) bool { return slices.Contains(calls, name) })
	}
	profile.Syscalls = append(profile.Syscalls, specs.LinuxSyscall{Names: calls, Action: specs.ActErrno, ErrnoRet: new(uint(syscall.ENOSYS))})
}

type libcontainerProcess struct {
	container *libcontainer.Container
	first     *libcontainer.Process
}

func (r Libcontainer) start(_ context.Context, l launch) (process, error) {
	if r.NoLandlock {
		withoutLandlock(l.spec.Linux.Seccomp)
	}
	config, err := specconv.CreateLibcontainerConfig(&specconv.CreateOpts{CgroupName: l.id, Spec: l.spec})
	if err != nil {
		return nil, err
	}
	container, err := libcontainer.Create(l.dir, l.id, config)
	if err != nil {
		return nil, err
	}
	first := &libcontainer.Process{
		Args: l.spec.Process.Args, Env: l.spec.Process.Env, Cwd: l.spec.Process.Cwd, Init: true,
		UID: int(l.spec.Process.User.UID), GID: int(l.spec.Process.User.GID), Stdout: l.stdout, Stderr: l.stderr,
	}
	if err := container.Run(first); err != nil {
		return nil, errors.Join(err, container.Destroy())
	}
	return libcontainerProcess{container, first}, nil
}

func (p libcontainerProcess) wait() (int, error) {
	state, err := p.first.Wait()
	if state == nil {
		return 0, errors.Join(err, p.container.Destroy())
	}
	if status, _ := state.Sys().(syscall.WaitStatus); status.Signaled() {
		return 128 + int(status.Signal()), p.container.Destroy()
	}
	return state.ExitCode(), p.container.Destroy()
}

func (p libcontainerProcess) signal(signal syscall.Signal) error { return p.container.Signal(signal) }

func (p libcontainerProcess) names(context.Context) (names []string, err error) {
	first, err := p.first.Pid()
	if err != nil {
		return nil, err
	}
	others, err := p.container.Processes()
	if err != nil {
		return nil, err
	}
	for _, pid := range append([]int{first}, slices.DeleteFunc(others, func(pid int) bool { return pid == first })...) {
		name, err := os.ReadFile(fmt.Sprintf("/proc/%d/comm", pid))
		if err != nil {
			return nil, err
		}
		names = append(names, strings.TrimSpace(string(name)))
	}
	return names, nil
}
