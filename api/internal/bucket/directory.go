package bucket

import (
	"context"
	"crypto/md5"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sync/semaphore"
)

// Files larger than smallBytes are hashed one at a time, so that asking about them cannot take every core.
const smallBytes = 1 << 20

// A directory is a [Bucket] on a file system. It is reopened for each read, so that it can be replaced or remounted.
type directory struct {
	path    string
	hashing *semaphore.Weighted
}

func openDirectory(path string) (Bucket, error) {
	root, err := os.OpenRoot(path)
	if err != nil {
		return nil, err
	}
	return directory{path, semaphore.NewWeighted(1)}, root.Close()
}

func (d directory) Look(ctx context.Context, key Key, most int64) (Object, error) {
	return d.read(ctx, key, io.Discard, most)
}

func (d directory) Copy(ctx context.Context, object Object, to io.Writer) error {
	read, err := d.read(ctx, object.Key, to, object.Size)
	if err == nil && read != object {
		return ErrChanged
	}
	return err
}

func (directory) Tags(context.Context, Object) (Tags, error)  { return nil, ErrDenied }
func (directory) SetTags(context.Context, Object, Tags) error { return ErrDenied }

func (d directory) read(ctx context.Context, key Key, to io.Writer, most int64) (Object, error) {
	root, err := os.OpenRoot(d.path)
	if err != nil {
		return Object{}, err
	}
	defer root.Close()
	// Without O_NONBLOCK, opening a FIFO would wait for a writer.
	file, err := root.OpenFile(string(key), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	switch errno, fromKernel := errors.AsType[syscall.Errno](err); {
	case errors.Is(err, fs.ErrNotExist) || errno == syscall.ENOTDIR || errno == syscall.ENAMETOOLONG || errno == syscall.ENXIO:
		return Object{}, ErrGone
	case errors.Is(err, fs.ErrPermission) || errno == syscall.ELOOP || (err != nil && !fromKernel): // The last case is a path that escapes the root.
		return Object{}, ErrDenied
	case err != nil:
		return Object{}, errno
	}
	defer file.Close()
	switch info, err := file.Stat(); {
	case err != nil:
		return Object{}, err
	case !info.Mode().IsRegular():
		return Object{}, ErrGone
	case info.Size() > most:
		return Object{Key: key, Size: info.Size()}, nil
	case info.Size() > smallBytes:
		if err := d.hashing.Acquire(ctx, 1); err != nil {
			return Object{}, err
		}
		defer d.hashing.Release(1)
	}
	etag, identity := md5.New(), sha256.New()
	size, err := io.Copy(io.MultiWriter(to, etag, identity), io.LimitReader(file, most+1))
	return Object{Key: key, Size: size, ETag: fmt.Sprintf("%x", etag.Sum(nil)), Identity: fmt.Sprintf("sha256 %x", identity.Sum(nil))}, err
}
