package profiles

import (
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
func interpret(t *testing.T, filter []unix.SockFilter) func(seccompData) uint32 {
	t.Helper()
	var raw []bpf.RawInstruction
	for _, i := range filter {
		raw = append(raw, bpf.RawInstruction{Op: i.Code, Jt: i.Jt, Jf: i.Jf, K: i.K})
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
	cases := [][6]uint64{{}, {all, all, all, all, all, all}, {unix.AT_FDCWD & all}, {unix.AT_FDCWD & math.MaxUint32}, {3: unix.MAP_SHARED | unix.MAP_ANONYMOUS}}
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

// intended is the meaning of the rules for one call, worked out without libseccomp.
func intended(rules []SyscallRule, declined bool, args [6]uint64) uint32 {
	for _, rule := range rules {
		if slices.ContainsFunc(rule.When, func(c Condition) bool { return args[c.Arg]&c.Mask != c.Value }) {
			continue
		}
		if rule.Errno != "" {
			return unix.SECCOMP_RET_ERRNO | uint32(errnos[rule.Errno])
		}
		return unix.SECCOMP_RET_ALLOW
	}
	if declined {
		return unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)
	}
	return unix.SECCOMP_RET_USER_NOTIF
}

// whenTraced gives what the traced filter must answer where the plain one answers action.
func whenTraced(action uint32, name string, writable bool, args [6]uint64) uint32 {
	switch {
	case name == "mmap" && (args[3]&0xc != 0 || (args[3]&unix.MAP_SHARED != 0 && (writable || args[3]&unix.MAP_ANONYMOUS != 0))):
		return unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)
	case action == unix.SECCOMP_RET_USER_NOTIF:
		return unix.SECCOMP_RET_TRAP
	case action != unix.SECCOMP_RET_ALLOW || !slices.Contains(traced, Syscall(name)):
		return action
	case int32(args[0]) == unix.AT_FDCWD:
		return unix.SECCOMP_RET_TRACE | FromCwd
	}
	return unix.SECCOMP_RET_TRACE
}

var traced = []Syscall{"openat", "mkdirat"}

func TestTheFilterIsTheProfile(t *testing.T) {
	const x32Bit = 0x40000000
	texts := []string{"extends = 'base'\n[[syscalls]]\nnames = ['openat', 'execve', 'futex', 'getuid']\n[[declined]]\nnames = ['socket', 'tgkill']"}
	trees := []string{"extends = 'base'\nthreads.max = 1\nprocesses.max = 1", "extends = 'base'\n[[syscalls]]\nnames = ['clone', 'clone3', 'setsid', 'setpgid']"}
	texts = append(texts, trees...)
	for _, name := range Names() {
		texts = append(texts, "extends = '"+name+"'")
	}
	for _, text := range texts {
		profile := mustParse(t, text)
		for arch, audit := range map[Arch]uint32{AMD64: unix.AUDIT_ARCH_X86_64, ARM64: unix.AUDIT_ARCH_AARCH64} {
			plainFilter, plainErr := profile.Filter(arch)
			tracedFilter, tracedErr := profile.TracedFilter(traced)
			if plainErr != nil || tracedErr != nil {
				t.Fatal(plainErr, tracedErr)
			}
			runPlain, runTraced := interpret(t, plainFilter), interpret(t, tracedFilter)
			for number := range uint32(1100) {
				name, _ := seccomp.ScmpSyscall(number).GetNameByArch(architectures[arch]) // Unknown calls have no rule.
				expect := func(call seccompData, want uint32) {
					wantTraced := whenTraced(want, name, profile.Scratch.Writable, call.Args)
					if got, gotTraced := runPlain(call), runTraced(call); got != want || (arch == Native && gotTraced != wantTraced) {
						t.Fatalf("%q, %s: %s %#x gives %#x and %#x, want %#x and %#x", text, arch, name, call, got, gotTraced, want, wantTraced)
					}
				}
				rules := slices.DeleteFunc(profile.Rules(), func(rule SyscallRule) bool {
					return !slices.Contains(rule.Names, Syscall(name)) || (rule.Arch != "" && rule.Arch != arch)
				})
				declined := (number > 450 && number < 1024) ||
					slices.ContainsFunc(profile.Declined, func(rule DeclinedRule) bool { return slices.Contains(rule.Names, Syscall(name)) })
				for _, args := range append(edgeArguments(rules), [6]uint64{unix.CLONE_UNTRACED}) {
					want := intended(rules, declined, args)
					leaves := slices.Contains([]string{"clone3", "setsid", "setpgid"}, name) || (name == "clone" && args[0]&unix.CLONE_UNTRACED != 0)
					if leaves && slices.Contains(trees, text) {
						want = unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)
					}
					call := seccompData{Number: number, Arch: audit, Args: args}
					if text != trees[0] || (name != "kill" && name != "tgkill") {
						expect(call, want)
					} else if got := runPlain(call); got != unix.SECCOMP_RET_TRACE {
						t.Fatalf("%s gives %#x, and not the tracer", name, got)
					}
				}
				for _, foreign := range []seccompData{
					{Number: number, Arch: unix.AUDIT_ARCH_I386},
					{Number: number, Arch: unix.AUDIT_ARCH_ARM},
					{Number: number | x32Bit, Arch: audit},
					{Number: ^number, Arch: audit},
				} {
					expect(foreign, unix.SECCOMP_RET_USER_NOTIF)
				}
			}
		}
	}
}
