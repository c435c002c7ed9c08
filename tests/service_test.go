package tests

import (
	"bytes"
	"compress/zlib"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/lazaret-sandbox/lazaret/internal/stack"
	"github.com/lazaret-sandbox/lazaret/internal/standin"
	"github.com/lazaret-sandbox/lazaret/internal/testkit"
	"github.com/lazaret-sandbox/lazaret/internal/testpdf"
	"golang.org/x/sys/unix"
)

// A service is the real binaries and a real clamd.
type service struct {
	*stack.Stack
	clamd *stack.Process
	api   *stack.API
}

func needClamd(t testing.TB) {
	t.Helper()
	if _, err := os.Stat("/usr/sbin/clamd"); err != nil {
		testkit.NeedProgram(t, "clamd")
	}
}

func newStack(t testing.TB) *stack.Stack {
	t.Helper()
	needClamd(t)
	s := &stack.Stack{Bin: filepath.Dir(lazaret), Dir: t.TempDir(), Secrets: stack.NewSecrets()}
	t.Cleanup(func() {
		s.Stop()
		logs, _ := filepath.Glob(s.Dir + "/*.log")
		for _, path := range logs {
			if log := read(t, path); strings.Contains(log, s.Secrets.Inspect) || strings.Contains(log, s.Secrets.Submit) {
				t.Errorf("%s holds a secret", path)
			} else if t.Failed() {
				t.Logf("%s ends:\n%s", filepath.Base(path), log[max(len(log)-1500, 0):])
			}
		}
	})
	return s
}

func read(t testing.TB, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	testkit.Must(t, err)
	return string(text)
}

// serve starts clamd and an API, which then lacks only a checker.
func serve(t testing.TB, s *stack.Stack, flags ...string) service {
	t.Helper()
	signatures, err := stack.TestSignatures(t.Context(), s.Dir)
	testkit.Must(t, err)
	clamd, err := s.StartClamd(signatures)
	testkit.Must(t, err)
	api, err := s.StartAPI("api", flags...)
	testkit.Must(t, err)
	awaitReason(t, api, "no_checker")
	return service{s, clamd, api}
}

func awaitReason(t testing.TB, api *stack.API, want string) {
	t.Helper()
	testkit.Eventually(t, fmt.Sprintf("availability gives %q", want), func() bool {
		reason, err := api.Availability(t.Context())
		return err == nil && reason == want
	})
}

// once runs a command with a supervisor's environment, and does not restart it.
func (s service) once(t testing.TB, name string, env []string, words ...string) *stack.Process {
	t.Helper()
	process, err := s.Start(name, false, slices.Concat(s.SupervisorEnv("checker", s.api), env), words...)
	testkit.Must(t, err)
	return process
}

func awaitExit(t testing.TB, process *stack.Process, want int) {
	t.Helper()
	testkit.Eventually(t, "it has exited", func() bool { return len(process.Exits()) > 0 })
	if got := process.Exits()[0]; got != want {
		t.Fatalf("exit code %d, want %d", got, want)
	}
}

func (s service) propose(t testing.TB, key string, file []byte) stack.Proposal {
	t.Helper()
	proposal, err := s.api.Propose(t.Context(), key, key, file)
	testkit.Must(t, err)
	return proposal
}

func (s service) expect(t testing.TB, proposal stack.Proposal, wait, want string) {
	t.Helper()
	got, err := s.api.Get(t.Context(), proposal.ID, wait)
	if err != nil || strings.TrimSpace(got.State+" "+got.Code) != want {
		t.Fatalf("got %+v (%v), want %s", got, err, want)
	}
}

var goodPDF = testpdf.PDF{}.Bytes()

func withStandIn(t *testing.T, tool string, act ...string) []string {
	t.Helper()
	dir := t.TempDir()
	testkit.StandIn(t, dir, tool, act...)
	return []string{"PATH=" + dir + ":" + os.Getenv("PATH")}
}

func TestAnAbnormalJobIsReportedAndEndsTheSupervisor(t *testing.T) {
	t.Parallel()
	for _, test := range []struct{ tool, act, code, wall, lease string }{
		{"qpdf", "stop", "timeout", "landlock", "8s"},
		{"pdftoppm", "segfault", "crashed", "namespaces", "55s"},
		{"pdfinfo", "fill-memory", "limit_exceeded", "broker", "55s"},
		{"qpdf", "socket", "sandbox_violation", "namespaces", "55s"},
	} {
		t.Run(test.code, func(t *testing.T) {
			scratch := testkit.Scratch(t)
			s := serve(t, newStack(t), "--inspect-lease="+test.lease)
			env := append(withStandIn(t, test.tool, test.act), "LAZARET_WALL="+test.wall, "LAZARET_SCRATCH="+scratch)
			// It stands still until both are queued, so that there is another job to take.
			first := s.once(t, "first", env, lazaret, "supervise")
			awaitReason(t, s.api, "")
			testkit.Must(t, unix.Kill(first.PID(), unix.SIGSTOP))
			hostile, other := s.propose(t, "hostile", goodPDF), s.propose(t, "other", testpdf.PDF{ExtraPages: 1}.Bytes())
			testkit.Must(t, unix.Kill(first.PID(), unix.SIGCONT))
			awaitExit(t, first, 4)
			s.expect(t, hostile, "0s", "checking")
			audit := read(t, s.api.Log)
			if leases := strings.Count(audit, `"status":200,"call":"POST /checking/v1/lease"`); leases != 1 || strings.Count(audit, other.ID) != 1 {
				t.Errorf("%d leases", leases)
			}

			_, err := s.api.Call(t.Context(), s.Secrets.Review, "DELETE", "/v1/proposals/"+other.ID, nil, nil) // The retry would wait behind it.
			testkit.Must(t, err)
			awaitExit(t, s.once(t, "second", env, lazaret, "supervise"), 4)
			s.expect(t, hostile, "0s", "failed "+test.code)
			if left, _ := os.ReadDir(scratch); len(left) > 0 {
				t.Error("left behind: ", left)
			}

			s.once(t, "healthy", nil, lazaret, "supervise")
			s.expect(t, s.propose(t, "good", testpdf.PDF{ExtraPages: 1}.Bytes()), "30s", "checked")
		})
	}
}

// asPID1 runs words as process 1 of new user and PID namespaces, as a user without capabilities.
func asPID1(t *testing.T, words ...string) []string {
	t.Helper()
	testkit.Open(t, "namespaces")
	return append([]string{testkit.NeedProgram(t, "unshare"), "--map-user=1000", "--map-group=1000", "--pid", "--mount-proc", "--kill-child"}, words...)
}

func childrenOf(t testing.TB, pid int) (children []int) {
	t.Helper()
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))
	for _, list := range lists {
		text, _ := os.ReadFile(list) // A thread may have ended.
		for word := range strings.FieldsSeq(string(text)) {
			child, err := strconv.Atoi(word)
			testkit.Must(t, err)
			children = append(children, child)
		}
	}
	return children
}

func TestAHostileToolCannotFindTheSecret(t *testing.T) {
	const found, notFound = standin.Succeeded, standin.Prevented
	for _, wall := range testkit.Walls {
		t.Run(string(wall), func(t *testing.T) {
			s := serve(t, newStack(t))
			env := append(withStandIn(t, "qpdf", "hunt", s.Secrets.Inspect), "LAZARET_WALL="+string(wall))
			// The control: the same tool, with a scrubbed environment, under a parent that does nothing else.
			awaitExit(t, s.once(t, "control", env, asPID1(t, "sh", "-c", `env -i "$(command -v qpdf)"; exit $?`)...), found)

			supervisor := s.once(t, "supervisor", env, asPID1(t, lazaret, "supervise")...)
			awaitReason(t, s.api, "")
			s.propose(t, "hostile", goodPDF)
			awaitExit(t, supervisor, 4)
			if log := read(t, supervisor.Log); !strings.Contains(log, fmt.Sprint("qpdf exited with code ", notFound)) {
				t.Error(log)
			}
		})
	}
}

func TestItIsACorrectPID1(t *testing.T) {
	s := serve(t, newStack(t))
	// It inherits a child that has died, and one that is still running.
	outer := s.once(t, "supervisor", nil, asPID1(t, "sh", "-c", `true & sleep 999 & exec "$0" supervise`, lazaret)...)
	awaitReason(t, s.api, "")
	pid1 := childrenOf(t, outer.PID())[0]
	t.Cleanup(func() { _ = outer.Kill() }) // unshare ignores SIGTERM.
	testkit.Eventually(t, "the dead one is reaped", func() bool { return len(childrenOf(t, pid1)) == 1 })
	testkit.Must(t, unix.Kill(childrenOf(t, pid1)[0], unix.SIGKILL))
	testkit.Eventually(t, "the other is reaped", func() bool { return len(childrenOf(t, pid1)) == 0 })

	long := s.propose(t, "long", testpdf.PDF{ExtraPages: 199}.Bytes())
	testkit.Eventually(t, "the job is under way", func() bool { return strings.Contains(read(t, s.api.Log), "/bytes") })
	testkit.Must(t, unix.Kill(pid1, unix.SIGTERM))
	awaitExit(t, outer, 0)
	s.expect(t, long, "0s", "checked")
	if !strings.Contains(read(t, s.api.Log), `"status":204,"call":"DELETE /checking/v1/session"`) {
		t.Error("it did not end its session")
	}
}

func TestASupervisorWithABreachNeverAsksForASession(t *testing.T) {
	t.Parallel()
	s := serve(t, newStack(t))
	widened := mutant(t, edit{"../profiles/base.toml", `names = ["getrandom"]`, `names = ["getrandom", "socket"]`})
	supervisor := s.once(t, "supervisor", nil, widened, "supervise")
	awaitExit(t, supervisor, 3)
	if log := read(t, supervisor.Log); !strings.Contains(log, `"attempt":"make a TCP socket","status":"breach"`) || strings.Contains(read(t, s.api.Log), "/checking/") {
		t.Error(log)
	}
}

func TestAFileThatKeepsClamdBusyStopsAdmissionOnlyBriefly(t *testing.T) {
	t.Parallel()
	s := serve(t, newStack(t), "--scan-timeout=2s")
	s.once(t, "supervisor", nil, lazaret, "supervise")
	awaitReason(t, s.api, "")
	// clamd does not look at its clock while it normalises HTML.
	var packed bytes.Buffer
	writer := zlib.NewWriter(&packed)
	fmt.Fprint(writer, "<html><script>", strings.Repeat("var a=unescape('%41');", 1_600_000), "</script></html>")
	testkit.Must(t, writer.Close())
	stream := testpdf.Stream("/Type/EmbeddedFile/Filter/FlateDecode", packed.String())

	s.expect(t, s.propose(t, "slow", testpdf.PDF{Objects: []string{stream, stream}}.Bytes()), "0s", "blocked scan_unavailable")
	awaitExit(t, s.clamd, 0)
	awaitReason(t, s.api, "")
	s.expect(t, s.propose(t, "good", goodPDF), "30s", "checked")
}

func TestWhatWasAcknowledgedSurvivesKillingTheAPI(t *testing.T) {
	s := serve(t, newStack(t))
	first := s.once(t, "first", nil, lazaret, "supervise")
	awaitReason(t, s.api, "")
	approved := s.propose(t, "approved", goodPDF)
	s.expect(t, approved, "30s", "checked")
	_, err := s.api.Approve(t.Context(), approved)
	testkit.Must(t, err)
	first.Stop()
	awaitExit(t, first, 0)
	waiting := s.propose(t, "waiting", goodPDF)

	testkit.Must(t, s.api.Kill())
	awaitExit(t, s.api.Process, -1)
	awaitReason(t, s.api, "")
	if served, err := s.api.Accepted(t.Context(), approved.ID); err != nil || !bytes.Equal(served, goodPDF) {
		t.Error(err)
	}
	s.once(t, "second", nil, lazaret, "supervise")
	s.expect(t, waiting, "30s", "checked")
	if s.api.Stop(); s.api.Exits()[1] != 0 { // With a lease call held.
		t.Error("SIGTERM gave ", s.api.Exits())
	}
}
