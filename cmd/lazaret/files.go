package main

import (
	"context"
	"errors"
	"fmt"
	"image/png"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/alecthomas/kong"
	"golang.org/x/sys/unix"
)

const standardInput = "-"

// A fileName is an argument that keeps its bytes, which need not be UTF-8.
type fileName string

// Decode is called by the parser.
func (n *fileName) Decode(ctx *kong.DecodeContext) error {
	token, err := ctx.Scan.PopValue("file name")
	*n = fileName(token.String())
	return err
}

// A candidate is a file to check, or a path that could not be searched.
type candidate struct {
	path string
	err  error
}

func (c candidate) open(ctx context.Context) (io.ReadCloser, error) {
	if c.err != nil {
		return nil, c.err
	}
	if c.path != standardInput {
		return openRegular(c.path)
	}
	// Through a pipe of ours, since a read of standard input cannot be interrupted.
	reader, writer := io.Pipe()
	context.AfterFunc(ctx, func() { writer.CloseWithError(ctx.Err()) })
	go func() {
		_, err := io.Copy(writer, os.Stdin)
		writer.CloseWithError(err)
	}()
	return reader, nil
}

// openRegular never waits for a pipe's writer, and opens no device.
func openRegular(path string) (*os.File, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	switch {
	case info.Mode()&fs.ModeNamedPipe != 0:
		err = errors.New("is a pipe, not a file: send it to standard input instead")
	case info.IsDir():
		err = errors.New("is a directory, not a file")
	case !info.Mode().IsRegular():
		err = errors.New("is a device or a socket, not a file")
	default:
		return os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	}
	return nil, &fs.PathError{Op: "open", Path: path, Err: err}
}

// whyUnreadable leaves out the path, which the line already has.
func whyUnreadable(err error) string {
	if onPath, ok := errors.AsType[*fs.PathError](err); ok {
		err = onPath.Err
	}
	if _, ok := errors.AsType[unix.Errno](err); ok {
		return "could not be read: " + err.Error()
	}
	return err.Error()
}

// writePreview names the sheet after the file and its digest, so that files of
// one name do not overwrite each other's.
func writePreview(directory string, result *checked) (string, error) {
	stem := strings.TrimSuffix(filepath.Base(result.File), filepath.Ext(result.File))
	if result.File == standardInput {
		stem = "stdin"
	}
	stem = strings.ToValidUTF8(stem[:min(len(stem), 200)], "")
	path := filepath.Join(resolveParents(directory), fmt.Sprintf("%s-%.12s.png", stem, result.SHA256))
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|unix.O_NOFOLLOW, 0o666)
	if err != nil {
		return "", err
	}
	if err := errors.Join(png.Encode(file, result.Preview), file.Close()); err != nil {
		return "", errors.Join(err, os.Remove(path))
	}
	return path, nil
}
