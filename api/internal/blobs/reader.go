package blobs

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"

	"github.com/lazaret-sandbox/lazaret/api/internal/store"
)

// ErrDamaged says that stored bytes are missing, or do not match their digest.
var ErrDamaged = errors.New("the stored bytes are missing or do not match their digest")

// A Reader reads a blob, and returns only bytes that match their digest. It is not safe for concurrent use.
type Reader struct {
	*io.SectionReader
	pieces *pieces
}

// Open returns a reader of a blob. It fails with [ErrDamaged] if the blob is missing or has another digest.
func (s *Service) Open(ctx context.Context, id ID, sha256 string) (*Reader, error) {
	b, err := s.find(ctx, id)
	if err != nil {
		return nil, err
	} else if b.ID == "" || b.SHA256 != sha256 {
		return nil, fmt.Errorf("%s: %w", sha256, ErrDamaged)
	}
	p := &pieces{Service: s, blob: b, ctx: ctx, ahead: 1}
	return &Reader{io.NewSectionReader(p, 0, b.Size), p}, nil
}

// ReadAhead makes the reader fetch many pieces at a time, and hold them in memory.
func (r *Reader) ReadAhead() { r.pieces.ahead = batchSize / pieceSize }

// Close releases the reader, and returns the error of any earlier read.
func (r *Reader) Close() error {
	r.pieces.closeStream()
	return r.pieces.err
}

type pieces struct {
	*Service
	blob
	ctx context.Context
	err error
	// held are the pieces that are fetched but not yet fully read. first is the number of held[0].
	held         [][]byte
	first, ahead int64
	// stream is the open download from the bucket, and next is the number of the piece that it will yield.
	stream io.ReadCloser
	next   int64
}

// ReadAt implements [io.ReaderAt]. The SectionReader around it never reads past the end of the blob.
func (p *pieces) ReadAt(buffer []byte, offset int64) (count int, _ error) {
	for count < len(buffer) && p.err == nil {
		number, within := (offset+int64(count))/pieceSize, (offset+int64(count))%pieceSize
		if len(p.held) == 0 || p.first != number {
			p.first = number
			p.held, p.err = p.fetch(number, min(number+p.ahead-1, (p.Size-1)/pieceSize))
			continue
		}
		copied := copy(buffer[count:], p.held[0][within:])
		if count += copied; int(within)+copied == len(p.held[0]) {
			p.held[0] = nil // A slow reader must not keep a finished piece in memory.
			p.held, p.first = p.held[1:], p.first+1
		}
	}
	return count, p.err
}

// fetch returns the pieces from first to last, once all of them match their digests.
func (p *pieces) fetch(first, last int64) (found [][]byte, err error) {
	query := func(ctx context.Context) (err error) {
		found, err = store.Ask(ctx, p.db, func(tx *store.Tx) [][]byte {
			return store.All[[]byte](tx, "SELECT content FROM pieces WHERE blob = $1 AND number BETWEEN $2 AND $3 ORDER BY number", p.ID, first, last)
		})
		return err
	}
	switch {
	case p.InBucket:
		found, err = p.fetchFromBucket(first, last)
	case p.Size > batchSize:
		err = p.db.Bulk(p.ctx, (last-first+1)*pieceSize, query)
	default:
		err = query(p.ctx)
	}
	if err != nil {
		return nil, err
	}
	var digests []byte
	for _, piece := range found {
		digests = append(digests, new(sha256.Sum256(piece))[:]...)
	}
	if end := (last + 1) * sha256.Size; end > int64(len(p.Digests)) || !bytes.Equal(digests, p.Digests[first*sha256.Size:end]) {
		return nil, fmt.Errorf("%s: %w", p.SHA256, ErrDamaged)
	}
	return found, nil
}

// fetchFromBucket downloads pieces. It reopens the object if the stream breaks, since servers cut off slow readers.
func (p *pieces) fetchFromBucket(first, last int64) (found [][]byte, err error) {
	for number := first; number <= last; {
		isFresh := p.stream == nil || p.next != number
		if isFresh {
			p.closeStream()
			if p.stream, err = p.bucket.open(p.ctx, p.ID, number*pieceSize); err != nil {
				return nil, err
			}
		}
		piece := make([]byte, min(p.Size-number*pieceSize, pieceSize))
		if _, err := io.ReadFull(p.stream, piece); err == nil {
			found, number, p.next = append(found, piece), number+1, number+1
		} else if p.closeStream(); isFresh {
			return nil, fmt.Errorf("%w: %w", ErrBucket, err)
		}
	}
	return found, nil
}

func (p *pieces) closeStream() {
	if p.stream != nil {
		p.stream.Close()
		p.stream = nil
	}
}
