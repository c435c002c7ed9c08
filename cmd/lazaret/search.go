package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lazaret-sandbox/lazaret/internal/exclude"
)

var (
	errNoPDFs        = errors.New("is a directory with no .pdf file beneath it")
	errUnclearParent = errors.New(`has a ".." after a link that lazaret cannot resolve: name the directory without it`)
)

func hasPDFName(path string) bool { return strings.EqualFold(filepath.Ext(path), ".pdf") }

// A search turns the arguments into the files to check.
type search struct {
	patterns exclude.List
	here     workingDirectory
	files    []candidate
}

func (f *batchFlags) findFiles() ([]candidate, error) {
	if i := slices.Index(f.Paths, standardInput); slices.Contains(f.Paths[i+1:], standardInput) {
		return nil, errors.New("standard input (-) can be given only once")
	}
	var s search
	for _, text := range f.Exclude {
		pattern, err := exclude.Parse(string(text))
		if err != nil {
			return nil, fmt.Errorf("--exclude '%s': %w", text, err)
		}
		s.patterns = append(s.patterns, pattern)
	}
	if len(s.patterns) > 0 {
		s.here = findWorkingDirectory()
	}
	for _, name := range f.Paths {
		path := string(name)
		if info, err := os.Stat(path); path != standardInput && err == nil && info.IsDir() {
			s.addDirectory(path, info)
		} else if path == standardInput || !exists(path) || !s.skips(filepath.Dir(path), path, false) {
			s.files = append(s.files, candidate{path: path})
		}
	}
	if len(s.files) == 0 {
		note("--exclude left no file to check")
	}
	return s.files, nil
}

// addDirectory reports a directory that has no PDF, not even an excluded one, since that is usually a wrong path.
func (s *search) addDirectory(path string, named fs.FileInfo) {
	root, before := resolveParents(path), len(s.files)
	// The text of a link in /proc need not say where the kernel follows it to.
	if found, err := os.Stat(filepath.Clean(root)); strings.Contains(path, "/..") && (err != nil || !os.SameFile(named, found)) {
		s.files = append(s.files, candidate{path, errUnclearParent})
		return
	}
	if s.walk(root); len(s.files) > before {
		return
	}
	var unfiltered search
	if unfiltered.walk(root); len(unfiltered.files) == 0 {
		s.files = append(s.files, candidate{path, errNoPDFs})
	}
}

func (s *search) walk(root string) {
	// The slash follows a link that was named; links to directories beneath it are not followed.
	_ = filepath.WalkDir(root+"/", func(path string, entry fs.DirEntry, err error) error {
		if path == standardInput {
			path = "./" + path
		}
		switch {
		case err != nil: // Each error has its own line in the output.
			s.files = append(s.files, candidate{path, err})
		case entry.IsDir():
			if (entry.Name() == ".git" && path != root+"/") || s.skips(root, path, true) {
				return fs.SkipDir
			}
		case hasPDFName(path) && !s.skips(root, path, false):
			s.files = append(s.files, candidate{path: path})
		}
		return nil
	})
}

// skips matches a path from the working directory. A path outside it is matched from the
// directory that was named, so that the pattern "tmp" does not exclude all that is in /tmp/uploads.
func (s *search) skips(named, path string, isDirectory bool) bool {
	if len(s.patterns) == 0 {
		return false
	}
	relative, inside := s.here.locate(path)
	if !inside {
		relative, _ = filepath.Rel(named, path) // The path begins with named.
	}
	return s.patterns.Excludes(relative, isDirectory)
}

// A workingDirectory has the shell's spelling of its path, and the one without symbolic links. It is empty if the directory is gone.
type workingDirectory []string

func findWorkingDirectory() workingDirectory {
	path, err := os.Getwd()
	if err != nil {
		return nil
	} else if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return workingDirectory{path, resolved}
	}
	return workingDirectory{path}
}

// locate gives a clean path: a relative one if it is inside the directory, and otherwise an absolute one.
func (w workingDirectory) locate(path string) (located string, inside bool) {
	if path = resolveParents(path); !filepath.IsAbs(path) && len(w) > 0 {
		path = filepath.Join(w[len(w)-1], path)
	}
	for _, spelling := range w {
		if relative, err := filepath.Rel(spelling, path); err == nil && filepath.IsLocal(relative) {
			return relative, true
		}
	}
	return filepath.Clean(path), false
}
