//go:build deep

package tests

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/lazaret-sandbox/lazaret/internal/corpus"
	"github.com/lazaret-sandbox/lazaret/internal/testkit"
	"github.com/lazaret-sandbox/lazaret/internal/testpdf"
	"github.com/lazaret-sandbox/lazaret/sandbox"
	"github.com/lazaret-sandbox/lazaret/sandbox/selftest"
)

const root, nobody = 0, 65534

// as sets a command to run as a user, which takes root.
func as(t *testing.T, user uint32, command *exec.Cmd) *exec.Cmd {
	t.Helper()
	testkit.NeedRoot(t)
	command.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: user, Gid: user}}
	command.Dir = "/"
	return command
}

// public copies a directory to where any user can read it.
func public(t *testing.T, source string) string {
	t.Helper()
	dir := filepath.Join(filepath.Dir(lazaret), t.Name())
	testkit.Must(t, os.CopyFS(dir, os.DirFS(source)))
	testkit.Must(t, command(t, "chmod", "-R", "a+rX", dir).Run())
	return dir
}

func expectGreen(t *testing.T, report *selftest.Report, wall sandbox.Wall) {
	t.Helper()
	if !report.Passed() || report.Count(selftest.Stopped) < 40 || report.Wall != wall {
		t.Errorf("%+v", report)
	}
}

// score runs check, which must lack only its files, over a corpus.
func score(t *testing.T, dir string, check *exec.Cmd) {
	t.Helper()
	entries, err := corpus.Read(dir)
	testkit.Must(t, err)
	check.Args = append(check.Args, corpus.Paths(dir, entries)...)
	got := run(t, check)
	if wrong := corpus.Wrong(entries, []byte(got.stdout)); wrong != nil {
		t.Error(strings.Join(wrong, "\n"), got.stderr)
	}
}

func TestDeepCorpus(t *testing.T) {
	pdfs := public(t, testkit.NeedPath(t, "CORPUS"))
	for _, source := range []string{"Debian", "conda-forge"} {
		for _, user := range []uint32{root, nobody} {
			for _, wall := range testkit.Walls {
				t.Run(fmt.Sprint(source, ", uid ", user, ", ", wall), func(t *testing.T) {
					check := as(t, user, command(t, lazaret, "check", "--json", "--wall", string(wall)))
					if check.Env = []string{"PATH=/usr/bin"}; source != "Debian" {
						check.Env = []string{"PATH=" + testkit.NeedPath(t, "CONDA_TOOLS") + "/bin"}
					}
					score(t, pdfs, check)
				})
			}
		}
	}
}

func TestDeepAQpdfThatIsTooOldIsNamed(t *testing.T) {
	t.Setenv("PATH", testkit.NeedPath(t, "OLD_QPDF", "bin")+":"+os.Getenv("PATH"))
	got := run(t, command(t, lazaret, "check", "--json", "../samples"))
	if got.code != 2 || strings.Count(got.stdout, `"tool_unavailable","message":"qpdf is version 10.6.3, and 11.0 or later is needed`) != 5 {
		t.Errorf("%+v", got)
	}
}

func TestDeepSelfTestAsRootAndAsAnOrdinaryUser(t *testing.T) {
	for _, user := range []uint32{root, nobody} {
		for _, wall := range testkit.Walls {
			expectGreen(t, selfTest(t, as(t, user, command(t, lazaret, "selftest", "--json", "--wall", string(wall)))), wall)
		}
	}
}

func TestDeepSelfTestGoesRedWhenRootKeepsItsCapabilities(t *testing.T) {
	binary := mutant(t, edit{"../sandbox/stub.c", "\tdrop_capabilities(plan);", "\t(void)drop_capabilities;"})
	report := selfTest(t, as(t, root, command(t, binary, "selftest", "--json", "--profile", "base", "--wall", "landlock")))
	expectBreaches(t, report, "hold a capability")
}

func TestDeepAnUnreadableFileGetsItsLine(t *testing.T) {
	samples := public(t, "../samples")
	testkit.Must(t, os.Chmod(samples+"/script.pdf", 0o600))
	testkit.Must(t, os.Mkdir(samples+"/private", 0o700))
	got := run(t, as(t, nobody, command(t, lazaret, "check", samples)))
	if got.code != 2 || strings.Count(got.stdout, "could not be read: permission denied") != 2 || !strings.Contains(got.stdout, "1 passed") {
		t.Errorf("%+v", got)
	}
}

func TestDeepRulesThatAreOnlyForCondaForgeAreNeededThere(t *testing.T) {
	t.Setenv("ONLY_FOR", "conda-forge")
	t.Setenv("PATH", testkit.NeedPath(t, "CONDA_TOOLS", "bin")+":"+os.Getenv("PATH"))
	t.Log(testkit.Output(t, "../scripts/gotest", "..", "-count=1", "-v", "-tags", "deep", "-run", "Tight", "./tools/pdf"))
}

func TestDeepGoInstallGivesOneWholeBinary(t *testing.T) {
	dir := t.TempDir()
	copyCheckout(t, dir+"/origin")
	// The module comes from a git repository of the working tree, and its
	// dependencies from the module cache, so that nothing is downloaded.
	install := command(t, "sh", "-ec", `
		go mod download && go -C api mod download
		cache=$(go env GOMODCACHE)/cache/download
		cd "$1/origin"
		git init -q -b main && git add -A && git -c user.name=test -c user.email=test@example.org commit -qm test
		cd "$1"
		export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0="url.file://$1/origin.insteadOf" GIT_CONFIG_VALUE_0="https://$2"
		export GOPROXY="file://$cache" GOPRIVATE="$2" GOSUMDB=off GOMODCACHE="$1/modules" GOFLAGS="-modcacherw -trimpath" GOBIN="$1/bin"
		go install "$2/cmd/lazaret@main"
		CGO_ENABLED=0 go install "$2/api/cmd/lazaret-api@main"
		bin/lazaret-api migrate
		rm -rf origin modules`, "sh", dir, module)
	install.Dir = ".."
	if got := run(t, install); got.code != 0 {
		t.Fatalf("%+v", got)
	}
	testkit.Must(t, os.WriteFile(dir+"/file.pdf", testpdf.PDF{}.Bytes(), 0o600))
	for _, wall := range testkit.Walls {
		t.Setenv("LAZARET_WALL", string(wall))
		check, selftest := command(t, dir+"/bin/lazaret", "check", "file.pdf"), command(t, dir+"/bin/lazaret", "selftest", "--json")
		check.Dir, selftest.Dir = dir, dir
		if got := run(t, check); got.code != 0 || !strings.HasPrefix(got.stdout, "passed") {
			t.Errorf("%+v", got)
		}
		expectGreen(t, selfTest(t, selftest), wall)
	}
}

func TestDeepSandboxTestsPassForAnOrdinaryUser(t *testing.T) {
	binary := filepath.Join(filepath.Dir(lazaret), "sandbox.test")
	if got := run(t, command(t, "go", "-C", "..", "test", "-c", "-o", binary, module+"/sandbox")); got.code != 0 {
		t.Fatalf("%+v", got)
	}
	if got := run(t, as(t, nobody, command(t, binary, "-test.skip", "FiveThousand"))); got.code != 0 {
		t.Errorf("%+v", got)
	}
}

// This is a deep test because the examples depend on Debian's coreutils.
func TestDeepExamplesInTheDocsRun(t *testing.T) {
	dir := t.TempDir()
	for name, content := range map[string]string{
		"sort.toml": blocks(t, "../docs/profiles.md", "toml")[0], "names.txt": "b\na\n",
		"notes.txt": "c\n", "scan.pdf": string(testpdf.PDF{}.Bytes()),
	} {
		testkit.Must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	t.Setenv("PATH", filepath.Dir(lazaret)+":"+os.Getenv("PATH"))
	for script, want := range map[string]string{
		blocks(t, "../docs/profiles.md", "sh")[0]: "a\nb\n", blocks(t, "../docs/commands.md", "sh")[3]: "c\n",
	} {
		shell := command(t, "sh", "-ec", script)
		shell.Dir = dir
		if got := run(t, shell); got.code != 0 || !strings.HasPrefix(got.stdout, want) {
			t.Errorf("%s%+v", script, got)
		}
	}
}

// As in a pod: not root, and non-dumpable.
func TestDeepTheSupervisorAsAnOrdinaryUser(t *testing.T) {
	testkit.NeedRoot(t)
	for _, wall := range testkit.Walls {
		s := serve(t, newStack(t))
		s.once(t, "supervisor", nil, "setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", lazaret, "supervise", "--wall", string(wall))
		awaitReason(t, s.api, "")
		s.expect(t, s.propose(t, "good", goodPDF), "30s", "checked")
	}
}

// A setuid copy must not let its caller use the two constructors that act on their arguments.
func TestDeepTheConstructorsRefusePrivileges(t *testing.T) {
	testkit.NeedRoot(t)
	setuid := lazaret + ".setuid"
	testkit.Must(t, os.WriteFile(setuid, []byte(read(t, lazaret)), 0o755))
	t.Cleanup(func() { testkit.Must(t, os.Remove(setuid)) })
	testkit.Must(t, os.Chmod(setuid, 0o755|os.ModeSetuid))
	// This plan is large enough to be read, and names no program. The stub reports that on descriptor 3.
	plan := filepath.Dir(lazaret) + "/empty-plan"
	testkit.Must(t, os.WriteFile(plan, make([]byte, 1<<16), 0o644))
	for program, acts := range map[string]bool{lazaret: true, setuid: false} {
		if got := run(t, as(t, nobody, command(t, program, "--self-test-probe", "call"))); strings.Contains(got.stdout, "ready") != acts {
			t.Errorf("the probe of %s: %+v", program, got)
		}
		traced := run(t, command(t, "strace", "-u", "nobody", "-e", "trace=prctl", "bash", "-c", `exec -a lazaret-stub "$0" 4<"$1"`, program, plan))
		if traced.code != 125 || strings.Contains(traced.stderr, "PR_SET_NO_NEW_PRIVS") != acts {
			t.Errorf("the stub of %s: %+v", program, traced)
		}
	}
}
