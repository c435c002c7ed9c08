package sandbox

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"strings"
	"unsafe"

	seccomp "github.com/seccomp/libseccomp-golang"
	"golang.org/x/sys/unix"
)

// A stubError is the step at which the stub gave up.
type stubError struct {
	step  string
	errno unix.Errno
}

func (e stubError) Error() string { return fmt.Sprintf("could not %s: %v", e.step, e.errno) }
func (e stubError) Unwrap() error { return e.errno }

// awaitExec reads the stub's reports until the exec closes its socket. It gives
// the seccomp listener if the kernel has them, also beside an error.
func (c *child) awaitExec(socket *os.File) (listener *os.File, err error) {
	confined := errors.New("the launch stub ended before the walls were up")
	message, control := make([]byte, 512), make([]byte, unix.CmsgSpace(4))
	for {
		var size, controlSize, flags int
		err := retry(func() (err error) {
			size, controlSize, flags, _, err = unix.Recvmsg(int(socket.Fd()), message, control, unix.MSG_CMSG_CLOEXEC)
			return err
		})
		if err != nil {
			return listener, os.NewSyscallError("recvmsg", err)
		}
		if size == 0 {
			return listener, confined
		}
		if errno := binary.NativeEndian.Uint32(message); errno != 0 {
			failure := stubError{string(message[4:size]), unix.Errno(errno)}
			if strings.HasSuffix(failure.step, "ptrace") {
				return listener, &HostError{failure, "a profile with threads or processes is traced, as is a run that is explained or learned: " + traceHint}
			}
			return listener, failure
		}
		if flags&unix.MSG_CTRUNC != 0 {
			return nil, errors.New("no descriptor is free for the seccomp listener")
		}
		fd := int(binary.NativeEndian.Uint32(control[unix.CmsgLen(0):]))
		if string(message[4:size]) == "scratch" && controlSize > 0 {
			c.scratch, err = os.OpenRoot(fmt.Sprint("/proc/self/fd/", fd))
			if err = errors.Join(err, unix.Close(fd)); err != nil {
				return listener, err
			}
		} else if confined = nil; controlSize > 0 {
			err := unix.SetNonblock(fd, true) // So that Close wakes watchFilter.
			if listener = os.NewFile(uintptr(fd), "seccomp"); err != nil {
				return listener, err
			}
		}
	}
}

// notification is the kernel's struct seccomp_notif.
type notification struct {
	_      [16]byte
	number int32
	arch   uint32
	_      uint64
	args   [6]uint64
}

// watchFilter stops the child at its first forbidden call. The call waits for an
// answer that never comes, so it never goes through.
func (c *child) watchFilter(listener *os.File) {
	raw, err := listener.SyscallConn()
	if err != nil {
		return // Closed: the child has gone.
	}
	_ = raw.Read(func(fd uintptr) (done bool) { // Ends with an error once the listener is closed.
		ready := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}
		_ = retry(func() error { _, err := unix.Poll(ready, 0); return err })
		if ready[0].Revents&unix.POLLIN == 0 {
			return false
		}
		violation := Result{Ending: Violation}
		var call notification
		_, _, errno := unix.Syscall(unix.SYS_IOCTL, fd, unix.SECCOMP_IOCTL_NOTIF_RECV, uintptr(unsafe.Pointer(&call)))
		if errno == 0 {
			violation.Call = newCall(call.arch, call.number, call.args)
		}
		c.stop(violation)
		return true
	})
}

func newCall(auditArch uint32, number int32, args [6]uint64) *Call {
	const x32Bit = 0x40000000
	arch, prefix := seccomp.ArchNative, ""
	switch {
	case auditArch == unix.AUDIT_ARCH_I386:
		arch, prefix = seccomp.ArchX86, "i386:"
	case auditArch == unix.AUDIT_ARCH_ARM:
		arch, prefix = seccomp.ArchARM, "arm:"
	case auditArch == unix.AUDIT_ARCH_X86_64 && number&x32Bit != 0:
		arch, prefix = seccomp.ArchX32, "x32:"
	}
	name, err := seccomp.ScmpSyscall(number).GetNameByArch(arch)
	if err != nil || number < 0 { // libseccomp gives negative numbers meanings of its own.
		name = fmt.Sprint("syscall_", number)
	}
	return &Call{prefix + name, args}
}
