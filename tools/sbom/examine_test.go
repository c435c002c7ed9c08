package sbom

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lazaret-sandbox/lazaret/internal/testkit"
)

func writeFile(t *testing.T, name, content string) {
	t.Helper()
	testkit.Must(t, errors.Join(os.MkdirAll(filepath.Dir(name), 0o700), os.WriteFile(name, []byte(content), 0o600)))
}

func TestWhatIsSaidOfAManifest(t *testing.T) {
	for _, test := range []struct {
		name, content string
		bySyft, want  Status
		detail        string
	}{
		{"yarn.lock", "a\n", Broken, Broken, "by Syft"},
		{"yarn.lock", "# a\n\n", Broken, Parsed, ""},
		{"package-lock.json", "", Broken, Broken, "by Syft"},
		{"package-lock.json", ` "lockfileVersion": 1,`, Parsed, Partial, "lockfileVersion 1"},
		{"requirements.txt", "-e a\n", Parsed, Partial, "editable"},
		{"requirements.txt", "-e a\n", Partial, Partial, "by Syft"},
		{"requirements.txt", "\uFEFFa\n", Partial, Broken, "byte-order mark"},
		{"requirements.txt", "\uFEFFa\n-e a\n", Parsed, Partial, "editable"},
		{"requirements.txt", "\uFEFFa\n<<<<<<< a\n-e a\n", Broken, Broken, "merge conflict"},
		{"setup.py", "a\n", Parsed, Partial, "exact versions"},
	} {
		tree, found := t.TempDir(), findings{manifests: map[string]Manifest{}}
		writeFile(t, tree+"/"+test.name, test.content)
		writeFile(t, tree+"/README", "")
		found.note(test.name, test.bySyft, "by Syft")
		var output bytes.Buffer
		testkit.Must(t, examineTree(tree, strings.NewReader(`["`+test.name+`"]`), &output))
		got, err := found.readExamined(&output)
		if err != nil || len(got) != 1 || got[0].Status != test.want || !strings.Contains(got[0].Detail, test.detail) ||
			got[0].SHA256 != fmt.Sprintf("%x", sha256.Sum256([]byte(test.content))) {
			t.Errorf("%+v: %+v, %v", test, got, err)
		}
	}
}

// examineUnasked gives the manifests of a tree in which Syft found none.
func examineUnasked(t *testing.T, tree string) ([]Manifest, error) {
	t.Helper()
	var output bytes.Buffer
	testkit.Must(t, examineTree(tree, strings.NewReader("null"), &output))
	return (&findings{manifests: map[string]Manifest{}}).readExamined(&output)
}

func TestPathsThatLookTheSameAreOneBrokenManifest(t *testing.T) {
	tree := t.TempDir()
	for _, dir := range []string{"\xfd", "\xfe", "\xff"} {
		writeFile(t, tree+"/"+dir+"/go.mod", "")
	}
	if got, err := examineUnasked(t, tree); err != nil || len(got) != 1 || got[0].Path != "\uFFFD/go.mod" || got[0].Status != Broken {
		t.Errorf("%+v, %v", got, err)
	}
}

func TestFilesThatSyftDoesNotNameCountTowardsTheBounds(t *testing.T) {
	for count, deep := range map[int]string{1500: strings.Repeat("/"+strings.Repeat("&", 250), 8), maxManifests + 2: ""} {
		tree := t.TempDir()
		for i := range count {
			writeFile(t, fmt.Sprint(tree, deep, "/", i, "/go.mod"), "")
		}
		if _, err := examineUnasked(t, tree); !errors.Is(err, errTooMany) {
			t.Error(count, err)
		}
	}
}
