package learn

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lazaret-sandbox/lazaret/profiles"
	"golang.org/x/sys/unix"
)

// temporaryFileCalls come with a writable working directory. A larger input can spill to a file, and another can have a directory.
var temporaryFileCalls = []call{{name: "mkdirat"}, {name: "pwrite64"}, {name: "ftruncate"}, {name: "fcntl", args: [6]uint64{1: unix.F_GETFL}}}

// expectFonts adds what a program that links fontconfig needs for an input that names a font and does not embed it.
func (d *draft) expectFonts(seen *record) {
	if !slices.ContainsFunc(d.resolved.Grants, func(grant profiles.Grant) bool { return strings.Contains(grant.Path, "/libfontconfig.so") }) {
		return
	}
	for _, path := range []string{"/etc/fonts", "$PREFIX/etc/fonts", "/var/cache/fontconfig", "/usr/share/fonts", "/usr/local/share/fonts", "$PREFIX/fonts"} {
		if path = d.resolved.Expand(path); isDirectory(path) {
			seen.opened[path] = true
		}
	}
	seen.calls = append(seen.calls, call{name: "getdents64"}, call{name: "getcwd"}, call{name: "chmod"}, call{name: "fcntl", args: [6]uint64{1: unix.F_GETFL}})
}

// expectPerlModules adds the rest of Perl's standard library, which Debian keeps apart from the few modules that every
// script loads. A script that cannot load a module often goes on, and writes a different result.
func expectPerlModules(seen *record) {
	for _, path := range slices.Collect(maps.Keys(seen.opened)) {
		libraries, _, isOfBase := strings.Cut(path, "/perl-base/")
		if !isOfBase {
			continue
		}
		for _, pattern := range []string{"/usr/share/perl", libraries + "/perl", libraries + "/perl/*/auto/Compress/Raw/*/*.so"} {
			found, _ := filepath.Glob(pattern) // A bad pattern only finds none.
			for _, path := range found {
				seen.opened[path] = true
			}
		}
		return
	}
}
