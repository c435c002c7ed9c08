// Package testkit holds what the tests of several packages share: sandboxes,
// stand-in programs, and the rule for a test that cannot run.
package testkit

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/lazaret-sandbox/lazaret/sandbox"
)

// Walls are all the file walls.
var Walls = []sandbox.Wall{sandbox.Landlock, sandbox.Namespaces, sandbox.Broker}

// KernelWalls are the walls that the kernel enforces alone, and that can hold any profile.
var KernelWalls = Walls[:2]

// Unavailable skips a test that cannot run here. In CI it fails the test instead.
func Unavailable(t testing.TB, why string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatal("cannot run, which CI does not accept: " + why)
	}
	t.Skip(why)
}

// NeedProgram gives the path of a program on PATH.
func NeedProgram(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Unavailable(t, name+" is not installed")
	}
	return path
}

// NeedPath returns a path beneath the directory that an environment variable names. make sets it up, and the test
// cannot run without it.
func NeedPath(t testing.TB, variable string, beneath ...string) string {
	t.Helper()
	path := filepath.Join(os.Getenv(variable), filepath.Join(beneath...))
	if _, err := os.Stat(path); err != nil || os.Getenv(variable) == "" {
		Unavailable(t, fmt.Sprintf("%s=%q, which make sets, lacks %q", variable, os.Getenv(variable), beneath))
	}
	return path
}

// NeedRoot stops a test that is not run by root.
func NeedRoot(t testing.TB) {
	t.Helper()
	if os.Geteuid() != 0 {
		Unavailable(t, "it needs root")
	}
}

// Output runs a command that must succeed.
func Output(t testing.TB, words ...string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), words[0], words[1:]...)
	var stderr strings.Builder
	command.Stderr = &stderr
	stdout, err := command.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", command, err, stdout, &stderr)
	}
	return string(stdout)
}

// Must fails the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Scratch makes a scratch volume, and fails the test if anything is left in it.
func Scratch(t testing.TB) string {
	t.Helper()
	scratch, err := os.MkdirTemp(sandbox.DefaultScratch, "test-") //nolint:usetesting // It must be on a tmpfs.
	if err != nil {
		Unavailable(t, err.Error())
	}
	t.Cleanup(func() {
		if left, _ := filepath.Glob(scratch + "/*"); len(left) > 0 {
			t.Errorf("left behind: %q", left)
		}
		Must(t, os.RemoveAll(scratch))
	})
	return scratch
}

// Open gives a sandbox, and fails the test if a run or an input leaves anything in it.
func Open(t testing.TB, wall sandbox.Wall) *sandbox.Sandbox {
	t.Helper()
	scratch := Scratch(t)
	box, err := sandbox.Open(sandbox.Config{Wall: wall, Scratch: scratch})
	if err != nil {
		Unavailable(t, err.Error())
	}
	t.Cleanup(func() {
		if left, _ := filepath.Glob(scratch + "/*/*"); len(left) > 0 {
			t.Errorf("left in the sandbox: %q", left)
		}
		Must(t, box.Close())
	})
	return box
}

// EachWall runs a test under each wall.
func EachWall(t *testing.T, test func(t *testing.T, box *sandbox.Sandbox)) {
	t.Helper()
	for _, wall := range Walls {
		t.Run(string(wall), func(t *testing.T) { test(t, Open(t, wall)) })
	}
}

// Eventually waits for something that must happen, however slow the machine.
func Eventually(t testing.TB, what string, happened func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !happened(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting until " + what)
		}
	}
}
