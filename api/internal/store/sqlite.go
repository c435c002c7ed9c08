package store

import (
	"context"
	"database/sql"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// Even a deletion writes to SQLite's log first. So a reserve file holds some space, and is deleted when the volume is
// nearly full.
const (
	reserveSize = 4 << 20
	nearlyFull  = 2 << 20
	// margin is free space that uploads may not use. It is for small changes and for the log, which is checkpointed at 1 MiB.
	margin = 3 << 20
	// largestRewrite is the largest file that a migration runs VACUUM on, since a VACUUM cannot be resumed.
	largestRewrite = 4 << 30
)

type sqliteFile struct {
	path string
	// writer queues this process's updates, which would otherwise poll for SQLite's lock.
	writer chan struct{}
	// scrubbing serialises wipes, so that one wipe serves all the callers that waited for it. wipedAt is when the last
	// complete wipe began.
	scrubbing sync.Mutex
	wipedAt   time.Time
}

func (db *DB) openSQLite(path string) (err error) {
	if path, err = filepath.Abs(path); err != nil {
		return err
	}
	if err := createPrivate(path); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	db.sqlite = &sqliteFile{path: path, writer: make(chan struct{}, 1)}
	db.sqlite.makeRoom() // Even opening the database writes a file.
	db.pool, err = db.sqlite.connect("busy_timeout(15000)", "journal_mode(wal)", "synchronous(full)",
		"foreign_keys(on)", "secure_delete(on)", "wal_autocheckpoint(256)", "journal_size_limit(2097152)")
	return err
}

// createPrivate creates an empty file with mode 0600. If SQLite created it, every user could read the uploads.
func createPrivate(path string) error {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	return file.Close()
}

func (f *sqliteFile) connect(pragmas ...string) (*sql.DB, error) {
	settings := url.Values{"_txlock": {"immediate"}, "_pragma": pragmas}
	return sql.Open("sqlite", (&url.URL{Scheme: "file", Path: f.path, RawQuery: settings.Encode()}).String())
}

func (f *sqliteFile) takeTurn(ctx context.Context) (done func(), err error) {
	select {
	case f.writer <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	f.makeRoom()
	return func() { <-f.writer }, nil
}

func (f *sqliteFile) makeRoom() {
	if f.free() < nearlyFull {
		_ = os.Remove(f.reserve()) // It may have gone already.
	}
}

func (f *sqliteFile) reserve() string { return f.path + "-reserve" }

func (f *sqliteFile) hasReserve() bool {
	info, err := os.Stat(f.reserve())
	return err == nil && info.Size() == reserveSize
}

func (f *sqliteFile) canDelete() bool { return f.hasReserve() || f.free() >= nearlyFull/2 }

// free returns the free bytes on the database's volume, or 0 if statfs fails.
func (f *sqliteFile) free() int64 {
	var volume unix.Statfs_t
	_ = unix.Statfs(f.path, &volume)
	return int64(volume.Bavail) * int64(volume.Bsize) //nolint:unconvert // Bsize is narrower on some systems.
}

// Room returns [ErrFull] unless size more bytes fit beside the reserve. PostgreSQL does not report its free space, so
// it is taken to have room until a write fails.
func (db *DB) Room(ctx context.Context, size int64) error {
	f := db.sqlite
	if f == nil {
		return nil
	}
	if !f.hasReserve() && f.free() >= reserveSize+margin {
		_ = os.WriteFile(f.reserve(), make([]byte, reserveSize), 0o600) // If that fails, it is counted as missing below.
	}
	if size += margin; !f.hasReserve() {
		size += reserveSize
	}
	if f.free() >= size {
		return nil
	}
	// A database file that cannot shrink keeps its free pages inside, so count those too.
	unused, err := Ask(ctx, db, func(tx *Tx) int64 {
		return Value[int64](tx, "SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size")
	})
	if err == nil && (f.free() < nearlyFull || f.free()+unused < size) {
		return ErrFull
	}
	return err
}

// Scrub empties SQLite's log, which still holds what was deleted, and so also lets the file shrink.
// It fails while a long read, such as a backup, needs the log.
func (db *DB) Scrub(ctx context.Context) error {
	if db.sqlite == nil {
		return nil
	}
	db.sqlite.scrubbing.Lock()
	defer db.sqlite.scrubbing.Unlock()
	return db.emptyLog(ctx)
}

func (db *DB) emptyLog(ctx context.Context) error {
	done, err := db.sqlite.takeTurn(ctx)
	if err != nil {
		return err
	}
	defer done()
	impatient, err := db.sqlite.connect("busy_timeout(250)", "synchronous(full)") // A short timeout, because all writers wait meanwhile.
	if err != nil {
		return err
	}
	tx := &Tx{ctx: ctx, link: plainLink{impatient}}
	if Value[struct{ Busy, Log, Checkpointed int }](tx, "PRAGMA wal_checkpoint(TRUNCATE)").Busy != 0 {
		tx.Fail(errors.New("a reader still needs SQLite's log"))
	}
	return errors.Join(tx.err, impatient.Close())
}

// shrinkable is the pragma that lets the file shrink after the next VACUUM. On a file that can shrink already, it
// would cause a write.
const shrinkable = "PRAGMA auto_vacuum = FULL; "

// allowShrinking rewrites the file so that it can shrink, if it is small and the volume has room for two copies. Any
// other file reuses its free pages, and can shrink once it is restored from a backup.
func (db *DB) allowShrinking(ctx context.Context) {
	if db.sqlite == nil {
		return
	}
	tx := &Tx{ctx: ctx, link: plainLink{db.pool}}
	size := Value[int64](tx, "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
	if Value[int](tx, "PRAGMA auto_vacuum") == 0 && size < largestRewrite && db.sqlite.free() > 2*size+margin {
		tx.Exec(shrinkable + "VACUUM") // A failure changes nothing.
		_ = db.Scrub(ctx)
	}
}
