package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/sys/unix"
)

// collect completes the result of a run that could write. Its files come out together or not at all.
func (c *child) collect(result Result, output *os.Root) (Result, error) {
	left, err := c.tally()
	result.Files, result.Bytes = len(left.files), left.bytes
	unsafe := slices.IndexFunc(left.files, func(file leftover) bool { return file.fault() != "" })
	// A program that ignores SIGXFSZ can leave a file that was cut off at the limit.
	if slices.ContainsFunc(left.files, func(file leftover) bool { return uint64(file.Size()) == c.program.profile.Limits.FileSizeMiB.Bytes() }) {
		left.exceeded = cmp.Or(left.exceeded, FileSizeLimit)
	}
	switch {
	case result.Ending == Exited && left.exceeded != "":
		result.Ending, result.Code, result.Limit, result.Signal = LimitExceeded, 0, left.exceeded, unix.SIGKILL
	case result.Ending != Exited || output == nil:
	case err != nil:
		return result, fmt.Errorf("the program's files cannot be read: %w", err)
	case unsafe >= 0:
		result.Ending, result.Code, result.Unsafe = UnsafeOutput, 0, fmt.Sprintf("%.300q, which %s", left.files[unsafe].path, left.files[unsafe].fault())
	default:
		return result, c.copyOut(left.files, output)
	}
	return result, nil
}

// fault says why a file must not come out, or gives "". A name is safe if a terminal shows
// it as it is, and if no tool takes it for an option or, as Git does, for commands to run.
func (l leftover) fault() string {
	isHidden := func(r rune) bool { return unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp) }
	switch name := l.Name(); {
	case l.Mode()&fs.ModeSymlink != 0:
		return "is a symbolic link"
	case !l.IsDir() && !l.Mode().IsRegular():
		return "is a device, a pipe or a socket"
	case !l.IsDir() && l.Mode()&(fs.ModeSetuid|fs.ModeSetgid) != 0:
		return "is setuid or setgid"
	case !utf8.ValidString(name) || strings.ContainsFunc(name, isHidden):
		return "has a control character in its name, or bytes that are not UTF-8"
	case strings.HasPrefix(name, "-") || strings.EqualFold(name, ".git"):
		return "has a name that other tools act on"
	}
	return ""
}

// copyOut makes each file anew, with no mode or time of the program's. It adds nothing to a directory that exists.
func (c *child) copyOut(files []leftover, output *os.Root) (err error) {
	for i, file := range files {
		if file.IsDir() {
			err = output.Mkdir(file.path, 0o777)
		} else {
			err = c.copyFile(file.path, output)
		}
		if err != nil {
			for _, made := range slices.Backward(files[:i]) {
				err = errors.Join(err, output.Remove(made.path))
			}
			return fmt.Errorf("no output was written: %w", err)
		}
	}
	return nil
}

func (c *child) copyFile(path string, output *os.Root) error {
	_ = c.scratch.Chmod(path, 0o400) // If this fails, so does the next call.
	from, err := c.scratch.Open(path)
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := output.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	_, err = io.Copy(to, from)
	if err = errors.Join(err, to.Close()); err != nil {
		return errors.Join(err, output.Remove(path))
	}
	return nil
}
