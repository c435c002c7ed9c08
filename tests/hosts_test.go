package tests

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/lazaret-sandbox/lazaret/internal/standin"
	"github.com/lazaret-sandbox/lazaret/internal/testkit"
	"github.com/lazaret-sandbox/lazaret/sandbox"
	seccomp "github.com/seccomp/libseccomp-golang"
	"golang.org/x/sys/unix"
)

// onHostWithout runs lazaret as a container runtime would whose seccomp profile
// refuses some calls. bubblewrap only loads that filter.
func onHostWithout(t *testing.T, calls map[string][]seccomp.ScmpCondition, args ...string) *exec.Cmd {
	t.Helper()
	testkit.Open(t, sandbox.Landlock)
	testkit.Open(t, sandbox.Namespaces)
	filter, err := seccomp.NewFilter(seccomp.ActAllow)
	testkit.Must(t, err)
	for name, conditions := range calls {
		call, err := seccomp.GetSyscallFromName(name)
		testkit.Must(t, err)
		testkit.Must(t, filter.AddRuleConditional(call, seccomp.ActErrno.SetReturnCode(int16(unix.EPERM)), conditions))
	}
	file, err := os.Create(t.TempDir() + "/filter")
	testkit.Must(t, err)
	t.Cleanup(func() { file.Close() })
	testkit.Must(t, filter.ExportBPF(file))
	_, err = file.Seek(0, 0)
	testkit.Must(t, err)

	wrapper := []string{testkit.NeedProgram(t, "bwrap"), "--dev-bind", "/", "/", "--seccomp", "3", lazaret}
	wrapped := command(t, append(wrapper, args...)...)
	wrapped.ExtraFiles = []*os.File{file}
	wrapped.Env = append(os.Environ(), "LAZARET_SCRATCH="+testkit.Scratch(t))
	return wrapped
}

func without(names ...string) map[string][]seccomp.ScmpCondition {
	calls := map[string][]seccomp.ScmpCondition{}
	for _, name := range names {
		calls[name] = nil
	}
	return calls
}

func TestAWallIsChosenByTryingIt(t *testing.T) {
	for calls, want := range map[string]sandbox.Wall{
		"unshare ptrace": sandbox.Landlock, "landlock_create_ruleset ptrace": sandbox.Namespaces, "landlock_restrict_self": sandbox.Namespaces,
		"landlock_create_ruleset unshare": sandbox.Broker, "landlock_add_rule pivot_root process_vm_readv": sandbox.Broker,
	} {
		report := selfTest(t, onHostWithout(t, without(strings.Fields(calls)...), "selftest", "--json", "--profile", "pdftoppm"))
		if report.Wall != want || !report.Passed() {
			t.Errorf("without %s: %+v", calls, report)
		}
	}
}

func TestNothingRunsWhenAWallCannotBeRaised(t *testing.T) {
	standIn := testkit.StandIn(t, t.TempDir(), "standin", "say", "it ran", "", "0")
	if got := run(t, onHostWithout(t, without("acct"), "run", "--profile", "base", "--", standIn)); got.stdout != "it ran" {
		t.Fatalf("control: %+v", got)
	}
	for _, c := range []struct{ calls, wall, want string }{
		{"landlock_create_ruleset unshare ptrace", "", "no file wall works here"},
		{"landlock_create_ruleset mount ptrace", "", "\nhint: use Linux 5.13"},
		{"ptrace", "broker", "kernel.yama.ptrace_scope"},
		{"landlock_create_ruleset", "landlock", "no Landlock"},
		{"landlock_add_rule", "landlock", "landlock_add_rule"},
		{"landlock_restrict_self", "landlock", "enforce the Landlock ruleset"},
		{"unshare", "namespaces", "create user and mount namespaces"},
		{"pivot_root", "namespaces", "switch to the new root"},
		{"umount2", "namespaces", "drop the old root"},
		{"seccomp", "", "load the seccomp filter"},
		{"capset", "", "drop capabilities"},
		{"close_range", "", "close the parent's descriptors"},
		{"sendmsg", "", "before the walls were up"},
	} {
		got := run(t, onHostWithout(t, without(strings.Fields(c.calls)...), "run", "--wall="+c.wall, "--profile", "base", "--", standIn))
		if got.code != 125 || got.stdout != "" || !strings.Contains(got.stderr, c.want) {
			t.Errorf("without %s: %+v", c.calls, got)
		}
	}
	got := run(t, onHostWithout(t, without("seccomp"), "check", "../samples/report.pdf"))
	if got.code != 2 || !strings.HasPrefix(got.stdout, "incomplete") {
		t.Errorf("check without seccomp: %+v", got)
	}
}

func TestABrokerThatCannotDoItsPartLetsNothingThrough(t *testing.T) {
	// It is static, so that its first open is the one that it reads from.
	standIn := t.TempDir() + "/standin"
	testkit.Must(t, standin.Compile(t.Context(), standIn, []string{"cat", "report.pdf"}, "-static"))
	for name, request := range map[string]uint64{
		"": unix.PTRACE_SINGLESTEP, "options": unix.PTRACE_SETOPTIONS, "the reason": unix.PTRACE_GETEVENTMSG,
		"registers": unix.PTRACE_GETREGSET, "memory": unix.PTRACE_PEEKDATA, "resuming": unix.PTRACE_CONT, "the second stop": unix.PTRACE_SYSCALL,
	} {
		refused := map[string][]seccomp.ScmpCondition{"ptrace": {{Argument: 0, Op: seccomp.CompareEqual, Operand1: request}}}
		got := run(t, onHostWithout(t, refused, "run", "--wall=broker", "--profile", "base", "--input", "../samples/report.pdf", "--", standIn))
		if control := name == ""; (got.stdout != "") != control || (got.code == 0) != control {
			t.Errorf("without %q: exit code %d, %d bytes read: %s", name, got.code, len(got.stdout), got.stderr)
		}
	}
	refused := map[string][]seccomp.ScmpCondition{"ptrace": {{Argument: 0, Op: seccomp.CompareEqual, Operand1: unix.PTRACE_SETREGSET}}}
	if got := run(t, onHostWithout(t, refused, "run", "--wall=broker", "--profile", "base", "--", standIn)); got.code != 159 || !strings.Contains(got.stderr, "openat(") {
		t.Errorf("with no way to fail a call: %+v", got)
	}
}

func TestUnderTheBrokerAContainersOwnFilterHidesNoViolation(t *testing.T) {
	standIn := testkit.StandIn(t, t.TempDir(), "standin")
	for _, act := range []string{"socket", "socket-deaf"} {
		got := run(t, onHostWithout(t, without("socket"), "run", "--wall=broker", "--profile", "base", "--", standIn, act))
		if got.code != 159 || got.stdout != "" || !strings.Contains(got.stderr, "socket(AF_UNIX, SOCK_STREAM, 0)") {
			t.Errorf("%s: %+v", act, got)
		}
	}
}

func TestWithoutNotificationsAViolationStillKills(t *testing.T) {
	noListener := map[string][]seccomp.ScmpCondition{"seccomp": {{
		Argument: 1, Op: seccomp.CompareEqual, Operand1: unix.SECCOMP_FILTER_FLAG_NEW_LISTENER,
	}}}
	standIn := testkit.StandIn(t, t.TempDir(), "standin", "socket")
	got := run(t, onHostWithout(t, noListener, "run", "--profile", "base", "--", standIn))
	if got.code != 159 || got.stdout != "" || !strings.Contains(got.stderr, "does not say which") {
		t.Errorf("%+v", got)
	}
}
