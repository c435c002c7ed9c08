// Package store is the API's database: SQLite for one replica, PostgreSQL for
// several, behind one set of queries.
//
// SQLite runs one [DB.Update] at a time. On PostgreSQL they run side by side, and each statement sees
// what has been committed before it. So a rule that reads and then writes must first lock what it
// read, with FOR UPDATE or [Tx.Lock].
package store

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
)

const (
	maxConnections = 10
	// idleLimit closes idle connections, so that a pooler can give them to another replica before that replica's
	// transaction times out.
	idleLimit = 10 * time.Second
)

// A DB is one replica's handle on the database. It is safe for concurrent use.
type DB struct {
	// Now is the clock that the whole API goes by. Only tests replace it.
	Now func() time.Time

	pool *sql.DB
	// One of postgres and sqlite is nil.
	postgres *pgx.ConnConfig
	sqlite   *sqliteFile
	migrator *goose.Provider
	current  atomic.Bool
	watchers watchers
	// bulk limits the concurrent bulk transfers, and usedAt is when any other statement last ran.
	bulk   chan struct{}
	usedAt atomic.Int64
}

// meantForPostgres matches a connection string that is no URL. Taken for a path, it would create a file with a
// password in its name.
var meantForPostgres = regexp.MustCompile(`(?i)^\s*(\w+\s*=|postgres(ql)?:)`)

// Open opens the database at a postgres:// URL, or else at the path of an SQLite file.
func Open(location string) (*DB, error) {
	db := &DB{Now: time.Now, bulk: make(chan struct{}, bulkConnections), watchers: watchers{replica: rand.Text(), draining: make(chan struct{})}}
	var err error
	switch scheme, _, isURL := strings.Cut(location, "://"); {
	case location == "" || (!isURL && meantForPostgres.MatchString(location)):
		err = errors.New("give the database as a postgres:// URL, or as the path of an SQLite file")
	case !isURL:
		err = db.openSQLite(location)
	case scheme == "postgres" || scheme == "postgresql":
		if db.postgres, err = pgx.ParseConfig(location); err != nil {
			return nil, errors.New("the PostgreSQL URL cannot be parsed") // The cause may quote its password.
		}
		db.pool = stdlib.OpenDB(*db.postgres, stdlib.OptionAfterConnect(limitIdleTransactions))
		db.pool.SetConnMaxIdleTime(idleLimit)
	default:
		err = fmt.Errorf("unknown kind of database %q: give a postgres:// URL or the path of an SQLite file", scheme)
	}
	if err != nil {
		return nil, err
	}
	db.pool.SetMaxOpenConns(maxConnections)
	db.pool.SetMaxIdleConns(maxConnections)
	db.migrator, err = db.newMigrator()
	return db, err
}

// limitIdleTransactions keeps a replica that is lost in mid-transaction from holding up the others.
// It is a statement, since PgBouncer refuses this setting as a start-up parameter.
func limitIdleTransactions(ctx context.Context, connection *pgx.Conn) error {
	_, err := connection.Exec(ctx, "SET idle_in_transaction_session_timeout = '15s'")
	return err
}

// Close closes the connections.
func (db *DB) Close() error { return db.pool.Close() }

// Ping returns nil if the database answers, and has enough free space to delete files.
func (db *DB) Ping(ctx context.Context) error {
	if db.sqlite != nil && !db.sqlite.canDelete() {
		return ErrFull
	}
	return db.pool.PingContext(ctx)
}
