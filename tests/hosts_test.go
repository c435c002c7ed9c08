package tests

import (
	"os"
	"os/exec"
	"strings"
	"testing"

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

func TestEitherWallIsEnough(t *testing.T) {
	for call, want := range map[string]sandbox.Wall{"landlock_create_ruleset": sandbox.Namespaces, "unshare": sandbox.Landlock} {
		if report := selfTest(t, onHostWithout(t, without(call), "selftest", "--json")); report.Wall != want || !report.Passed() {
			t.Errorf("without %s: %+v", call, report)
		}
	}
}

func TestNothingRunsWhenAWallCannotBeRaised(t *testing.T) {
	standIn := testkit.StandIn(t, t.TempDir(), "standin", "say", "it ran", "", "0")
	if got := run(t, onHostWithout(t, without("acct"), "run", "--profile", "base", "--", standIn)); got.stdout != "it ran" {
		t.Fatalf("control: %+v", got)
	}
	for _, c := range []struct{ calls, wall, want string }{
		{"landlock_create_ruleset unshare", "", "no file wall works here"},
		{"landlock_create_ruleset mount", "", "\nhint: use Linux 5.13"},
		{"landlock_create_ruleset", "landlock", "no Landlock"},
		{"landlock_add_rule", "", "landlock_add_rule"},
		{"landlock_restrict_self", "", "enforce the Landlock ruleset"},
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
