package store

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/georgysavva/scany/v2/sqlscan"
)

// ErrNotSQLite is returned by an operation that works only on an SQLite file.
var ErrNotSQLite = errors.New("the database is no SQLite file")

// Backup writes the database as it is at one moment to a new file, which appears only when it is whole.
func (db *DB) Backup(ctx context.Context, path string) error {
	if db.sqlite == nil {
		return ErrNotSQLite
	}
	dir, name := filepath.Split(path) // filepath.Dir would drop "link/..".
	if name == "" {
		return fmt.Errorf("%q is not the name of a file", path)
	} else if _, err := os.Lstat(path); err == nil {
		return fmt.Errorf("%s exists, and a backup replaces no file", path)
	}
	if strings.HasPrefix(path, "file:") { // SQLite would take it for a URL.
		path = "./" + path
	}
	partial := path + ".partial-" + rand.Text()[:8]
	if err := createPrivate(partial); err != nil {
		return err
	}
	defer os.Remove(partial) //nolint:errcheck // After a success the file has been renamed.
	statement := "VACUUM INTO $1"
	if Value[int](&Tx{ctx: ctx, link: plainLink{db.pool}}, "PRAGMA auto_vacuum") == 0 {
		statement = shrinkable + statement
	}
	if _, err := db.pool.ExecContext(ctx, statement, partial); err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	if err := syncPath(partial); err != nil {
		return err
	}
	return errors.Join(os.Rename(partial, path), syncPath(dir+"."))
}

func syncPath(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// Seize migrates an SQLite file and locks all other processes out of it. It fails if another process has the file open.
func (db *DB) Seize(ctx context.Context) error {
	if err := db.lockOut(ctx); err != nil { // A running API of an earlier release must not have its schema changed.
		return err
	} else if err := errors.Join(db.pool.Close(), migrateFile(ctx, db.sqlite.path)); err != nil {
		return err
	}
	return db.lockOut(ctx)
}

func migrateFile(ctx context.Context, path string) error {
	db, err := Open(path)
	if err != nil {
		return err
	}
	return errors.Join(db.Migrate(ctx), db.Close())
}

func (db *DB) lockOut(ctx context.Context) (err error) {
	if err := db.pool.Close(); err != nil {
		return err
	} else if db.pool, err = db.sqlite.connect("locking_mode(exclusive)"); err != nil {
		return err
	}
	db.pool.SetMaxOpenConns(1)
	if _, err := db.pool.ExecContext(ctx, "BEGIN EXCLUSIVE; COMMIT"); err != nil {
		return fmt.Errorf("%s is in use: %w", db.sqlite.path, err)
	}
	return nil
}

// RequireUnused gives an error if an app has stored anything.
func (t *Tx) RequireUnused() error {
	if slices.ContainsFunc([]string{"proposals", "erasures", "blobs", "jobs", "repositories", "object_results"}, func(table string) bool { return t.Has(table) }) {
		return errors.New("the target database is not empty")
	}
	return nil
}

// CopyTo copies an SQLite database, except for the table leftOut, to an empty database of the same schema. It uses one
// transaction, and calls finish just before the commit.
func (db *DB) CopyTo(ctx context.Context, target *DB, leftOut string, finish func(*Tx)) error {
	begun, err := target.pool.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer begun.Rollback() //nolint:errcheck // It does nothing after a commit.
	from, to := &Tx{ctx: ctx, link: plainLink{db.pool}}, &Tx{ctx: ctx, link: plainLink{begun}}
	to.Fail(to.RequireUnused())
	tables := All[string](from, "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%' AND name NOT LIKE 'goose%'"+
		" ORDER BY sql LIKE '%REFERENCES%'") // No table that refers to another is itself referred to.
	for _, table := range tables {
		if to.Exec("DELETE FROM " + table); table != leftOut {
			to.Fail(db.copyTable(from, to, table))
		}
	}
	if finish(to); from.err != nil || to.err != nil {
		return errors.Join(from.err, to.err)
	}
	return begun.Commit()
}

func (db *DB) copyTable(from, to *Tx, table string) error {
	booleans := All[string](from, "SELECT name FROM pragma_table_info($1) WHERE type = 'BOOLEAN'", table)
	rows, err := db.pool.QueryContext(from.ctx, "SELECT * FROM "+table)
	if err != nil {
		return err
	}
	defer rows.Close() //nolint:errcheck // rows.Err reports the same error.
	for to.err == nil && rows.Next() {
		var row map[string]any
		to.Fail(sqlscan.ScanRow(&row, rows))
		columns, places, values := slices.Sorted(maps.Keys(row)), []string{}, []any{}
		for i, column := range columns {
			if number, isNumber := row[column].(int64); isNumber && slices.Contains(booleans, column) {
				row[column] = number != 0
			}
			places, values = append(places, fmt.Sprint("$", i+1)), append(values, row[column])
		}
		to.Exec(fmt.Sprintf("INSERT INTO %s (%s) VALUES (%s)", table, strings.Join(columns, ", "), strings.Join(places, ", ")), values...)
	}
	return rows.Err()
}
