package profiles

import (
	byteorder "encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"sync"

	seccomp "github.com/seccomp/libseccomp-golang"
	"golang.org/x/sys/unix"
)

// launchRule is the one rule that no profile states. None of these calls uses
// its sixth argument, and exec wipes the key, so the program cannot make them.
var launchRule = SyscallRule{
	Names:  []Syscall{"sendmsg", "execve", "exit_group"},
	When:   []Condition{{Arg: 5, Mask: math.MaxUint64, Value: BlankLaunchKey, text: "arg5 == LAUNCH_KEY"}},
	Reason: Reason{Why: "The launch stub reports to its parent and starts the program; the key is random, and gone after exec"},
}

// WriteRules come with a writable scratch directory. The fourth access mode stays
// forbidden: Landlock asks no right for it.
var WriteRules = []SyscallRule{openFor("O_WRONLY"), openFor("O_RDWR")}

func openFor(mode string) SyscallRule {
	when := Condition{Arg: 2, Mask: unix.O_ACCMODE | unix.O_PATH, Value: Constants[mode], text: "arg2 & O_ACCMODE|O_PATH == " + mode}
	return SyscallRule{Names: []Syscall{"openat"}, When: []Condition{when}, Reason: Reason{Why: "Open to write; the file wall decides what"}}
}

// Rules are all that the filter holds. The last is the launch stub's.
func (p *Profile) Rules() []SyscallRule {
	if p.Scratch.Writable {
		return slices.Concat(p.Syscalls, WriteRules, []SyscallRule{launchRule})
	}
	return append(slices.Clone(p.Syscalls), launchRule)
}

// libseccomp would otherwise probe the running kernel, which gVisor answers
// wrongly, and the same profile would compile differently from host to host.
var fixAPILevel = sync.OnceValue(func() error { return seccomp.SetAPI(6) })

// Filter compiles the profile to classic BPF for arch. A call that is neither matched
// by a rule nor declined, or that enters by another architecture, notifies the
// parent. The result holds the blanks [BlankSelf] and [BlankLaunchKey].
func (p *Profile) Filter(arch Arch) ([]unix.SockFilter, error) {
	if p.Processes.Max > 0 { // The filter cannot know the ids of the tree, so its tracer decides these.
		return p.compile(arch, []Syscall{"kill", "tgkill"}, unix.SECCOMP_RET_USER_NOTIF)
	}
	return p.compile(arch, nil, unix.SECCOMP_RET_USER_NOTIF)
}

// FromCwd is the message that a tracer gets with a call whose first argument is AT_FDCWD. The
// filter has to say so because gVisor on arm64 overwrites that register before the tracer reads it.
const FromCwd = 1

// TracedFilter is [Profile.Filter] for a program that has a tracer. Each of the traced calls that
// the rules allow stops for the tracer, or gets ENOSYS if there is none. A forbidden call raises
// SIGSYS, which a container's own filter cannot hide by answering the same call with an error.
func (p *Profile) TracedFilter(traced []Syscall) ([]unix.SockFilter, error) {
	// A tracer needs each page that can be written to be the program's alone. The kernel may empty a MAP_DROPPABLE
	// page at any time, and zeroes the end of a shared one when it writes it to disk. So those mappings get ENOSYS.
	const otherTypes = unix.MAP_TYPE &^ (unix.MAP_SHARED | unix.MAP_PRIVATE)
	writableIfShared := uint32(unix.MAP_ANONYMOUS)
	if p.Scratch.Writable { // The flags do not show whether the file is open for writing.
		writableIfShared |= unix.MAP_SHARED
	}
	stableMemory := []unix.SockFilter{
		load(ArchOffset), skipUnless(unix.BPF_JEQ, auditArchitectures[Native], 7),
		load(NumberOffset), skipUnless(unix.BPF_JEQ, unix.SYS_MMAP, 5),
		load(ArgsOffset + 3*8), skipIf(unix.BPF_JSET, otherTypes, 2),
		skipUnless(unix.BPF_JSET, unix.MAP_SHARED, 2), skipUnless(unix.BPF_JSET, writableIfShared, 1), answer(decline),
	}
	program, err := p.compile(Native, traced, unix.SECCOMP_RET_TRAP)
	return divert(append(stableMemory, program...), unix.SECCOMP_RET_TRACE,
		load(ArgsOffset), skipUnless(unix.BPF_JEQ, unix.AT_FDCWD&math.MaxUint32, 1),
		answer(unix.SECCOMP_RET_TRACE|FromCwd), answer(unix.SECCOMP_RET_TRACE),
	), err
}

func (p *Profile) compile(arch Arch, traced []Syscall, forbidden uint32) ([]unix.SockFilter, error) {
	if err := fixAPILevel(); err != nil {
		return nil, err
	}
	filter, err := seccomp.NewFilter(seccomp.ActNotify)
	if err != nil {
		return nil, err
	}
	defer filter.Release()
	err = errors.Join(
		filter.RemoveArch(seccomp.ArchNative),
		filter.AddArch(architectures[arch]),
		filter.SetBadArchAction(seccomp.ActNotify),
		filter.SetOptimize(layout()),
	)
	if err != nil {
		return nil, fmt.Errorf("seccomp filter for %s: %w", arch, err)
	}
	for _, rule := range p.Rules() {
		if err := addRule(filter, rule, arch, traced); err != nil {
			return nil, fmt.Errorf("%s: %q: %w", p.Name, rule, err)
		}
	}
	program, err := export(filter)
	if err != nil {
		return nil, err
	}
	tail, err := p.unmatched(arch, forbidden)
	if p.IsTree() {
		program = append(keepInTree(arch), program...)
	}
	return divert(program, unix.SECCOMP_RET_USER_NOTIF, tail...), err
}

// layout prefers a binary tree: at each launch the kernel runs the filter for every
// call number, to fill its cache. libseccomp's trees had faults until 2.5.4.
func layout() int {
	const list, tree = 1, 2
	major, minor, micro := seccomp.GetLibraryVersion()
	if slices.Compare([]uint{major, minor, micro}, []uint{2, 5, 4}) < 0 {
		return list
	}
	return tree
}

func addRule(filter *seccomp.ScmpFilter, rule SyscallRule, arch Arch, traced []Syscall) error {
	var conditions []seccomp.ScmpCondition
	for _, c := range rule.When {
		conditions = append(conditions, seccomp.ScmpCondition{
			Argument: c.Arg, Op: seccomp.CompareMaskedEqual, Operand1: c.Mask, Operand2: c.Value,
		})
	}
	for _, name := range rule.NamesOn(arch) {
		action := seccomp.ActAllow
		if rule.Errno != "" {
			action = seccomp.ActErrno.SetReturnCode(int16(rule.Errno.Number()))
		} else if slices.Contains(traced, name) {
			action = seccomp.ActTrace
		}
		// libseccomp takes the native number, and translates it to arch.
		number, err := seccomp.GetSyscallFromName(string(name))
		if err != nil {
			return err
		}
		if err := filter.AddRuleConditional(number, action, conditions); err != nil {
			return err
		}
	}
	return nil
}

// export goes through a file because libseccomp 2.5 can write nowhere else.
func export(filter *seccomp.ScmpFilter) ([]unix.SockFilter, error) {
	fd, err := unix.MemfdCreate("filter", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	file := os.NewFile(uintptr(fd), "filter")
	defer file.Close()
	if err := filter.ExportBPF(file); err != nil {
		return nil, err
	}
	encoded, err := io.ReadAll(io.NewSectionReader(file, 0, math.MaxInt64))
	if err != nil {
		return nil, err
	}
	program := make([]unix.SockFilter, len(encoded)/unix.SizeofSockFilter)
	_, err = byteorder.Decode(encoded, byteorder.LittleEndian, program)
	return program, err
}
