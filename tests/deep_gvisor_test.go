//go:build deep

package tests

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lazaret-sandbox/lazaret/internal/container"
	"github.com/lazaret-sandbox/lazaret/internal/testkit"
	"github.com/lazaret-sandbox/lazaret/sandbox"
)

func TestDeepEachGVisorGetsAWallThatHolds(t *testing.T) {
	samples := public(t, "../samples")
	standIn := testkit.StandIn(t, samples, "standin")
	for name, c := range map[string]struct {
		runtime   container.Runsc
		wall      sandbox.Wall
		violation string
	}{
		"December":                {gVisor(t, "RUNSC"), sandbox.Broker, "forbidden system call: socket(AF_UNIX, SOCK_STREAM, 0)"},
		"December, with Landlock": {gVisor(t, "RUNSC", "--landlock=enabled"), sandbox.Landlock, "forbidden system call"},
		"December, no seccomp":    {gVisor(t, "RUNSC", "--oci-seccomp=false"), sandbox.Namespaces, "forbidden system call"},
		"February":                {gVisor(t, "OLD_RUNSC"), sandbox.Namespaces, "forbidden system call"},
	} {
		t.Run(name, func(t *testing.T) {
			expectGreen(t, decodeSelfTest(t, runInPod(t, c.runtime, lazaret, "selftest", "--json")), c.wall)
			if got := runInPod(t, c.runtime, lazaret, "check", samples); !strings.Contains(got.stdout, "1 passed, 4 refused, 0 incomplete") {
				t.Errorf("%+v", got)
			}
			for act, want := range map[string]string{"socket": c.violation, "socket-deaf": c.violation, "abort": "signal 6", "flood 1": "output limit", "fill-memory": "memory limit"} {
				got := runInPod(t, c.runtime, append([]string{lazaret, "run", "--profile", "qpdf", "--", standIn}, strings.Fields(act)...)...)
				if !strings.Contains(got.stderr, want) {
					t.Errorf("%s: %s", act, got.stderr)
				}
			}
		})
	}
}

func TestDeepTheBrokersOwnTestsPassInGVisor(t *testing.T) {
	binary := filepath.Join(filepath.Dir(lazaret), "broker.test")
	testkit.Output(t, "go", "-C", "..", "test", "-c", "-o", binary, module+"/sandbox")
	got := runInPod(t, gVisor(t, "RUNSC"), "env", "CI=true", "TMPDIR=/mnt", binary, "-test.v",
		"-test.run", "(NoSpelling|ALinkThatIsSwapped|ShowsNoProcess|OnlyAWritable|HarmlessQuestion|InputsAreReadOnly|NonDumpable|Cancellation)/broker")
	if got.code != 0 || strings.Count(got.stdout, "    --- PASS: ") != 6 || !strings.Contains(got.stdout, "--- PASS: TestALinkThatIsSwapped") {
		t.Errorf("%+v", got)
	}
}

// Its trial scan runs both programs, and it asks for a session only afterwards.
func TestDeepTheSourceRoleInGVisorWorksOrRefusesWithAHint(t *testing.T) {
	env := []string{
		"PATH=" + filepath.Dir(testkit.NeedProgram(t, "syft")) + ":" + os.Getenv("PATH"), "LAZARET_ROLE=source", "LAZARET_SECRET=unused", "LAZARET_VOLUME=/mnt",
		"LAZARET_FORGE=http://127.0.0.1:1", "LAZARET_CHECKING_URL=http://127.0.0.1:1", "LAZARET_METRICS_LISTEN=127.0.0.1:0",
	}
	for _, c := range []struct {
		runtime container.Runsc
		want    string
	}{
		{gVisor(t, "RUNSC"), `"error":"the broker wall cannot hold the profile untar, which allows clone","hint":"the broker`},
		{gVisor(t, "RUNSC", "--oci-seccomp=false"), "the tools start"},
		{gVisor(t, "OLD_RUNSC"), "the tools start"},
	} {
		pod := startInPod(t, c.runtime, env, lazaret, "supervise")
		testkit.Eventually(t, "it has started or given up", func() bool {
			log := string(pod.Stderr())
			return strings.Contains(log, "refusing to start") || strings.Contains(log, "the tools start")
		})
		if pod.Kill(); !strings.Contains(string(pod.Stderr()), c.want) {
			t.Errorf("%+v: %s", c.runtime, pod.Stderr())
		}
	}
}
