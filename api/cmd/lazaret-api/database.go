package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/lazaret-sandbox/lazaret/api/internal/blobs"
	"github.com/lazaret-sandbox/lazaret/api/internal/store"
)

type databaseFlag struct {
	Database string `default:"lazaret.db" placeholder:"FILE|URL" help:"An SQLite file, or a postgres:// URL (default: ${default})."`
}

// openSQLite opens an existing SQLite file. It creates none, or a mistyped name would lead to a copy of an empty database.
func (f databaseFlag) openSQLite(hint string) (*store.DB, error) {
	if strings.Contains(f.Database, "://") {
		return nil, hinted{store.ErrNotSQLite, hint}
	} else if _, err := os.Stat(f.Database); err != nil {
		return nil, hinted{errors.New("there is no SQLite file at --database"), "give the file that the API uses"}
	}
	return store.Open(f.Database)
}

type bucketFlags struct {
	Bucket       string `placeholder:"URL" help:"An S3 bucket for the files, as https://host/bucket or https://host/bucket/prefix (default: the database)."`
	BucketRegion string `placeholder:"REGION" help:"Its region, if the server needs one."`
}

func (f bucketFlags) openBucket() (*blobs.Bucket, error) {
	if f.Bucket == "" {
		return nil, nil
	}
	return blobs.OpenBucket(f.Bucket, f.BucketRegion)
}

type migrateCommand struct{ databaseFlag }

func (c *migrateCommand) Run(ctx context.Context) error {
	db, err := store.Open(c.Database)
	if err != nil {
		return err
	}
	return errors.Join(db.Migrate(ctx), db.Close())
}

type backupCommand struct {
	databaseFlag
	File string `arg:"" env:"-" help:"The new file."`
}

func (c *backupCommand) Run(ctx context.Context) (err error) {
	db, err := c.openSQLite("back PostgreSQL up with its own tools, such as pg_dump")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	if err := db.Backup(ctx, c.File); err != nil {
		return err
	}
	if elsewhere, _ := store.Ask(ctx, db, blobs.CountInBucket); elsewhere > 0 { // An older schema has no such table.
		fmt.Printf("%d files are in the bucket, and not in this backup\n", elsewhere)
	}
	return nil
}

type moveCommand struct {
	databaseFlag
	To string `required:"" env:"LAZARET_MOVE_TO" placeholder:"URL" help:"The postgres:// URL."`
	bucketFlags
}

func (c *moveCommand) Run(ctx context.Context) (err error) {
	bucket, err := c.openBucket()
	if err != nil {
		return err
	} else if !strings.Contains(c.To, "://") {
		return errors.New("--to must be a postgres:// URL")
	}
	from, err := c.openSQLite("give the SQLite file as --database, and PostgreSQL as --to")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, from.Close()) }()
	if err := from.Seize(ctx); err != nil {
		return hinted{err, "stop the API first, or whatever it acknowledges meanwhile would be left behind"}
	}
	to, err := store.Open(c.To)
	if err != nil {
		return fmt.Errorf("--to: %w", err)
	}
	defer func() { err = errors.Join(err, to.Close()) }()
	if err := to.Migrate(ctx); err != nil {
		return err
	}
	files, err := blobs.Move(ctx, from, to, bucket)
	if err == nil {
		fmt.Printf("copied the database, with %d files; %s is no longer needed\n", files, c.Database)
	}
	return err
}
