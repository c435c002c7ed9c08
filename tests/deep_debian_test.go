//go:build deep

package tests

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/lazaret-sandbox/lazaret/internal/testkit"
)

// Unlike the image, the root is an ordinary installation, with all of fontconfig's configuration and directories.
func TestDeepTheCorpusPassesOnANewerDebian(t *testing.T) {
	testkit.NeedRoot(t)
	suite, system, pdfs := os.Getenv("SUITE"), t.TempDir()+"/root", public(t, testkit.NeedPath(t, "CORPUS"))
	if suite == "" {
		testkit.Unavailable(t, "SUITE, which make sets, is empty")
	}
	testkit.Output(t, "../scripts/debian-root", suite, system,
		"libseccomp2", "qpdf", "poppler-utils", "poppler-data", "fontconfig", "fonts-urw-base35", "fonts-dejavu-core")
	t.Log(testkit.Output(t, "dpkg-query", "--admindir", system+"/var/lib/dpkg", "--show", "libc6", "qpdf", "poppler-utils", "fontconfig"))
	// The image's lazaret runs on Debian 13 and later, whatever glibc this machine has.
	testkit.Output(t, "install", extract(t, checkerImage(t))+"/usr/bin/lazaret", system+"/usr/bin")
	testkit.Output(t, "install", "-m", "644", "../samples/report.pdf", system)
	// bubblewrap pivots to the root. In a chroot, the kernel would refuse the namespace wall.
	inside := func(t *testing.T, args ...string) *exec.Cmd {
		t.Helper()
		return command(t, slices.Concat([]string{
			testkit.NeedProgram(t, "bwrap"), "--bind", system, "/", "--proc", "/proc", "--dev", "/dev", "--perms", "1777", "--tmpfs", "/dev/shm",
			"--perms", "755", "--dir", filepath.Dir(pdfs), "--ro-bind", pdfs, pdfs, "--chdir", "/", "--clearenv", "--setenv", "PATH", "/usr/bin",
			"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "lazaret",
		}, args)...)
	}

	// An installation can leave the font cache stale, and then fontconfig makes other syscalls.
	testkit.Must(t, os.RemoveAll(system+"/var/cache/fontconfig"))
	for _, wall := range testkit.Walls {
		if got := run(t, inside(t, "check", "--wall", string(wall), "/report.pdf")); got.code != 0 || !strings.HasPrefix(got.stdout, "passed") {
			t.Errorf("%s, without a font cache: %+v", wall, got)
		}
	}
	// Debian 13's Poppler cannot open this one, unlike earlier and later ones.
	testkit.Output(t, "install", "-m", "644", "../tools/pdf/testdata/update-prev-zero.pdf", system)
	if got := run(t, inside(t, "check", "/update-prev-zero.pdf")); got.code != 0 {
		t.Errorf("%+v", got)
	}
	testkit.Output(t, "chroot", system, "fc-cache", "--system-only")
	for _, wall := range testkit.Walls {
		t.Run(string(wall), func(t *testing.T) {
			expectGreen(t, selfTest(t, inside(t, "selftest", "--json", "--wall", string(wall))), wall)
			score(t, pdfs, inside(t, "check", "--json", "--wall", string(wall)))
		})
	}
}

// The root holds only what the package declares, and what every Debian system has.
func TestDeepTheDebChecksAPDFWithOnlyItsDependencies(t *testing.T) {
	testkit.NeedRoot(t)
	dir := t.TempDir()
	t.Setenv("MAKEFLAGS", "")
	packed := strings.Fields(testkit.Output(t, "make", "-s", "-C", "..", "dist", "DIST="+dir))
	deb, service := packed[len(packed)-2], packed[len(packed)-1]
	got := testkit.Output(t, "unshare", "--mount", "sh", "-ec", `
		../scripts/debs "$0/debs" "$1" dpkg
		cd "$0"
		for deb in debs/*.deb; do case $deb in debs/lazaret_*) ;; *) dpkg-deb --extract "$deb" root ;; esac; done
		mkdir -p root/dev/shm root/proc
		mount -t tmpfs tmpfs root/dev/shm
		mount -t proc proc root/proc
		touch root/dev/null
		mount --bind /dev/null root/dev/null
		dpkg --root=root --log=/dev/null --force-depends --install "$1" >&2
		install -m 644 "$OLDPWD/../samples/report.pdf" root
		chroot --userspec=65534:65534 root lazaret check /report.pdf`, dir, deb)
	if !strings.HasPrefix(got, "passed") {
		t.Error(got)
	}
	for _, file := range []string{
		"man/man1/lazaret.1.gz", "bash-completion/completions/lazaret", "zsh/vendor-completions/_lazaret", "fish/vendor_completions.d/lazaret.fish",
	} {
		if !strings.Contains(testkit.Output(t, "zcat", "--force", dir+"/root/usr/share/"+file), "selftest") {
			t.Errorf("%s lacks a command", file)
		}
	}
	t.Run("the service's units are valid and hardened", func(t *testing.T) { expectHardenedUnits(t, dir, service) })
}

// expectHardenedUnits adds systemd and the service's package to dir/root, and starts neither.
func expectHardenedUnits(t *testing.T, dir, service string) {
	testkit.Output(t, "sh", "-ec", `
		../scripts/debs "$0/debs" systemd
		for deb in "$0"/debs/*.deb "$1"; do dpkg-deb --fsys-tarfile "$deb" | tar -x --keep-directory-symlink -C "$0/root"; done
		printf '[Service]\nExecStart=/usr/bin/lazaret\nProtectHom=yes\n' >"$0/root/usr/lib/systemd/system/control.service"
		mkdir -p "$0/root/tmp"`, dir, service)
	analyze := func(args ...string) outcome {
		return run(t, command(t, slices.Concat([]string{
			testkit.NeedProgram(t, "bwrap"), "--bind", dir + "/root", "/", "--proc", "/proc", "--dev", "/dev", "--unsetenv", "TMPDIR", "systemd-analyze",
		}, args)...))
	}
	for _, unit := range append([]string{"control"}, machineUnits...) {
		file, wantGood := "/usr/lib/systemd/system/"+unit+".service", unit != "control"
		// A misspelt setting is only a warning.
		if got := analyze("verify", "--man=no", file); (got.code == 0 && !strings.Contains(got.stderr, unit)) != wantGood {
			t.Errorf("%s: %+v", unit, got)
		}
		if got := analyze("security", "--offline=true", "--threshold=20", file); (got.code == 0) != wantGood {
			t.Errorf("%s: %+v", unit, got)
		}
	}
}
