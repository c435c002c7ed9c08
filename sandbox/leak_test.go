package sandbox_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"strings"
	"testing"
	"time"

	"github.com/lazaret-sandbox/lazaret/internal/testkit"
	"github.com/lazaret-sandbox/lazaret/sandbox"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

// expectNoLeak gives a check that no child, descriptor or mount has been added. A test that uses it cannot be parallel,
// since it counts for the whole process, and its wait would take the stops of another test's traced child.
// Directories are checked by testkit.Open.
func expectNoLeak(t *testing.T) (check func()) {
	t.Helper()
	count := func() (descriptors, mounts int) {
		entries, err := os.ReadDir("/proc/self/fd")
		testkit.Must(t, err)
		table, err := os.ReadFile("/proc/self/mounts")
		testkit.Must(t, err)
		return len(entries), strings.Count(string(table), "/lazaret-")
	}
	// The collector would close a file that was forgotten.
	percent := debug.SetGCPercent(-1)
	descriptors, mounts := count()
	return func() {
		t.Helper()
		defer func() {
			// Later children inherit this process's peak, which would hide their own.
			debug.SetGCPercent(percent)
			debug.FreeOSMemory()
			_ = os.WriteFile("/proc/self/clear_refs", []byte("5"), 0)
		}()
		if d, m := count(); d != descriptors || m != mounts {
			t.Errorf("descriptors went from %d to %d, mounts from %d to %d", descriptors, d, mounts, m)
		}
		if pid, err := unix.Wait4(-1, nil, unix.WNOHANG, nil); !errors.Is(err, unix.ECHILD) {
			t.Errorf("a child is left: %d, %v", pid, err)
		}
	}
}

func TestFiveThousandConcurrentLaunchesLeakNothing(t *testing.T) {
	standIn := testkit.StandIn(t, t.TempDir(), "standin")
	acts := []struct {
		args []string
		want sandbox.Ending
	}{
		{[]string{"cat", "input"}, sandbox.Exited},
		{[]string{"socket"}, sandbox.Violation},
		{[]string{"abort"}, sandbox.Crashed},
		{[]string{"flood", "1"}, sandbox.LimitExceeded},
		{[]string{"stop"}, sandbox.TimedOut},
	}
	testkit.EachWall(t, func(t *testing.T, box *sandbox.Sandbox) {
		program := prepare(t, box, standIn, lowest("output_mib"))
		goroutines := runtime.NumGoroutine()
		defer expectNoLeak(t)()

		var group errgroup.Group
		group.SetLimit(32) // Enough to push descriptor numbers past the child's limit.
		for i := range 5000 {
			group.Go(func() error {
				act, ctx := acts[i%len(acts)], t.Context()
				if act.want == sandbox.TimedOut { // At every stage of the launch.
					var cancel context.CancelFunc
					ctx, cancel = context.WithTimeout(ctx, time.Duration(i)*4*time.Microsecond)
					defer cancel()
				}
				input, err := box.NewInput("input", strings.NewReader(fmt.Sprint(i)))
				if err != nil {
					return err
				}
				var output strings.Builder
				command := sandbox.Command{Args: act.args, Inputs: []*sandbox.Input{input}}
				if act.want == sandbox.Exited {
					command.Stdout = into(&output)
				}
				got, err := program.Run(ctx, command)
				if got.Ending != act.want || (act.want == sandbox.Exited && output.String() != fmt.Sprint(i)) {
					err = errors.Join(err, fmt.Errorf("launch %d, %q: it %v, and printed %q", i, act.args, got, &output))
				}
				return errors.Join(err, input.Close())
			})
		}
		testkit.Must(t, group.Wait())
		testkit.Eventually(t, "the goroutines end", func() bool { return runtime.NumGoroutine() <= goroutines })
	})
}
