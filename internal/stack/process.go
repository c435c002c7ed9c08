package stack

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"syscall"
	"time"
)

// restartDelay keeps a program that cannot start from spinning.
const restartDelay = 200 * time.Millisecond

// A Process is a program that is started again whenever it exits, as a container is.
type Process struct {
	// Log is the file that holds its output.
	Log string

	stop  context.CancelFunc
	ended chan struct{}

	mutex   sync.Mutex
	current *os.Process
	exits   []int
}

// Start runs a program with env and PATH as its environment. If again is set, it restarts the program whenever it exits.
func Start(log string, again bool, env []string, words ...string) (*Process, error) {
	output, err := os.OpenFile(log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	p, started := &Process{Log: log, stop: stop, ended: make(chan struct{})}, make(chan error, 1)
	go func() {
		runtime.LockOSThread() // The parent-death signal follows the thread.
		defer close(p.ended)
		defer output.Close()
		for first := true; ctx.Err() == nil && (first || again); first = false {
			command := exec.CommandContext(ctx, words[0], words[1:]...)
			command.Env = append([]string{"PATH=" + os.Getenv("PATH")}, env...)
			command.Stdout, command.Stderr = output, output
			command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
			command.Cancel, command.WaitDelay = func() error { return command.Process.Signal(syscall.SIGTERM) }, time.Minute
			err := command.Start()
			p.mutex.Lock()
			p.current = cmp.Or(command.Process, p.current)
			p.mutex.Unlock()
			if first {
				started <- err
			}
			_ = command.Wait() // The exit code is recorded below.
			p.mutex.Lock()
			p.exits = append(p.exits, command.ProcessState.ExitCode())
			p.mutex.Unlock()
			select {
			case <-ctx.Done():
			case <-time.After(restartDelay):
			}
		}
	}()
	if err := <-started; err != nil {
		p.Stop()
		return nil, err
	}
	return p, nil
}

// Stop sends SIGTERM, and waits.
func (p *Process) Stop() {
	p.stop()
	<-p.ended
}

// Kill sends SIGKILL to the current run.
func (p *Process) Kill() error {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if err := p.current.Kill(); !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	return nil
}

// PID returns the process id of the current run.
func (p *Process) PID() int {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return p.current.Pid
}

// Exits gives the code of each run that has ended, or -1 for a signal.
func (p *Process) Exits() []int {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return append([]int(nil), p.exits...)
}
