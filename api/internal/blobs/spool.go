package blobs

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"

	"github.com/lazaret-sandbox/lazaret/api/internal/server"
)

// A Spool is a directory for files in transit, so that a slow sender holds neither memory nor a connection to the
// database or the bucket.
type Spool string

// A Spooled file is a received file with its digests. It is unlinked, so that not even kill -9 leaves it behind.
type Spooled struct {
	*os.File
	SHA256  string
	Size    int64
	digests []byte
}

// Reader returns a new reader of the whole file.
func (s *Spooled) Reader() *io.SectionReader { return io.NewSectionReader(s, 0, s.Size) }

// ErrSpool says that a file could not be spooled, and that its sender is not to blame.
var ErrSpool = server.NewProblem(http.StatusServiceUnavailable, "busy", "There is no room for another file in transit. Try again shortly.")

// Create returns an empty file in the spool, already unlinked.
func (s Spool) Create() (*os.File, error) {
	file, err := os.CreateTemp(string(s), "lazaret-spool-")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// Receive copies a reader into a spooled file, and hashes it on the way. It returns the reader's errors unwrapped.
func (s Spool) Receive(from io.Reader) (_ *Spooled, err error) {
	file, err := s.Create()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrSpool, err)
	}
	spooled, whole, piece, buffer := &Spooled{File: file}, sha256.New(), sha256.New(), make([]byte, pieceSize)
	for to := io.MultiWriter(spoolWriter{file}, whole, piece); ; piece.Reset() {
		count, err := io.CopyBuffer(to, io.LimitReader(from, pieceSize), buffer)
		if err != nil {
			file.Close()
			return nil, err
		}
		if spooled.Size += count; count > 0 {
			spooled.digests = piece.Sum(spooled.digests)
		}
		if count < pieceSize {
			spooled.SHA256 = fmt.Sprintf("%x", whole.Sum(nil))
			return spooled, nil
		}
	}
}

type spoolWriter struct{ file *os.File }

func (w spoolWriter) Write(data []byte) (int, error) {
	count, err := w.file.Write(data)
	if err != nil {
		err = fmt.Errorf("%w: %w", ErrSpool, err)
	}
	return count, err
}
