package testkit

import (
	"path/filepath"
	"testing"

	"github.com/lazaret-sandbox/lazaret/internal/standin"
)

// StandIn compiles a [standin] to dir/name.
func StandIn(t testing.TB, dir, name string, act ...string) string {
	t.Helper()
	NeedProgram(t, "gcc")
	path := filepath.Join(dir, name)
	Must(t, standin.Compile(t.Context(), path, act))
	return path
}
