package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lazaret-sandbox/lazaret/profiles"
	"golang.org/x/sys/unix"
)

// An Input is a private copy of a file or a directory, on the scratch volume, which any number of runs can read.
// It lies outside every scratch directory, whose rights it would inherit.
type Input struct {
	name, path string
	access     profiles.Access
	// file is nil for a directory.
	file   *os.File
	mapped []byte
}

// NewInput copies content to a file that programs see, read-only, as name in
// their working directory.
func (s *Sandbox) NewInput(name string, content io.Reader) (*Input, error) {
	return s.newInput(name, profiles.ReadFile, func(input *Input) (err error) {
		if input.file, err = os.OpenFile(input.path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600); err == nil {
			_, err = io.Copy(input.file, content)
		}
		return err
	})
}

// NewDirectoryInput is [Sandbox.NewInput] for a directory. A link in it is copied as a link, and so leads only to what the program can read anyway.
func (s *Sandbox) NewDirectoryInput(name string, content fs.FS) (*Input, error) {
	return s.newInput(name, profiles.ReadTree, func(input *Input) error { return os.CopyFS(input.path, content) })
}

func (s *Sandbox) newInput(name string, access profiles.Access, fill func(*Input) error) (*Input, error) {
	if name == "." || !filepath.IsLocal(name) || strings.Contains(name, "/") {
		return nil, fmt.Errorf("%q cannot be the name of an input", name)
	}
	input := &Input{name: name, path: s.workspace.newPath(), access: access}
	if err := fill(input); err != nil {
		return nil, errors.Join(err, input.Close())
	}
	return input, nil
}

// ReadAt reads the copy.
func (i *Input) ReadAt(buffer []byte, offset int64) (int, error) {
	return i.file.ReadAt(buffer, offset)
}

// Map gives the bytes of a copy that is not empty, read-only, until Close. Call it only once.
func (i *Input) Map() ([]byte, error) {
	info, err := i.file.Stat()
	if err == nil {
		i.mapped, err = unix.Mmap(int(i.file.Fd()), 0, int(info.Size()), unix.PROT_READ, unix.MAP_SHARED)
	}
	return i.mapped, err
}

// Close removes the copy.
func (i *Input) Close() (err error) {
	if i.file == nil {
		return os.RemoveAll(i.path)
	} else if i.mapped != nil {
		err, i.mapped = unix.Munmap(i.mapped), nil
	}
	// Landlock holds on to the inode for a moment after a run, and the next input may need the space.
	return errors.Join(err, i.file.Truncate(0), i.file.Close(), os.Remove(i.path))
}

// placeInputs puts a link to each input into scratch, or a copy for this run alone. It gives the program's grants with those for the links.
func (c *child) placeInputs(scratch string, asLinks bool) ([]profiles.Grant, error) {
	grants := slices.Clone(c.program.resolved.Grants)
	for _, input := range c.inputs {
		path, place := filepath.Join(scratch, input.name), input.copyTo
		if asLinks {
			grants, place = append(grants, profiles.Grant{Path: input.path, Access: input.access}), func(path string) error { return os.Symlink(input.path, path) }
		}
		placeErr := place(path)
		placed, err := os.Lstat(path)
		if c.placed = append(c.placed, placed); placeErr != nil || err != nil {
			return nil, cmp.Or(placeErr, err)
		}
	}
	return grants, nil
}

// copyTo makes a copy that is read-only by its modes, also in a writable directory: the program has no capability, and no chmod.
func (i *Input) copyTo(path string) error {
	if i.file != nil {
		to, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o400)
		if err == nil {
			_, err = io.Copy(to, io.NewSectionReader(i.file, 0, math.MaxInt64))
		}
		return errors.Join(err, to.Close())
	}
	return cmp.Or(os.CopyFS(path, os.DirFS(i.path)), filepath.WalkDir(path, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			return os.Chmod(path, 0o500)
		} else if err == nil && entry.Type().IsRegular() {
			return os.Chmod(path, 0o400)
		}
		return err
	}))
}
