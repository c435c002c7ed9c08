package learn

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/lazaret-sandbox/lazaret/profiles"
	"github.com/lazaret-sandbox/lazaret/profiles/review"
)

// portable writes a path beneath a program that is installed apart from the system with $PREFIX.
func (d *draft) portable(path string) profiles.Path {
	prefix := d.resolved.Expand("$PREFIX")
	if rest, isBeneath := strings.CutPrefix(path, prefix+"/"); isBeneath && review.PathFault(profiles.Path(path)) != "" {
		return profiles.Path("$PREFIX/" + rest)
	}
	return profiles.Path(path)
}

// faultOf also refuses a name that a profile cannot spell.
func (d *draft) faultOf(path string) string {
	if strings.Contains(path, "$") {
		return "has a $ in its name"
	}
	return review.PathFault(d.portable(path))
}

// mayExecute notes why not, if it gives false.
func (d *draft) mayExecute(path string) bool {
	fault := d.faultOf(path)
	if actual, err := filepath.EvalSymlinks(path); err == nil && fault == "" {
		if _, err := profiles.CodeGrants(actual); err != nil {
			fault = "cannot be granted: " + err.Error()
		}
	}
	if fault != "" {
		d.refused[fmt.Sprintf("executing %s, which %s", path, fault)] = true
	}
	return fault == ""
}

// placeOf gives the directory of the package that a file belongs to, or else the file. Another input may need any file in it.
func (d *draft) placeOf(path string) string {
	for above := filepath.Dir(path); ; above = filepath.Dir(above) {
		if above == "/" || d.faultOf(above) != "" || d.isShared(above) {
			return path
		}
		path = above
	}
}

// shared matches the directories in which each package has a file or a directory of its own.
var shared = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(/usr|/usr/local|\$PREFIX)?/(share|libexec|s?bin|lib(64)?(/[^/]+-linux-gnu)?)$`)
})

func (d *draft) isShared(path string) bool { return shared().MatchString(string(d.portable(path))) }

// A need is a path to grant, and the reason.
type need struct{ path, why string }

const (
	whyData      = "Its data, settings and plugins. Another input may need other files there"
	whyLibraries = "Libraries that it opens as it runs, and those that its plugins need"
	whyLinked    = "Where the links in those directories lead"
	whyDevice    = "Devices that hold nothing"
)

var isLibrary = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\.so(\.[0-9]+)*$`) })

func (d *draft) grantPaths(now *profiles.Profile, seen *record) error {
	resolved, err := now.Resolve(d.Program)
	if err != nil {
		return err
	}
	granted := map[string]bool{}
	for _, grant := range resolved.Grants {
		granted[grant.Path] = true
	}
	var needs []need
	for _, path := range slices.Sorted(maps.Keys(seen.denied)) {
		if fault := d.faultOf(path); seen.denied[path] == "write" && !slices.Contains(profiles.Devices, path) {
			d.refuseWrite(path)
		} else if fault != "" && seen.denied[path] == "read" && !isDirectory(path) {
			d.refused[fmt.Sprintf("reading %s, which %s", path, fault)] = true
		} else {
			seen.looked[path] = true
		}
	}
	for _, path := range slices.Sorted(maps.Keys(seen.looked)) { // Under the namespace wall, only what is listed exists.
		if info, err := os.Stat(path); err == nil && !d.isShared(filepath.Dir(path)) && !d.isShared(path) && (info.IsDir() || info.Mode().IsRegular()) {
			seen.opened[path] = true
		}
	}
	for _, path := range slices.Sorted(maps.Keys(seen.opened)) {
		if !isWithin(path, granted) {
			needs = append(needs, d.needsOf(path)...)
		}
	}
	for i := 0; i < len(needs); i++ {
		if path := needs[i].path; !isWithin(path, granted) && d.faultOf(path) == "" && (!d.isShared(path) || needs[i].why == whyData) {
			granted[path], needs = true, append(needs, d.linkedFrom(path)...)
			d.addPath(needs[i])
		}
	}
	return nil
}

// refuseWrite names only a write that was meant to succeed: HOME does not exist, on purpose.
func (d *draft) refuseWrite(path string) {
	if !strings.HasPrefix(path, "/nonexistent") && !strings.HasSuffix(path, "/comm") { // There a thread only names itself.
		d.refused["writing "+path+", which is outside its working directory"] = true
	}
}

func isDirectory(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func isWithin(path string, granted map[string]bool) bool {
	for ; path != "/"; path = filepath.Dir(path) {
		if granted[path] {
			return true
		}
	}
	return false
}

// needsOf gives what must be granted for a file, and for the others of its kind.
func (d *draft) needsOf(path string) (needs []need) {
	switch place := d.placeOf(path); {
	case slices.Contains(profiles.Devices, path):
		return []need{{path, whyDevice}}
	case !isLibrary().MatchString(path):
		return []need{{place, whyData}}
	case place == path:
		return []need{{path, whyLibraries}}
	default:
		needs = []need{{place, whyData}}
	}
	plugins, _ := filepath.Glob(filepath.Dir(path) + "/*.so") // A bad pattern only finds none.
	for _, plugin := range plugins {
		grants, _ := profiles.CodeGrants(plugin) // One that lacks a library cannot be loaded anyway.
		for _, grant := range grants {
			if !strings.Contains(grant.Path, "/ld-linux") { // The loader is there already, under another name.
				needs = append(needs, need{grant.Path, whyLibraries})
			}
		}
	}
	return needs
}

// mostEntries bounds the search for links in one directory.
const mostEntries = 20_000

// linkedFrom gives the places that the links in a directory lead to, since a link leads only to what is listed too.
func (d *draft) linkedFrom(root string) (needs []need) {
	actual, err := filepath.EvalSymlinks(root)
	if err != nil || !isDirectory(actual) {
		return nil
	}
	entries := 0
	_ = filepath.WalkDir(actual, func(path string, entry fs.DirEntry, err error) error { // What cannot be read has no links to follow.
		if entries++; entries > mostEntries {
			return fs.SkipAll
		}
		for hops := 0; err == nil && entry.Type() == fs.ModeSymlink && hops < 8; hops++ {
			var target string
			if target, err = os.Readlink(path); err == nil {
				if !filepath.IsAbs(target) {
					target = filepath.Join(filepath.Dir(path), target)
				}
				if _, missing := os.Stat(target); missing == nil && !strings.HasPrefix(target, actual+"/") && !strings.Contains(target, "/share/doc/") {
					needs = append(needs, need{d.placeOfLinked(target), whyLinked})
				}
				path = target
			}
		}
		return nil
	})
	return needs
}

// placeOfLinked does not widen a link through /etc/alternatives, which has one for every package.
func (d *draft) placeOfLinked(target string) string {
	if strings.HasPrefix(target, "/etc/alternatives/") {
		return target
	}
	return d.placeOf(target)
}

// addPath keeps the paths that have one reason in one rule.
func (d *draft) addPath(needed need) {
	i := slices.IndexFunc(d.own.Paths, func(rule profiles.PathRule) bool { return rule.Why == needed.why })
	if i < 0 {
		i, d.own.Paths = len(d.own.Paths), append(d.own.Paths, profiles.PathRule{Reason: profiles.Reason{Why: needed.why}})
	}
	d.own.Paths[i].Read = append(d.own.Paths[i].Read, d.portable(needed.path))
	slices.Sort(d.own.Paths[i].Read)
}
