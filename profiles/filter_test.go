package profiles

import (
	"bytes"
	byteorder "encoding/binary"
	"math"
	"slices"
	"testing"

	seccomp "github.com/seccomp/libseccomp-golang"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// seccompData is what the kernel gives a filter.
type seccompData struct {
	Number, Arch uint32
	_            uint64
	Args         [6]uint64
}

// interpret gives a function that runs a compiled filter.
func interpret(t *testing.T, filter []byte) func(seccompData) uint32 {
	t.Helper()
	raw := make([]bpf.RawInstruction, len(filter)/8)
	if err := byteorder.Read(bytes.NewReader(filter), byteorder.LittleEndian, raw); err != nil {
		t.Fatal(err)
	}
	instructions, _ := bpf.Disassemble(raw) // NewVM refuses what is left undecoded.
	machine, err := bpf.NewVM(instructions)
	if err != nil {
		t.Fatal(err)
	}
	return func(data seccompData) uint32 {
		packet, _ := byteorder.Append(nil, byteorder.LittleEndian, data)
		for word := range slices.Chunk(packet, 4) {
			slices.Reverse(word) // The interpreter loads words in network order.
		}
		action, err := machine.Run(packet)
		if err != nil {
			t.Fatal(err)
		}
		return uint32(action)
	}
}

// edgeArguments meet each rule, and then miss it by each single bit.
func edgeArguments(rules []SyscallRule) [][6]uint64 {
	const all = math.MaxUint64
	cases := [][6]uint64{{}, {all, all, all, all, all, all}}
	for _, rule := range rules {
		var meeting [6]uint64
		for _, condition := range rule.When {
			meeting[condition.Arg] = condition.Value
		}
		cases = append(cases, meeting)
		for bit := range 6 * 64 {
			flipped := meeting
			flipped[bit/64] ^= 1 << (bit % 64)
			cases = append(cases, flipped)
		}
	}
	return cases
}

// intended is the meaning of the rules, worked out without libseccomp.
func intended(rules []SyscallRule, args [6]uint64) uint32 {
	for _, rule := range rules {
		if slices.ContainsFunc(rule.When, func(c Condition) bool { return args[c.Arg]&c.Mask != c.Value }) {
			continue
		}
		if rule.Errno != "" {
			return unix.SECCOMP_RET_ERRNO | uint32(errnos[rule.Errno])
		}
		return unix.SECCOMP_RET_ALLOW
	}
	return unix.SECCOMP_RET_USER_NOTIF
}

func TestTheFilterIsTheProfile(t *testing.T) {
	const x32Bit = 0x40000000
	texts := []string{"extends = 'base'\n[[syscalls]]\nnames = ['openat', 'execve', 'futex']"}
	for _, name := range Names() {
		texts = append(texts, "extends = '"+name+"'")
	}
	for _, text := range texts {
		profile := mustParse(t, text)
		for arch, audit := range map[Arch]uint32{AMD64: unix.AUDIT_ARCH_X86_64, ARM64: unix.AUDIT_ARCH_AARCH64} {
			filter, err := profile.Filter(arch)
			if err != nil {
				t.Fatal(err)
			}
			run := interpret(t, filter)
			for number := range uint32(1024) {
				name, _ := seccomp.ScmpSyscall(number).GetNameByArch(architectures[arch]) // Unknown calls have no rule.
				rules := slices.DeleteFunc(profile.Rules(), func(rule SyscallRule) bool {
					return !slices.Contains(rule.Names, Syscall(name)) || (rule.Arch != "" && rule.Arch != arch)
				})
				for _, args := range edgeArguments(rules) {
					if got, want := run(seccompData{Number: number, Arch: audit, Args: args}), intended(rules, args); got != want {
						t.Fatalf("%q, %s: %s%#x gives %#x, want %#x", text, arch, name, args, got, want)
					}
				}
				for _, foreign := range []seccompData{
					{Number: number, Arch: unix.AUDIT_ARCH_I386},
					{Number: number, Arch: unix.AUDIT_ARCH_ARM},
					{Number: number | x32Bit, Arch: audit},
					{Number: ^number, Arch: audit},
				} {
					if got := run(foreign); got != unix.SECCOMP_RET_USER_NOTIF {
						t.Fatalf("%q, %s: %+v gives %#x", text, arch, foreign, got)
					}
				}
			}
		}
	}
}
