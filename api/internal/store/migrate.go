package store

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"embed"
	"fmt"
	"io/fs"
	"slices"

	"github.com/pressly/goose/v3"
	"github.com/pressly/goose/v3/lock"
)

//go:embed migrations/*.sql
var migrations embed.FS

func (db *DB) newMigrator() (*goose.Provider, error) {
	sources, _ := fs.Sub(migrations, "migrations") // Fails only on a bad name.
	inGo := goose.WithGoMigrations(
		goose.NewGoMigration(5, &goose.GoFunc{RunDB: db.splitFiles}, nil),
		goose.NewGoMigration(6, &goose.GoFunc{RunTx: hashStrikes}, nil))
	if db.postgres == nil {
		return goose.NewProvider(goose.DialectSQLite3, db.pool, sources, inGo)
	}
	locker, err := lock.NewPostgresSessionLocker(lock.WithLockTimeout(1, 300))
	if err != nil {
		return nil, err
	}
	return goose.NewProvider(goose.DialectPostgres, db.pool, sources, inGo, goose.WithSessionLocker(locker))
}

// Migrate brings the schema up to date.
func (db *DB) Migrate(ctx context.Context) error {
	if _, err := db.migrator.Up(ctx); err != nil {
		return fmt.Errorf("migrate the database: %w", err)
	}
	_, err := db.Current(ctx)
	return err
}

// Current reports whether the schema has every migration. A schema from a later
// release is an error.
func (db *DB) Current(ctx context.Context) (bool, error) {
	if db.current.Load() {
		return true, nil
	}
	have, want, err := db.migrator.GetVersions(ctx)
	if err != nil {
		return false, err
	}
	if have > want {
		return false, fmt.Errorf("the database has schema version %d, and this lazaret-api knows only %d: use a later release", have, want)
	}
	db.current.Store(have == want)
	return have == want, nil
}

// splitFiles is migration 5. It turns each file into a blob in a transaction of its own, so that it needs
// little free space and can be resumed. Like every migration it must never change, and so does not use package blobs.
func (db *DB) splitFiles(ctx context.Context, pool *sql.DB) error {
	const pieceSize = 32 << 10
	if db.postgres != nil { // PDFs are compressed already, and compressing them again takes most of the time of a write.
		if _, err := pool.ExecContext(ctx, "ALTER TABLE pieces ALTER content SET STORAGE EXTERNAL"); err != nil {
			return err
		}
	}
	type file struct {
		ProposalID string
		Content    []byte
	}
	for last, found := (file{}), true; found; {
		err := db.Update(ctx, func(tx *Tx) error {
			if last, found = One[file](tx, `DELETE FROM files WHERE proposal_id = (SELECT MIN(proposal_id) FROM files WHERE proposal_id > $1)
				RETURNING proposal_id, content`, last.ProposalID); !found {
				return nil
			}
			pieces, digests := slices.Collect(slices.Chunk(last.Content, pieceSize)), []byte{}
			for _, piece := range pieces {
				digests = append(digests, new(sha256.Sum256(piece))[:]...)
			}
			tx.Exec("INSERT INTO blobs (id, sha256, size, in_bucket, digests) VALUES ($1, $2, $3, FALSE, $4)",
				last.ProposalID, fmt.Sprintf("%x", sha256.Sum256(last.Content)), len(last.Content), digests)
			for number, piece := range pieces {
				tx.Exec("INSERT INTO pieces (blob, number, content) VALUES ($1, $2, $3)", last.ProposalID, number, piece)
			}
			tx.Exec("UPDATE proposals SET blob = id WHERE id = $1", last.ProposalID)
			return nil
		})
		if err == nil {
			err = ctx.Err()
		}
		if err != nil {
			return err
		}
	}
	db.allowShrinking(ctx)
	return nil
}

// hashStrikes is migration 6. A strike outlasts the erasure of its proposal, and so must not hold the proposer's name.
func hashStrikes(ctx context.Context, begun *sql.Tx) error {
	tx := &Tx{ctx: ctx, link: plainLink{begun}}
	for _, name := range All[string](tx, "SELECT DISTINCT name FROM strikes") {
		tx.Exec("UPDATE strikes SET name = $1 WHERE name = $2", Digest(name), name)
	}
	tx.Exec("DROP TABLE files")
	return tx.err
}
