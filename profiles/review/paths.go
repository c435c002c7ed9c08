package review

import (
	"fmt"
	"path"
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
func PathFault(p profiles.Path) string {
	if climbs(p) {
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
