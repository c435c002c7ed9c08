// The broker is the file wall where there are neither Landlock nor namespaces. It traces
// the program, whose filter stops each call that would open, make or remove a file. The
// broker reads the path from the program's memory, and lets the call go on or fails it.
//
// The kernel then reads that path again, so nothing may change it or its directories in
// between. brokerCanHold refuses each profile under which the program could change them,
// and readPath refuses memory that changes by itself. Should a path change all the same,
// onOpened sees which file was opened, and kills the program before it can use that file.

package sandbox

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"unsafe"

	"github.com/lazaret-sandbox/lazaret/profiles"
	"golang.org/x/sys/unix"
)

// forbiddenCall gives the call for which the filter has raised SIGSYS, or nil.
func (c *child) forbiddenCall() *Call {
	const bySeccomp = 1
	var signal struct { // The kernel's siginfo_t.
		_, _, code, _ int32
		_             uint64
		number        int32
		arch          uint32
		_             [96]byte
	}
	var saved registers
	if ptrace(unix.PTRACE_GETSIGINFO, c.pid, 0, unsafe.Pointer(&signal)) != nil || signal.code != bySeccomp || saved.read(c.pid) != nil {
		return nil
	}
	return newCall(signal.arch, signal.number, saved.args(signal.arch))
}

func (c *child) onBrokeredCall() error {
	var saved registers
	message, err := unix.PtraceGetEventMsg(c.pid)
	if err := errors.Join(err, saved.read(c.pid)); err != nil {
		return err
	}
	call := newCall(nativeArch, saved.number(), saved.args(nativeArch))
	if refusal := c.decide(call, message == profiles.FromCwd); refusal != nil {
		errno := unix.EACCES
		errors.As(refusal, &errno)
		if err := saved.failCall(c.pid, errno); errors.Is(err, unix.ESRCH) {
			return err
		} else if err != nil { // A program can give its registers values that the kernel will not take back.
			c.stop(Result{Ending: Violation, Call: call})
			return nil //nolint:nilerr // It ends as the program's fault, and not as the host's.
		}
	} else if call.Name == "openat" {
		c.opening = call
		return unix.PtraceSyscall(c.pid, 0) // This stops it again when the call returns.
	}
	return c.resume(c.pid, 0)
}

// onOpened checks the kernel's own name for the file that the program has been given.
func (c *child) onOpened() error {
	var saved registers
	if err := saved.read(c.pid); err != nil {
		return err
	}
	if fd := saved.result(); fd == -int64(unix.ENOSYS) {
		return unix.PtraceSyscall(c.pid, 0) // gVisor also stops it before the call.
	} else if fd >= 0 {
		opened, err := os.Readlink(fmt.Sprintf("/proc/%d/fd/%d", c.pid, fd))
		if err != nil {
			return errors.Join(saved.read(c.pid), err) // The first gives ESRCH if it has been killed meanwhile.
		} else if !c.view.mayHold(opened, c.opening.Args[2]&changingFlags != 0) {
			c.stop(Result{Ending: Violation, Call: c.opening})
			return nil
		}
	}
	c.opening = nil
	return c.resume(c.pid, 0)
}

// decide gives nil if the call may go on.
func (c *child) decide(call *Call, fromCwd bool) error {
	rule, known := brokeredCalls[profiles.Syscall(call.Name)]
	if !known {
		return unix.ENOSYS
	}
	path, err := c.readPath(uintptr(call.Args[rule.path]))
	if err != nil {
		return err
	}
	if !filepath.IsAbs(path) {
		start := "cwd"
		if rule.path > 0 && !fromCwd {
			start = fmt.Sprint("fd/", int32(call.Args[0]))
		}
		directory, err := c.directory(start)
		if err != nil {
			return err
		}
		path = directory + "/" + path // Join would drop a name before "..", which may be a link.
	}
	if rule.changesDirectory {
		return c.view.mayMakeOrRemove(path)
	}
	return c.view.mayOpen(path, call.Args[2]&rule.changingFlags != 0)
}

// readPath reads a string that is neither empty nor too long from the program's memory.
//
// It writes one word of each page back. That fails on a page that others can change, such as
// the clock's. It cancels MADV_FREE, and gives the program its own copy of a file's page for as
// long as nobody truncates that file.
func (c *child) readPath(address uintptr) (string, error) {
	const wordSize, smallestPage = 8, 4096
	for text := []byte(nil); len(text) < unix.PathMax; {
		word := make([]byte, wordSize-address%wordSize) // No word reaches into the next page, which may be missing.
		_, err := unix.PtracePeekData(c.pid, address, word)
		if err == nil && (text == nil || address%smallestPage == 0) {
			_, err = unix.PtracePokeData(c.pid, address, word)
		}
		part, _, ended := bytes.Cut(word, []byte{0})
		switch text, address = append(text, part...), address+uintptr(len(word)); {
		case err != nil:
			return "", unix.EFAULT
		case len(text) == 0:
			return "", unix.ENOENT
		case ended:
			return string(text), nil
		}
	}
	return "", unix.ENAMETOOLONG
}

// directory gives the path of the program's working directory or of one of its descriptors,
// which it names as /proc does.
func (c *child) directory(name string) (string, error) {
	link := fmt.Sprintf("/proc/%d/%s", c.pid, name)
	path, _ := os.Readlink(link) // An empty path fails below.
	// The text of such a link is only a description, as in "/a (deleted)" or "pipe:[1]".
	held, heldErr := os.Stat(link)
	named, namedErr := os.Stat(path)
	if heldErr != nil || namedErr != nil || !filepath.IsAbs(path) || !os.SameFile(held, named) {
		return "", unix.ENOENT
	}
	return path, nil
}

// ptrace makes the requests that package unix has no function for.
func ptrace(request, pid int, address uintptr, data unsafe.Pointer) error {
	if _, _, errno := unix.Syscall6(unix.SYS_PTRACE, uintptr(request), uintptr(pid), address, uintptr(data), 0, 0); errno != 0 {
		return errno
	}
	return nil
}
