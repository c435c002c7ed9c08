package tests

import (
	"archive/tar"
	"bytes"
	"crypto/x509"
	"debug/elf"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/lazaret-sandbox/lazaret/internal/stack"
	"github.com/lazaret-sandbox/lazaret/internal/testkit"
	"github.com/lazaret-sandbox/lazaret/internal/testpdf"
)

// programs are all that each image can execute, apart from the loader.
var programs = map[string][]string{
	"checker": {"usr/bin/lazaret", "usr/bin/pdfinfo", "usr/bin/pdftoppm", "usr/bin/qpdf"},
	"api":     {"usr/bin/lazaret-api", "usr/bin/lazaret-replacer"},
	"fetcher": {"usr/bin/lazaret"},
	"clamd":   {"usr/bin/freshclam", "usr/bin/lazaret-clamd", "usr/sbin/clamd"},
}

func startRegistry(t *testing.T) (address string) {
	t.Helper()
	address = stack.FreeAddress()
	registry, err := stack.StartRegistry(t.Context(), testkit.NeedPath(t, "UNPACKED", "docker-registry/usr/bin/docker-registry"), t.TempDir(), address)
	testkit.Must(t, err)
	t.Cleanup(registry.Stop)
	return address
}

func TestImagesAreReproducibleAndHoldOnlyWhatTheyNeed(t *testing.T) {
	t.Parallel()
	testkit.NeedProgram(t, "apt-get")
	first, second, repository := t.TempDir()+"/first", t.TempDir()+"/the second", startRegistry(t)+"/lazaret"
	copyCheckout(t, first)
	copyCheckout(t, second)
	settings := []string{"env", "MAKEFLAGS=", "ARCHITECTURES=" + runtime.GOARCH} // A deep test builds the other architecture.
	testkit.Output(t, append(settings, "make", "-C", first, "images")...)
	testkit.Output(t, append(settings, "sh", "-c", `umask 077; TZ=Asia/Tokyo LC_ALL=C exec make -C "$0" images DEBS="$1" PUSH="$2" TAG=test`, second, first+"/dist/debs", repository)...)

	for image := range programs {
		t.Run(image, func(t *testing.T) {
			reference, err := name.ParseReference(repository + "/" + image + ":test")
			testkit.Must(t, err)
			pushed, err := remote.Index(reference)
			testkit.Must(t, err)
			digest, err := pushed.Digest()
			testkit.Must(t, err)
			pulled, err := remote.Image(reference, remote.WithPlatform(v1.Platform{OS: "linux", Architecture: runtime.GOARCH}))
			testkit.Must(t, err)
			for _, dir := range []string{first, second} {
				index := testkit.Output(t, "tar", "-xOf", dir+"/dist/images/"+image+".tar", "index.json")
				if !strings.Contains(index, digest.String()) || !strings.Contains(read(t, dir+"/dist/images/values.yaml"), image+": "+digest.String()) {
					t.Errorf("pulled %s, but %s has %s", digest, dir, index)
				}
			}
			// As Docker reads the archive.
			loaded, err := tarball.ImageFromPath(first+"/dist/images/"+image+".tar", nil)
			testkit.Must(t, err)
			if id, err := loaded.ConfigName(); err != nil || id != mustManifest(t, pulled).Config.Digest {
				t.Errorf("its id is %s: %v", id, err)
			}
			expectOnlyWhatItNeeds(t, image, pulled)
			if image == "checker" {
				expectAReadyFontCache(t, pulled)
			}
		})
	}

	t.Run("bad input is refused", func(t *testing.T) { expectTheBuilderRefusesBadInput(t, first+"/dist") })
	t.Run("the tarball checks a PDF", func(t *testing.T) {
		dir := t.TempDir()
		packed := strings.Fields(testkit.Output(t, "make", "-s", "-C", first, "dist"))
		testkit.Output(t, "tar", "-xf", packed[slices.IndexFunc(packed, func(path string) bool { return strings.HasSuffix(path, ".tar.gz") })], "-C", dir, "--strip-components=1")
		testkit.Must(t, errors.Join(os.RemoveAll(first), os.WriteFile(dir+"/file.pdf", goodPDF, 0o600)))
		if got := testkit.Output(t, dir+"/bin/lazaret", "check", dir+"/file.pdf"); !strings.HasPrefix(got, "passed") {
			t.Error(got)
		}
		if !strings.Contains(read(t, dir+"/LICENSES"), "github.com/alecthomas/kong") {
			t.Error("the modules' licences are missing")
		}
	})
}

func expectTheBuilderRefusesBadInput(t *testing.T, dist string) {
	t.Helper()
	dir, other := t.TempDir(), map[string]string{"amd64": "arm64", "arm64": "amd64"}[runtime.GOARCH]
	testkit.Output(t, "go", "-C", "..", "build", noDebugInfo, "-o", dir, "./images/cmd/lazaret-images")
	// Both architectures get this one's packages, and only the first that the builder takes from.
	testkit.Output(t, "sh", "-ec", `cd "$0"; mkdir amd64; cp "$1"/base-files_*.deb "$1"/qpdf_*.deb amd64; ln -s amd64 arm64`, dir, dist+"/debs/"+runtime.GOARCH)
	for want, args := range map[string][]string{
		"give a registry":           {"--push", "lazaret", runtime.GOARCH},
		"must be one of":            {"riscv64"},
		"is no Linux program":       {"--syft", "../scripts/debs", runtime.GOARCH},
		"are both for":              {"--syft", lazaret, "--syft", lazaret, runtime.GOARCH},
		"needs a Syft for " + other: {"--syft", lazaret, other},
		"is not for " + other:       {other},
	} {
		builder := command(t, append([]string{dir + "/lazaret-images", "--debs", dir, "--programs", dist + "/programs", "--out", dir}, args...)...)
		if got := run(t, builder); got.code == 0 || !strings.Contains(got.stderr, want) {
			t.Errorf("%q: %+v", args, got)
		}
	}
}

func mustManifest(t *testing.T, image v1.Image) *v1.Manifest {
	t.Helper()
	manifest, err := image.Manifest()
	testkit.Must(t, err)
	return manifest
}

// extract gives the image's root as a directory.
func extract(t *testing.T, image v1.Image) string {
	t.Helper()
	root := t.TempDir()
	layers, err := image.Layers()
	testkit.Must(t, err)
	for _, layer := range layers {
		untar := command(t, "tar", "-x", "--no-same-owner", "-C", root)
		untar.Stdin, err = layer.Uncompressed()
		testkit.Must(t, err)
		if got := run(t, untar); got.code != 0 {
			t.Fatalf("%+v", got)
		}
	}
	return root
}

func expectOnlyWhatItNeeds(t *testing.T, name string, image v1.Image) {
	t.Helper()
	config, err := image.ConfigFile()
	testkit.Must(t, err)
	if c := config.Config; c.User != "65532:65532" || len(c.Entrypoint) != 1 || !slices.Contains(programs[name], c.Entrypoint[0][1:]) {
		t.Errorf("%+v", c)
	}

	machine := map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64}[config.Architecture]
	var runnable, libraries []string
	contents := map[string][]byte{}
	for archive := tar.NewReader(mutate.Extract(image)); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		testkit.Must(t, err)
		content, err := io.ReadAll(archive)
		testkit.Must(t, err)
		contents[header.Name] = content
		mode := header.FileInfo().Mode()
		if mode&(fs.ModeSetuid|fs.ModeSetgid) != 0 || (mode.IsRegular() && (header.Uid != 0 || mode&0o022 != 0)) {
			t.Errorf("%s is %v, and belongs to %d", header.Name, mode, header.Uid)
		}
		isELF := bytes.HasPrefix(content, []byte(elf.ELFMAG))
		if isELF && elf.Machine(content[18]) != machine {
			t.Errorf("%s is not for %s", header.Name, config.Architecture)
		}
		switch {
		case isELF && strings.Contains(path.Base(header.Name), ".so"):
			libraries = append(libraries, header.Name)
		case isELF || (mode.IsRegular() && mode&0o111 != 0):
			runnable = append(runnable, header.Name)
		}
	}
	if slices.Sort(runnable); !slices.Equal(runnable, programs[name]) {
		t.Errorf("it can run %q", runnable)
	}
	if !bytes.Contains(contents["usr/lib/os-release"], []byte(`VERSION_ID="13"`)) {
		t.Error("it is not Debian 13")
	}
	if (name == "api") != (len(libraries) == 0) {
		t.Errorf("its libraries are %q", libraries)
	}
	if name != "checker" && !x509.NewCertPool().AppendCertsFromPEM(contents["etc/ssl/certs/ca-certificates.crt"]) {
		t.Error("it has no certificate authorities")
	}
	for _, debian := range map[string][]string{"checker": {"qpdf", "poppler-utils", "libc6"}, "api": {"ca-certificates"}, "clamd": {"clamav-daemon"}}[name] {
		if !bytes.Contains(contents["var/lib/dpkg/status.d/"+debian], []byte("\nVersion: ")) || len(contents["usr/share/doc/"+debian+"/copyright"]) == 0 {
			t.Errorf("%s is not recorded, or has no licence", debian)
		}
	}
}

func expectAReadyFontCache(t *testing.T, checker v1.Image) {
	t.Helper()
	root := extract(t, checker)
	text := testpdf.PDF{Content: testpdf.Stream("", "BT /F1 24 Tf 72 700 Td (Text) Tj ET")}
	testkit.Must(t, os.WriteFile(root+"/text.pdf", text.Bytes(), 0o600))
	scansFonts := func() bool {
		return strings.Contains(testkit.Output(t, "env", "-i", "FC_DEBUG=128", testkit.NeedProgram(t, "unshare"), "--map-root-user", "--root", root,
			"/usr/bin/pdftoppm", "-scale-to", "16", "/text.pdf", "/tmp/page"), "Scanning")
	}
	caches, _ := filepath.Glob(root + "/var/cache/fontconfig/*")
	if !slices.ContainsFunc(caches, func(cache string) bool { return strings.Contains(read(t, cache), "Nimbus Sans") }) || scansFonts() {
		t.Error("the font cache is stale, or lacks the standard fonts")
	}
	trace := run(t, command(t, testkit.NeedProgram(t, "strace"), "-e", "trace=openat", "unshare", "--map-root-user", "--root", root,
		"/usr/bin/pdftoppm", "-scale-to", "16", "/text.pdf", "/tmp/page")).stderr
	if opens := strings.Count(trace, "font"); opens == 0 || opens > 12 {
		t.Errorf("it opens %d files for fonts:\n%s", opens, trace)
	}
	if testkit.Must(t, os.RemoveAll(root+"/var/cache/fontconfig")); !scansFonts() {
		t.Error("the control failed: without a cache no font is scanned")
	}
}
