package profiles

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A binary is what the loader reads from an ELF file to find the next one.
type binary struct {
	path           string
	machine        elf.Machine
	interpreter    string
	needed         []string
	rpath, runpath []string
}

// codeGrants lists a program, its loader and its libraries. It searches as
// glibc's loader does, but runs nothing: the program is not trusted.
func codeGrants(executable string) ([]Grant, error) {
	program, err := readBinary(executable)
	if err != nil {
		return nil, fmt.Errorf("%s is no ELF program (for a script, run its interpreter): %w", executable, err)
	}
	cache, err := os.ReadFile("/etc/ld.so.cache")
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	grants := []Grant{{executable, Execute, "The program"}}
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
			libraries := queue[0].find(name, cache)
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
func (b *binary) find(name string, cache []byte) []*binary {
	own := b.runpath
	if len(own) == 0 {
		own = b.rpath
	}
	if libraries := b.loadable(within(own, name)); len(libraries) > 0 {
		return libraries[:1]
	}
	if libraries := b.loadable(cachedPaths(cache, name)); len(libraries) > 0 {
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

// cachedPaths searches the NUL-separated strings of ld.so.cache, which are the
// same in each of its formats.
func cachedPaths(cache []byte, name string) (paths []string) {
	suffix := []byte("/" + name + "\x00")
	for {
		before, after, found := bytes.Cut(cache, suffix)
		if !found {
			return paths
		}
		paths = append(paths, string(before[bytes.LastIndexByte(before, 0)+1:])+"/"+name)
		cache = after
	}
}

func readBinary(path string) (*binary, error) {
	file, err := elf.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if file.Class != elf.ELFCLASS64 || (file.Type != elf.ET_EXEC && file.Type != elf.ET_DYN) {
		return nil, errors.New("it is not 64-bit code")
	}
	b := &binary{path: path, machine: file.Machine}
	for _, segment := range file.Progs {
		if segment.Type == elf.PT_INTERP {
			name, err := io.ReadAll(segment.Open())
			if err != nil {
				return nil, err
			}
			b.interpreter = filepath.Join("/", strings.TrimRight(string(name), "\x00"))
		}
	}
	needed, neededErr := file.DynString(elf.DT_NEEDED)
	rpath, rpathErr := file.DynString(elf.DT_RPATH)
	runpath, runpathErr := file.DynString(elf.DT_RUNPATH)
	b.needed, b.rpath, b.runpath = needed, searchPath(rpath, path), searchPath(runpath, path)
	return b, errors.Join(neededErr, rpathErr, runpathErr)
}

func searchPath(entries []string, owner string) (directories []string) {
	origin := strings.NewReplacer("$ORIGIN", filepath.Dir(owner), "${ORIGIN}", filepath.Dir(owner))
	for _, directory := range filepath.SplitList(strings.Join(entries, ":")) {
		if directory = origin.Replace(directory); filepath.IsAbs(directory) {
			directories = append(directories, directory)
		}
	}
	return directories
}
