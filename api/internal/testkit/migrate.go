package testkit

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/lazaret-sandbox/lazaret/api/internal/store"
)

var migratedSQLite = sync.OnceValues(func() ([]byte, error) {
	dir, err := os.MkdirTemp("", "lazaret-sqlite-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir) //nolint:errcheck // It is only a temporary directory.
	path := filepath.Join(dir, "migrated.db")
	db, err := store.Open(path)
	if err != nil {
		return nil, err
	} else if err := errors.Join(db.Migrate(context.Background()), db.Close()); err != nil {
		return nil, err
	}
	return os.ReadFile(path)
})

// Migrate brings a database's schema up to date. A new SQLite database starts as a copy of a migrated one, since
// hundreds of tests need one, and copying is much quicker.
func Migrate(t Failer, location string) {
	t.Helper()
	if _, err := os.Stat(location); errors.Is(err, fs.ErrNotExist) && !strings.HasPrefix(location, "postgres://") {
		content, err := migratedSQLite()
		Must(t, err)
		Must(t, os.WriteFile(location, content, 0o600))
	}
	Must(t, Open(t, location).Migrate(context.Background()))
}
