package supervisor

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// TestMain lets a test see TakeSecret in a process that was started with the secret.
func TestMain(m *testing.M) {
	mode := os.Getenv("TAKE_SECRET")
	if mode == "" {
		os.Exit(m.Run())
	}
	block, err := os.Open("/proc/self/environ") // While it still may.
	if err == nil && mode == "take" {
		_, err = TakeSecret()
	} else if err == nil {
		err = os.Unsetenv(SecretVariable)
	}
	var original bytes.Buffer
	_, _ = original.ReadFrom(block)
	dumpable, _ := unix.PrctlRetInt(unix.PR_GET_DUMPABLE, 0, 0, 0, 0)
	fmt.Printf("error %v, dumpable %d, in block %v, neighbour %v, in environment %v", err, dumpable,
		strings.Contains(original.String(), "hunter2"), strings.Contains(original.String(), "AFTER=kept"), os.Getenv(SecretVariable) != "")
}

func TestTakeSecretLeavesNoTrace(t *testing.T) {
	for _, test := range []struct{ mode, secret, want string }{
		{"control", "hunter2", "error <nil>, dumpable 1, in block true, neighbour true, in environment false"},
		{"take", "hunter2", "error <nil>, dumpable 0, in block false, neighbour true, in environment false"},
		{"take", "hunter2\r\n", "error <nil>, dumpable 0, in block false"},
		{"take", "hunter2 and more", "hex or base64 characters, dumpable 0, in block false"},
		{"take", "", "LAZARET_SECRET is not set"},
	} {
		child := exec.CommandContext(t.Context(), os.Args[0])
		child.Env = []string{"TAKE_SECRET=" + test.mode, SecretVariable + "=" + test.secret, "AFTER=kept"}
		if got, err := child.Output(); err != nil || !strings.Contains(string(got), test.want) {
			t.Errorf("%+v: %s, %v", test, got, err)
		}
	}
}
