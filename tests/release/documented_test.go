//go:build deep

package release

import (
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/lazaret-sandbox/lazaret/internal/testkit"
)

// version is the one that the page uses.
const version = "1.2.3"

// A release is one that the page's commands made.
type release struct {
	page, registry, checkout, files string
}

// commands gives the first block under a heading, after the page's variables.
func (r release) commands(t *testing.T, heading string) string {
	t.Helper()
	return strings.Replace(r.block(t, "# Releases"), "registry.example.org/lazaret", r.registry, 1) + r.block(t, "## "+heading)
}

func (r release) block(t *testing.T, heading string) string {
	t.Helper()
	match := regexp.MustCompile("(?ms)^" + heading + "\n.*?```sh\n(.*?)```").FindStringSubmatch(r.page)
	if match == nil {
		t.Fatalf("the page has no commands under %q", heading)
	}
	return match[1]
}

// download gives a copy of the files, which a test may change.
func (r release) download(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	testkit.Must(t, os.CopyFS(dir, os.DirFS(r.files)))
	return dir
}

func expectFailure(t *testing.T, dir, script, want string) {
	t.Helper()
	if output, err := shell(t, dir, script); err == nil || !regexp.MustCompile(want).MatchString(output) {
		t.Errorf("%s\nshould fail with %q: %v\n%s", script, want, err, output)
	}
}

// isolate gives the commands a home of their own, and a proxy that counts and refuses each request for another host.
func isolate(t *testing.T) (requests *atomic.Int32) {
	t.Helper()
	interfaces, err := net.Interfaces()
	testkit.Must(t, err)
	for _, each := range interfaces {
		if each.Flags&net.FlagUp != 0 && each.Flags&net.FlagLoopback == 0 {
			testkit.Unavailable(t, "it needs the network namespace that make test-release gives it")
		}
	}
	for _, variable := range []string{"GOCACHE", "GOMODCACHE", "GOPATH", "GOENV"} {
		t.Setenv(variable, strings.TrimSpace(testkit.Output(t, "go", "env", variable)))
	}
	requests = new(atomic.Int32)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		requests.Add(1)
		t.Log("the proxy refused a request for", request.Host)
		w.WriteHeader(http.StatusForbidden)
	}))
	t.Cleanup(proxy.Close)
	home := t.TempDir()
	for variable, value := range map[string]string{
		"HOME": home, "DOCKER_CONFIG": home, "HTTPS_PROXY": proxy.URL, "HTTP_PROXY": proxy.URL, "NO_PROXY": "", "no_proxy": "",
		"COSIGN_PASSWORD": "a test's password", "SOURCE": "on", "DEBS": testkit.NeedPath(t, "DEBS"),
		"PATH": filepath.Dir(testkit.NeedPath(t, "COSIGN")) + ":" + os.Getenv("PATH") + ":" + testkit.NeedPath(t, "KUBERNETES", "bin"),
	} {
		t.Setenv(variable, value)
	}
	return requests
}

func TestTheDocumentedReleaseVerifiesAndRebuilds(t *testing.T) {
	requests := isolate(t)
	r := release{page: read(t, "../../docs/releases.md"), registry: startRegistry(t) + "/lazaret", checkout: commitCopy(t, ".")}
	r.files = r.checkout + "/dist/release-" + version
	t.Log(mustShell(t, r.checkout, r.commands(t, "Making a release")))
	if private := mustShell(t, r.files, "find . ! -perm -o=r"); private != "" {
		t.Error("a web server could not read", private)
	}

	t.Run("files", r.expectFilesVerify)
	t.Run("programs", r.expectProgramsRun)
	t.Run("chart", r.expectChartRenders)
	t.Run("refusals", r.expectRefusals)
	for _, repository := range []string{"checker", "api", "fetcher", "clamd", "source", "charts/lazaret"} {
		t.Run(repository, func(t *testing.T) { r.expectOnlyTheSignedVerifies(t, repository) })
	}
	t.Run("rebuild", r.expectARebuildAgrees)

	if requests.Load() != 0 {
		t.Error("a command asked for another host")
	}
	expectFailure(t, r.files, `cosign verify --key ~/lazaret.pub --private-infrastructure control.invalid/image:1`, "Forbidden")
	if requests.Load() == 0 {
		t.Error("the control failed: the proxy does not see cosign's requests")
	}
}

func (r release) expectFilesVerify(t *testing.T) {
	dir, sums, statements := r.download(t), r.commands(t, "Verifying the files"), r.commands(t, "Verifying a file's SBOM and provenance")
	const example = "lazaret-$VERSION-linux-amd64.tar.gz"
	// Each file's SBOM must name this.
	holds := map[string]string{"lazaret-1.2.3.tgz": "pkg:oci/checker@"}
	for _, architecture := range []string{"amd64", "arm64"} {
		holds["debian-packages-1.2.3-"+architecture+".tar"] = "/qpdf@"
		holds["lazaret_1.2.3_"+architecture+".deb"] = "libseccomp-golang@"
		holds["lazaret-service_1.2.3_"+architecture+".deb"] = "pkg:deb/lazaret-service@1.2.3"
		holds["lazaret-1.2.3-linux-"+architecture+".tar.gz"] = "modernc.org/sqlite@"
		holds["lazaret-imagetest-1.2.3-linux-"+architecture+".tar.gz"] = "opencontainers/runc@"
	}
	checked := mustShell(t, dir, sums)
	if strings.Count(checked, ": OK\n") != len(holds)+1 || !strings.Contains(checked, "digests.txt: OK") {
		t.Error(checked)
	}
	commit := strings.TrimSpace(mustShell(t, r.checkout, "git rev-parse HEAD"))
	for file, want := range holds {
		if output, err := shell(t, dir, strings.Replace(statements, example, file, 1)); err != nil || strings.Count(output, "Verified OK") != 2 {
			t.Errorf("%s: %v: %s", file, err, output)
			continue
		}
		if !strings.Contains(read(t, dir+"/sbom.json"), want) {
			t.Errorf("the SBOM of %s lacks %s", file, want)
		}
		if provenance := read(t, dir+"/provenance.json"); !strings.Contains(provenance, commit) || !strings.Contains(provenance, "debs/arm64/qpdf_") {
			t.Errorf("the provenance of %s is %s", file, provenance)
		}
	}

	expectFailure(t, dir, `cosign generate-key-pair --output-key-prefix other;`+strings.Replace(sums, "$HOME/lazaret.pub", "other.pub", 1), "signature")
	mustShell(t, dir, "echo >>lazaret-1.2.3-linux-amd64.tar.gz")
	expectFailure(t, dir, sums, "amd64.tar.gz: FAILED")
	expectFailure(t, dir, statements, "digest does not match")
	mustShell(t, dir, "sha256sum *.tar.gz >SHA256SUMS")
	expectFailure(t, dir, sums, "signature")
}

func (r release) expectProgramsRun(t *testing.T) {
	dir := t.TempDir()
	got := mustShell(t, dir, `for name in lazaret lazaret-imagetest; do tar -xf "$1/$name-1.2.3-linux-$2.tar.gz" --strip-components=1; done
		bin/lazaret --version; bin/lazaret-api --version; bin/lazaret check "$3/samples/report.pdf"
		for program in clamd replacer imagetest; do bin/lazaret-$program --help; done`, r.files, runtime.GOARCH, r.checkout)
	if !strings.HasPrefix(got, "lazaret v1.2.3\nlazaret-api v1.2.3\npassed") {
		t.Error(got)
	}
	for architecture, machine := range map[string]string{"amd64": "X86-64", "arm64": "AArch64"} {
		headers := mustShell(t, t.TempDir(), `for file in "$1"/*-"$2".tar.gz; do tar -xf "$file"; done; readelf -hV */bin/*`, r.files, architecture)
		if strings.Count(headers, machine) != 5 {
			t.Errorf("not five programs for %s: %s", architecture, headers)
		}
		if newer := regexp.MustCompile(`GLIBC_2\.(3[5-9]|[4-9]\d)`).FindString(headers); newer != "" || !strings.Contains(headers, "GLIBC_2.34") {
			t.Errorf("the page promises glibc 2.34, and %s needs %q", architecture, newer)
		}
	}
}

func (r release) expectChartRenders(t *testing.T) {
	dir := r.download(t)
	// The test's registry has no TLS.
	mustShell(t, dir, strings.Replace(r.commands(t, "Verifying the chart"), "helm template", "helm template --plain-http", 1))
	images := regexp.MustCompile(`image: "(.*)@(.*)"|image: .*`).FindAllStringSubmatch(read(t, dir+"/lazaret.yaml"), -1)
	for _, image := range images {
		if image[1] == "" || !strings.Contains(read(t, dir+"/digests.txt"), image[1]+":"+version+"@"+image[2]) {
			t.Errorf("the chart runs %s", image[0])
		}
	}
	if len(images) < 3 {
		t.Errorf("the chart runs %q", images)
	}
}

func (r release) expectRefusals(t *testing.T) {
	start := "make release REGISTRY=" + r.registry + ` KEY="$HOME/lazaret.key" `
	expectFailure(t, r.checkout, start+"VERSION="+version, "already released")
	expectFailure(t, r.checkout, "COSIGN_PASSWORD=wrong "+start+"VERSION=2.0.0", "cannot sign with")
	expectFailure(t, r.checkout, start+`VERSION=2.0.0 KEY="$HOME/lazaret.pub"`, "cannot sign with")
}

func (r release) expectOnlyTheSignedVerifies(t *testing.T, repository string) {
	dir := t.TempDir()
	script := strings.Replace(r.commands(t, "Verifying an image"), "/checker:", "/"+repository+":", 1)
	// An attestation alone would satisfy cosign verify.
	if output := mustShell(t, dir, script); !strings.Contains(output, "sigstore.dev/cosign/sign/v1") {
		t.Error("it has no signature of its own:", output)
	}
	const predicates = `jq '.payload | @base64d | fromjson | .predicate' "$1"`
	sboms, provenance := mustShell(t, dir, predicates, "sboms.jsonl"), mustShell(t, dir, predicates, "provenance.jsonl")
	for _, want := range map[string][]string{
		"checker": {`/qpdf@[^"]*arch=amd64`, `/qpdf@[^"]*arch=arm64`, "libseccomp-golang@"}, "api": {"modernc.org/sqlite@", `"api-arm64"`},
		"fetcher": {"/libc6@"}, "clamd": {"/clamav-daemon@"}, "source": {"anchore/syft"}, "lazaret": {"pkg:oci/api@"},
	}[path.Base(repository)] {
		if !regexp.MustCompile(want).MatchString(sboms) {
			t.Errorf("the SBOMs lack %s", want)
		}
	}
	if !strings.Contains(provenance, `"version": "`+version+`"`) {
		t.Error(provenance)
	}

	tag, err := name.NewTag(r.registry+"/"+repository+":"+version, name.StrictValidation)
	testkit.Must(t, err)
	signed, err := remote.Get(tag)
	testkit.Must(t, err)
	if !strings.Contains(read(t, r.files+"/digests.txt"), tag.String()+"@"+signed.Digest.String()) {
		t.Errorf("digests.txt lacks %s", signed.Digest)
	}
	testkit.Must(t, remote.Push(tag, changed(t, signed)))
	defer func() { testkit.Must(t, remote.Tag(tag, signed)) }()
	variables, rest, _ := strings.Cut(script, "cosign ")
	expectEachFails := func() {
		for line := range strings.Lines("cosign " + rest) {
			expectFailure(t, dir, variables+line, "no signatures found|no matching attestations")
		}
	}
	expectEachFails()

	// This registry lists a digest's signatures under a tag, so the changed one can be given the real ones.
	signatures, err := remote.Get(tag.Tag("sha256-" + signed.Digest.Hex))
	testkit.Must(t, err)
	now, err := remote.Head(tag)
	testkit.Must(t, err)
	testkit.Must(t, remote.Tag(tag.Tag("sha256-"+now.Digest.Hex), signatures))
	expectEachFails()
}

// changed gives an index whose first image runs as root, or a chart with another annotation.
func changed(t *testing.T, signed *remote.Descriptor) remote.Taggable {
	t.Helper()
	if !signed.MediaType.IsIndex() {
		chart, err := signed.Image()
		testkit.Must(t, err)
		return mutate.Annotations(chart, map[string]string{"changed": "yes"})
	}
	index, err := signed.ImageIndex()
	testkit.Must(t, err)
	listed, err := index.IndexManifest()
	testkit.Must(t, err)
	first := listed.Manifests[0]
	image, err := index.Image(first.Digest)
	testkit.Must(t, err)
	image, err = mutate.Config(image, v1.Config{User: "0"})
	testkit.Must(t, err)
	others := mutate.RemoveManifests(index, func(each v1.Descriptor) bool { return each.Digest == first.Digest })
	return mutate.AppendManifests(others, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: first.Platform}})
}

func (r release) expectARebuildAgrees(t *testing.T) {
	downloads, clone := r.download(t), t.TempDir()+"/another place"
	mustShell(t, downloads, r.commands(t, "Verifying a file's SBOM and provenance"))
	t.Setenv("DOWNLOADS", downloads)
	t.Setenv("TMPDIR", t.TempDir())
	t.Setenv("TZ", "Asia/Tokyo")
	t.Setenv("GOAMD64", "v2")
	mustShell(t, r.checkout, `umask 077; git clone --quiet . "$1"; cd "$1"`+"\n"+r.commands(t, "Rebuilding"), clone)
	if got := read(t, clone+"/dist/unsigned/files/SHA256SUMS"); got != read(t, r.files+"/SHA256SUMS") {
		t.Error(got)
	}
}
