// Package testkit holds what the API's tests share: a manual clock, both databases, a real S3 server, a real clamd,
// and a fake clamd for faults.
package testkit

import (
	"context"
	"crypto/rand"
	"database/sql"
	"fmt"
	mathrand "math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/lazaret-sandbox/lazaret/api/internal/store"
)

// Failer is the part of testing.TB that a property test has too.
type Failer interface {
	Helper()
	Fatalf(format string, args ...any)
	Cleanup(func())
}

// Must fails the test on an error.
func Must(t Failer, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// Eventually waits for something that must happen, however slow the machine.
func Eventually(t Failer, what string, happened func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !happened(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// Need skips the test unless name is on PATH or a pattern matches a file. In CI it fails the test instead.
func Need(t testing.TB, name string, patterns ...string) {
	t.Helper()
	_, err := exec.LookPath(name)
	for _, pattern := range patterns {
		if found, _ := filepath.Glob(pattern); len(found) > 0 {
			err = nil
		}
	}
	if err != nil && os.Getenv("CI") == "true" {
		t.Fatal("cannot run, which CI does not accept: ", err)
	} else if err != nil {
		t.Skip(err)
	}
}

// A Clock moves only when it is told to.
type Clock struct{ offset atomic.Int64 }

// Now returns the clock's time, which starts at the beginning of 2026.
func (c *Clock) Now() time.Time {
	return time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC).Add(time.Duration(c.offset.Load()))
}

// Advance moves the clock, backwards if the duration is negative.
func (c *Clock) Advance(by time.Duration) { c.offset.Add(int64(by)) }

// Checkout gives a path in the repository.
func Checkout(path string) string {
	_, self, _, _ := runtime.Caller(0)
	return filepath.Join(self, "../../../..", path)
}

// start runs one of the repository's scripts until stop is called.
func start(script string, args ...string) (stop func(), err error) {
	ctx, cancel := context.WithCancel(context.Background())
	command := exec.CommandContext(ctx, Checkout("scripts/"+script), args...)
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGINT}
	command.Cancel, command.WaitDelay = func() error { return command.Process.Signal(syscall.SIGINT) }, 10*time.Second
	if err := command.Start(); err != nil {
		cancel()
		return nil, err
	}
	return func() { cancel(); _ = command.Wait() }, nil
}

var usedPorts sync.Map

// freePort picks an unused port below the ephemeral range.
func freePort(t testing.TB) (port string) {
	t.Helper()
	Eventually(t, "a port is free", func() bool {
		port = fmt.Sprint(30_000 + mathrand.IntN(2_000))
		_, used := usedPorts.LoadOrStore(port, true)
		listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:"+port)
		return err == nil && listener.Close() == nil && !used
	})
	return port
}

// One PostgreSQL serves a package's tests, each with a schema of its own.
var postgres struct {
	once sync.Once
	dir  string
	url  string
	stop func()
	err  error
}

// Main runs a package's tests, and then stops PostgreSQL. Call it from TestMain.
func Main(m *testing.M) {
	m.Run()
	if postgres.stop != nil {
		postgres.stop()
	}
}

// Postgres gives the URL of an empty database.
func Postgres(t testing.TB) string {
	t.Helper()
	Need(t, "initdb", "/usr/lib/postgresql/*/bin/initdb")
	postgres.once.Do(func() {
		var dir string
		var stop func()
		if dir, postgres.err = os.MkdirTemp("", "lazaret-postgres-"); postgres.err == nil { //nolint:usetesting // It outlives the test.
			stop, postgres.err = start("postgres", dir)
		}
		if postgres.err == nil {
			postgres.dir = dir
			postgres.url, postgres.stop = "postgres://postgres@/postgres?host="+dir, func() { stop(); _ = os.RemoveAll(dir) }
		}
	})
	Must(t, postgres.err)
	admin, schema := Raw(t, postgres.url), "test_"+strings.ToLower(rand.Text())
	Eventually(t, "PostgreSQL has started", func() bool { return admin.PingContext(t.Context()) == nil })
	_, err := admin.ExecContext(t.Context(), "CREATE SCHEMA "+schema)
	Must(t, err)
	return postgres.url + "&search_path=" + schema
}

// SQLite gives the path of an empty database.
func SQLite(t testing.TB) string { return filepath.Join(t.TempDir(), "odd ?#% name.db") }

// EachDatabase runs a test on SQLite and on PostgreSQL.
func EachDatabase(t *testing.T, test func(t *testing.T, location string)) {
	t.Helper()
	t.Run("SQLite", func(t *testing.T) { test(t, SQLite(t)) })
	t.Run("PostgreSQL", func(t *testing.T) { test(t, Postgres(t)) })
}

// Open connects to a database as one replica would. It does not migrate the schema.
func Open(t Failer, location string) *store.DB {
	t.Helper()
	db, err := store.Open(location)
	Must(t, err)
	t.Cleanup(func() { Must(t, db.Close()) })
	return db
}

// Exec runs one statement.
func Exec(t Failer, db *store.DB, statement string, args ...any) {
	t.Helper()
	_, err := db.Exec(context.Background(), statement, args...)
	Must(t, err)
}

// Raw connects to PostgreSQL directly, bypassing package store.
func Raw(t Failer, url string) *sql.DB {
	t.Helper()
	db, err := sql.Open("pgx", url)
	Must(t, err)
	t.Cleanup(func() { Must(t, db.Close()) })
	return db
}
