package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/lazaret-sandbox/lazaret/profiles"
	"golang.org/x/sys/unix"
)

const (
	// maxLinks is the kernel's limit on the symbolic links in one path.
	maxLinks = 40
	// maxNames bounds the broker's work on one path, which the program's CPU limit does not count.
	maxNames = 256
)

// A view is the part of the file system that exists for one run under the broker: what
// is granted, and the directories and links that lead there. A path that takes one step
// outside the view is refused, even if it comes back.
type view struct {
	// known holds the grants and the way to each. Its keys have no links in their directories.
	known map[string]entry
	// files, trees and writable are where the grants lead.
	files, trees, devices, writable []string
}

// An entry is one name in a directory.
type entry struct {
	kind   fs.FileMode
	target string // Only a link has one.
}

func newView(grants []profiles.Grant, scratch string, writable bool) (*view, error) {
	v := &view{known: map[string]entry{}}
	remember := func(path string) (found entry, err error) {
		found, known := v.known[path]
		if !known {
			found, err = lookUp(path)
			v.known[path] = found
		}
		return found, err
	}
	for _, grant := range append(grants, profiles.Grant{Path: scratch, Access: profiles.ReadTree}) {
		reached, _, err := follow(grant.Path, remember)
		switch {
		case err != nil:
			return nil, fmt.Errorf("the broker cannot grant %s: %w", grant.Path, err)
		case grant.Access == profiles.ReadTree:
			v.trees = append(v.trees, reached)
		case grant.Access == profiles.Device:
			v.devices = append(v.devices, reached)
		default:
			v.files = append(v.files, reached)
		}
	}
	if writable {
		v.writable = v.trees[len(v.trees)-1:] // The last one is scratch.
	}
	return v, nil
}

// mayOpen gives nil, or the errno for the program.
func (v *view) mayOpen(path string, toChange bool) error {
	reached, kind, err := follow(path, v.lookUp)
	switch {
	case errors.Is(err, unix.ENOENT) && toChange && within(reached, v.writable):
		return nil // It is a new file.
	case err != nil:
		return err
	case !kind.IsRegular() && !kind.IsDir() && !slices.Contains(v.devices, reached):
		return unix.EACCES
	case !v.grants(reached, toChange):
		return unix.EACCES
	}
	return nil
}

// mayHold judges an open file by the kernel's name for it. Not all of a listed /proc is in the view.
func (v *view) mayHold(opened string, toChange bool) bool {
	return v.grants(opened, toChange) && (!within(opened, []string{"/proc"}) || v.mayOpen(opened, toChange) == nil)
}

func (v *view) grants(reached string, toChange bool) bool {
	return within(reached, v.writable) || slices.Contains(v.devices, reached) || (!toChange && (within(reached, v.trees) || slices.Contains(v.files, reached)))
}

// mayMakeOrRemove is for the calls that change a directory, and that follow no link at the end of their path.
func (v *view) mayMakeOrRemove(path string) error {
	directory, _ := filepath.Split(strings.TrimRight(path, "/"))
	reached, _, err := follow(directory, v.lookUp)
	if err == nil && !within(reached, v.writable) {
		return unix.EACCES
	}
	return err
}

var inAWorkspace = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile("/" + workspacePrefix + "[A-Z2-7]{26}/") })

// lookUp finds an entry of the view. For the program, no other exists. One that can write sees no
// other run's files, since that run could alter a checked path by truncating a file that this one maps.
func (v *view) lookUp(path string) (entry, error) {
	isOwn := func(tree string) bool { return inAWorkspace().MatchString(tree+"/") && within(path, []string{tree}) } // Its scratch, or an input.
	hidden := v.writable != nil && inAWorkspace().MatchString(path) && !slices.ContainsFunc(v.trees, isOwn)
	if within(filepath.Dir(path), v.trees) && !hidden {
		return lookUp(path)
	} else if found, known := v.known[path]; known {
		return found, nil
	}
	return entry{}, unix.ENOENT
}

func within(path string, trees []string) bool {
	return slices.ContainsFunc(trees, func(tree string) bool { return strings.HasPrefix(path+"/", strings.TrimSuffix(tree, "/")+"/") })
}

// follow walks an absolute path as the kernel does, one name at a time, and gives the file
// that it reaches. If only the last name fails, it gives that name's path beside the error.
func follow(path string, lookUp func(path string) (entry, error)) (reached string, kind fs.FileMode, err error) {
	reached, kind = "/", fs.ModeDir
	for names, seen, links := strings.Split(path, "/"), 0, 0; len(names) > 0; {
		name := names[0]
		if names = names[1:]; !kind.IsDir() {
			return "", 0, unix.ENOTDIR
		}
		next := filepath.Join(reached, name) // Since reached holds no link, its ".." is its parent.
		if name == "" || name == "." || name == ".." {
			reached = next
			continue
		}
		if seen++; seen > maxNames {
			return "", 0, unix.ENAMETOOLONG
		}
		found, err := lookUp(next)
		switch {
		case err != nil && len(names) == 0:
			return next, 0, err
		case err != nil:
			return "", 0, err
		case found.kind != fs.ModeSymlink:
			reached, kind = next, found.kind
			continue
		}
		if links++; links > maxLinks {
			return "", 0, unix.ELOOP
		}
		if names = append(strings.Split(found.target, "/"), names...); filepath.IsAbs(found.target) {
			reached = "/"
		}
	}
	return reached, kind, nil
}

// lookUp refuses each link and each process in /proc, wherever that is mounted. There "self" is another process
// to the broker than to the program, and links such as "cwd" lead to a file whatever their text says.
// It also refuses /proc/gvisor, which holds the container's environment.
func lookUp(path string) (found entry, err error) {
	info, err := os.Lstat(path)
	if err != nil {
		return entry{}, err
	}
	if found.kind = info.Mode().Type(); found.kind == fs.ModeSymlink || strings.Trim(info.Name(), "0123456789") == "" || info.Name() == "gvisor" {
		var mounted unix.Statfs_t
		if err := unix.Statfs(filepath.Dir(path), &mounted); err != nil || mounted.Type == unix.PROC_SUPER_MAGIC {
			return entry{}, unix.EACCES
		}
	}
	if found.kind == fs.ModeSymlink {
		found.target, err = os.Readlink(path)
	}
	return found, err
}
