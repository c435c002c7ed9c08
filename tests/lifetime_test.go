package tests

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lazaret-sandbox/lazaret/internal/testkit"
	"github.com/lazaret-sandbox/lazaret/sandbox"
	"golang.org/x/sys/unix"
)

// alive is false for a zombie too: this host's init may be slow to reap.
func alive(pid string) bool {
	status, err := os.ReadFile("/proc/" + pid + "/status")
	return err == nil && !strings.Contains(string(status), "State:\tZ")
}

func TestKillingTheParentKillsTheChild(t *testing.T) {
	t.Parallel()
	standIn := testkit.StandIn(t, t.TempDir(), "standin")
	// A program that outlived its broker would get the call at which it had stopped, so that wall has a second safeguard.
	onlyTraced := mutant(t, edit{"../sandbox/stub.c", "PR_SET_PDEATHSIG, SIGKILL", "PR_SET_PDEATHSIG, 0"})
	for i, wall := range append([]sandbox.Wall{sandbox.Broker}, testkit.Walls...) {
		for _, signal := range []unix.Signal{unix.SIGKILL, unix.SIGTERM} {
			t.Run(fmt.Sprint(wall, " ", signal), func(t *testing.T) {
				testkit.Open(t, wall)
				scratch, lazaret := testkit.Scratch(t), lazaret
				if i == 0 {
					lazaret = onlyTraced
				}
				sandboxed := []string{lazaret, "run", "--wall", string(wall), "--scratch", scratch, "--profile", "base", "--"}
				// A stopped child would never notice by itself that its pipes have closed.
				parent := command(t, append(sandboxed, standIn, "stop")...)
				stdout, err := parent.StdoutPipe()
				testkit.Must(t, err)
				testkit.Must(t, parent.Start())
				child, err := bufio.NewReader(stdout).ReadString('\n')
				if child = strings.TrimSpace(child); err != nil || !alive(child) {
					t.Fatalf("control: child %q is not running: %v", child, err)
				}

				testkit.Must(t, parent.Process.Signal(signal))
				_ = parent.Wait()
				testkit.Eventually(t, "the child has died", func() bool { return !alive(child) })
				if signal == unix.SIGTERM {
					if code := parent.ProcessState.ExitCode(); code != 143 {
						t.Errorf("exit code %d", code)
					}
					return
				}
				// Nothing can clean up after SIGKILL, so the next start does.
				if left, _ := filepath.Glob(scratch + "/*"); len(left) != 1 {
					t.Errorf("control: left %q", left)
				}
				if got := run(t, command(t, append(sandboxed, standIn, "exit", "0")...)); got.code != 0 {
					t.Errorf("%+v", got)
				}
			})
		}
	}
}

func TestRunCanBeInterruptedWhileItsReaderStalls(t *testing.T) {
	standIn := testkit.StandIn(t, t.TempDir(), "standin", "flood", "1")
	parent := command(t, lazaret, "run", "--scratch", testkit.Scratch(t), "--profile", "base", "--", standIn)
	stdout, err := parent.StdoutPipe()
	testkit.Must(t, err)
	testkit.Must(t, parent.Start())
	_, err = stdout.Read(make([]byte, 1))
	testkit.Must(t, err)
	testkit.Must(t, parent.Process.Signal(unix.SIGTERM))
	testkit.Eventually(t, "it has exited", func() bool { return !alive(fmt.Sprint(parent.Process.Pid)) })
	if _ = parent.Wait(); parent.ProcessState.ExitCode() != 143 {
		t.Error(parent.ProcessState)
	}
}

func TestCheckCanBeInterruptedWhileItWaitsForInput(t *testing.T) {
	scratch := testkit.Scratch(t)
	check := command(t, lazaret, "check", "--scratch", scratch, "-")
	_, err := check.StdinPipe()
	testkit.Must(t, err)
	testkit.Must(t, check.Start())
	testkit.Eventually(t, "it has started", func() bool { entries, _ := os.ReadDir(scratch); return len(entries) > 0 })
	testkit.Must(t, check.Process.Signal(unix.SIGTERM))
	if _ = check.Wait(); check.ProcessState.ExitCode() != 143 {
		t.Error(check.ProcessState)
	}
}

func TestKillingTheParentKillsTheWholeTree(t *testing.T) {
	dir := t.TempDir()
	standIn, profile := testkit.StandIn(t, dir, "standin"), dir+"/tree.toml"
	testkit.Must(t, os.WriteFile(profile, []byte("extends = 'base'\nprocesses.max = 4\n[[syscalls]]\nnames = ['pause', 'ppoll', 'alarm', 'setitimer']"), 0o600))
	for _, wall := range testkit.KernelWalls {
		scratch := testkit.Scratch(t)
		parent := command(t, lazaret, "run", "--wall", string(wall), "--scratch", scratch, "--profile", profile, "--", standIn, "detach")
		printed, err := parent.StdoutPipe()
		testkit.Must(t, errors.Join(err, parent.Start()))
		var grandchild int
		_, err = fmt.Fscan(printed, &grandchild)
		isDead := func() bool {
			status, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", grandchild))
			return err != nil || strings.Contains(string(status), ") Z ")
		}
		if err != nil || isDead() {
			t.Fatal("the control failed: there is no grandchild: ", err)
		}
		testkit.Must(t, parent.Process.Kill())
		_ = parent.Wait() // It was killed.
		testkit.Eventually(t, "the grandchild has died", isDead)
		testkit.Output(t, lazaret, "run", "--scratch", scratch, "--profile", "base", "--", "true") // This removes what was left.
	}
}
