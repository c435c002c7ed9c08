package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
)

// A Tx is one transaction. After its first error every method does nothing and
// finds nothing, and the transaction fails with that error whatever its function
// returns. So callers check no errors, and must discard their results on one.
type Tx struct {
	ctx       context.Context
	tx        *sql.Tx
	err       error
	topics    []Topic
	committed []func()
}

// updateLock is an arbitrary key for PostgreSQL's advisory lock.
const updateLock = 0x6c617a61726574

// Update runs change alone among all replicas, and commits it durably.
func (db *DB) Update(ctx context.Context, change func(*Tx)) error {
	// A caller that goes away must not leave it unknown whether the change was made.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), transactionLimit)
	defer cancel()
	select {
	case db.writer <- struct{}{}:
		defer func() { <-db.writer }()
	case <-ctx.Done():
		return fmt.Errorf("wait for the database: %w", ctx.Err())
	}
	options := &sql.TxOptions{}
	if db.postgres != nil {
		options.Isolation = sql.LevelReadCommitted // So that it sees what came before it got the lock.
	}
	return db.transact(ctx, options, func(tx *Tx) {
		if db.postgres != nil {
			tx.Exec("SELECT pg_advisory_xact_lock($1)", updateLock)
		}
		change(tx)
		for _, topic := range tx.topics {
			if tx.OnCommit(func() { db.watchers.wake(topic) }); db.postgres != nil {
				tx.Exec("SELECT pg_notify($1, $2)", channel, topic)
			}
		}
	})
}

// View runs read on one snapshot.
func (db *DB) View(ctx context.Context, read func(*Tx)) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), transactionLimit)
	defer cancel()
	options := &sql.TxOptions{ReadOnly: true}
	if db.postgres != nil {
		options.Isolation = sql.LevelRepeatableRead
	}
	return db.transact(ctx, options, read)
}

func (db *DB) transact(ctx context.Context, options *sql.TxOptions, use func(*Tx)) error {
	begun, err := db.pool.BeginTx(ctx, options)
	if err != nil {
		return fmt.Errorf("database: %w", err)
	}
	defer begun.Rollback() //nolint:errcheck // It does nothing after a commit.
	tx := &Tx{ctx: ctx, tx: begun}
	if use(tx); tx.err == nil {
		tx.err = begun.Commit()
	}
	if tx.err != nil {
		return fmt.Errorf("database: %w", tx.err)
	}
	for _, then := range tx.committed {
		then()
	}
	return nil
}

// Fail makes the transaction fail, if err is not nil.
func (t *Tx) Fail(err error) {
	if t.err == nil {
		t.err = err
	}
}

// OnCommit runs then only if the transaction succeeds.
func (t *Tx) OnCommit(then func()) { t.committed = append(t.committed, then) }

// Announce wakes, on commit and in every replica, those who watch topic.
func (t *Tx) Announce(topic Topic) { t.topics = append(t.topics, topic) }

// Exec reports whether the statement changed a row.
func (t *Tx) Exec(statement string, args ...any) (changed bool) {
	if t.err != nil {
		return false
	}
	result, err := t.tx.ExecContext(t.ctx, statement, args...)
	var count int64
	if err == nil {
		count, err = result.RowsAffected()
	}
	t.Fail(err)
	return count > 0
}

// A Query is run by [Query.Scan] or [Query.Each].
type Query struct {
	*Tx
	statement string
	args      []any
}

// Query prepares to read.
func (t *Tx) Query(statement string, args ...any) Query { return Query{t, statement, args} }

// Scan reads the only row, and reports whether there was one.
func (q Query) Scan(columns ...any) (found bool) {
	q.Each(func() { found = true }, columns...)
	return found && q.err == nil
}

// Each reads every row into columns, and calls use after each.
func (q Query) Each(use func(), columns ...any) {
	if q.err != nil {
		return
	}
	rows, err := q.tx.QueryContext(q.ctx, q.statement, q.args...)
	if err != nil {
		q.Fail(err)
		return
	}
	for q.err == nil && rows.Next() {
		if q.Fail(rows.Scan(columns...)); q.err == nil {
			use()
		}
	}
	q.Fail(errors.Join(rows.Err(), rows.Close()))
}
