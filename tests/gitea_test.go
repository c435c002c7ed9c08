//go:build deep

package tests

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/lazaret-sandbox/lazaret/internal/stack"
	"github.com/lazaret-sandbox/lazaret/internal/testkit"
)

// A gitea is a real forge on loopback, with the organisation acme.
type gitea struct {
	stack.Client
	// signedIn is its URL, with the owner's name and password.
	signedIn, work string
}

const giteaConfig = `WORK_PATH = %[1]s
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = %[2]s
ROOT_URL = http://127.0.0.1:%[2]s/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[cron.update_checker]
ENABLED = false
[repository]
ENABLE_PUSH_CREATE_ORG = true
DEFAULT_PUSH_CREATE_PRIVATE = false
`

// startGitea takes more lines for its configuration.
func startGitea(t *testing.T, settings ...string) gitea {
	t.Helper()
	program, dir, address, password := testkit.NeedProgram(t, "gitea"), t.TempDir(), stack.FreeAddress(), rand.Text()
	config := fmt.Sprintf(giteaConfig, dir, strings.TrimPrefix(address, "127.0.0.1:")) + strings.Join(settings, "\n")
	testkit.Must(t, os.WriteFile(dir+"/app.ini", []byte(config), 0o600))
	words := []string{"env", "HOME=" + dir, program, "--config", dir + "/app.ini"}
	testkit.Output(t, append(words, "migrate")...)
	testkit.Output(t, append(words, "admin", "user", "create", "--username=owner", "--email=owner@example.org", "--must-change-password=false", "--password="+password)...)
	process, err := stack.Start(dir+"/log", false, nil, append(words, "web")...)
	testkit.Must(t, err)
	t.Cleanup(func() { _ = process.Kill(); process.Stop() })
	g := gitea{stack.Client{URL: "http://" + address}, "http://owner:" + password + "@" + address, t.TempDir()}
	testkit.Eventually(t, "Gitea has started", func() bool { return stack.Listens(t.Context(), address) })
	testkit.Output(t, "curl", "-sSf", "--json", `{"username":"acme"}`, g.signedIn+"/api/v1/orgs")
	return g
}

// push commits the files, and gives the revision. Content that begins with "->" makes a link.
func (g gitea) push(t *testing.T, slug string, files map[string]string) string {
	t.Helper()
	dir := filepath.Join(g.work, slug)
	for name, content := range files {
		path := filepath.Join(dir, name)
		testkit.Must(t, os.MkdirAll(filepath.Dir(path), 0o700))
		if target, isLink := strings.CutPrefix(content, "->"); isLink {
			testkit.Must(t, os.Symlink(target, path))
		} else {
			testkit.Must(t, os.WriteFile(path, []byte(content), 0o600))
		}
	}
	revision := strings.TrimSpace(testkit.Output(t, "sh", "-ec", `cd "$0"; export GIT_CONFIG_GLOBAL=/dev/null; git init -qb main; git add -A
		git -c user.name=owner -c user.email=owner@example.org commit -qm change; git push -q "$1" main; git rev-parse HEAD`, dir, g.signedIn+"/acme/"+slug+".git"))
	testkit.Eventually(t, "Gitea has noticed the push", func() bool {
		_, err := g.Call(t.Context(), "", "GET", "/acme/"+slug+"/commit/"+revision, nil, nil)
		return err == nil
	})
	return revision
}

var widgetsFiles = map[string]string{
	"go.mod":     "module example.org/widgets\r\n\r\ngo 1.22\r\n\r\nrequire golang.org/x/text v0.14.0\r\n",
	"lib/go.mod": "module example.org/lib\n",
	"wëb app/package-lock.json": `{"name": "web", "version": "1.0.0", "lockfileVersion": 3,
		"packages": {"": {"name": "web", "version": "1.0.0"}, "node_modules/@scope/left-pad": {"version": "1.3.0"}}}`,
	"requirements.txt":       "# pinned\r\nRequests==2.31.0\r\n",
	"\xff/requirements.txt":  "six==1.16.0\n",
	"docs/requirements.txt":  "-r ../requirements.txt\nsphinx==7.2.6\n",
	"tools/requirements.txt": "black>=24\n",
	"web/mix.lock":           "%{\n  \"jason\": {:hex, :jason, \"1.4.1\", \"af15\", [:mix], [], \"hexpm\", \"fbb0\"},\n}\n",
	// None of these may have an effect.
	".syft.yaml":        "exclude: ['./**']\n",
	".syft/config.yaml": "exclude: ['./**']\n",
	"index.json":        `{"schemaVersion": 2, "manifests": []}`,
	"oci-layout":        `{"imageLayoutVersion": "1.0.0"}`,
	"broken.jar":        "no archive",
}

var widgetsPackages = []string{
	"pkg:pypi/sphinx@7.2.6 in docs/requirements.txt", "pkg:golang/golang.org/x/text@v0.14.0 in go.mod", "pkg:pypi/requests@2.31.0 in requirements.txt",
	"pkg:hex/jason@1.4.1 in web/mix.lock",
	"pkg:npm/%40scope/left-pad@1.3.0 in wëb app/package-lock.json", "pkg:npm/web@1.0.0 in wëb app/package-lock.json", "pkg:pypi/six@1.16.0 in \uFFFD/requirements.txt",
}

var manifestCases = map[string]struct{ content, status, detail string }{
	"a/go.mod":              {"module ((", "broken", "syntax error"},
	"a/package-lock.json":   {"{", "broken", "failed to parse"},
	"a/requirements.txt":    {"!!!", "broken", "unable to parse"},
	"a/Gemfile.lock":        {"junk", "broken", "unable to determine packages"},
	"b/package-lock.json":   {"", "broken", "unable to determine packages"},
	"b/requirements.txt":    {"\uFEFFsix==1.16.0\n", "broken", "byte-order mark"},
	"c/requirements.txt":    {"flask>=2\r\n<<<<<<< HEAD\r\nsix==1.0\r\n=======\r\nsix==2.0\r\n>>>>>>> other\r\n", "broken", "merge conflict"},
	"\xfe/requirements.txt": {"six==1.0", "broken", "not UTF-8"},
	"\xff/requirements.txt": {"six==2.0", "broken", "not UTF-8"},
	"d/requirements.txt":    {"-e git+https://example.org/a.git\nsix==1.0\n", "partial", "editable"},
	"d/setup.py":            {`setup(install_requires=["six==1.0", "a>=1"])`, "partial", "exact versions"},
	"d/package-lock.json":   {"{\n\"lockfileVersion\": 1,\n\"dependencies\": {\"a\": {\"version\": \"1.0.0\"}}}", "partial", "nested"},
	"d/pubspec.yaml":        {"name: app\n", "partial", "no version for app"},
	"e/requirements.txt":    {"# none yet\r\n\r\n", "parsed", ""},
	"e/yarn.lock":           {"# yarn lockfile v1\n\n", "parsed", ""},
}

type snapshot struct {
	Source        string
	ArchiveSHA256 string `json:"archive_sha256"`
	ArchiveSize   int    `json:"archive_size"`
	Manifests     []struct{ Path, SHA256, Status, Detail string }
	Packages      []struct{ PURL, Manifest string }
}

func (s sourceService) get(t *testing.T, path string) []byte {
	t.Helper()
	answer, err := s.api.Call(t.Context(), s.Secrets.Submit, "GET", path, nil, nil)
	testkit.Must(t, err)
	return answer
}

func (s sourceService) snapshot(t *testing.T, slug string, receipt stack.Receipt) (found snapshot) {
	t.Helper()
	testkit.Must(t, json.Unmarshal(s.get(t, "/sbom/"+slug+"/snapshots/"+receipt.SnapshotID), &found))
	return found
}

func TestDeepSnapshotsFromARealGitea(t *testing.T) {
	syft, forge := testkit.NeedProgram(t, "syft"), startGitea(t)
	revision := forge.push(t, "widgets", widgetsFiles)
	// The control: where Syft would read it, the repository's configuration hides everything.
	control := command(t, syft, "scan", "--from", "local-directory", ".")
	control.Dir, control.Env = forge.work+"/widgets", []string{"SYFT_CHECK_FOR_APP_UPDATE=false", "HOME=" + t.TempDir()}
	if got := run(t, control); !strings.Contains(got.stdout, "No packages") {
		t.Fatalf("%+v", got)
	}
	for _, wall := range testkit.KernelWalls {
		t.Run(string(wall), func(t *testing.T) {
			ingestWidgets(t, serveSources(t, newStack(t), forge.URL, []string{"LAZARET_WALL=" + string(wall)}), forge, revision)
		})
	}

	s := serveSources(t, newStack(t), forge.URL, nil)
	t.Run("a retry keeps its revision", func(t *testing.T) {
		moved := forge.push(t, "widgets", map[string]string{"requirements.txt": "requests==2.32.0\n"})
		first := s.expectIngest(t, "widgets", revision, "ingested")
		second := s.expectIngest(t, "widgets", moved, "ingested")
		if again := s.expectIngest(t, "widgets", revision, "ingested"); again != first ||
			!strings.Contains(fmt.Sprint(s.snapshot(t, "widgets", again)), "requests@2.31.0") || !strings.Contains(fmt.Sprint(s.snapshot(t, "widgets", second)), "requests@2.32.0") {
			t.Errorf("%+v, then %+v", first, again)
		}
	})
	t.Run("the other outcomes", func(t *testing.T) {
		s.expectIngest(t, "prose", forge.push(t, "prose", map[string]string{"README": "text", "package.json": "{}"}), "no-manifest no_manifest")
		s.expectIngest(t, "linked", forge.push(t, "linked", map[string]string{"go.mod": "->../go.mod"}), "source-rejected link")
		s.expectIngest(t, "linked", forge.push(t, "linked", map[string]string{".gitattributes": "/go.mod export-ignore"}), "no-manifest no_manifest")
		s.expectIngest(t, "widgets", strings.Repeat("a", 40), "source-unavailable forge_failed") // Gitea answers 500.
		s.expectIngest(t, "missing", revision, "source-unavailable not_found")
		hidden := forge.push(t, "private", widgetsFiles)
		testkit.Output(t, "curl", "-sSf", "-X", "PATCH", "--json", `{"private":true}`, forge.signedIn+"/api/v1/repos/acme/private")
		s.expectIngest(t, "private", hidden, "source-unavailable not_found")

		if len(s.worker.Exits()) > 0 || strings.Contains(read(t, s.worker.Log)+read(t, s.api.Log), "requests") {
			t.Error("the worker restarted, or a log has content")
		}
	})
	t.Run("each manifest has its status", func(t *testing.T) {
		files := map[string]string{}
		for path, test := range manifestCases {
			files[path] = test.content
		}
		manifests := s.snapshot(t, "mixed", s.expectIngest(t, "mixed", forge.push(t, "mixed", files), "ingest-error broken_manifest")).Manifests
		for _, m := range manifests {
			if test := manifestCases[strings.ReplaceAll(m.Path, "\uFFFD", "\xfe")]; m.Status != test.status || !strings.Contains(m.Detail, test.detail) {
				t.Errorf("got %+v, want %+v", m, test)
			}
		}
		if len(manifests) != len(files)-1 {
			t.Errorf("%+v", manifests)
		}
	})
	t.Run("the docs' walk through", func(t *testing.T) {
		_, shell := checkout(t)
		defer shell("stack down")
		got := shell(fmt.Sprintf("SIGNATURES=test FORGE=%s FORGE_ORG=acme stack up >&2\nFORGE=%[1]s\n%s", forge.URL, strings.Join(blocks(t, "../docs/sources.md", "sh"), "")))
		if got.code != 0 || !strings.HasPrefix(got.stdout, "widgets\ningested\n") || !strings.HasSuffix(got.stdout, "CycloneDX\n") {
			t.Errorf("%+v", got)
		}
	})
}

func ingestWidgets(t *testing.T, s sourceService, forge gitea, revision string) {
	body, _ := json.Marshal(stack.Pin("acme", "widgets", revision))
	_, err := s.api.Call(t.Context(), s.Secrets.Submit, "PUT", "/sbom/widgets", http.Header{}, body)
	var due struct{ Repositories []stack.Repository }
	testkit.Must(t, errors.Join(err, json.Unmarshal(s.get(t, "/sbom/catch-up?limit=5"), &due)))
	receipt, err := s.api.Ingest(t.Context(), "key", due.Repositories[0])
	if err != nil || receipt.Outcome != "ingested" || !s.volumeIsEmpty() {
		t.Fatal(receipt, err)
	}

	archive, err := forge.Call(t.Context(), "", "GET", "/acme/widgets/archive/"+revision+".tar.gz", nil, nil)
	testkit.Must(t, err)
	found := s.snapshot(t, "widgets", receipt)
	var packages, manifests []string
	for _, p := range found.Packages {
		packages = append(packages, p.PURL+" in "+p.Manifest)
	}
	for _, m := range found.Manifests {
		if manifests = append(manifests, m.Status); m.SHA256 != fmt.Sprintf("%x", sha256.Sum256([]byte(widgetsFiles[strings.ReplaceAll(m.Path, "\uFFFD", "\xff")]))) {
			t.Errorf("%+v", m)
		}
	}
	if !slices.Equal(packages, widgetsPackages) || strings.Join(manifests, " ") != "partial parsed parsed parsed partial partial parsed parsed" ||
		found.Source != "forgejo:acme/widgets@"+revision || found.ArchiveSHA256 != fmt.Sprintf("%x", sha256.Sum256(archive)) || found.ArchiveSize != len(archive) {
		t.Errorf("%+v", found)
	}

	// The API's tests hold it to CycloneDX's schema. Here another program reads it.
	bom := t.TempDir() + "/bom.json"
	testkit.Must(t, os.WriteFile(bom, s.get(t, "/sbom/widgets/snapshots/"+receipt.SnapshotID+"/cyclonedx"), 0o600))
	convert := command(t, "syft", "convert", bom, "-o", "purls")
	convert.Env = []string{"SYFT_CHECK_FOR_APP_UPDATE=false", "HOME=" + t.TempDir()}
	if got := run(t, convert); strings.Count(got.stdout, "pkg:") != len(widgetsPackages) {
		t.Errorf("%+v", got)
	}
}

func TestDeepTheSourceImageHoldsOnlyWhatItNeeds(t *testing.T) {
	image, err := tarball.ImageFromPath(testkit.NeedPath(t, "IMAGES", "source.tar"), nil)
	testkit.Must(t, err)
	programs["source"] = []string{"usr/bin/lazaret", "usr/bin/syft"}
	defer delete(programs, "source")
	expectOnlyWhatItNeeds(t, "source", image)
}
