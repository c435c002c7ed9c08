package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// A Command is what differs from one run of a [Program] to the next.
type Command struct {
	Args   []string
	Inputs []*Input
	// LinkInputs spares each run a copy of the inputs. They can then appear as symbolic links, which tools such as tar and gzip do not follow.
	LinkInputs bool
	// Dir is the working directory, in place of a fresh one with the inputs. The
	// profile says whether it can be written.
	Dir *Directory
	// Stdin is copied to the program through a pipe; nil is empty. A Read that
	// blocks may outlast the run. One that fails ends the program, and the run gives its error.
	Stdin io.Reader
	// Stdout and Stderr are called concurrently, to read the untrusted output as
	// it comes. What they leave unread, or all of it if they are nil, is dropped.
	Stdout, Stderr func(untrusted io.Reader)
	// Output gets the regular files and directories that the program leaves in a fresh, writable
	// working directory, if it exits by itself. Nothing there is overwritten. With nil they are discarded.
	Output *os.Root
	// Observe, for tools that explain a run, is called while a thread is stopped before or after a system call, and may
	// use ptrace on it. It slows the run down, and has no say in what is allowed.
	Observe func(thread int)
}

// Run starts the program in a fresh sandbox, and returns once it is gone and its
// output is read. A deadline on ctx counts as the wall-time limit does. An error
// means that the sandbox could not be set up or removed, that Stdin failed, or that ctx was cancelled.
func (p *Program) Run(ctx context.Context, command Command) (result Result, err error) {
	if errors.Is(ctx.Err(), context.Canceled) {
		return Result{}, ctx.Err()
	}
	if command.Dir != nil && len(command.Inputs) > 0 {
		return Result{}, errors.New("a run can have inputs or a directory, and not both")
	}
	if command.Output != nil && (command.Dir != nil || !p.profile.Scratch.Writable) {
		return Result{}, fmt.Errorf("the program can leave no output under the profile %s: that takes a fresh working directory, and [scratch] writable = true", p.profile.Name)
	}
	for i, input := range command.Inputs {
		if slices.ContainsFunc(command.Inputs[:i], func(other *Input) bool { return other.name == input.name }) {
			return Result{}, fmt.Errorf("two inputs are called %q", input.name)
		}
	}
	if command.Dir != nil {
		release, err := command.Dir.use(p.sandbox.wall)
		if err != nil {
			return Result{}, err
		}
		defer release()
	}
	dir, err := p.sandbox.TempDir()
	if err != nil {
		return Result{}, err
	}
	defer func() { err = errors.Join(err, removeTree(dir)) }()

	// The parent-death signal follows the thread that made the child, and only that thread can trace it.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	var ours, theirs channels
	defer ours.close()
	child := &child{started: time.Now(), program: p, inputs: command.Inputs, observe: command.Observe, isTree: p.isTree || command.Observe != nil}
	if err = connect(&ours, &theirs); err == nil {
		err = p.launch(child, command, dir, theirs)
	}
	theirs.close()
	if child.isProcess = map[int]bool{child.pid: true}; err == nil {
		result, err = p.attend(ctx, child, command, &ours)
	}
	if child.scratch != nil {
		defer child.scratch.Close()
	}
	if err != nil || child.scratch == nil {
		return result, err
	}
	return child.collect(result, command.Output)
}

// attend serves a running child until it has ended.
func (p *Program) attend(ctx context.Context, child *child, command Command, ends *channels) (Result, error) {
	limits := p.profile.Limits
	ctx, cancel := context.WithTimeout(ctx, time.Duration(limits.WallSeconds.Max)*time.Second)
	defer cancel()
	disarm := context.AfterFunc(ctx, func() { child.stop(Result{Ending: TimedOut}) })

	input := &watchedReader{Reader: command.Stdin}
	if command.Stdin == nil {
		ends[stdin].Close()
	} else {
		go func() {
			_, _ = io.Copy(ends[stdin], input) // The program need not read it all.
			if input.failure.Load() != nil {
				child.kill() // Closing the pipe first would look like the end of the input.
			}
			ends[stdin].Close()
		}()
	}
	var helpers sync.WaitGroup
	helpers.Go(func() { child.readOutput(ends[stdout], limits.OutputMiB.Bytes(), command.Stdout) })
	helpers.Go(func() { child.readOutput(ends[stderr], limits.OutputMiB.Bytes(), command.Stderr) })
	listener, setupErr := child.awaitExec(ends[reports])
	if listener != nil {
		helpers.Go(func() { child.watchFilter(listener) })
	}
	if setupErr != nil {
		child.kill()
	} else if child.scratch != nil {
		helpers.Go(func() { child.watchScratch(ctx) })
	}

	status, usage, waitErr := child.wait()
	interrupted := !disarm() && errors.Is(ctx.Err(), context.Canceled)
	cancel()
	wall := time.Since(child.started)
	if listener != nil {
		// Only now: without a listener, a forbidden call fails and the program goes on.
		listener.Close()
	}
	helpers.Wait()

	switch {
	case interrupted && child.cause().Ending != Violation:
		return Result{}, ctx.Err()
	case waitErr != nil:
		return Result{}, waitErr
	case input.failure.Load() != nil && child.cause().Ending != Violation:
		return Result{}, fmt.Errorf("standard input: %w", *input.failure.Load())
	case setupErr != nil && child.cause().Ending != TimedOut:
		return Result{}, setupErr
	}
	result := child.classify(child.cause(), status, &usage)
	result.CPU, result.Wall, result.PeakBytes = cpuTime(&usage), wall, usage.Maxrss<<10
	return result, nil
}

// A watchedReader keeps its own error, which io.Copy does not tell from the writer's.
type watchedReader struct {
	io.Reader
	failure atomic.Pointer[error]
}

func (r *watchedReader) Read(buffer []byte) (int, error) {
	count, err := r.Reader.Read(buffer)
	if err != nil && !errors.Is(err, io.EOF) {
		r.failure.Store(new(err))
	}
	return count, err
}

// channels are one side's ends of all that joins a child to its parent.
type channels [4]*os.File

const (
	stdin = iota
	stdout
	stderr
	reports
)

// connect makes new pipes: a descriptor of the parent's, a terminal above all,
// would reach past the walls.
func connect(ours, theirs *channels) error {
	for stream, ourEnd := range []int{stdin: 1, stdout: 0, stderr: 0} {
		var pipe [2]int
		if err := unix.Pipe2(pipe[:], unix.O_CLOEXEC); err != nil {
			return os.NewSyscallError("pipe2", err)
		}
		// Outputs stay out of Go's poller, which would be woken for each line.
		err := unix.SetNonblock(pipe[ourEnd], stream == stdin)
		ours[stream], theirs[stream] = os.NewFile(uintptr(pipe[ourEnd]), "pipe"), os.NewFile(uintptr(pipe[1-ourEnd]), "pipe")
		if err != nil {
			return err
		}
	}
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return os.NewSyscallError("socketpair", err)
	}
	ours[reports], theirs[reports] = os.NewFile(uintptr(pair[0]), "reports"), os.NewFile(uintptr(pair[1]), "reports")
	return nil
}

func (c *channels) close() {
	for _, file := range c {
		file.Close() // A nil or closed file only returns an error.
	}
}
