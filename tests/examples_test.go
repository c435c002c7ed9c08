package tests

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lazaret-sandbox/lazaret/internal/testkit"
)

func exampleProfile(t testing.TB, name string) string {
	t.Helper()
	path, err := filepath.Abs("../examples/profiles/" + name + ".toml")
	testkit.Must(t, err)
	return path
}

func TestTheExampleProfilesLintClean(t *testing.T) {
	files, _ := filepath.Glob(exampleProfile(t, "*"))
	for _, file := range files {
		if got := run(t, command(t, lazaret, "profile", "lint", file)); got.code != 0 {
			t.Errorf("%s: %+v", file, got)
		}
	}
	if len(files) == 0 {
		t.Error("there are none")
	}
}

func TestTheCommandsForYourOwnToolWork(t *testing.T) {
	testkit.NeedProgram(t, "pdftotext")
	dir := t.TempDir()
	for _, folder := range []string{"samples", "examples"} {
		testkit.Must(t, os.CopyFS(filepath.Join(dir, folder), os.DirFS("../"+folder)))
	}
	script := command(t, "sh", "-exc", strings.Join(blocks(t, "../docs/your-own-tool.md", "sh"), ""))
	script.Dir, script.Env = dir, []string{"PATH=" + filepath.Dir(lazaret) + ":/usr/bin:/bin"}
	got := run(t, script)
	if got.code != 0 || strings.Contains(got.stderr, "error:") {
		t.Fatalf("%+v", got)
	}
	if text := read(t, dir+"/text/report.txt"); text != testkit.Output(t, "pdftotext", "../samples/report.pdf", "-") || read(t, dir+"/pages/page-1.png") == "" {
		t.Errorf("the page is empty, or the text is wrong: %q", text)
	}
}

func TestTheGoCodeForYourOwnToolIsThePackagesExample(t *testing.T) {
	if !strings.Contains(strings.ReplaceAll(read(t, "../sandbox/example_test.go"), "\n\t", "\n"), blocks(t, "../docs/your-own-tool.md", "go")[0]) {
		t.Error("the page and sandbox/example_test.go differ")
	}
}
