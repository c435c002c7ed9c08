package sandbox

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// A child is a launched process. It uses no pidfd, which gVisor may lack.
type child struct {
	pid     int
	started time.Time
	program *Program
	inputs  []*Input
	// placed are the links or the copies that stand for the inputs, except under the namespace wall.
	placed []os.FileInfo
	// scratch is its working directory, if that is writable and lasts only for this run.
	scratch *os.Root
	// view is what it may open, if the wall is the broker. opening is the open that the broker is letting through.
	view    *view
	opening *Call
	// traced is set at its first stop. isTree says that it can then have other tasks.
	traced, isTree bool
	observe        func(pid int)

	mutex     sync.Mutex
	reaped    bool
	stoppedBy Result
	// isProcess has the ids of its tasks, and is false for a thread.
	isProcess map[int]bool
}

// stop kills the child with its process group, which none of its descendants can leave. The first cause stands, but none hides a violation.
func (c *child) stop(cause Result) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.stoppedBy.Ending == "" || cause.Ending == Violation {
		c.stoppedBy = cause
	}
	if !c.reaped { // Afterwards the id may be another process's.
		_ = unix.Kill(-c.pid, unix.SIGKILL) // Fails only if the child has gone.
	}
}

// kill stops the child and gives no cause.
func (c *child) kill() { c.stop(Result{}) }

func (c *child) cause() Result {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return c.stoppedBy
}

// wait returns once the child has gone, and every process of its tree. A traced process also stops on the way.
func (c *child) wait() (status unix.WaitStatus, usage unix.Rusage, err error) {
	for gone := false; !gone; {
		kind, which, isTree := unix.P_PID, c.pid, c.traced && c.isTree
		if isTree {
			kind, which = unix.P_PGID, -c.pid
		}
		peek := func(options int) error {
			return retry(func() error {
				return unix.Waitid(kind, c.pid, new(unix.Siginfo), unix.WEXITED|unix.WNOWAIT|unix.WALL|options, nil)
			})
		}
		var pid int
		var latest unix.WaitStatus
		var used unix.Rusage
		waitErr := peek(0)
		c.mutex.Lock()
		if waitErr == nil {
			pid, waitErr = unix.Wait4(which, &latest, unix.WALL|unix.WNOHANG, &used)
		}
		ended := pid > 0 && !latest.Stopped()
		gone = waitErr != nil || (ended && (!isTree || peek(unix.WNOHANG) != nil))
		c.reaped = gone
		c.mutex.Unlock()

		switch err = errors.Join(err, os.NewSyscallError("wait", waitErr)); {
		case ended && pid == c.pid:
			status, usage = latest, used
		case ended && latest.Signaled(): // Its parent might hide a violation or a limit.
			if cause := c.classify(Result{}, latest, &used); cause.Ending == Violation || cause.Limit == CPULimit || cause.Limit == FileSizeLimit {
				c.stop(cause)
			}
		case pid > 0 && !ended:
			if stopErr := c.onStop(pid, latest); stopErr != nil && !errors.Is(stopErr, unix.ESRCH) { // ESRCH says that it was killed meanwhile.
				c.kill()
				err = fmt.Errorf("could not trace the program: %w", stopErr)
			}
		}
	}
	return status, usage, err
}

func retry(call func() error) error {
	for {
		if err := call(); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

// readOutput hands consume at most limit bytes, and stops a child that writes more.
func (c *child) readOutput(pipe *os.File, limit uint64, consume func(io.Reader)) {
	bounded := io.LimitReader(&unhurried{pipe: pipe}, int64(limit))
	if consume != nil {
		consume(bounded)
	}
	_, _ = io.Copy(io.Discard, bounded) // An error shows again in the next read.
	if _, err := pipe.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		c.stop(Result{Ending: LimitExceeded, Limit: OutputLimit})
	}
}

// unhurried lets output gather after two short reads. A program that writes line by
// line would otherwise spend more time waking its reader than working.
type unhurried struct {
	pipe  *os.File
	short int
}

func (u *unhurried) Read(buffer []byte) (int, error) {
	if u.short >= 2 {
		// Asking for no event still returns at once when the program has gone.
		_, _ = unix.Poll([]unix.PollFd{{Fd: int32(u.pipe.Fd())}}, 1)
	}
	count, err := u.pipe.Read(buffer)
	if u.short++; count >= min(len(buffer), 1024) {
		u.short = 0
	}
	return count, err
}
