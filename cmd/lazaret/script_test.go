package main

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/lazaret-sandbox/lazaret/internal/printable"
	"github.com/lazaret-sandbox/lazaret/internal/testkit"
	"github.com/rogpeppe/go-internal/testscript"
)

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"lazaret": main}) }

func TestScripts(t *testing.T) {
	standIn := testkit.StandIn(t, t.TempDir(), "standin")
	for _, wall := range testkit.Walls {
		t.Run(string(wall), func(t *testing.T) {
			testkit.Open(t, wall) // Skips if the host lacks it.
			scratch := testkit.Scratch(t)
			testscript.Run(t, testscript.Params{
				Dir: "testdata",
				Setup: func(env *testscript.Env) error {
					own, err := os.MkdirTemp(scratch, "") //nolint:usetesting // It must be on a tmpfs.
					env.Defer(func() {
						if err := os.Remove(own); err != nil {
							env.T().Fatal("something was left behind: ", err)
						}
					})
					env.Setenv("LAZARET_SCRATCH", own)
					env.Setenv("LAZARET_WALL", string(wall))
					env.Setenv("STANDIN", standIn)
					return errors.Join(err, os.CopyFS(filepath.Join(env.WorkDir, "samples"), os.DirFS("../../samples")))
				},
				Condition: func(name string) (bool, error) { return name == string(wall), nil },
				Cmds:      map[string]func(*testscript.TestScript, bool, []string){"exits": exits},
			})
		})
	}
}

// exits CODE PROGRAM ARGS… is exec for one exact exit code.
func exits(script *testscript.TestScript, _ bool, args []string) {
	code := 0
	err := script.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		code = exit.ExitCode()
	} else {
		script.Check(err)
	}
	if strconv.Itoa(code) != args[0] {
		script.Fatalf("exit code %d, want %s", code, args[0])
	}
}

func TestATerminalGetsOnlyText(t *testing.T) {
	var shown strings.Builder
	testkit.Must(t, printable.Copy(&shown, strings.NewReader("é\t\x1b]0;x\a\r\u009b\u202e\nv###[a]##vso[b]#[\n")))
	if want := "é\t" + `\x1b]0;x\a\r\u009b\u202e` + "\n" + `v###\x5ba]##vso\x5bb]#[` + "\n"; shown.String() != want {
		t.Errorf("got %q, want %q", &shown, want)
	}
}
