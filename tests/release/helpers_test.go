package release

import (
	"os"
	"os/exec"
	"testing"

	"github.com/lazaret-sandbox/lazaret/internal/stack"
	"github.com/lazaret-sandbox/lazaret/internal/testkit"
)

// shell runs a script in dir, and stops at its first failing command.
func shell(t *testing.T, dir, script string, args ...string) (output string, err error) {
	t.Helper()
	command := exec.CommandContext(t.Context(), "bash", append([]string{"-euo", "pipefail", "-c", script, "bash"}, args...)...)
	command.Dir = dir
	combined, err := command.CombinedOutput()
	return string(combined), err
}

func mustShell(t *testing.T, dir, script string, args ...string) string {
	t.Helper()
	output, err := shell(t, dir, script, args...)
	if err != nil {
		t.Fatalf("%s\n%v\n%s", script, err, output)
	}
	return output
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	testkit.Must(t, err)
	return string(text)
}

// commitCopy gives a new repository whose one commit holds those paths of this checkout, as they are now.
func commitCopy(t *testing.T, paths ...string) string {
	t.Helper()
	testkit.NeedProgram(t, "git")
	t.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	t.Setenv("MAKEFLAGS", "")
	dir := t.TempDir()
	mustShell(t, "../..", `tar -c --exclude=./.git --exclude=./bin --exclude=./dist --exclude=./.local "${@:2}" | tar -x --no-same-owner -C "$1"
		cd "$1"; git init --quiet; git add .; git -c user.name=test -c user.email=test@example.org commit --quiet --message test`,
		append([]string{dir}, paths...)...)
	return dir
}

func startRegistry(t *testing.T) (address string) {
	t.Helper()
	address = stack.FreeAddress()
	registry, err := stack.StartRegistry(t.Context(), testkit.NeedPath(t, "UNPACKED", "docker-registry/usr/bin/docker-registry"), t.TempDir(), address)
	testkit.Must(t, err)
	t.Cleanup(registry.Stop)
	return address
}
