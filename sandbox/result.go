package sandbox

import (
	"fmt"
	"time"

	"github.com/lazaret-sandbox/lazaret/profiles"
	"github.com/lazaret-sandbox/lazaret/profiles/review"
	"golang.org/x/sys/unix"
)

// An Ending is the one way in which a run ended.
type Ending string

// The endings.
const (
	Exited        Ending = "exited"
	Crashed       Ending = "crashed"
	TimedOut      Ending = "timed out"
	LimitExceeded Ending = "limit exceeded"
	Violation     Ending = "violation"
	// UnsafeOutput is for a program that exited, but left a file that must not come out.
	UnsafeOutput Ending = "unsafe output"
)

// A Limit is a bound that can end a run. The one on open files only makes calls fail.
type Limit string

// The limits.
const (
	CPULimit      Limit = "CPU time"
	MemoryLimit   Limit = "memory"
	FileSizeLimit Limit = "file size"
	OutputLimit   Limit = "output"
	// These two are for all that a program writes to its working directory.
	ScratchSizeLimit Limit = "scratch size"
	FileCountLimit   Limit = "file count"
	ProcessLimit     Limit = "process"
	ThreadLimit      Limit = "thread"
)

// A Result says how a run ended and what it used.
type Result struct {
	Ending Ending
	// Code is the exit code, if the program exited.
	Code int
	// Signal is what killed the program, for every other ending.
	Signal unix.Signal
	// Limit is the one that was exceeded.
	Limit Limit
	// Call broke the policy. It is nil where the kernel does not tell.
	Call      *Call
	CPU, Wall time.Duration
	// PeakBytes is the memory of its largest process. Below that of the caller's own process, it can be the caller's.
	PeakBytes int64
	// Files and Bytes count what it left in a writable working directory. Unsafe names the first that must not come out, and says why.
	Files  int
	Bytes  int64
	Unsafe string
}

// A Call is a system call that was stopped.
type Call struct {
	Name string
	Args [6]uint64
}

func (c *Call) String() string { return review.Describe(profiles.Syscall(c.Name), c.Args) }

// String completes a sentence that begins with the program's name.
func (r Result) String() string {
	switch r.Ending {
	case Exited:
		return fmt.Sprint("exited with code ", r.Code)
	case Crashed:
		return fmt.Sprintf("crashed (signal %d, %v)", r.Signal, r.Signal)
	case TimedOut:
		return fmt.Sprint("timed out after ", r.Wall.Round(10*time.Millisecond))
	case LimitExceeded:
		return fmt.Sprintf("exceeded its %s limit", r.Limit)
	case UnsafeOutput:
		return "left " + r.Unsafe
	case Violation:
		if r.Call == nil {
			return "made a forbidden system call (the kernel does not say which)"
		}
		return fmt.Sprint("made a forbidden system call: ", r.Call)
	}
	return "did not run"
}

func (c *child) classify(stoppedBy Result, status unix.WaitStatus, usage *unix.Rusage) Result {
	signal, limits := unix.SIGKILL, c.program.profile.Limits
	if status.Signaled() {
		signal = status.Signal()
	}
	exceeded := func(limit Limit) Result { return Result{Ending: LimitExceeded, Limit: limit, Signal: signal} }
	switch {
	case stoppedBy.Ending == Violation || signal == unix.SIGSYS:
		return Result{Ending: Violation, Call: stoppedBy.Call, Signal: unix.SIGSYS}
	case stoppedBy.Ending != "":
		return Result{Ending: stoppedBy.Ending, Limit: stoppedBy.Limit, Signal: unix.SIGKILL}
	case status.Exited() && status.ExitStatus() == 0:
		return Result{Ending: Exited}
	// In a tree the usage includes the children's, and the tracer has seen any SIGXCPU that was not blocked.
	case signal == unix.SIGXCPU || (cpuTime(usage) > time.Duration(limits.CPUSeconds.Max)*time.Second && (!c.isTree || status.Signal() == unix.SIGKILL)):
		return exceeded(CPULimit)
	case signal == unix.SIGXFSZ:
		return exceeded(FileSizeLimit)
	case filledMemory(usage, limits.MemoryBytes()):
		return exceeded(MemoryLimit)
	case status.Exited():
		return Result{Ending: Exited, Code: status.ExitStatus()}
	}
	return Result{Ending: Crashed, Signal: signal}
}

// filledMemory explains a failure. The kernel tells only the program that an
// allocation failed, so the sign is a peak near the limit. After vfork the peak
// may be the parent's, and then shows nothing. The program's own is below the limit.
func filledMemory(usage *unix.Rusage, limit uint64) bool {
	var parent unix.Rusage
	peak := uint64(usage.Maxrss) << 10
	return peak > limit/8*7 && peak <= limit && unix.Getrusage(unix.RUSAGE_SELF, &parent) == nil && usage.Maxrss != parent.Maxrss
}

func cpuTime(usage *unix.Rusage) time.Duration {
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
