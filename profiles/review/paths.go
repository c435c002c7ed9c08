package review

import (
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lazaret-sandbox/lazaret/profiles"
)

// Harmless are the places that hold only programs and the data that comes with them. A * stands for part of one name.
var Harmless = []profiles.Path{
	"/usr/share", "/usr/lib", "/usr/lib64", "/usr/libexec", "/usr/bin", "/usr/sbin", "/usr/include", "/lib", "/lib64", "/bin", "/sbin",
	"/usr/local/share", "/usr/local/lib", "/usr/local/lib64", "/usr/local/libexec", "/usr/local/bin",
	"$PREFIX/share", "$PREFIX/lib", "$PREFIX/lib64", "$PREFIX/libexec", "$PREFIX/bin", "$PREFIX/fonts",
	"$PREFIX/etc/fonts", "$PREFIX/etc/ImageMagick-*", "$PREFIX/var/cache/fontconfig",
	"/etc/ld.so.cache", "/etc/alternatives", "/etc/localtime", "/etc/timezone", "/etc/locale.alias", "/etc/nsswitch.conf", "/etc/os-release",
	"/etc/mime.types", "/etc/magic", "/etc/papersize", "/etc/paperspecs", "/etc/fonts", "/etc/ghostscript", "/etc/ImageMagick-*", "/etc/texmf",
	"/etc/perl", "/etc/python3*", "/etc/xml", "/etc/ssl/openssl.cnf", "/etc/gnutls",
	"/var/cache/fontconfig", "/var/lib/ghostscript", "/var/lib/texmf",
}

// knownDangers only choose the words. What is reported, [Harmless] decides.
var knownDangers = []struct {
	what  string
	paths []profiles.Path
}{
	{"other processes", []profiles.Path{"/proc"}},
	{"the kernel's state", []profiles.Path{"/sys"}},
	{"a home directory", []profiles.Path{"/home", "/root", "/var/home"}},
	{"other jobs, or devices", []profiles.Path{"/dev", "/scratch", "/tmp", "/var/tmp", "/var/lock"}},
	{"secrets", []profiles.Path{"/run", "/var/run", "/var/lib/kubelet", "/etc/ssh", "/etc/ssl/private", "/etc/shadow", "/etc/gshadow"}},
	{"the host's users", []profiles.Path{"/etc/passwd", "/etc/group"}},
}

// PathFault says why a profile should not list a path, or gives "" for one that is known to be harmless.
// It also judges where the path leads on this host, since the file walls follow a link that is listed.
func PathFault(p profiles.Path) string {
	fault := faultByName(p)
	if target, err := filepath.EvalSymlinks(string(p)); fault == "" && err == nil && faultByName(profiles.Path(target)) != "" {
		return "leads to " + target + ", which " + faultByName(profiles.Path(target))
	}
	return fault
}

func faultByName(p profiles.Path) string {
	if within(p, "/usr/lib/ssl/private") { // On Debian it is a link to /etc/ssl/private.
		return "can show secrets (/etc/ssl/private)"
	} else if climbs(p) {
		return "has .., so where it leads depends on the host"
	}
	for above := path.Clean(string(p)); above != "/" && above != "."; above = path.Dir(above) {
		isAbove := func(pattern profiles.Path) bool { matches, _ := path.Match(string(pattern), above); return matches }
		if slices.ContainsFunc(Harmless, isAbove) || slices.Contains(profiles.Devices, string(p)) {
			return ""
		}
	}
	// For a program in /bin, $PREFIX is the root.
	atRoot := profiles.Path(path.Clean(strings.NewReplacer("$PREFIX", "/", "$ORIGIN", "/bin").Replace(string(p))))
	for _, place := range knownDangers {
		for _, dangerous := range place.paths {
			if within(atRoot, dangerous) || within(dangerous, atRoot) {
				return fmt.Sprintf("can show %s (%s)", place.what, dangerous)
			}
		}
	}
	return "is not known to be harmless: check that it holds no secret and no other job's files"
}
