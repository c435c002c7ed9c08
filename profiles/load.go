package profiles

import (
	"bytes"
	"cmp"
	"embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/pelletier/go-toml/v2"
)

//go:embed *.toml grants/*.toml
var builtIn embed.FS

const (
	extension    = ".toml"
	maxFileBytes = 256 << 10
	// maxAncestors also ends a cycle.
	maxAncestors = 8
)

// Names lists the built-in profiles.
func Names() []string {
	names, _ := fs.Glob(builtIn, "*"+extension) // Fails only on a bad pattern.
	for i, name := range names {
		names[i] = strings.TrimSuffix(name, extension)
	}
	return names
}

// Load reads a file if its argument holds a slash or a dot, and a built-in
// profile otherwise. So no file in the working directory can stand in for a
// built-in profile.
func Load(nameOrFile string) (*Profile, error) { return loadAt(nameOrFile, 0) }

func loadAt(nameOrFile string, depth int) (*Profile, error) {
	if !strings.ContainsAny(nameOrFile, "./") {
		return loadBuiltIn(nameOrFile)
	}
	file, err := os.Open(nameOrFile)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxFileBytes {
		return nil, fmt.Errorf("%s: a profile is at most %d KiB", nameOrFile, maxFileBytes>>10)
	}
	return parseAt(nameOrFile, text, depth)
}

func loadBuiltIn(name string) (*Profile, error) {
	text, err := builtIn.ReadFile(name + extension)
	if err != nil {
		return nil, fmt.Errorf("no built-in profile is called %q: there are %s", name, strings.Join(Names(), ", "))
	}
	return Parse(name, text)
}

// base is parsed once, since a check needs it three times.
var base func() (*Profile, error)

func init() { base = sync.OnceValues(func() (*Profile, error) { return loadBuiltIn("base") }) }

// loadParent gives a profile that may be shared, and so must not be changed. A file's path is relative to the profile that names it.
func (p *Profile) loadParent(depth int) (*Profile, error) {
	switch name := p.Extends; {
	case name == "base":
		return base()
	case depth == maxAncestors:
		return nil, fmt.Errorf("more than %d profiles extend one another, or one extends itself", maxAncestors)
	case strings.ContainsAny(name, "./") && !filepath.IsAbs(name):
		return loadAt(filepath.Dir(p.Name)+"/"+name, depth+1)
	}
	return loadAt(p.Extends, depth+1)
}

// Parse reads the text of a profile, and adds the rules of the one it extends.
func Parse(name string, text []byte) (*Profile, error) { return parseAt(name, text, 0) }

func parseAt(name string, text []byte, depth int) (*Profile, error) {
	profile := &Profile{Name: name}
	text = bytes.TrimPrefix(text, []byte("\uFEFF"))
	if err := toml.NewDecoder(bytes.NewReader(text)).DisallowUnknownFields().Decode(profile); err != nil {
		return nil, withLine(name, err)
	}
	if err := toml.Unmarshal(text, new(spelling)); err != nil {
		return nil, withLine(name, err)
	}
	parent, err := new(Profile), error(nil)
	if profile.Extends != "" {
		if parent, err = profile.loadParent(depth); err != nil {
			return nil, fmt.Errorf("%s: extends: %w", name, err)
		}
	}
	profile.inherit(parent)
	if err := errors.Join(profile.addGrant("threads", parent.Threads.Max, profile.Threads.Max),
		profile.addGrant("processes", parent.Processes.Max, profile.Processes.Max), profile.validate()); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return profile, nil
}

// addGrant adds the rules that come with a table such as [threads], unless the parent has brought them.
func (p *Profile) addGrant(table string, inherited, own uint32) error {
	if own == 0 || inherited > 0 {
		return nil
	}
	var grant Profile
	text, err := builtIn.ReadFile("grants/" + table + extension)
	err = errors.Join(err, toml.Unmarshal(text, &grant))
	p.Syscalls, p.Declined = append(p.Syscalls, grant.Syscalls...), append(p.Declined, grant.Declined...)
	return err
}

// spelling checks a profile's words in a pass of its own: the decoder knows their
// lines, but consults no type that is a string.
type spelling struct {
	Paths     []struct{ Read []checked[Path] }
	Processes struct{ Execute []checked[Path] }
	Declined  []struct{ Names []checked[Syscall] }
	Syscalls  []struct {
		Names []checked[Syscall]
		Arch  checked[Arch]
		Errno checked[Errno]
	}
}

type checked[T interface {
	~string
	check() error
}] struct{}

func (*checked[T]) UnmarshalText(text []byte) error { return T(text).check() }

func withLine(name string, err error) error {
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		first := unknown.Errors[0]
		line, _ := first.Position()
		return fmt.Errorf("%s:%d: unknown key %q", name, line, strings.Join(first.Key(), "."))
	}
	if invalid, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := invalid.Position()
		return fmt.Errorf("%s:%d: %s", name, line, strings.TrimPrefix(invalid.Error(), "toml: "))
	}
	return fmt.Errorf("%s: %w", name, err)
}

// inherit puts the parent's rules first. A limit or a variable of the profile's
// own replaces the parent's.
func (p *Profile) inherit(parent *Profile) {
	inherited := parent.Limits.ByKey()
	for i, limit := range p.Limits.ByKey() {
		*limit.Limit = cmp.Or(*limit.Limit, *inherited[i].Limit)
	}
	kept := slices.DeleteFunc(slices.Clone(parent.Env), func(old Variable) bool {
		return slices.ContainsFunc(p.Env, func(own Variable) bool { return own.Name == old.Name })
	})
	p.Program = cmp.Or(p.Program, parent.Program)
	own, old := p.Scratch, parent.Scratch
	p.Scratch = cmp.Or(Scratch{Writable: own.Writable, Why: own.Why}, old)
	p.Scratch.MaxMiB, p.Scratch.MaxFiles = cmp.Or(own.MaxMiB, old.MaxMiB), cmp.Or(own.MaxFiles, old.MaxFiles)
	p.Threads = Limit{cmp.Or(p.Threads.Max, parent.Threads.Max), cmp.Or(p.Threads.Why, parent.Threads.Why)}
	p.Processes = Processes{
		cmp.Or(p.Processes.Max, parent.Processes.Max), slices.Concat(parent.Processes.Execute, p.Processes.Execute), cmp.Or(p.Processes.Why, parent.Processes.Why),
	}
	p.Env = append(kept, p.Env...)
	p.Paths = slices.Concat(parent.Paths, p.Paths)
	p.Syscalls = slices.Concat(parent.Syscalls, p.Syscalls)
	p.Declined = slices.Concat(parent.Declined, p.Declined)
}

func (p *Profile) validate() error {
	for _, limit := range p.Limits.ByKey() {
		if limit.Max == 0 {
			return fmt.Errorf(`limits.%s needs a max above 0: set one, or add extends = "base"`, limit.Key)
		}
	}
	if p.Processes.Max == 0 && len(p.Processes.Execute) > 0 {
		return errors.New("processes.execute needs a max: with 1, the program can only replace itself")
	}
	for _, variable := range p.Env {
		if variable.Name == "" || strings.Contains(variable.Name, "=") {
			return fmt.Errorf("%q cannot be the name of an environment variable", variable.Name)
		}
	}
	return validateRules(p.Rules())
}
