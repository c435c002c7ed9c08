package sandbox_test

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lazaret-sandbox/lazaret/internal/testkit"
	"github.com/lazaret-sandbox/lazaret/profiles"
	"github.com/lazaret-sandbox/lazaret/sandbox"
	"golang.org/x/sys/unix"
)

func prepare(t *testing.T, box *sandbox.Sandbox, program, extraRules string) *sandbox.Program {
	t.Helper()
	profile, err := profiles.Parse("test", []byte("extends = 'base'\n"+extraRules))
	testkit.Must(t, err)
	prepared, err := box.Prepare(profile, program)
	testkit.Must(t, err)
	return prepared
}

func into(text *strings.Builder) func(io.Reader) {
	return func(output io.Reader) { _, _ = io.Copy(text, output) }
}

// heldOpen is an input on which a program waits until the test ends.
func heldOpen(t *testing.T) io.Reader {
	t.Helper()
	reader, writer := io.Pipe()
	t.Cleanup(func() { writer.Close() })
	return reader
}

const writable = "[scratch]\nwritable = true\n"

func lowest(key string) string { return "[limits]\n" + key + " = { max = 1 }\n" }

func TestEachRunEndsWithItsCause(t *testing.T) {
	standIn := testkit.StandIn(t, t.TempDir(), "standin")
	exceeded := func(limit sandbox.Limit, signal unix.Signal) sandbox.Result {
		return sandbox.Result{Ending: sandbox.LimitExceeded, Limit: limit, Signal: signal}
	}
	timedOut := sandbox.Result{Ending: sandbox.TimedOut, Signal: unix.SIGKILL}
	cases := []struct {
		act, rules string
		want       sandbox.Result
	}{
		{"exit 0", "", sandbox.Result{Ending: sandbox.Exited}},
		{"exit 125", "", sandbox.Result{Ending: sandbox.Exited, Code: 125}},
		{"hang", lowest("wall_seconds"), timedOut},
		{"hide", lowest("wall_seconds"), timedOut},
		{"stop", lowest("wall_seconds"), timedOut},
		{"spin", lowest("cpu_seconds"), exceeded(sandbox.CPULimit, unix.SIGXCPU)},
		{"spin-deaf", lowest("cpu_seconds") + "[[syscalls]]\nnames = ['rt_sigaction']", exceeded(sandbox.CPULimit, unix.SIGKILL)},
		{"segfault", "", sandbox.Result{Ending: sandbox.Crashed, Signal: unix.SIGSEGV}},
		{"abort", "", sandbox.Result{Ending: sandbox.Crashed, Signal: unix.SIGABRT}},
		{"corrupt-heap", "", sandbox.Result{Ending: sandbox.Crashed, Signal: unix.SIGABRT}},
		{"flood 1", "", exceeded(sandbox.OutputLimit, unix.SIGKILL)},
		{"flood 2", "", exceeded(sandbox.OutputLimit, unix.SIGKILL)},
		{"fill-file", writable, exceeded(sandbox.FileSizeLimit, unix.SIGXFSZ)},
		{"fill-memory", "", exceeded(sandbox.MemoryLimit, unix.SIGABRT)},
		{"fill-memory-and-exit", "", exceeded(sandbox.MemoryLimit, unix.SIGKILL)},
		{"socket", "", sandbox.Result{Ending: sandbox.Violation, Signal: unix.SIGSYS}},
	}
	testkit.EachWall(t, func(t *testing.T, box *sandbox.Sandbox) {
		for _, c := range cases {
			t.Run(c.act, func(t *testing.T) {
				program, stdin := prepare(t, box, standIn, c.rules), heldOpen(t)
				defer expectNoLeak(t)()
				got, err := program.Run(t.Context(), sandbox.Command{Args: strings.Fields(c.act), Stdin: stdin})
				testkit.Must(t, err)
				if got.Wall <= 0 || (c.want.Limit == sandbox.CPULimit && got.CPU < time.Second/2) {
					t.Errorf("usage: %v of CPU in %v", got.CPU, got.Wall)
				}
				if got.CPU, got.Wall, got.Call, got.PeakBytes, got.Files, got.Bytes = 0, 0, nil, 0, 0, 0; got != c.want {
					t.Errorf("got %#v, want %#v", got, c.want)
				}
			})
		}
	})
}

func TestViolationNamesTheCallAndNeverReturnsFromIt(t *testing.T) {
	standIn := testkit.StandIn(t, t.TempDir(), "standin")
	testkit.EachWall(t, func(t *testing.T, box *sandbox.Sandbox) {
		var output strings.Builder
		command := sandbox.Command{Args: []string{"socket"}, Stdout: into(&output)}
		got, err := prepare(t, box, standIn, "").Run(t.Context(), command)
		testkit.Must(t, err)
		if !strings.Contains(got.String(), "socket(AF_UNIX, SOCK_STREAM, 0)") || output.Len() > 0 {
			t.Errorf("it %v, and printed %q", got, &output)
		}

		got, err = prepare(t, testkit.Open(t, ""), standIn, "[[syscalls]]\nnames = ['socket']").Run(t.Context(), command)
		if err != nil || output.String() != "carried on\n" {
			t.Errorf("control: it %v (%v), and printed %q", got, err, &output)
		}
	})
}

func TestCancellationAndDeadlineStopTheProgram(t *testing.T) {
	standIn := testkit.StandIn(t, t.TempDir(), "standin")
	testkit.EachWall(t, func(t *testing.T, box *sandbox.Sandbox) {
		program := prepare(t, box, standIn, "")
		defer expectNoLeak(t)()
		ctx, cancel := context.WithCancel(t.Context())
		_, err := program.Run(ctx, sandbox.Command{Args: []string{"hang"}, Stdin: heldOpen(t), Stdout: func(output io.Reader) {
			_, _ = output.Read(make([]byte, 1))
			cancel()
		}})
		if !errors.Is(err, context.Canceled) {
			t.Errorf("cancelled: %v", err)
		}

		for _, left := range []time.Duration{-time.Second, time.Millisecond, 50 * time.Millisecond} {
			ctx, cancel := context.WithTimeout(t.Context(), left)
			got, err := program.Run(ctx, sandbox.Command{Args: []string{"spin"}})
			cancel()
			if err != nil || got.Ending != sandbox.TimedOut {
				t.Errorf("with %v left: it %v (%v)", left, got, err)
			}
		}
	})
}

func TestOutputUpToTheLimitArrivesWhole(t *testing.T) {
	standIn := testkit.StandIn(t, t.TempDir(), "standin")
	program := prepare(t, testkit.Open(t, ""), standIn, lowest("output_mib"))
	for size, want := range map[int]sandbox.Ending{1 << 20: sandbox.Exited, 1<<20 + 1: sandbox.LimitExceeded} {
		var output strings.Builder
		got, err := program.Run(t.Context(), sandbox.Command{
			Args: []string{"cat", "-"}, Stdin: strings.NewReader(strings.Repeat("x", size)), Stdout: into(&output),
		})
		if err != nil || got.Ending != want || output.Len() != 1<<20 {
			t.Errorf("%d bytes: it %v (%v), and %d arrived", size, got, err, output.Len())
		}
	}
}

func TestEnvironmentIsOnlyTheProfiles(t *testing.T) {
	dir := t.TempDir()
	standIn := testkit.StandIn(t, dir, "standin")
	t.Setenv("LAZARET_SECRET", "not for the child")
	testkit.EachWall(t, func(t *testing.T, box *sandbox.Sandbox) {
		program := prepare(t, box, standIn, "[[env]]\nname = 'TZ'\nvalue = 'CET-1'")
		var homes []string
		for range 2 {
			var output strings.Builder
			_, err := program.Run(t.Context(), sandbox.Command{Args: []string{"env"}, Stdout: into(&output)})
			testkit.Must(t, err)
			got := strings.Fields(output.String())
			home := strings.TrimPrefix(got[0], "HOME=")
			if want := []string{"HOME=" + home, "TMPDIR=" + home, "LD_ORIGIN_PATH=" + dir, "TZ=CET-1"}; !slices.Equal(got, want) {
				t.Errorf("got %q, want %q", got, want)
			}
			if _, err := os.Stat(home); !filepath.IsAbs(home) || err == nil {
				t.Errorf("%s is there after the run", home)
			}
			homes = append(homes, home)
		}
		if box.Wall() != sandbox.Namespaces && homes[0] == homes[1] {
			t.Errorf("two runs shared %s", homes[0])
		}
	})
}

func TestBadCommandsAreErrors(t *testing.T) {
	dir := t.TempDir()
	standIn := testkit.StandIn(t, dir, "standin")
	testkit.EachWall(t, func(t *testing.T, box *sandbox.Sandbox) {
		program, input := prepare(t, box, standIn, ""), newInput(t, box, "twin", "")
		defer expectNoLeak(t)()
		for want, command := range map[string]sandbox.Command{
			"NUL byte":              {Args: []string{"a\x00b"}},
			"more than 4096":        {Args: make([]string, 4096)},
			"two inputs":            {Inputs: []*sandbox.Input{input, input}},
			"argument list too lon": {Args: []string{strings.Repeat("x", 1<<20)}},
		} {
			if _, err := program.Run(t.Context(), command); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
	})
}

// A supervisor holds a secret, and so is never dumpable.
func TestEachWallWorksForANonDumpableParent(t *testing.T) {
	standIn := testkit.StandIn(t, t.TempDir(), "standin")
	testkit.Must(t, unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0))
	t.Cleanup(func() { testkit.Must(t, unix.Prctl(unix.PR_SET_DUMPABLE, 1, 0, 0, 0)) })
	testkit.EachWall(t, func(t *testing.T, box *sandbox.Sandbox) {
		if _, ran := succeeds(t, prepare(t, box, standIn, ""), nil, "exit", "0"); !ran {
			t.Error("it did not run")
		}
		if dumpable, err := unix.PrctlRetInt(unix.PR_GET_DUMPABLE, 0, 0, 0, 0); dumpable != 0 || err != nil {
			t.Errorf("the parent became dumpable: %d, %v", dumpable, err)
		}
	})
}
