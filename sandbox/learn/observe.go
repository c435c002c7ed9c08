package learn

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"sync"
	"unsafe"

	"github.com/lazaret-sandbox/lazaret/profiles"
	seccomp "github.com/seccomp/libseccomp-golang"
	"golang.org/x/sys/unix"
)

// A call is one system call that a program has made.
type call struct {
	name profiles.Syscall
	args [6]uint64
	// path is absolute, or "" if the call has none or it lies in the working directory.
	path string
	// result is negative for an errno. It means nothing until the call has returned.
	result int64
}

func (c call) errno() unix.Errno {
	if c.result < 0 && c.result > -4096 {
		return unix.Errno(-c.result)
	}
	return 0
}

// pathArguments says where a call has its path. Before one in the second place comes a directory's descriptor.
var pathArguments = map[profiles.Syscall]int{
	"open": 0, "creat": 0, "execve": 0, "stat": 0, "lstat": 0, "access": 0, "readlink": 0, "mkdir": 0, "chdir": 0,
	"openat": 1, "newfstatat": 1, "statx": 1, "faccessat": 1, "faccessat2": 1, "readlinkat": 1, "mkdirat": 1,
}

// openFlags gives those of a call that opens a file.
func (c call) openFlags() (flags uint64, opens bool) {
	switch c.name {
	case "openat":
		return c.args[2], true
	case "open":
		return c.args[1], true
	case "creat":
		return unix.O_WRONLY | unix.O_CREAT | unix.O_TRUNC, true
	}
	return 0, false
}

// writes reports whether the call would change or make a file.
func (c call) writes() bool {
	flags, _ := c.openFlags()
	return flags&(unix.O_ACCMODE|unix.O_CREAT|unix.O_TRUNC) != 0 || c.name == "mkdir" || c.name == "mkdirat"
}

// An observer follows the calls of one run. The sandbox calls it from one thread.
type observer struct {
	// entered and returned are told of each call. A call that ends the program never returns.
	entered, returned func(thread int, made call)
	pending           map[int]call
	names             map[uint64]profiles.Syscall
	err               error
}

func newObserver(entered, returned func(int, call)) *observer {
	return &observer{entered: entered, returned: returned, pending: map[int]call{}, names: map[uint64]profiles.Syscall{}}
}

// syscallInfo is the kernel's struct ptrace_syscall_info. At a call's end, number holds its result.
type syscallInfo struct {
	stop   uint8
	_      [23]byte
	number uint64
	args   [6]uint64
	_      uint64
}

func (o *observer) observe(thread int) {
	var info syscallInfo
	_, _, errno := unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_GET_SYSCALL_INFO, uintptr(thread), unsafe.Sizeof(info), uintptr(unsafe.Pointer(&info)), 0, 0)
	switch made, isPending := o.pending[thread]; {
	case errno != 0 && errno != unix.ESRCH:
		o.err = fmt.Errorf("this kernel does not show a program's system calls (PTRACE_GET_SYSCALL_INFO: %w): use Linux 5.3 or later, outside gVisor", errno)
	case info.stop == unix.PTRACE_SYSCALL_INFO_ENTRY:
		made = call{name: o.nameOf(info.number), args: info.args}
		made.path = o.pathOf(thread, made)
		o.pending[thread] = made
		o.entered(thread, made)
	case info.stop == unix.PTRACE_SYSCALL_INFO_EXIT && isPending:
		delete(o.pending, thread)
		made.result = int64(info.number)
		o.returned(thread, made)
	}
}

func (o *observer) nameOf(number uint64) profiles.Syscall {
	name, isKnown := o.names[number]
	if !isKnown && number <= profiles.LastNewCall {
		text, _ := seccomp.ScmpSyscall(number).GetName() // A call with no name is declined or forbidden whatever the profile.
		name, o.names[number] = profiles.Syscall(text), profiles.Syscall(text)
	}
	return name
}

// inAWorkspace matches where the sandbox keeps working directories and inputs, under each wall.
var inAWorkspace = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`/lazaret-([A-Z2-7]{26}|scratch)(/|$)`) })

func (o *observer) pathOf(thread int, made call) string {
	argument, hasPath := pathArguments[made.name]
	if !hasPath {
		return ""
	}
	var path []byte
	for address := uintptr(made.args[argument]); !bytes.Contains(path, []byte{0}); {
		word := make([]byte, 8-address%8) // No word reaches into the next page, which may be missing.
		if _, err := unix.PtracePeekData(thread, address, word); err != nil || len(path) > unix.PathMax {
			return ""
		}
		path, address = append(path, word...), address+uintptr(len(word))
	}
	name, _, _ := bytes.Cut(path, []byte{0})
	start := "/"
	if !bytes.HasPrefix(name, []byte("/")) {
		link := "cwd"
		if argument > 0 && int32(made.args[0]) != unix.AT_FDCWD {
			link = fmt.Sprint("fd/", int32(made.args[0]))
		}
		start, _ = os.Readlink(fmt.Sprintf("/proc/%d/%s", thread, link)) // Without it the path is left out.
	}
	if whole := filepath.Join(start, string(name)); len(name) > 0 && filepath.IsAbs(start) && !inAWorkspace().MatchString(whole) {
		return whole
	}
	return ""
}

var statusLine = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?m)^(VmPeak|Tgid):\s+(\d+)`) })

// statusOf gives a thread's process, and the most address space that this has had, in bytes.
func statusOf(thread int) (process int, peak int64) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", thread)) // It may have been killed.
	for _, line := range statusLine().FindAllSubmatch(status, -1) {
		number, _ := strconv.ParseInt(string(line[2]), 10, 64) // It has only digits.
		if string(line[1]) == "Tgid" {
			process = int(number)
		} else {
			peak = number << 10
		}
	}
	return process, peak
}
