package review

import (
	"math"
	"slices"
	"strings"

	"github.com/lazaret-sandbox/lazaret/profiles"
	"golang.org/x/sys/unix"
)

// An OCIProfile is the linux.seccomp of the OCI runtime specification, with the comments that Docker's profiles have.
type OCIProfile struct {
	DefaultAction ociAction `json:"defaultAction"`
	Architectures []string  `json:"architectures"`
	Syscalls      []ociRule `json:"syscalls"`
}

type ociAction string

const (
	ociKill  ociAction = "SCMP_ACT_KILL_PROCESS"
	ociAllow ociAction = "SCMP_ACT_ALLOW"
	ociErrno ociAction = "SCMP_ACT_ERRNO"
)

type ociRule struct {
	Names    []profiles.Syscall `json:"names"`
	Action   ociAction          `json:"action"`
	ErrnoRet *uint              `json:"errnoRet,omitempty"`
	Args     []ociArgument      `json:"args,omitempty"`
	Comment  string             `json:"comment,omitempty"`
}

// With SCMP_CMP_MASKED_EQ, Value is the mask.
type ociArgument struct {
	Index    uint   `json:"index"`
	Value    uint64 `json:"value"`
	ValueTwo uint64 `json:"valueTwo,omitempty"`
	Op       string `json:"op"`
}

// OCI gives the system call rules for a program that is a container's process 1.
func OCI(p *profiles.Profile, arch profiles.Arch) OCIProfile {
	name := map[profiles.Arch]string{profiles.AMD64: "x86_64", profiles.ARM64: "aarch64"}[arch]
	oci := OCIProfile{DefaultAction: ociKill, Architectures: []string{"SCMP_ARCH_" + strings.ToUpper(name)}}
	rules := p.Rules()
	for _, rule := range rules[:len(rules)-1] {
		translated := ociRule{Names: rule.NamesOn(arch), Action: ociAllow, Comment: reasonOf(rule.Reason)}
		if rule.Errno != "" {
			translated.Action, translated.ErrnoRet = ociErrno, new(uint(rule.Errno.Number()))
		}
		for _, c := range rule.When {
			if c.Value == profiles.BlankSelf {
				c.Value = 1
			}
			argument := ociArgument{c.Arg, c.Mask, c.Value, "SCMP_CMP_MASKED_EQ"}
			if c.Mask == math.MaxUint64 { // Readers of JSON that use floats would round that mask.
				argument = ociArgument{c.Arg, c.Value, 0, "SCMP_CMP_EQ"}
			}
			translated.Args = append(translated.Args, argument)
		}
		if len(translated.Names) > 0 {
			oci.Syscalls = append(oci.Syscalls, translated)
		}
	}
	// The format has no order among its rules, so it cannot decline what is left of a call that a rule names.
	declined := slices.DeleteFunc(p.DeclinedOn(arch), func(name profiles.Syscall) bool {
		return slices.ContainsFunc(oci.Syscalls, func(rule ociRule) bool { return slices.Contains(rule.Names, name) })
	})
	if len(declined) > 0 {
		oci.Syscalls = append(oci.Syscalls, ociRule{Names: declined, Action: ociErrno, ErrnoRet: new(uint(unix.ENOSYS)), Comment: "Declined"})
	}
	oci.Syscalls = append(oci.Syscalls, ociRule{
		Names: []profiles.Syscall{"execve"}, Action: ociAllow, Comment: "Wider than in lazaret: a container runtime has no launch key",
	})
	return oci
}
