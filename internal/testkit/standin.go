package testkit

import (
	_ "embed" // For the stand-in's source.
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

//go:embed standin/standin.c
var standInSource string

// StandIn compiles standin.c to dir/name. With an act it always performs that
// one, as a tool gone wrong; without, the one that its arguments name.
func StandIn(t testing.TB, dir, name string, act ...string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	args := []string{"-O1", "-x", "c", "-", "-o", path}
	if len(act) > 0 {
		var words []string
		for _, word := range act {
			words = append(words, strconv.Quote(word))
		}
		args = append(args, "-DACT="+strings.Join(words, ","))
	}
	compile := exec.CommandContext(t.Context(), NeedProgram(t, "gcc"), args...)
	compile.Stdin = strings.NewReader(standInSource)
	if output, err := compile.CombinedOutput(); err != nil {
		t.Fatalf("gcc: %v\n%s", err, output)
	}
	return path
}
