package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"
)

// transactionLimit bounds one transaction, with its wait for the others.
const transactionLimit = 30 * time.Second

// ErrFull says that the database's volume has no room.
var ErrFull = errors.New("the database's volume is full")

// A Tx is one transaction. After its first error every statement does nothing and finds nothing, and the transaction
// fails with that error whatever its function returns. So callers check no errors inside it, and must discard their
// results if it fails.
type Tx struct {
	// Now is when the transaction began.
	Now Time

	ctx       context.Context
	link      link
	err       error
	topics    []Topic
	committed []func()
}

// Update runs change in a transaction, and commits it durably unless there is an error.
func (db *DB) Update(ctx context.Context, change func(*Tx) error) error {
	// A caller that goes away must not leave it unknown whether the change was made.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), transactionLimit)
	defer cancel()
	db.noteUse(ctx)
	defer db.noteUse(ctx)
	tx := &Tx{ctx: ctx}
	commit := db.commitToSQLite
	if db.postgres != nil {
		commit = db.commitToPostgres
	}
	if err := commit(tx, func(tx *Tx) error { tx.Now = At(db.Now()); return change(tx) }); err != nil {
		return err
	}
	db.announce(tx.topics)
	for _, then := range tx.committed {
		then()
	}
	return nil
}

func (db *DB) commitToSQLite(tx *Tx, change func(*Tx) error) error {
	done, err := db.sqlite.takeTurn(tx.ctx)
	if err != nil {
		return explain(err)
	}
	defer done()
	begun, err := db.pool.BeginTx(tx.ctx, nil)
	if err != nil {
		return explain(err)
	}
	defer begun.Rollback() //nolint:errcheck // It does nothing after a commit.
	if err := tx.run(plainLink{begun}, change); err != nil {
		return err
	}
	return explain(begun.Commit())
}

func (db *DB) commitToPostgres(tx *Tx, change func(*Tx) error) error {
	return db.withPipeline(tx.ctx, func(p *pipeline) error {
		p.batch.Queue("BEGIN ISOLATION LEVEL READ COMMITTED") // The server may default to a stricter isolation level.
		if err := tx.run(p, change); err != nil {
			return err
		}
		_, err := p.change(tx.ctx, "COMMIT", nil)
		return explain(err)
	})
}

// Read runs queries only. It saves round trips by opening no transaction, so each query sees its own snapshot.
func (db *DB) Read(ctx context.Context, read func(*Tx) error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), transactionLimit)
	defer cancel()
	db.noteUse(ctx)
	defer db.noteUse(ctx)
	tx := &Tx{Now: At(db.Now()), ctx: ctx}
	if db.postgres == nil {
		return tx.run(plainLink{db.pool}, read)
	}
	return db.withPipeline(ctx, func(p *pipeline) error { return tx.run(p, read) })
}

// Ask is [DB.Read] for a function that returns a value.
func Ask[T any](ctx context.Context, db *DB, read func(*Tx) T) (answer T, err error) {
	err = db.Read(ctx, func(tx *Tx) error { answer = read(tx); return nil })
	return answer, err
}

// Exec runs one statement as a transaction, and reports whether it changed a row.
func (db *DB) Exec(ctx context.Context, statement string, args ...any) (changed bool, err error) {
	err = db.Update(ctx, func(tx *Tx) error { changed = tx.Changes(statement, args...); return nil })
	return changed && err == nil, err
}

func (t *Tx) run(through link, use func(*Tx) error) error {
	t.link = through
	if err := use(t); t.err == nil {
		return err
	}
	return explain(t.err)
}

func explain(err error) error {
	const diskFull = "53100"
	if err == nil {
		return nil
	}
	lite, isSQLite := errors.AsType[*sqlite.Error](err)
	postgres, isPostgres := errors.AsType[*pgconn.PgError](err)
	if (isSQLite && lite.Code() == codes.SQLITE_FULL) || (isPostgres && postgres.Code == diskFull) {
		return fmt.Errorf("%w: %w", ErrFull, err)
	}
	return fmt.Errorf("database: %w", err)
}

// Fail makes the transaction fail, if err is not nil.
func (t *Tx) Fail(err error) {
	if t.err == nil {
		t.err = err
	}
}

// OnCommit registers a function to run after the commit. It does not run if the transaction fails.
func (t *Tx) OnCommit(then func()) { t.committed = append(t.committed, then) }

// Announce wakes the watchers of topic, in every replica, once the transaction commits.
func (t *Tx) Announce(topic Topic) { t.topics = append(t.topics, topic) }

// Lock takes a named lock until the transaction ends. It is for things that have no row to lock yet.
func (t *Tx) Lock(name ...string) {
	if _, isPostgres := t.link.(*pipeline); isPostgres {
		t.Exec("SELECT pg_advisory_xact_lock(hashtextextended($1, 0))", Digest(name...))
	}
}

// Exec runs a statement, but may hold it back to send with the next one. Its arguments must not change meanwhile.
func (t *Tx) Exec(statement string, args ...any) {
	if t.err == nil {
		t.err = t.link.send(t.ctx, statement, args)
	}
}

// Changes runs a statement at once, and reports whether it changed a row.
func (t *Tx) Changes(statement string, args ...any) bool {
	var count int64
	if t.err == nil {
		count, t.err = t.link.change(t.ctx, statement, args)
	}
	return count > 0 && t.err == nil
}

// All returns a query's rows. If Row is a struct, each column goes to the field of its name. Otherwise the only column
// is the Row.
func All[Row any](t *Tx, query string, args ...any) []Row {
	rows := []Row{}
	if t.err == nil {
		t.err = t.link.query(t.ctx, &rows, query, args)
	}
	if t.err != nil {
		return nil
	}
	return rows
}

// One gives a query's first row, and reports whether there is one.
func One[Row any](t *Tx, query string, args ...any) (row Row, found bool) {
	if rows := All[Row](t, query, args...); len(rows) > 0 {
		return rows[0], true
	}
	return row, false
}

// Value gives a query's first row, or the zero value.
func Value[Row any](t *Tx, query string, args ...any) Row {
	row, _ := One[Row](t, query, args...)
	return row
}

// Has reports whether a query finds any row. from is the SQL after FROM.
func (t *Tx) Has(from string, args ...any) bool {
	return Value[int](t, "SELECT 1 FROM "+from+" LIMIT 1", args...) == 1
}
