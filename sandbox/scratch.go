package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"
)

const (
	// maxDepth is how deeply a program can nest directories.
	maxDepth = 64
	// watchEvery is the least time between two looks at a running program's files.
	watchEvery = 5 * time.Millisecond
)

// A leftover is a file of any kind that the program has made. Its path is relative, and untrusted.
type leftover struct {
	path string
	fs.FileInfo
}

// A tally is one look at a writable working directory.
type tally struct {
	*child
	files []leftover
	bytes int64
	// exceeded is the limit that ended the look early, if one did.
	exceeded Limit
}

// watchScratch ends a run whose files exceed the profile's limits. No unprivileged quota exists, so it has to look.
func (c *child) watchScratch(ctx context.Context) {
	for pause := watchEvery; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		started := time.Now()
		if seen, _ := c.tally(); seen.exceeded != "" { // The files change meanwhile, so an error means nothing. The last look decides.
			c.stop(Result{Ending: LimitExceeded, Limit: seen.exceeded})
		}
		pause = max(watchEvery, time.Since(started))
	}
}

// tally also counts the files that the program has deleted and still holds open.
func (c *child) tally() (*tally, error) {
	t := &tally{child: c}
	c.mutex.Lock()
	holders := slices.DeleteFunc(c.processes(), func(int) bool { return c.reaped })
	c.mutex.Unlock()
	for _, pid := range holders {
		held, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/fd/*", pid))
		for _, path := range held {
			info, err := os.Stat(path)
			isCounted := func(other leftover) bool { return os.SameFile(other.FileInfo, info) }
			if err == nil && info.Sys().(*syscall.Stat_t).Nlink == 0 && !slices.ContainsFunc(t.files, isCounted) { //nolint:forcetypeassert // On Linux it is one.
				t.add(leftover{path, info})
			}
		}
	}
	return t, t.walk(c.scratch, ".", 0)
}

// add takes a sparse file at its full size, which it has once it is copied.
func (t *tally) add(file leftover) {
	mostBytes, mostFiles := t.program.profile.ScratchLimits()
	if file.Mode().IsRegular() {
		t.bytes += max(file.Size(), file.Sys().(*syscall.Stat_t).Blocks*512) //nolint:forcetypeassert // On Linux it is one.
	}
	if t.files = append(t.files, file); t.bytes > mostBytes {
		t.exceeded = ScratchSizeLimit
	} else if len(t.files) > mostFiles {
		t.exceeded = FileCountLimit
	}
}

func (t *tally) walk(dir *os.Root, path string, depth int) error {
	listing, err := dir.Open(".")
	if err != nil {
		return err
	}
	_, mostFiles := t.program.profile.ScratchLimits()
	entries, err := listing.Readdir(mostFiles + len(t.inputs) + 1)
	if listing.Close(); errors.Is(err, io.EOF) {
		return nil
	}
	for _, entry := range entries {
		// An input is a mount, which cannot be replaced, or else an entry that the program can replace by a file of its own.
		isInput := depth == 0 && slices.ContainsFunc(t.inputs, func(input *Input) bool { return input.name == entry.Name() }) &&
			(t.placed == nil || slices.ContainsFunc(t.placed, func(placed fs.FileInfo) bool { return placed.Name() == entry.Name() && os.SameFile(placed, entry) }))
		if isInput || t.exceeded != "" {
			continue
		}
		if t.add(leftover{filepath.Join(path, entry.Name()), entry}); entry.IsDir() && depth == maxDepth {
			t.exceeded = FileCountLimit
		} else if entry.IsDir() {
			if entry.Mode()&0o500 != 0o500 { // It must not hide files from lazaret. If this fails, so does the next call.
				_ = dir.Chmod(entry.Name(), 0o700)
			}
			beneath, openErr := dir.OpenRoot(entry.Name())
			if err = errors.Join(err, openErr); openErr == nil {
				err = errors.Join(err, t.walk(beneath, filepath.Join(path, entry.Name()), depth+1), beneath.Close())
			}
		}
	}
	return err
}
