//go:build deep

package tests

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lazaret-sandbox/lazaret/internal/container"
	"github.com/lazaret-sandbox/lazaret/internal/testkit"
)

func TestDeepOutputFilesAndProcessesInGVisor(t *testing.T) {
	dir := public(t, "../examples/profiles")
	testkit.Must(t, os.WriteFile(filepath.Join(dir, "words"), []byte("b\na\nb\n"), 0o644))
	mustSucceed(t, shellIn(t, dir, `lazaret profile learn --input words -- sh -c 'sort words | uniq >out' >pipeline.toml; chmod a+r pipeline.toml`))
	const script = `cd "$1"
		"$0" run --profile converter.toml --output /mnt/one -- tee out <words >/dev/null; echo "output $?" $(cat /mnt/one/out)
		"$0" run --profile pipeline.toml --input words --output /mnt/two -- sh -c 'sort words | uniq >out'; echo "pipeline $?" $(cat /mnt/two/out)
		"$0" run --profile pipeline.toml -- sh -c 'f() { (f); :; }; f'; echo "too many $?"
		"$0" run --profile base --explain -- head /etc/passwd; echo "explain $?"
		"$0" profile learn -- true >/dev/null; echo "learn $?"`
	// The broker refuses processes, and no gVisor shows a tracer the program's calls.
	const held, refused = "pipeline 0 a b\ntoo many 137\n", "pipeline 125\ntoo many 125\n"
	for name, c := range map[string]struct {
		runtime              container.Runsc
		processes, complaint string
	}{
		"December":                {gVisor(t, "RUNSC"), refused, "the broker wall cannot hold"},
		"December, with Landlock": {gVisor(t, "RUNSC", "--landlock=enabled"), held, "exceeded its process limit"},
		"December, no seccomp":    {gVisor(t, "RUNSC", "--oci-seccomp=false"), held, "exceeded its process limit"},
		"February":                {gVisor(t, "OLD_RUNSC"), held, "exceeded its process limit"},
	} {
		got := runInPod(t, c.runtime, "sh", "-c", script, lazaret, dir)
		if got.stdout != "output 0 b a b\n"+c.processes+"explain 125\nlearn 2\n" || !strings.Contains(got.stderr, c.complaint) ||
			!strings.Contains(got.stderr, "outside gVisor") || strings.Contains(got.stderr, "no path and no allocation") {
			t.Errorf("%s: %+v", name, got)
		}
	}
}
