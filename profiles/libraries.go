package profiles

import (
	"debug/elf"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

const whyProgram = "The program"

// CodeGrants lists a program or a library, its loader and its libraries, and for a script its interpreter's.
// It searches as glibc's loader does, but runs nothing: the program is not trusted.
func CodeGrants(executable string) ([]Grant, error) {
	grants := []Grant{{executable, Execute, whyProgram}}
	program, err := readBinary(executable)
	if script, isScript := errors.AsType[interpretedBy](err); isScript {
		grants = append(grants, Grant{string(script), Execute, whyProgram})
		if executable, err = filepath.EvalSymlinks(string(script)); err == nil {
			program, err = readBinary(executable)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%s is no ELF program, nor a script for one: %w", grants[0].Path, err)
	}
	cache, err := loaderCache()
	if err != nil {
		return nil, err
	}
	if program.interpreter != "" {
		if len(program.loadable([]string{program.interpreter})) == 0 {
			return nil, fmt.Errorf("%s needs the loader %q, which was not found", executable, program.interpreter)
		}
		grants = append(grants, Grant{program.interpreter, Execute, "Its loader"})
	}
	found := map[string]bool{filepath.Base(program.interpreter): true}
	for queue := []*binary{program}; len(queue) > 0; queue = queue[1:] {
		for _, name := range queue[0].needed {
			if found[name] {
				continue
			}
			found[name] = true
			libraries := queue[0].find(name, named(cache, name))
			if len(libraries) == 0 {
				return nil, fmt.Errorf("%s needs %s, which was not found", queue[0].path, name)
			}
			for _, library := range libraries {
				library.rpath = append(library.rpath, queue[0].rpath...)
				grants = append(grants, Grant{library.path, ReadFile, "Its libraries"})
			}
			queue = append(queue, libraries...)
		}
	}
	return grants, nil
}

// find gives the library that b means by name. The cache may list a build for
// each generation of processor; the loader picks among those.
func (b *binary) find(name string, cached []string) []*binary {
	own := b.runpath
	if len(own) == 0 {
		own = b.rpath
	}
	if libraries := b.loadable(within(own, name)); len(libraries) > 0 {
		return libraries[:1]
	}
	if libraries := b.loadable(cached); len(libraries) > 0 {
		return libraries
	}
	multiarch := map[elf.Machine]string{elf.EM_X86_64: "x86_64-linux-gnu", elf.EM_AARCH64: "aarch64-linux-gnu"}[b.machine]
	system := []string{"/lib/" + multiarch, "/usr/lib/" + multiarch, "/lib64", "/usr/lib64", "/lib", "/usr/lib"}
	libraries := b.loadable(within(system, name))
	return libraries[:min(len(libraries), 1)]
}

func within(directories []string, name string) (paths []string) {
	for _, directory := range directories {
		paths = append(paths, filepath.Join(directory, name))
	}
	return slices.Compact(paths)
}

// loadable keeps the paths that are ELF files for b's machine. A hostile
// program can thus name no other kind of file into its sandbox.
func (b *binary) loadable(paths []string) (libraries []*binary) {
	for _, path := range paths {
		if library, err := readBinary(path); err == nil && library.machine == b.machine {
			libraries = append(libraries, library)
		}
	}
	return libraries
}

var loaderCache = sync.OnceValues(func() ([]string, error) {
	cache, err := os.ReadFile("/etc/ld.so.cache")
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return indexCache(string(cache)), err
})

// indexCache finds the paths among the NUL-separated strings of ld.so.cache, which are the
// same in each of its formats. A map of them takes longer to build than a run's searches do.
func indexCache(cache string) (paths []string) {
	for path := range strings.SplitSeq(cache, "\x00") {
		if filepath.IsAbs(path) {
			paths = append(paths, path)
		}
	}
	return paths
}

func named(paths []string, name string) (found []string) {
	for _, path := range paths {
		if strings.HasSuffix(path, name) && filepath.Base(path) == name {
			found = append(found, path)
		}
	}
	return found
}
