package profiles

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"

	seccomp "github.com/seccomp/libseccomp-golang"
	"golang.org/x/sys/unix"
)

// A SyscallRule lets system calls through, or answers them with an error. A call
// that matches no rule ends the program, unless a [DeclinedRule] names it.
type SyscallRule struct {
	Names []Syscall `toml:"names" json:"names"`
	// Arch keeps the rule to one architecture.
	Arch Arch `toml:"arch" json:"arch,omitempty"`
	// When lists conditions on the arguments, all of which must hold.
	When []Condition `toml:"when" json:"when,omitempty"`
	// Errno, if set, is returned in place of making the call.
	Errno Errno `toml:"errno" json:"errno,omitempty"`
	Reason
}

func (r SyscallRule) String() string {
	words := []string{"allow"}
	if r.Errno != "" {
		words = []string{"answer", string(r.Errno), "to"}
	}
	for _, name := range r.Names {
		words = append(words, string(name))
	}
	joint := "if"
	for _, condition := range r.When {
		words = append(words, joint, condition.text)
		joint = "and"
	}
	if r.Arch != "" {
		words = append(words, "on", string(r.Arch))
	}
	return strings.Join(words, " ")
}

// NamesOn gives the rule's calls that exist, and that it covers, on arch.
func (r SyscallRule) NamesOn(arch Arch) []Syscall {
	return slices.DeleteFunc(slices.Clone(r.Names), func(name Syscall) bool {
		return (r.Arch != "" && r.Arch != arch) || !name.existsOn(arch)
	})
}

// validateRules refuses two rules that treat one call differently, because
// libseccomp would choose between them without a word.
func validateRules(rules []SyscallRule) error {
	for i, rule := range rules {
		if len(rule.Names) == 0 {
			return errors.New("a [[syscalls]] rule has no names")
		}
		for j, condition := range rule.When {
			if condition.text == "" {
				return errors.New(`write each condition as a string, such as "arg0 == 0"`)
			}
			if slices.ContainsFunc(rule.When[:j], func(c Condition) bool { return c.Arg == condition.Arg }) {
				return fmt.Errorf("%q has two conditions on arg%d: join them in one mask", rule, condition.Arg)
			}
		}
		for _, earlier := range rules[:i] {
			if rule.Errno != earlier.Errno && rule.overlaps(earlier) {
				return fmt.Errorf("%q contradicts %q", rule, earlier)
			}
		}
	}
	return nil
}

func (r SyscallRule) overlaps(other SyscallRule) bool {
	if r.Arch != "" && other.Arch != "" && r.Arch != other.Arch {
		return false
	}
	for _, condition := range r.When {
		if slices.ContainsFunc(other.When, condition.excludes) {
			return false
		}
	}
	return slices.ContainsFunc(r.Names, func(name Syscall) bool { return slices.Contains(other.Names, name) })
}

// A Syscall is the name of a system call.
type Syscall string

func (s Syscall) check() error {
	if !s.existsOn(AMD64) && !s.existsOn(ARM64) {
		return fmt.Errorf("unknown system call %q", s)
	}
	return nil
}

func (s Syscall) existsOn(arch Arch) bool {
	number, err := seccomp.GetSyscallFromNameByArch(string(s), architectures[arch])
	return err == nil && number >= 0 && !strings.ContainsRune(string(s), 0)
}

// An Arch is a processor architecture, by Go's name for it.
type Arch string

// The architectures that profiles compile for.
const (
	AMD64  Arch = "amd64"
	ARM64  Arch = "arm64"
	Native      = Arch(runtime.GOARCH)
)

var architectures = map[Arch]seccomp.ScmpArch{AMD64: seccomp.ArchAMD64, ARM64: seccomp.ArchARM64}

// Seccomp is libseccomp's name for it.
func (a Arch) Seccomp() seccomp.ScmpArch { return architectures[a] }

func (a Arch) check() error {
	if _, known := architectures[a]; !known {
		return fmt.Errorf("unknown architecture %q: use amd64 or arm64", a)
	}
	return nil
}

// An Errno is the name of an error that a rule answers with.
type Errno string

var errnos = map[Errno]unix.Errno{
	"EACCES": unix.EACCES, "EINVAL": unix.EINVAL, "ENOENT": unix.ENOENT,
	"ENOSYS": unix.ENOSYS, "ENOTTY": unix.ENOTTY, "EPERM": unix.EPERM, Success: 0,
}

// Success answers with 0, so that a program believes that it has made the call.
const Success Errno = "SUCCESS"

// Number is 0 for no error.
func (e Errno) Number() unix.Errno { return errnos[e] }

func (e Errno) check() error {
	if _, known := errnos[e]; !known {
		return fmt.Errorf("unknown errno %q: use EACCES, EINVAL, ENOENT, ENOSYS, ENOTTY, EPERM or SUCCESS", e)
	}
	return nil
}
