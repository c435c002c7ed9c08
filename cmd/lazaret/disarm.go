package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/lazaret-sandbox/lazaret/tools"
	"github.com/lazaret-sandbox/lazaret/tools/pdf"
	"golang.org/x/sys/unix"
)

// notWritten is the code of a file whose copy has no place in the output directory.
const notWritten tools.FailureCode = "not_written"

type disarmCommand struct {
	Output fileName `required:"" placeholder:"DIR" help:"Where the copies go, each under its file's name. No file there is overwritten."`
	Pixels bool     `help:"Build each copy from its pages' pixels alone, at 150 dpi. Text and links are lost."`
	batchFlags
}

// A disarmed file is one line of the output.
type disarmed struct {
	File string `json:"file"`
	pdf.Disarming
	Output string `json:"output,omitempty"`
}

func (d *disarmed) summary() (pdf.Outcome, string) { return d.Outcome, d.File + ": " + d.Message }
func (d *disarmed) trouble() error                 { return nil }

func (d *disarmed) fail(code tools.FailureCode, message string) *disarmed {
	d.Disarming = pdf.Disarming{Report: pdf.Failure(code, message), Removed: []pdf.Removed{}, ChangedPages: []int{}}
	return d
}

func (c *disarmCommand) Run(ctx context.Context) error {
	files, err := c.findFiles()
	if err != nil {
		return err
	} else if c.Pixels && len(c.Allow) > 0 {
		return errors.New("--pixels keeps nothing but pixels, and so cannot keep what --allow names")
	} else if err := os.MkdirAll(string(c.Output), 0o777); err != nil {
		return fmt.Errorf("--output: %w", err)
	}
	c.Output = fileName(resolveParents(string(c.Output)))
	// Of two files with one name, the first gets it, whichever is done sooner.
	firstWith := map[string]int{}
	for i := len(files) - 1; i >= 0; i-- {
		firstWith[c.pathFor(files[i])] = i
	}
	disarm := func(ctx context.Context, inspector *pdf.Inspector, index int, options pdf.Options) (line, error) {
		file := files[index]
		if first := firstWith[c.pathFor(file)]; first != index && file.err == nil {
			message := fmt.Sprintf("has the same name as %s: disarm it into another directory", files[first].path)
			return (&disarmed{File: file.path}).fail(notWritten, message), nil
		}
		return c.disarm(ctx, inspector, file, options)
	}
	return batch{&c.batchFlags, files, []pdf.Outcome{pdf.Passed, pdf.Disarmed, pdf.Refused, pdf.Incomplete}, disarm}.run(ctx)
}

func (c *disarmCommand) pathFor(file candidate) string {
	if file.path == standardInput {
		return filepath.Join(string(c.Output), "stdin.pdf")
	}
	return filepath.Join(string(c.Output), filepath.Base(file.path))
}

func (c *disarmCommand) disarm(ctx context.Context, inspector *pdf.Inspector, file candidate, options pdf.Options) (*disarmed, error) {
	result, path := &disarmed{File: file.path}, c.pathFor(file)
	content, err := file.open(ctx)
	if err != nil {
		return result.fail(pdf.Unreadable, whyUnreadable(err)), nil
	}
	defer content.Close()
	if _, err := os.Lstat(path); err == nil { // This only spares the work. The write refuses too.
		return result.fail(notWritten, whyNotWritten(path, fs.ErrExist)), nil
	}
	makeCopy := inspector.Disarm
	if c.Pixels {
		makeCopy = inspector.Rasterise
	}
	if result.Disarming, err = makeCopy(ctx, content, options); err != nil || result.Copy == nil {
		return result, err
	} else if err := writeNew(path, result.Copy); err != nil {
		return result.fail(notWritten, whyNotWritten(path, err)), nil
	}
	result.Output, result.Copy = path, nil
	return result, nil
}

func whyNotWritten(path string, err error) string {
	if errors.Is(err, fs.ErrExist) {
		return path + " exists, and is never overwritten: remove it, or choose another --output"
	} else if errno, ok := errors.AsType[unix.Errno](err); ok {
		err = errno
	}
	return fmt.Sprintf("%s could not be written: %v", path, err)
}

// writeNew makes the file appear only when it is whole, since a part of a copy has not been inspected.
func writeNew(path string, content []byte) error {
	partial := filepath.Join(filepath.Dir(path), ".lazaret-"+rand.Text())
	defer os.Remove(partial) //nolint:errcheck // It has gone after a rename.
	if err := os.WriteFile(partial, content, 0o666); err != nil {
		return err
	}
	err := unix.Renameat2(unix.AT_FDCWD, partial, unix.AT_FDCWD, path, unix.RENAME_NOREPLACE)
	if errors.Is(err, unix.EINVAL) { // NFS and gVisor's mounts lack that flag, as FAT lacks links.
		return os.Link(partial, path)
	}
	return err
}
