package review

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/lazaret-sandbox/lazaret/profiles"
	seccomp "github.com/seccomp/libseccomp-golang"
	"golang.org/x/sys/unix"
)

var comparisons = map[uint16]string{unix.BPF_JEQ: "==", unix.BPF_JGT: ">", unix.BPF_JGE: ">=", unix.BPF_JSET: "&"}

// Disassemble lists the filter that is loaded on arch: each instruction's place, its four fields, and what it does.
func Disassemble(p *profiles.Profile, arch profiles.Arch) (string, error) {
	program, err := p.Filter(arch)
	if err != nil {
		return "", err
	}
	var text strings.Builder
	fmt.Fprintf(&text, "%s on %s: %d instructions\n%s\n\n  at  code   jt   jf  k\n", p.Name, arch, len(program), p.Digest())
	// Jumps only go forward, so what A holds at a place is known before it is reached.
	holds := map[int]uint32{}
	for at, i := range program {
		next, meaning := []int{at + 1}, ""
		switch comparison := comparisons[i.Code&^unix.BPF_JMP]; {
		case i.Code == unix.BPF_LD|unix.BPF_W|unix.BPF_ABS:
			holds[at], meaning = i.K, "A = "+fieldName(i.K)
		case i.Code == unix.BPF_ALU|unix.BPF_AND:
			meaning = "A &= " + valueName(i.K, profiles.ArgsOffset, arch)
		case i.Code == unix.BPF_RET:
			next, meaning = nil, actionName(i.K)
		case i.Code == unix.BPF_JMP|unix.BPF_JA:
			next = []int{at + 1 + int(i.K)}
			meaning = fmt.Sprint("go to ", next[0])
		case i.Code&7 == unix.BPF_JMP && comparison != "":
			next = []int{at + 1 + int(i.Jt), at + 1 + int(i.Jf)}
			meaning = fmt.Sprintf("if A %s %s go to %d, else to %d", comparison, valueName(i.K, holds[at], arch), next[0], next[1])
		default:
			return "", fmt.Errorf("instruction %d has the unknown code %#x", at, i.Code)
		}
		for _, to := range next {
			holds[to] = holds[at]
		}
		fmt.Fprintf(&text, "%4d  0x%02x  %3d  %3d  0x%08x  %s\n", at, i.Code, i.Jt, i.Jf, i.K, meaning)
	}
	return text.String(), nil
}

func fieldName(offset uint32) string {
	switch {
	case offset == profiles.NumberOffset:
		return "call"
	case offset == profiles.ArchOffset:
		return "architecture"
	case offset < profiles.ArgsOffset:
		return "instruction pointer"
	}
	return fmt.Sprintf("arg%d.%s", (offset-profiles.ArgsOffset)/8, []string{"low", "high"}[offset%8/4])
}

func valueName(value, field uint32, arch profiles.Arch) string {
	name := blankNames[value]
	if field == profiles.ArchOffset {
		name = map[uint32]string{unix.AUDIT_ARCH_X86_64: "amd64", unix.AUDIT_ARCH_AARCH64: "arm64"}[value]
	} else if field == profiles.NumberOffset && int32(value) >= 0 {
		name, _ = seccomp.ScmpSyscall(value).GetNameByArch(arch.Seccomp()) // A bound between calls has none.
	}
	if name == "" {
		return fmt.Sprintf("%#x", value)
	}
	return name
}

func actionName(action uint32) string {
	switch action & unix.SECCOMP_RET_ACTION_FULL {
	case unix.SECCOMP_RET_ALLOW:
		return "allow"
	case unix.SECCOMP_RET_ERRNO:
		return "answer " + cmp.Or(unix.ErrnoName(unix.Errno(action&unix.SECCOMP_RET_DATA)), string(profiles.Success))
	case unix.SECCOMP_RET_TRACE:
		return "ask the tracer"
	case unix.SECCOMP_RET_USER_NOTIF:
		return "violation"
	}
	return fmt.Sprintf("return %#x", action)
}
