package sandbox

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// A workspace is a Sandbox's own directory on the scratch volume. It is locked
// for as long as its owner lives, so that the next start can tell, and remove,
// what a killed one left.
type workspace struct{ lock *os.File }

const workspacePrefix = "lazaret-"

func openWorkspace(volume string) (*workspace, error) {
	volume, err := filepath.Abs(volume)
	if err != nil {
		return nil, err
	}
	if _, err := os.Stat(volume); err != nil {
		return nil, fmt.Errorf("scratch directory %s: %w", volume, errors.Unwrap(err))
	}
	if err := removeAbandoned(volume); err != nil {
		return nil, err
	}
	for attempt := 1; ; attempt++ {
		path := filepath.Join(volume, workspacePrefix+rand.Text())
		if err := os.Mkdir(path, 0o700); err != nil {
			return nil, err
		}
		lock, err := lockDirectory(path)
		if err == nil {
			return &workspace{lock: lock}, nil
		}
		// Another start may have taken it for abandoned before it was locked.
		if _ = os.Remove(path); attempt == 10 {
			return nil, err
		}
	}
}

func removeAbandoned(volume string) error {
	pattern := workspacePrefix + strings.Repeat("[A-Z2-7]", len(rand.Text()))
	names, err := fs.Glob(os.DirFS(volume), pattern)
	for _, name := range names {
		if lock, lockErr := lockDirectory(filepath.Join(volume, name)); lockErr == nil {
			err = errors.Join(err, removeTree(lock.Name()), lock.Close())
		}
	}
	return err
}

// lockDirectory locks a directory that is ours, and still exists once it is locked.
func lockDirectory(path string) (*os.File, error) {
	directory, err := os.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return nil, err
	}
	var status unix.Stat_t
	if err = unix.Flock(int(directory.Fd()), unix.LOCK_EX|unix.LOCK_NB); err == nil {
		err = unix.Lstat(path, &status)
	}
	if err == nil && int(status.Uid) != os.Geteuid() {
		err = fs.ErrPermission
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("lock %s: %w", path, err), directory.Close())
	}
	return directory, nil
}

// needTmpfs fails if what is written to the workspace would reach a disk.
func (w *workspace) needTmpfs() error {
	var mounted unix.Statfs_t
	var system unix.Utsname
	if err := errors.Join(unix.Fstatfs(int(w.lock.Fd()), &mounted), unix.Uname(&system)); err != nil {
		return err
	}
	// gVisor shows each of a pod's volumes as 9p, so there the pod has to ask for one in memory.
	inGVisor := strings.HasSuffix(unix.ByteSliceToString(system.Release[:]), "-gvisor")
	if mounted.Type == unix.TMPFS_MAGIC || (inGVisor && mounted.Type == unix.V9FS_MAGIC) {
		return nil
	}
	return fmt.Errorf("scratch directory %s is not on a tmpfs", filepath.Dir(w.lock.Name()))
}

// newPath gives a name in the workspace that no program can guess.
func (w *workspace) newPath() string { return filepath.Join(w.lock.Name(), rand.Text()) }

func (w *workspace) close() error {
	return errors.Join(removeTree(w.lock.Name()), w.lock.Close())
}

// removeTree also removes directories that a program made unreadable, or nested
// too deeply for a path or for the descriptors: it lifts each to the top first.
func removeTree(path string) error {
	if os.RemoveAll(path) == nil {
		return nil
	}
	for waiting := []string{path}; len(waiting) > 0; waiting = waiting[1:] {
		entries, _ := os.ReadDir(waiting[0]) // What goes wrong here shows at the end.
		for _, entry := range entries {
			nested, lifted := filepath.Join(waiting[0], entry.Name()), filepath.Join(path, rand.Text())
			if entry.IsDir() && os.Chmod(nested, 0o700) == nil && os.Rename(nested, lifted) == nil {
				waiting = append(waiting, lifted)
			}
		}
	}
	return os.RemoveAll(path)
}

// TempDir makes a directory that no confined program can reach, and that is
// removed with the sandbox.
func (s *Sandbox) TempDir() (string, error) {
	path := s.workspace.newPath()
	return path, os.Mkdir(path, 0o700)
}
