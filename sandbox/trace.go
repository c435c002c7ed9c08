package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	traceHint = "let lazaret ptrace its own children, which takes kernel.yama.ptrace_scope 0 or 1, a seccomp, AppArmor or SELinux policy " +
		"that allows it, and no debugger that follows them"
	// DefaultMostTasks bounds the processes, or the threads, of a tree whose profile allows them by a [[syscalls]] rule.
	DefaultMostTasks = 256
)

// onStop handles one stop of a traced process, on the thread that launched the program. A program is traced
// under the broker, if its profile allows a tree of processes or threads, and if it is observed.
// The process stays stopped unless this resumes it, and the caller kills it after an error.
func (c *child) onStop(pid int, status unix.WaitStatus) error {
	switch signal, event := status.StopSignal(), status.TrapCause(); {
	case !c.traced && signal != unix.SIGTRAP:
		return fmt.Errorf("the launch was interrupted by %s", unix.SignalName(signal))
	case !c.traced: // The exec has stopped it, before its first instruction. Its children inherit these options, and so die with lazaret.
		c.traced = true
		options := unix.PTRACE_O_TRACESECCOMP | unix.PTRACE_O_TRACESYSGOOD | unix.PTRACE_O_EXITKILL | unix.PTRACE_O_TRACEEXEC
		if c.isTree { // Only a tree's tasks are waited for, and a traced task that nobody waits for never ends.
			options |= unix.PTRACE_O_TRACEFORK | unix.PTRACE_O_TRACEVFORK | unix.PTRACE_O_TRACECLONE
		}
		var noSignals uint64 // The stub has left them blocked.
		err := errors.Join(unix.PtraceSetOptions(pid, options), ptrace(unix.PTRACE_SETSIGMASK, pid, unsafe.Sizeof(noSignals), unsafe.Pointer(&noSignals)))
		if err != nil {
			return err
		}
	case event == unix.PTRACE_EVENT_SECCOMP && c.view == nil:
		return c.onSignalling(pid)
	case event == unix.PTRACE_EVENT_SECCOMP:
		return c.onBrokeredCall()
	case event == unix.PTRACE_EVENT_EXEC:
		return c.onExecuted(pid)
	case event > 0: // It has started a process or a thread.
		born, err := unix.PtraceGetEventMsg(pid)
		if err != nil || !c.admit(int(born)) {
			return err
		}
	case signal == unix.SIGTRAP|0x80: // Only a stop in a system call has that bit.
		if c.observe != nil {
			c.observe(pid)
		}
		if c.opening != nil {
			return c.onOpened()
		}
	case signal == unix.SIGSYS:
		c.stop(Result{Ending: Violation, Call: c.forbiddenCall()})
		return nil
	case signal == unix.SIGXCPU && c.isTree:
		c.stop(Result{Ending: LimitExceeded, Limit: CPULimit})
		return nil
	case signal != unix.SIGSTOP:
		return c.resume(pid, signal)
	case !c.isTree || !c.admit(pid): // A new task starts with SIGSTOP. A lone program that asks to stop waits for its deadline.
		return nil
	}
	return c.resume(pid, 0)
}

func (c *child) resume(pid int, signal unix.Signal) error {
	if c.observe != nil {
		return unix.PtraceSyscall(pid, int(signal))
	}
	return unix.PtraceCont(pid, int(signal))
}

// admit counts a new process or thread before it runs, and ends the run if that is one too many. A task
// counts for as long as its id is taken, so children that nobody waits for cannot use up the host's ids.
func (c *child) admit(id int) bool {
	c.mutex.Lock()
	c.isProcess[id] = unix.Tgkill(id, id, 0) == nil
	maps.DeleteFunc(c.isProcess, func(id int, _ bool) bool { return !c.isMember(id) })
	processes, profile := len(c.processes()), c.program.profile
	mostThreads := int(cmp.Or(profile.Threads.Max, DefaultMostTasks))
	if len(c.isProcess)-processes > mostThreads { // A thread that has been joined may still wait for its tracer.
		maps.DeleteFunc(c.isProcess, func(id int, isProcess bool) bool { return !isProcess && isExiting(id) })
	}
	threads := len(c.isProcess) - processes
	c.mutex.Unlock()
	switch {
	case processes > int(cmp.Or(profile.Processes.Max, DefaultMostTasks)):
		c.stop(Result{Ending: LimitExceeded, Limit: ProcessLimit})
	case threads > mostThreads:
		c.stop(Result{Ending: LimitExceeded, Limit: ThreadLimit})
	default:
		return true
	}
	return false
}

func (c *child) isMember(id int) bool {
	group, _ := unix.Getpgid(id) // A task that has gone is in no group.
	return group == c.pid
}

// isExiting reports whether a thread has let go of its memory, which it does before it can be joined.
func isExiting(id int) bool {
	sizes, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/statm", id))
	return len(sizes) == 0 || sizes[0] == '0'
}

// onSignalling lets kill and tgkill go on only if they aim at the tree itself.
func (c *child) onSignalling(pid int) error {
	var saved registers
	if err := saved.read(pid); err != nil {
		return err
	}
	if target := int(int32(saved.args(nativeArch)[0])); target != 0 && target != -c.pid && (target < 0 || !c.isMember(target)) {
		if err := saved.failCall(pid, unix.EPERM); err != nil {
			return err
		}
	}
	return c.resume(pid, 0)
}

// processes is for a caller that holds the mutex.
func (c *child) processes() []int {
	return slices.DeleteFunc(slices.Collect(maps.Keys(c.isProcess)), func(id int) bool { return !c.isProcess[id] })
}

// onExecuted checks a new program before its first instruction. The file walls alone would let the loader run any file that can be read.
func (c *child) onExecuted(pid int) error {
	running, _ := os.Stat(fmt.Sprintf("/proc/%d/exe", pid)) // No file is the same as nil.
	isRunning := func(path string) bool { listed, _ := os.Stat(path); return os.SameFile(running, listed) }
	if c.program.profile.Processes.Max == 0 || slices.ContainsFunc(c.program.resolved.Executables, isRunning) {
		return c.resume(pid, 0)
	}
	_, err := unix.PtraceGetEventMsg(pid) // This gives ESRCH if it has been killed meanwhile.
	if err == nil {
		c.stop(Result{Ending: Violation, Call: &Call{Name: "execve"}})
	}
	return err
}
