package store

import (
	"context"
	"time"
)

const (
	// bulkConnections leaves most of the pool to everything else.
	bulkConnections = 4
	// quietTime is longer than the pauses between the statements of one small upload.
	quietTime = 2 * time.Millisecond
	// slowestBulk is the lowest rate, in bytes a second, to which yielding to other statements can slow a transfer.
	slowestBulk = 40 << 20
)

type bulkKey struct{}

// Bulk runs one step of a long transfer, which moves that many bytes. It first waits briefly for other
// statements to pause, so that a small upload is not slowed by a large one.
func (db *DB) Bulk(ctx context.Context, size int64, step func(context.Context) error) error {
	isBusy := func() bool { return time.Since(time.Unix(0, db.usedAt.Load())) < quietTime }
	for until := time.Now().Add(time.Duration(size) * time.Second / slowestBulk); isBusy() && time.Now().Before(until); {
		time.Sleep(quietTime / 2)
	}
	db.bulk <- struct{}{}
	defer func() { <-db.bulk }()
	return step(context.WithValue(ctx, bulkKey{}, true))
}

func (db *DB) noteUse(ctx context.Context) {
	if ctx.Value(bulkKey{}) == nil {
		db.usedAt.Store(time.Now().UnixNano())
	}
}
