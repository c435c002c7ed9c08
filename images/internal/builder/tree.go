package builder

import (
	"bytes"
	"cmp"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
)

// maxLinks is the kernel's limit on the symbolic links in one path.
const maxLinks = 40

// A tree is the part of the unpacked packages that an image has taken so far.
type tree struct {
	debian, native *Packages
	files          files
	packages       map[string]bool
}

func (t *tree) addMatches(pattern string) error {
	paths := t.debian.matches(pattern)
	if len(paths) == 0 {
		return fmt.Errorf("no package has %s", pattern)
	}
	for _, path := range paths {
		if err := t.add(path); err != nil {
			return err
		}
	}
	return nil
}

// add takes a file with the libraries that it links, or a directory with all that is in it.
func (t *tree) add(name string) error {
	name, links, err := t.resolve(name)
	if err != nil {
		return err
	}
	for link, target := range links {
		t.take(link, file{link: target})
	}
	if _, taken := t.files[name]; taken {
		return nil
	}
	info, err := os.Stat(t.debian.onDisk(name))
	if err != nil {
		return err
	}
	if info.IsDir() {
		return t.addDirectory(name)
	}
	content, err := os.ReadFile(t.debian.onDisk(name))
	if err != nil {
		return err
	}
	t.take(name, file{content: content, executable: info.Mode()&0o100 != 0})
	if bytes.HasPrefix(content, []byte(elf.ELFMAG)) {
		return t.addLibrariesOf(t.debian.onDisk(name))
	}
	return nil
}

func (t *tree) addDirectory(name string) error {
	entries, err := os.ReadDir(t.debian.onDisk(name))
	if err != nil {
		return err
	}
	for _, entry := range entries {
		inside := path.Join(name, entry.Name())
		if _, _, err := t.resolve(inside); errors.Is(err, fs.ErrNotExist) {
			continue // A link into a package that is only recommended.
		}
		if err := t.add(inside); err != nil {
			return err
		}
	}
	return nil
}

func (t *tree) take(name string, f file) {
	t.files[name], t.packages[t.debian.owners[name]] = f, true
}

// resolve follows symbolic links as they will resolve inside the image. It returns the final path, and the links on the way.
func (t *tree) resolve(name string) (resolved string, links map[string]string, err error) {
	resolved, links = "/", map[string]string{}
	for rest, followed := strings.Split(name, "/"), 0; len(rest) > 0; {
		next := path.Join(resolved, rest[0])
		rest = rest[1:]
		info, err := os.Lstat(t.debian.onDisk(next))
		if err != nil {
			return "", nil, fmt.Errorf("no package has %s: %w", next, errors.Unwrap(err))
		}
		if info.Mode()&fs.ModeSymlink == 0 {
			resolved = next
			continue
		}
		if followed++; followed > maxLinks {
			return "", nil, fmt.Errorf("%s is a loop of links", name)
		}
		if links[next], err = os.Readlink(t.debian.onDisk(next)); err != nil {
			return "", nil, err
		}
		if rest = append(strings.Split(links[next], "/"), rest...); path.IsAbs(links[next]) {
			resolved = "/"
		}
	}
	return resolved, links, nil
}

// addLibrariesOf adds the loader and the libraries that an ELF file on this machine links to.
func (t *tree) addLibrariesOf(program string) error {
	binary, err := elf.Open(program)
	if err != nil {
		return fmt.Errorf("%s: %w", program, err)
	}
	defer binary.Close()
	if binary.Machine != machines[t.debian.architecture] {
		return fmt.Errorf("%s is not for %s", program, t.debian.architecture)
	}
	loader, err := loaderOf(binary)
	if err == nil && loader != "" {
		err = t.add(loader)
	}
	if err != nil {
		return err
	}
	needed, err := binary.ImportedLibraries()
	if err != nil {
		return err
	}
	for _, library := range needed {
		var found []string
		// The loader looks under /lib first, so the image needs that link to /usr/lib.
		for _, directory := range []string{"/lib/*-linux-gnu/", "/usr/lib/*-linux-gnu/gconv/"} {
			found = append(found, t.debian.matches(directory+library)...)
		}
		if len(found) == 0 {
			return fmt.Errorf("no package has %s, which %s needs", library, path.Base(program))
		}
		if err := t.add(found[0]); err != nil {
			return err
		}
	}
	return nil
}

// addForeign adds a Go program from outside Debian. It must need no library beyond those of lazaret.
func (t *tree) addForeign(name, program string) error {
	content, err := os.ReadFile(program)
	if err != nil {
		return err
	}
	if architecture, err := ArchitectureOf(program); err != nil || architecture != t.debian.architecture {
		return cmp.Or(err, fmt.Errorf("%s is not for %s", program, t.debian.architecture))
	}
	t.files["/usr/bin/"+name] = file{content: content, executable: true}
	t.files["/usr/share/doc/"+name+"/copyright"] = file{content: []byte("See /usr/share/common-licenses/Apache-2.0.\n")}
	return nil
}

func loaderOf(binary *elf.File) (string, error) {
	for _, segment := range binary.Progs {
		if segment.Type == elf.PT_INTERP {
			name, err := io.ReadAll(segment.Open())
			return strings.TrimRight(string(name), "\x00"), err
		}
	}
	return "", nil
}

// recordPackages adds what vulnerability scanners look for, and each package's licence.
func (t *tree) recordPackages() error {
	// A copyright file can be a link into another package, which then counts too.
	for recorded := 0; recorded < len(t.packages); {
		recorded = len(t.packages)
		for name := range t.packages {
			t.files["/var/lib/dpkg/status.d/"+name] = file{content: t.debian.controls[name]}
			if err := t.add("/usr/share/doc/" + name + "/copyright"); err != nil {
				return err
			}
		}
	}
	return nil
}
