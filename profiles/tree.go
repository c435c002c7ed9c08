package profiles

import (
	"slices"

	seccomp "github.com/seccomp/libseccomp-golang"
	"golang.org/x/sys/unix"
)

// Processes lets a program start others. Its zero value allows none.
type Processes struct {
	// Max counts the program itself, and the children that have ended but were not yet waited for.
	Max uint32 `toml:"max" json:"max"`
	// Execute lists the programs that may be executed. The program itself is among them only if it is listed.
	Execute []Path `toml:"execute" json:"execute,omitempty"`
	Why     string `toml:"why" json:"why"`
}

// IsTree reports whether the program can have children or counted threads, so that the sandbox has to trace it.
// A [[syscalls]] rule can allow processes too, and one that allows only threads needs no tracer.
func (p *Profile) IsTree() bool {
	isThread := func(c Condition) bool { return c.Arg == 0 && c.Value&unix.CLONE_THREAD != 0 && c.Value != BlankSelf }
	return p.Threads.Max > 0 || slices.ContainsFunc(p.Syscalls, func(rule SyscallRule) bool {
		return rule.Errno == "" && slices.ContainsFunc(rule.Names, func(name Syscall) bool {
			return name == "fork" || name == "vfork" || name == "clone3" || (name == "clone" && !slices.ContainsFunc(rule.When, isThread))
		})
	})
}

// keepInTree goes before the filter of a tree. Whatever its rules allow, no process can then leave its
// tracer with CLONE_UNTRACED or clone3, nor its process group with setsid or setpgid. Those calls get ENOSYS.
func keepInTree(arch Arch) []unix.SockFilter {
	number := func(name string) uint32 {
		found, _ := seccomp.GetSyscallFromNameByArch(name, architectures[arch]) // Both architectures have each of these.
		return uint32(found)
	}
	return []unix.SockFilter{
		load(ArchOffset), skipUnless(unix.BPF_JEQ, auditArchitectures[arch], 8), load(NumberOffset),
		skipIf(unix.BPF_JEQ, number("clone3"), 5), skipIf(unix.BPF_JEQ, number("setsid"), 4), skipIf(unix.BPF_JEQ, number("setpgid"), 3),
		skipUnless(unix.BPF_JEQ, number("clone"), 3), load(ArgsOffset), skipUnless(unix.BPF_JSET, unix.CLONE_UNTRACED, 1), answer(decline),
	}
}
