package store

import (
	"context"
	"database/sql"
	"errors"
	"strings"

	"github.com/georgysavva/scany/v2/pgxscan"
	"github.com/georgysavva/scany/v2/sqlscan"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
)

// A link takes a transaction's statements to one kind of database.
type link interface {
	// send may hold the statement back, and leave its error to the next call.
	send(ctx context.Context, statement string, args []any) error
	change(ctx context.Context, statement string, args []any) (rows int64, err error)
	// query scans the result into rows, which points to a slice.
	query(ctx context.Context, rows any, query string, args []any) error
}

// A plainLink is SQLite's link, through database/sql. It strips row locks from statements, since a single writer needs none.
type plainLink struct {
	connection interface {
		sqlscan.Querier
		ExecContext(ctx context.Context, statement string, args ...any) (sql.Result, error)
	}
}

var forSQLite = strings.NewReplacer(" FOR UPDATE SKIP LOCKED", "", " FOR UPDATE", "", "::bytea", "")

func (l plainLink) send(ctx context.Context, statement string, args []any) error {
	_, err := l.change(ctx, statement, args)
	return err
}

func (l plainLink) change(ctx context.Context, statement string, args []any) (int64, error) {
	result, err := l.connection.ExecContext(ctx, forSQLite.Replace(statement), args...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

func (l plainLink) query(ctx context.Context, rows any, query string, args []any) error {
	return sqlscan.Select(ctx, l.connection, rows, forSQLite.Replace(query), args...)
}

// A pipeline is PostgreSQL's link. It sends statements together with the next one whose
// answer is needed, since round trips are most of what a small upload costs.
type pipeline struct {
	connection *pgx.Conn
	batch      pgx.Batch
}

func (db *DB) withPipeline(ctx context.Context, use func(*pipeline) error) error {
	borrowed, err := db.pool.Conn(ctx)
	if err != nil {
		return explain(err)
	}
	defer borrowed.Close() //nolint:errcheck // Close only returns the connection to the pool.
	return borrowed.Raw(func(raw any) error {
		connection := raw.(*stdlib.Conn).Conn()
		defer func() {
			if connection.PgConn().TxStatus() != 'I' {
				if _, err := connection.Exec(ctx, "ROLLBACK"); err != nil {
					_ = connection.Close(ctx) // The pool then drops it.
				}
			}
		}()
		return use(&pipeline{connection: connection})
	})
}

func (p *pipeline) send(_ context.Context, statement string, args []any) error {
	p.batch.Queue(statement, args...)
	return nil
}

func (p *pipeline) change(ctx context.Context, statement string, args []any) (count int64, err error) {
	err = p.flush(ctx, statement, args, func(rows pgx.Rows) error {
		rows.Close()
		count = rows.CommandTag().RowsAffected()
		return rows.Err()
	})
	return count, err
}

func (p *pipeline) query(ctx context.Context, into any, query string, args []any) error {
	return p.flush(ctx, query, args, func(rows pgx.Rows) error { return errors.Join(pgxscan.ScanAll(into, rows), rows.Err()) })
}

func (p *pipeline) flush(ctx context.Context, statement string, args []any, read func(pgx.Rows) error) error {
	batch := p.batch
	p.batch = pgx.Batch{}
	batch.Queue(statement, args...).Query(read)
	return p.connection.SendBatch(ctx, &batch).Close()
}
