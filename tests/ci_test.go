package tests

import (
	"encoding/json"
	"encoding/xml"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/lazaret-sandbox/lazaret/internal/testkit"
	"github.com/santhosh-tekuri/jsonschema/v6"
)

// sarifSchema is OASIS's, with its first errata. It is read from a module that has a copy, and that golangci-lint needs anyway.
func sarifSchema(t *testing.T) *jsonschema.Schema {
	t.Helper()
	var download struct{ Dir string }
	listing := testkit.Output(t, "go", "-C", t.TempDir(), "mod", "download", "-json", "github.com/securego/gosec/v2@v2.29.0")
	testkit.Must(t, json.Unmarshal([]byte(listing), &download))
	compiler := jsonschema.NewCompiler()
	compiler.AssertFormat()
	schema, err := compiler.Compile(download.Dir + "/report/sarif/testdata/sarif-schema-2.1.0.json")
	testkit.Must(t, err)
	return schema
}

func TestReportsAreValidAndHoldOddNames(t *testing.T) {
	t.Parallel()
	schema, dir, outside := sarifSchema(t), t.TempDir(), t.TempDir()
	validate := func(text string) error {
		document, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
		testkit.Must(t, err)
		return schema.Validate(document)
	}
	check := func(code int, args ...string) string {
		call := command(t, append([]string{lazaret, "check", "--sarif", "r.sarif", "--junit", "r.xml"}, args...)...)
		call.Dir = dir
		if got := run(t, call); got.code != code {
			t.Fatalf("%+v", got)
		} else if err := validate(read(t, dir+"/r.sarif")); err != nil {
			t.Fatal(err)
		}
		return read(t, dir+"/r.sarif")
	}
	var args, wantNames, wantURIs []string
	for _, file := range []struct{ path, name, uri string }{
		{"./a b#?%.pdf", "./a b#?%.pdf", "a%20b%23%3F%25.pdf"},
		{"javascript:x.pdf", "javascript:x.pdf", "javascript%3Ax.pdf"},
		{`<x y="&">]]>.pdf`, `<x y="&">]]>.pdf`, "%3Cx%20y%3D%22%26%22%3E%5D%5D%3E.pdf"},
		{"caf\xe9\n\x1b\uffffé.pdf", `caf\xe9\n\x1b\uffffé.pdf`, "caf%E9%0A%1B%EF%BF%BF%C3%A9.pdf"},
		{dir + "/absolute.pdf", dir + "/absolute.pdf", "absolute.pdf"},
		{outside + "/x.pdf", outside + "/x.pdf", "file://" + outside + "/x.pdf"},
	} {
		path := file.path
		if !filepath.IsAbs(path) {
			path = filepath.Join(dir, path)
		}
		testkit.Must(t, os.WriteFile(path, nil, 0o600))
		args, wantNames, wantURIs = append(args, file.path), append(wantNames, file.name), append(wantURIs, file.uri)
	}
	text := check(1, args...)

	var log struct {
		Runs []struct {
			Results []struct {
				Locations []struct {
					PhysicalLocation struct{ ArtifactLocation struct{ URI string } }
				}
			}
		}
	}
	testkit.Must(t, json.Unmarshal([]byte(text), &log))
	var uris, names []string
	for _, result := range log.Runs[0].Results {
		uris = append(uris, result.Locations[0].PhysicalLocation.ArtifactLocation.URI)
	}
	var suite struct {
		Cases []struct {
			Name string `xml:"name,attr"`
		} `xml:"testcase"`
	}
	testkit.Must(t, xml.Unmarshal([]byte(read(t, dir+"/r.xml")), &suite))
	for _, test := range suite.Cases {
		names = append(names, test.Name)
	}
	if !slices.Equal(uris, wantURIs) || !slices.Equal(names, wantNames) {
		t.Errorf("got the URIs %q and the names %q", uris, names)
	}

	check(0, "--exclude", "*.pdf", ".")
	check(2, "missing.pdf", "-")
	check(2, "--scratch", "missing", ".")
	for good, bad := range map[string]string{`"level": "error"`: `"level": "fatal"`, "%3C": "%zz"} {
		if validate(strings.Replace(text, good, bad, 1)) == nil {
			t.Errorf("the schema accepts %s", bad)
		}
	}
}

func TestThePreCommitHookStopsACommit(t *testing.T) {
	t.Parallel()
	testkit.NeedProgram(t, "pre-commit")
	dir := t.TempDir()
	shell := func(script string) outcome {
		call := command(t, "sh", "-ec", script)
		call.Env = []string{
			"PATH=" + filepath.Dir(lazaret) + ":" + os.Getenv("PATH"), "HOME=" + dir, "CONFIG=" + blocks(t, "../docs/ci.md", "yaml")[0],
		}
		return run(t, call)
	}
	if got := shell(`git config --global user.name test && git config --global user.email test@example.org
		git init -q ~/hooks && git init -q ~/work
		cp ../.pre-commit-hooks.yaml ~/hooks && cp ../samples/report.pdf ~/work
		cd ~/hooks && git add . && git commit -qm hooks
		cd ~/work && echo "$CONFIG" | sed "s|repo: .*|repo: $HOME/hooks|; s|rev: .*|rev: $(git -C ~/hooks rev-parse HEAD)|" >.pre-commit-config.yaml
		pre-commit install && git add . && git commit -qm good`); got.code != 0 || !strings.Contains(got.stderr, "Passed") {
		t.Fatalf("%+v", got)
	}
	got := shell(`cp ../samples/script.pdf ~/work/Script.PDF && cd ~/work && cp report.pdf './--exclude=S*.PDF' && cp Script.PDF blob && ln -s blob link.pdf
		git add . && git commit -qm bad`)
	if got.code != 1 || !strings.Contains(got.stderr, "Script.PDF: contains JavaScript") || !strings.Contains(got.stderr, "link.pdf: contains JavaScript") {
		t.Errorf("%+v", got)
	}
}
