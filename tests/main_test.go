package tests

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/lazaret-sandbox/lazaret/sandbox/selftest"
)

const module = "github.com/lazaret-sandbox/lazaret"

// lazaret is the built command, in a directory that any user can read.
var lazaret string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "lazaret-tests-")
	if err == nil {
		err = os.Chmod(dir, 0o755)
	}
	if lazaret = filepath.Join(dir, "lazaret"); err == nil {
		err = build(context.Background(), lazaret)
	}
	if err == nil {
		api := exec.CommandContext(context.Background(), "go", "-C", "../api", "build", "-o", dir, "./cmd/lazaret-api")
		api.Stderr = os.Stderr
		err = api.Run()
	}
	code := 1
	if err == nil {
		code = m.Run()
	} else {
		fmt.Println(err)
	}
	_ = os.RemoveAll(dir)
	os.Exit(code)
}

func build(ctx context.Context, path string, flags ...string) error {
	args := append(append([]string{"build", "-o", path}, flags...), module+"/cmd/lazaret")
	if output, err := exec.CommandContext(ctx, "go", args...).CombinedOutput(); err != nil {
		return fmt.Errorf("go build: %w\n%s", err, output)
	}
	return nil
}

type outcome struct {
	stdout, stderr string
	code           int
}

func run(t *testing.T, command *exec.Cmd) outcome {
	t.Helper()
	var stdout, stderr bytes.Buffer
	command.Stdout, command.Stderr = &stdout, &stderr
	if err := command.Run(); command.ProcessState == nil {
		t.Fatal(err)
	}
	return outcome{stdout.String(), stderr.String(), command.ProcessState.ExitCode()}
}

func command(t *testing.T, words ...string) *exec.Cmd {
	t.Helper()
	return exec.CommandContext(t.Context(), words[0], words[1:]...)
}

// selfTest runs a command that prints the self-test's JSON.
func selfTest(t *testing.T, command *exec.Cmd) *selftest.Report {
	t.Helper()
	got, report := run(t, command), new(selftest.Report)
	if err := json.Unmarshal([]byte(got.stdout), report); err != nil {
		t.Fatalf("%v: %+v", err, got)
	}
	if want := map[bool]int{true: 0, false: 1}[report.Passed()]; got.code != want {
		t.Errorf("exit code %d, want %d", got.code, want)
	}
	return report
}
