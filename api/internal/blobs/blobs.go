// Package blobs keeps files' bytes, in the database or in a bucket, and handles them only as streams.
//
// The database has the digest of each piece of a blob, and no piece is handed out before it is seen to match.
// A blob's row is written before its bytes and deleted after them. Whenever nothing owns a blob, a job is
// queued to discard it, so a crash at any point leaves no orphan.
package blobs

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"math"
	"sync"
	"time"

	"github.com/lazaret-sandbox/lazaret/api/internal/jobs"
	"github.com/lazaret-sandbox/lazaret/api/internal/store"
)

const (
	// pieceSize is part of the stored format. It equals the size of io.Copy's buffer, so a slow reader holds no extra memory.
	pieceSize = 32 << 10
	// batchSize is the most that one transaction writes.
	batchSize = 32 * pieceSize
	// deleteSize is the most that one transaction deletes. SQLite logs twice that much, which must fit in the reserved disk space.
	deleteSize = 16 * pieceSize
	// PutTime is the longest that the bytes of a file can take to write.
	PutTime = time.Minute
	// abandonedAfter is when a blob that never got an owner is discarded. By then no write to it can be under way.
	abandonedAfter = 2 * PutTime
	retryAfter     = 5 * time.Second
)

// An ID names a blob. The empty ID means no blob.
type ID string

type blob struct {
	ID       ID
	SHA256   string
	Size     int64
	InBucket bool
	Digests  []byte
}

// A Service stores, reads and deletes blobs. It is safe for concurrent use.
type Service struct {
	Spool
	db     *store.DB
	engine *jobs.Engine
	// bucket, unless it is nil, takes all new blobs.
	bucket *Bucket
}

// New returns a Service, and registers the jobs that delete blobs with the engine.
func New(engine *jobs.Engine, spool Spool, bucket *Bucket) *Service {
	s := &Service{Spool: spool, db: engine.DB, engine: engine, bucket: bucket}
	rules := &jobs.Rules{Attempts: math.MaxInt, Workers: 1, Work: s.discard}
	engine.Rules[jobs.Discard], engine.Rules[jobs.Erase] = rules, rules
	return s
}

// CountInBucket counts the proposals whose file is not in the database.
func CountInBucket(tx *store.Tx) int {
	return store.Value[int](tx, "SELECT COUNT(*) FROM blobs JOIN proposals ON blob = blobs.id WHERE in_bucket")
}

// CheckBucket returns an error if the database has files in a bucket, but no bucket is configured.
func (s *Service) CheckBucket(ctx context.Context) error {
	return s.db.Read(ctx, func(tx *store.Tx) error {
		if s.bucket == nil && tx.Has("blobs WHERE in_bucket") {
			return errors.New("this database's files are in a bucket: give --bucket")
		}
		return nil
	})
}

// Room gives [store.ErrFull] if a file of that size would not fit, or [ErrBucket] while the bucket fails.
func (s *Service) Room(ctx context.Context, size int64) error {
	if s.bucket != nil {
		if err := s.bucket.recovered(ctx); err != nil {
			return err
		}
		size = 0
	}
	return s.db.Room(ctx, size)
}

// Put stores a file, and calls adopt to give the blob an owner in the transaction that completes it. If adopt fails,
// nothing is kept. Put gives up on a write that takes longer than patience, or than [PutTime].
func (s *Service) Put(ctx context.Context, file *Spooled, patience time.Duration, adopt func(*store.Tx, ID) error) error {
	b := blob{ID(rand.Text()), file.SHA256, file.Size, s.bucket != nil, file.digests}
	insert := func(tx *store.Tx) {
		tx.Exec("INSERT INTO blobs (id, sha256, size, in_bucket, digests) VALUES ($1, $2, $3, $4, $5)", b.ID, b.SHA256, b.Size, b.InBucket, b.Digests)
	}
	if err := s.Room(ctx, b.Size); err != nil {
		return err
	}
	if !b.InBucket && b.Size <= batchSize {
		return s.db.Update(ctx, func(tx *store.Tx) error {
			insert(tx)
			writeBatch(tx, b, file, 0)
			return adopt(tx, b.ID)
		})
	}

	pending := &jobs.Job{ID: discardID(b.ID), Kind: jobs.Discard}
	err := s.db.Update(ctx, func(tx *store.Tx) error {
		insert(tx)
		s.engine.Add(tx, pending, abandonedAfter)
		return nil
	})
	if err != nil {
		return err
	}
	if err = s.write(ctx, b, file, patience); err != nil && b.InBucket {
		return err // The write may still complete, so the discard job keeps its delay.
	} else if err == nil {
		err = s.db.Update(ctx, func(tx *store.Tx) error {
			if job := s.engine.Lock(tx, pending.ID); job == nil || job.LeasedAt != 0 {
				return errors.New("the file was discarded while it was being stored")
			}
			s.engine.Remove(tx, pending)
			return adopt(tx, b.ID)
		})
	}
	if err != nil { // A commit that reported an error may still have succeeded, and then there is no job to hasten.
		_ = s.engine.Settle(ctx, pending, func(tx *store.Tx, job *jobs.Job) { s.engine.Postpone(tx, job, 0) })
	}
	return err
}

func (s *Service) write(ctx context.Context, b blob, file *Spooled, patience time.Duration) (err error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), min(patience, PutTime))
	defer cancel()
	if b.InBucket {
		return s.bucket.put(ctx, b, file.Reader())
	}
	for offset := int64(0); offset < b.Size && err == nil; offset += batchSize {
		if err = errors.Join(ctx.Err(), s.db.Room(ctx, batchSize)); err == nil {
			err = s.db.Bulk(ctx, batchSize, func(ctx context.Context) error {
				return s.db.Update(ctx, func(tx *store.Tx) error { writeBatch(tx, b, file, offset); return nil })
			})
		}
	}
	return err
}

// Discard queues the deletion of a blob that has lost its owner. The caller can run the job at once with
// [Service.Finish]. A job of kind [jobs.Erase] also wipes the remains of deleted rows from the database's pages, so
// its id may be empty.
func (s *Service) Discard(tx *store.Tx, id ID, kind jobs.Kind) *jobs.Job {
	if id == "" {
		id = ID(rand.Text())
	}
	job := &jobs.Job{ID: discardID(id)}
	s.engine.Begin(tx, job, kind)
	return job
}

// Finish runs the jobs that [Service.Discard] returned. A job that cannot be done now stays queued.
func (s *Service) Finish(ctx context.Context, discards ...*jobs.Job) {
	for _, job := range discards {
		_ = s.engine.Do(context.WithoutCancel(ctx), job, s.discard) // After an error the lease expires, and the job is retried.
	}
}

const discardPrefix = "blob "

func discardID(id ID) string { return discardPrefix + string(id) }

func (s *Service) discard(ctx context.Context, job *jobs.Job) error {
	failure := s.remove(ctx, ID(job.ID[len(discardPrefix):]))
	if failure == nil && job.Kind == jobs.Erase {
		failure = s.db.Wipe(ctx)
	} else if failure == nil {
		failure = s.db.Scrub(ctx)
	}
	return s.engine.Settle(ctx, job, func(tx *store.Tx, job *jobs.Job) {
		if failure == nil {
			s.engine.Remove(tx, job)
			return
		}
		s.engine.Log.Warn("a file is not yet deleted", "job", job.ID, "error", failure)
		s.engine.Fail(tx, job, "", retryAfter)
	})
}

func (s *Service) remove(ctx context.Context, id ID) error {
	ctx, cancel := context.WithTimeout(ctx, PutTime)
	defer cancel()
	b, err := s.find(ctx, id)
	if err == nil && b.InBucket {
		err = s.bucket.remove(ctx, id)
	}
	for left := b.Size; left > 0 && !b.InBucket && err == nil; left -= deleteSize {
		_, err = s.db.Exec(ctx, "DELETE FROM pieces WHERE blob = $1 AND number >= $2", id, max(left-deleteSize, 0)/pieceSize)
	}
	if err == nil {
		_, err = s.db.Exec(ctx, "DELETE FROM blobs WHERE id = $1", id)
	}
	return err
}

// find returns a blob's row, or the zero blob if there is none.
func (s *Service) find(ctx context.Context, id ID) (blob, error) {
	b, err := store.Ask(ctx, s.db, func(tx *store.Tx) blob { return store.Value[blob](tx, "SELECT * FROM blobs WHERE id = $1", id) })
	if err == nil && b.InBucket && s.bucket == nil {
		err = fmt.Errorf("the blob %s is in a bucket, and none is set", id)
	}
	return b, err
}

var batches = sync.Pool{New: func() any { return new([batchSize]byte) }}

// writeBatch writes one batch of pieces, starting at offset. The database splits the batch, which saves the driver
// several copies.
func writeBatch(tx *store.Tx, b blob, file io.ReaderAt, offset int64) {
	buffer := batches.Get().(*[batchSize]byte)
	defer batches.Put(buffer)
	batch := buffer[:min(b.Size-offset, batchSize)]
	_, err := file.ReadAt(batch, offset)
	tx.Fail(err)
	tx.Changes(`WITH RECURSIVE counted (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM counted WHERE n < $1)
		INSERT INTO pieces (blob, number, content) SELECT $2, $3 + n, substr($4::bytea, n * $5 + 1, $5) FROM counted`,
		(len(batch)-1)/pieceSize, b.ID, offset/pieceSize, batch, pieceSize)
}
