package profiles

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// A Path is absolute, or begins with $ORIGIN (the program's directory) or
// $PREFIX (the directory above that).
type Path string

func (p Path) check() error {
	first, rest, _ := strings.Cut(string(p), "/")
	if p == "" || !slices.Contains([]string{"", "$ORIGIN", "$PREFIX"}, first) || strings.Contains(rest, "$") {
		return fmt.Errorf("path %q must begin with /, $ORIGIN or $PREFIX, and have no other $", p)
	}
	return nil
}

// Access is what a [Grant] lets a program do.
type Access string

// The kinds of access. No grant allows a change to a file.
const (
	Execute  Access = "execute"
	ReadFile Access = "read"
	ReadTree Access = "read-tree"
	// Device is for reading and writing one of the [Devices].
	Device Access = "device"
)

// Devices are the only ones that a profile can list. None of them holds anything.
var Devices = []string{"/dev/null", "/dev/zero", "/dev/random", "/dev/urandom"}

// A Grant is one file or directory of this host that a program may use.
type Grant struct {
	Path   string `json:"path"`
	Access Access `json:"access"`
	Why    string `json:"why"`
}

// Resolved is a profile applied to one program on this host.
type Resolved struct {
	// Executable is the program's path, without symbolic links.
	Executable string `json:"executable"`
	// Executables are those that the program and its children may execute, with their interpreters.
	Executables []string `json:"executables,omitempty"`
	Grants      []Grant  `json:"grants"`
}

// Resolve finds program, on PATH if it has no slash, and every file that it may
// use under the profile. Paths that this host lacks are left out.
func (p *Profile) Resolve(program string) (*Resolved, error) {
	invoked, err := findProgram(program)
	if err != nil {
		return nil, err
	}
	executable, err := filepath.EvalSymlinks(invoked)
	if err != nil {
		return nil, err
	}
	grants, err := CodeGrants(executable)
	if err != nil {
		return nil, err
	}
	if invoked != executable { // Under the namespace wall a link would not exist, and some programs look for themselves.
		grants = append(grants, Grant{invoked, Execute, whyProgram})
	}
	resolved := &Resolved{Executable: executable, Grants: grants}
	for _, listed := range p.Processes.Execute {
		if err := resolved.grantProgram(filepath.Clean(resolved.Expand(string(listed)))); err != nil {
			return nil, fmt.Errorf("%s: processes.execute: %w", p.Name, err)
		}
	}
	for _, rule := range p.Paths {
		for _, path := range rule.Read {
			if err := resolved.grant(filepath.Clean(resolved.Expand(string(path))), rule.Why); err != nil {
				return nil, fmt.Errorf("%s: %w", p.Name, err)
			}
		}
	}
	return resolved, nil
}

// Expand replaces $ORIGIN and $PREFIX.
func (r *Resolved) Expand(text string) string {
	origin := filepath.Dir(r.Executable)
	return strings.NewReplacer("$ORIGIN", origin, "$PREFIX", filepath.Dir(origin)).Replace(text)
}

// grantProgram grants a program under the path that is listed, which may be a link, and its libraries by where it really is.
func (r *Resolved) grantProgram(path string) error {
	executable, err := filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	grants, err := CodeGrants(executable)
	for _, grant := range append(grants, Grant{path, Execute, whyProgram}) {
		if grant.Why == whyProgram {
			r.Executables, grant.Why = append(r.Executables, grant.Path), "A program that it may execute"
		}
		if !slices.ContainsFunc(r.Grants, func(g Grant) bool { return g.Path == grant.Path && g.Access == grant.Access }) {
			r.Grants = append(r.Grants, grant)
		}
	}
	return err
}

func (r *Resolved) grant(path, why string) error {
	if slices.ContainsFunc(r.Grants, func(g Grant) bool { return g.Path == path }) {
		return nil
	}
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, fs.ErrPermission):
	case err != nil:
		return err
	case info.IsDir():
		r.Grants = append(r.Grants, Grant{path, ReadTree, why})
	case info.Mode().IsRegular():
		r.Grants = append(r.Grants, Grant{path, ReadFile, why})
	case slices.Contains(Devices, path):
		r.Grants = append(r.Grants, Grant{path, Device, why})
	default:
		return fmt.Errorf("%s is neither a regular file nor a directory, nor one of %s", path, strings.Join(Devices, ", "))
	}
	return nil
}

func findProgram(program string) (string, error) {
	path, err := exec.LookPath(program)
	if errors.Is(err, exec.ErrNotFound) {
		return "", fmt.Errorf("%s was not found on PATH", program)
	}
	if err != nil {
		return "", err
	}
	dir, name := filepath.Split(path)
	if !strings.Contains(dir, "../") {
		return filepath.Abs(path)
	}
	// filepath.Abs would drop "link/..", also where the link is in $PWD, and so name another program.
	if !filepath.IsAbs(dir) {
		dir = "/proc/self/cwd/" + dir
	}
	dir, err = filepath.EvalSymlinks(dir)
	return filepath.Join(dir, name), err
}
