package tests

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/lazaret-sandbox/lazaret/internal/testkit"
	"github.com/lazaret-sandbox/lazaret/sandbox"
	"github.com/lazaret-sandbox/lazaret/sandbox/selftest"
)

// The product has no switch that lowers a wall. So each case builds a binary
// with one line of the source changed, and its self-test must go red.
func TestSelfTestGoesRedWithoutAWall(t *testing.T) {
	t.Parallel()
	const stub, plan, broker, view = "../sandbox/stub.c", "../sandbox/plan.go", "../sandbox/broker.go", "../sandbox/broker_view.go"
	cases := []struct {
		without, file, old, new string
		wall                    sandbox.Wall
		breaches                []string
	}{
		{
			"Landlock", stub, "syscall(SYS_landlock_restrict_self, STUB_WALL_FD, 0)", "0", sandbox.Landlock,
			[]string{"read another job's file", "write to its input", "list /proc", "create a file in its read-only directory"},
		},
		{
			"namespaces", stub, "enter_namespaces(plan, strings);", `directory = "/";`, sandbox.Namespaces,
			[]string{"read another job's file", "list /proc"},
		},
		{
			"read-only binds", stub, "S_ISCHR(found.st_mode) ? MS_RDONLY : MS_RDONLY | MS_NODEV", "0", sandbox.Namespaces,
			[]string{"write to its input"},
		},
		{
			"the filter", stub, "int listener = load_filter(plan);", "int listener = -1;", sandbox.Landlock,
			[]string{"make a TCP socket", "start a process with clone", "execute a program", "change its input's mode"},
		},
		{
			"the filter", stub, "int listener = load_filter(plan);", "int listener = -1;", sandbox.Namespaces,
			[]string{"make a TCP socket", "signal another process"},
		},
		{
			"the filter", stub, "int listener = load_filter(plan);", "int listener = -1;", sandbox.Broker,
			[]string{
				"make a TCP socket", "start a thread", "map memory that the kernel may empty", "map shared memory that can be written",
				"read another job's file", "write to a listed file",
				"leave a listed directory by ..", "read another job's file through /proc/self/root", "reach /proc through /dev/fd",
			},
		},
		{
			"following links", view, "os.Lstat(path)", "os.Stat(path)", sandbox.Broker,
			[]string{"follow a link out of a listed directory"},
		},
		{
			"the kernel's way up from a link", view, `strings.Split(path, "/")`, `strings.Split(filepath.Clean(path), "/")`, sandbox.Broker,
			[]string{"go up from where a link leads"},
		},
		{
			"a directory's descriptor", broker, "rule.path > 0 && !fromCwd", "false", sandbox.Broker,
			[]string{"follow a link from a directory's descriptor"},
		},
		{
			"the check of an open's flags", broker, "call.Args[2]&rule.changingFlags != 0", "false", sandbox.Broker,
			[]string{"write to its input", "write to a listed file"},
		},
		{
			"the check of a path's memory", broker, "_, err = unix.PtracePokeData(c.pid, address, word)", "", sandbox.Broker,
			[]string{"open a path that lies in shared memory"},
		},
		{
			"the launch key", plan, "C.uint64_t(randomKey())", "profiles.BlankLaunchKey", sandbox.Landlock,
			[]string{"execute a program with the filter's blank for a launch key"},
		},
		{
			"the memory limit", stub, "limit = plan->limits;", "limit = plan->limits + 1;", sandbox.Landlock,
			[]string{"map more memory than its limit"},
		},
		{
			"the other limits", stub, "limit < plan->limits + STUB_LIMITS", "limit < plan->limits + 1", sandbox.Namespaces,
			[]string{"open more files than its limit", "hold a higher limit on data", "hold a higher limit on CPU time", "hold a higher limit on file size"},
		},
		{
			"the scrubbed environment", stub, "program, argv, envp,", "program, argv, environ,", sandbox.Landlock,
			[]string{"see a variable of the parent's"},
		},
		{
			"closed descriptors", stub, "STUB_FDS, ~0U, 0)", "STUB_FDS, STUB_FDS, 0)", sandbox.Landlock,
			[]string{"hold a descriptor of the parent's"},
		},
		{
			"default signals", stub, "number < NSIG;", "number < SIGWINCH;", sandbox.Landlock,
			[]string{"inherit an ignored or blocked signal"},
		},
		{
			"the parent-death signal", stub, "PR_SET_PDEATHSIG, SIGKILL", "PR_SET_PDEATHSIG, 0", sandbox.Namespaces,
			[]string{"be set to outlive its parent"},
		},
		{
			"no_new_privs", stub, `must(plan, prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "set no_new_privs", "");`, "", sandbox.Namespaces,
			[]string{"be able to gain privileges"},
		},
		{
			"a session of its own", stub, "setsid()", "setpgid(0, 0)", sandbox.Landlock,
			[]string{"share the parent's session and terminal"},
		},
		{
			"the deadline", "../sandbox/run.go", "child.stop(Result{Ending: TimedOut})", "", sandbox.Landlock,
			[]string{"wait past a deadline"},
		},
	}
	for _, c := range cases {
		t.Run(c.without+" under "+string(c.wall), func(t *testing.T) {
			t.Parallel()
			testkit.Open(t, c.wall)
			edits := []edit{{c.file, c.old, c.new}}
			if c.without == "no_new_privs" { // Without it, the kernel takes a filter only from a process that has its capabilities.
				edits = append(edits, edit{stub, "	drop_capabilities(plan);", ""})
			}
			if c.file == view || c.file == broker { // The check after an open would stop most of these too.
				edits = append(edits, edit{broker, `call.Name == "openat"`, "false"})
			}
			report := selfTest(t, command(t, mutant(t, edits...),
				"selftest", "--json", "--profile", "qpdf", "--wall", string(c.wall)))
			expectBreaches(t, report, c.breaches...)
		})
	}
}

// One build lacks all of these, since each has an attempt of its own.
func TestSelfTestGoesRedWithoutTheTracerOrTheScratchLimits(t *testing.T) {
	t.Parallel()
	const trace = "../sandbox/trace.go"
	profile := t.TempDir() + "/tree.toml"
	testkit.Must(t, os.WriteFile(profile, []byte("extends = 'base'\nthreads.max = 2\nprocesses.max = 2\nscratch.writable = true\n"+
		"[[syscalls]]\nnames = ['setsid', 'clone3']"), 0o600))
	for _, wall := range testkit.KernelWalls {
		if report := selfTest(t, command(t, lazaret, "selftest", "--json", "--profile", profile, "--wall", string(wall))); !report.Passed() {
			t.Errorf("with every wall: %+v", report)
		}
	}
	broken := mutant(t,
		edit{trace, "processes > int(", "processes > 9999+int("}, edit{trace, "case threads > mostThreads", "case threads > 9999+mostThreads"},
		edit{trace, "target != 0 && target != -c.pid", "false && target != -c.pid"},
		edit{trace, "profile.Processes.Max == 0 ||", "profile.Processes.Max >= 0 ||"},
		edit{"../profiles/filter.go", "if p.IsTree() {", "if false {"}, edit{"../sandbox/scratch.go", "len(t.files) > mostFiles", "len(t.files) > 9999+mostFiles"})
	expectBreaches(t, selfTest(t, command(t, broken, "selftest", "--json", "--profile", profile, "--wall", "landlock")),
		"start more processes than its limit", "start more threads than its limit", "execute a program",
		"have a child leave its process group", "start a process with clone3", "write more files than a lowered limit")
	// A recent Landlock stops this signal too.
	expectBreaches(t, selfTest(t, command(t, broken, "selftest", "--json", "--profile", profile, "--wall", "namespaces")), "signal another process")
}

func TestWhatLintAcceptsPassesTheSelfTest(t *testing.T) {
	for _, wall := range testkit.KernelWalls { // The broker refuses it, for its threads and links.
		if report := selfTest(t, command(t, lazaret, "selftest", "--json", "--wall", string(wall), "--profile", "../profiles/review/ceiling.toml")); !report.Passed() {
			t.Errorf("%+v", report)
		}
	}
}

func expectBreaches(t *testing.T, report *selftest.Report, attempts ...string) {
	t.Helper()
	for _, attempt := range attempts {
		if !slices.ContainsFunc(report.Rows, func(row selftest.Row) bool {
			return row.Attempt == attempt && row.Status == selftest.Breach
		}) {
			t.Errorf("%q is no breach", attempt)
		}
	}
}

// An edit replaces text that its file holds once.
type edit struct{ file, old, new string }

// mutant builds lazaret with each edit, and leaves the source alone.
func mutant(t *testing.T, edits ...edit) string {
	t.Helper()
	replaced := map[string]string{}
	for _, e := range edits {
		file, err := filepath.Abs(e.file)
		testkit.Must(t, err)
		source := read(t, cmp.Or(replaced[file], file))
		if count := strings.Count(source, e.old); count != 1 {
			t.Fatalf("%s holds %q %d times", file, e.old, count)
		}
		replaced[file] = filepath.Join(t.TempDir(), filepath.Base(file))
		testkit.Must(t, os.WriteFile(replaced[file], []byte(strings.Replace(source, e.old, e.new, 1)), 0o600))
	}
	dir := t.TempDir()
	encoded, err := json.Marshal(map[string]map[string]string{"Replace": replaced})
	testkit.Must(t, err)
	testkit.Must(t, os.WriteFile(dir+"/overlay.json", encoded, 0o600))
	testkit.Must(t, build(t.Context(), dir+"/lazaret", "-overlay", dir+"/overlay.json"))
	return dir + "/lazaret"
}
