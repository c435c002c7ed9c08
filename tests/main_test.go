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

	"github.com/lazaret-sandbox/lazaret/internal/testkit"
	"github.com/lazaret-sandbox/lazaret/sandbox/selftest"
)

const module = "github.com/lazaret-sandbox/lazaret"

// noDebugInfo halves the time of a link, and the tests link dozens of programs.
const noDebugInfo = "-ldflags=-w"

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
	for _, source := range []string{"../api/cmd/lazaret-api", "../images/cmd/lazaret-clamd"} {
		other := exec.CommandContext(context.Background(), "go", "-C", source, "build", "-trimpath", noDebugInfo, "-o", dir)
		other.Env, other.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
		if err == nil {
			err = other.Run()
		}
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
	args := append(append([]string{"-C", "..", "build", "-trimpath", noDebugInfo, "-o", path}, flags...), module+"/cmd/lazaret")
	if output, err := exec.CommandContext(ctx, "go", args...).CombinedOutput(); err != nil {
		return fmt.Errorf("go build: %w\n%s", err, output)
	}
	return nil
}

type outcome struct {
	stdout, stderr string
	code           int
}

func run(t testing.TB, command *exec.Cmd) outcome {
	t.Helper()
	var stdout, stderr bytes.Buffer
	command.Stdout, command.Stderr = &stdout, &stderr
	if err := command.Run(); command.ProcessState == nil {
		t.Fatal(err)
	}
	return outcome{stdout.String(), stderr.String(), command.ProcessState.ExitCode()}
}

func command(t testing.TB, words ...string) *exec.Cmd {
	t.Helper()
	return exec.CommandContext(t.Context(), words[0], words[1:]...)
}

// copyCheckout leaves out what git does.
func copyCheckout(t *testing.T, to string) {
	t.Helper()
	testkit.Output(t, testkit.NeedProgram(t, "bash"), "-euo", "pipefail", "-c", `mkdir "$0"; cd ..
		tar -c --exclude=./.git --exclude=./bin --exclude=./dist --exclude=./.local . | tar -x -C "$0"`, to)
}

// selfTest runs a command that prints the self-test's JSON.
func selfTest(t *testing.T, command *exec.Cmd) *selftest.Report {
	t.Helper()
	return decodeSelfTest(t, run(t, command))
}

func decodeSelfTest(t *testing.T, got outcome) *selftest.Report {
	t.Helper()
	report := new(selftest.Report)
	if err := json.Unmarshal([]byte(got.stdout), report); err != nil {
		t.Fatalf("%v: %+v", err, got)
	}
	if got.code > 1 || (got.code == 0) != report.Passed() {
		t.Errorf("exit code %d for a report that passed: %t", got.code, report.Passed())
	}
	return report
}
