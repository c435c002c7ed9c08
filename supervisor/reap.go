package supervisor

import (
	"context"
	"os"
	"os/signal"

	"golang.org/x/sys/unix"
)

// ReapOrphans reaps the processes that PID 1 inherits, until ctx ends. It does so only between jobs, or it could take
// a tool's exit status away from the sandbox. Nothing else in the process may have children while it runs.
func (s *Supervisor) ReapOrphans(ctx context.Context) {
	died := make(chan os.Signal, 1)
	signal.Notify(died, unix.SIGCHLD)
	defer signal.Stop(died)
	for {
		s.working.Lock()
		for pid := 1; pid > 0; {
			pid, _ = unix.Wait4(-1, nil, unix.WNOHANG, nil) // An error means that there are no children.
		}
		s.working.Unlock()
		select {
		case <-died:
		case <-ctx.Done():
			return
		}
	}
}
