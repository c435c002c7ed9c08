package blobs

import (
	"context"
	"errors"

	"github.com/lazaret-sandbox/lazaret/api/internal/store"
)

// Move copies an idle SQLite database to an empty database, and returns how many proposals have a file. If there is a
// bucket, all blobs go there first. The rows follow in one transaction, so Move can be run again after a failure.
func Move(ctx context.Context, from, to *store.DB, bucket *Bucket) (files int, err error) {
	if err := to.Read(ctx, (*store.Tx).RequireUnused); err != nil {
		return 0, err
	}
	// Blobs that are queued to be discarded are skipped, because they may be incomplete.
	all, err := store.Ask(ctx, from, func(tx *store.Tx) []blob {
		files = store.Value[int](tx, "SELECT COUNT(*) FROM proposals WHERE blob <> ''")
		return store.All[blob](tx, "SELECT id, sha256, size, in_bucket FROM blobs WHERE $1 || id NOT IN (SELECT id FROM jobs)", discardPrefix)
	})
	if err != nil {
		return 0, err
	} else if bucket == nil {
		return files, from.CopyTo(ctx, to, "", func(*store.Tx) {})
	}
	source := &Service{db: from}
	for _, b := range all {
		if b.InBucket {
			continue
		}
		reader, err := source.Open(ctx, b.ID, b.SHA256)
		if err != nil {
			return 0, err
		}
		reader.ReadAhead()
		if err := errors.Join(bucket.put(ctx, b, reader), reader.Close()); err != nil {
			return 0, err
		}
	}
	return files, from.CopyTo(ctx, to, "pieces", func(tx *store.Tx) { tx.Exec("UPDATE blobs SET in_bucket = TRUE") })
}
