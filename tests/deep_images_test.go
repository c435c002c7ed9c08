//go:build deep

package tests

import (
	"encoding/xml"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/lazaret-sandbox/lazaret/internal/junit"
	"github.com/lazaret-sandbox/lazaret/internal/testimage"
	"github.com/lazaret-sandbox/lazaret/internal/testkit"
)

func imageFile(t *testing.T, name string) string { return testkit.NeedPath(t, "IMAGES", name+".tar") }

// imageTest runs the command that make imagetest built, and gives the cases of its JUnit file.
func imageTest(t *testing.T, image string, flags ...string) (outcome, []junit.Case) {
	t.Helper()
	testkit.NeedRoot(t)
	file, work := t.TempDir()+"/junit.xml", t.TempDir()
	test := command(t, append([]string{
		"../bin/lazaret-imagetest", image, "--junit", file,
		"--api", imageFile(t, "api"), "--clamd", imageFile(t, "clamd"), "--runsc", testkit.NeedPath(t, "RUNSC"),
	}, flags...)...)
	test.Env = append(os.Environ(), "TMPDIR="+work)
	got := run(t, test)
	t.Log("\n", got.stdout, got.stderr)
	if left, _ := os.ReadDir(work); len(left) > 0 || (got.code != 2 && got.stderr != "") {
		t.Error("it complained, or left ", left)
	}
	var suite junit.Suite
	if got.code != 2 {
		testkit.Must(t, xml.Unmarshal([]byte(read(t, file)), &suite))
	}
	return got, suite.Cases
}

// expectFailures takes, for each row that must fail, a part of its message.
func expectFailures(t *testing.T, got outcome, cases []junit.Case, want ...string) {
	t.Helper()
	failed := slices.DeleteFunc(cases, func(c junit.Case) bool { return c.Failure == nil })
	if got.code != 1 || len(failed) == 0 || strings.Count(got.stdout, "\nFAILED ") != len(failed) {
		t.Fatalf("exit code %d, and %d failures", got.code, len(failed))
	}
	for _, part := range want {
		if !slices.ContainsFunc(failed, func(c junit.Case) bool { return strings.Contains(c.Class+": "+c.Failure.Text, part) }) {
			t.Errorf("no row failed with %q", part)
		}
	}
}

func TestDeepTheImageIsolatesUnderRuncAndGVisor(t *testing.T) {
	got, cases := imageTest(t, imageFile(t, "checker"), "--corpus", testkit.NeedPath(t, "CORPUS"), "--runsc-wall=broker")
	if got.code != 0 || len(cases) != 45 || !strings.HasSuffix(got.stdout, "\n45 passed, 0 failed\n") {
		t.Errorf("exit code %d, and %d rows", got.code, len(cases))
	}
}

// derive writes a Docker archive of the checker with more files, by where they go, and with its configuration changed.
func derive(t *testing.T, files map[string]testimage.File, change func(*v1.Config)) string {
	t.Helper()
	image, err := testimage.WithFiles(checkerImage(t), files)
	testkit.Must(t, err)
	config, err := image.ConfigFile()
	testkit.Must(t, err)
	change(&config.Config)
	image, err = mutate.Config(image, config.Config)
	testkit.Must(t, err)
	path := t.TempDir() + "/Derived image.tar"
	testkit.Must(t, tarball.WriteToFile(path, name.MustParseReference("localhost/derived:1"), image))
	return path
}

func TestDeepTheImageTestGoesRedForABrokenImage(t *testing.T) {
	const withoutSelfTest = "if !report.Passed() {"
	for _, test := range []struct {
		name  string
		edits []edit
		flags string
		want  []string
	}{
		{
			"a widened profile",
			[]edit{{"../profiles/base.toml", `names = ["getrandom"]`, `names = ["getrandom", "tgkill"]`}},
			"--only=process,selftest,files",
			[]string{
				"libcontainer.selftest: breach: signal another", "no-landlock.selftest: breach: signal another", "runsc.selftest: breach: signal another",
				"runsc.process: the supervisor did not start: it exited with code 3: the self-test failed", "runsc.files: not tried",
			},
		},
		{
			"a profile that lacks a call that a library makes",
			[]edit{{"../profiles/pdftoppm.toml", `["getcwd"]`, `["getpid"]`}, {"../profiles/base.toml", `"getcwd", `, ""}},
			"--only=files --runtime=libcontainer",
			[]string{"it exited with code 3: the tools fail on a harmless trial file: pdftoppm made a forbidden system call: getcwd;"},
		},
		{
			"a raised limit, which breaches nothing",
			[]edit{{"../profiles/base.toml", "cpu_seconds = { max = 15", "cpu_seconds = { max = 16"}},
			"--only=selftest --runtime=libcontainer",
			[]string{"its qpdf profile is not"},
		},
		{
			"a secret that is passed on",
			[]edit{
				{"../cmd/lazaret/roles.go", withoutSelfTest, "if false {"},
				{"../cmd/lazaret/main.go", "taken.secret, taken.err = supervisor.TakeSecret()", "kept := os.Getenv(\"LAZARET_SECRET\")\n" +
					"taken.secret, taken.err = supervisor.TakeSecret()\nos.Setenv(\"KEPT\", kept)"},
				{"../sandbox/stub.c", "program, argv, envp,", "program, argv, environ,"},
			},
			"--only=secret --runtime=libcontainer",
			[]string{"secret: it found the secret"},
		},
		{
			"a supervisor that carries on, and cleans nothing",
			[]edit{
				{"../supervisor/supervisor.go", "lease); ending.Abnormal {", "lease); false {"},
				{"../sandbox/workspace.go", "if err := removeAbandoned(volume); err != nil {", "if false {"},
				{"../profiles/base.toml", "cpu_seconds = { max = 15", "cpu_seconds = { max = 2"},
			},
			"--only=abnormal --runtime=libcontainer",
			[]string{"leases", "is still on the volume"},
		},
		{
			"an inspection that refuses nothing active",
			[]edit{
				{"../tools/pdf/judge.go", "(first.active | second.active).list()", "[]ActiveContent{}"},
				{"../tools/pdf/inspect.go", "said.active|surveyed.active != 0", "false"},
			},
			"--only=files --runtime=libcontainer",
			[]string{"a launch action: checked, not failed active_content"},
		},
	} {
		t.Run(test.name, func(t *testing.T) {
			image := derive(t, map[string]testimage.File{"usr/bin/lazaret": {Source: mutant(t, test.edits...), Mode: 0o755}}, func(*v1.Config) {})
			got, cases := imageTest(t, image, strings.Fields(test.flags)...)
			expectFailures(t, got, cases, test.want...)
		})
	}

	t.Run("a shell as PID 1, a setuid file and root", func(t *testing.T) {
		files := map[string]testimage.File{"bin/sh": {Source: "/bin/dash", Mode: 0o755}, "opt/tool": {Source: "/bin/true", Mode: 0o755 | fs.ModeSetuid}}
		got, cases := imageTest(t, derive(t, files, func(c *v1.Config) {
			c.User, c.Entrypoint, c.Cmd = "root", []string{"/bin/sh", "-c", "lazaret supervise; exit $?"}, nil
		}), "--only=process", "--runtime=libcontainer,runsc")
		expectFailures(t, got, cases, `its user is "root"`, "/bin/sh is a shell", "/opt/tool is setuid",
			`libcontainer.process: from PID 1 on, the processes are ["sh" "lazaret"]`, `runsc.process: from PID 1 on, the processes are ["sh" "lazaret"]`)
	})
	t.Run("the wrong wall", func(t *testing.T) {
		image := derive(t, nil, func(c *v1.Config) { c.Env = append(c.Env, "LAZARET_WALL=namespaces") })
		got, cases := imageTest(t, image, "--only=selftest", "--runtime=libcontainer")
		expectFailures(t, got, cases, "the chosen file wall does not work here")
	})
}

func TestDeepTheSupervisorRefusesAGVisorWithNoWall(t *testing.T) {
	for flags, why := range map[string]string{
		"--runsc=" + testkit.NeedPath(t, "OLD_RUNSC") + " --runsc-flag=--oci-seccomp": "nothing can run here: the runtime's seccomp filter forbids clone3",
		"--runsc=" + testkit.NeedPath(t, "UNPACKED", "runsc/usr/bin/runsc"):           "no file wall works here, so nothing runs",
	} {
		got, cases := imageTest(t, imageFile(t, "checker"), append(strings.Fields(flags), "--runtime=runsc", "--only=selftest,files")...)
		expectFailures(t, got, cases, "selftest: it exited with code 2: error: "+why,
			"files: the supervisor did not start: it exited with code 3: "+why, "use a release of December 2026 or later")
	}
}

func TestDeepTheImageTestTakesAnyImageOrSaysWhyNot(t *testing.T) {
	dir, quick := t.TempDir(), []string{"--runtime=libcontainer", "--only=selftest"}
	reference, err := name.ParseReference(startRegistry(t) + "/checker:1")
	testkit.Must(t, err)
	testkit.Must(t, remote.Write(reference, checkerImage(t)))
	testkit.Output(t, "sh", "-ec", `cd "$0"; gzip -1 <"$1" >packed.tar.gz; head -c 1000000 "$1" >cut.tar; echo text >text.tar; tar -cf other.tar text.tar`,
		dir, imageFile(t, "checker"))

	for _, image := range []string{reference.String(), dir + "/packed.tar.gz"} {
		if got, cases := imageTest(t, image, quick...); got.code != 0 || len(cases) != 1 {
			t.Errorf("%s: exit code %d", image, got.code)
		}
	}
	if got, _ := imageTest(t, dir+"/cut.tar", "--junit", dir+"/cut.tar"); got.code != 2 || len(read(t, dir+"/cut.tar")) == 0 {
		t.Error("the image was overwritten")
	}
	for image, want := range map[string]string{
		dir + "/cut.tar": "no whole tar archive", dir + "/text.tar": "no whole tar archive", dir + "/other.tar": "no archive of one image",
		"checker:1": "no such file", "dist.d/missing.tar": "no such file", reference.String() + "0": "MANIFEST_UNKNOWN",
	} {
		if got, _ := imageTest(t, image, quick...); got.code != 2 || !strings.Contains(got.stderr, want) {
			t.Errorf("%s: %+v", image, got)
		}
	}
}

func TestDeepTheExampleWorkflowIsValid(t *testing.T) {
	testkit.Output(t, testkit.NeedPath(t, "KUBERNETES", "bin/actionlint"), "../images/examples/github-workflow.yaml", "../images/examples/check-pdfs.yaml")
}
