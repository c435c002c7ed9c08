package objects

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/lazaret-sandbox/lazaret/api/internal/bucket"
	"github.com/lazaret-sandbox/lazaret/api/internal/store"
	"github.com/lazaret-sandbox/lazaret/api/internal/verdict"
)

const (
	downloadTime = 2 * time.Minute
	// tagAttempts is how often a store may fault on a tag before the verdict goes to the database.
	tagAttempts = 3
)

// Neither is a failure of the job.
var (
	errUnsettled = errors.New("the object was written this very second")
	errNoScan    = errors.New("the scanner gave no answer")
)

// judge gives a state other than Pending for bytes that were at the key after the job began.
func (s *Service) judge(ctx context.Context, j *job) (Status, error) {
	if reason := s.obstacle(j.App); reason != "" { // The configuration has changed.
		return unavailable(reason), nil
	}
	object, status, err := s.known(ctx, j.App, j.key)
	switch {
	case err != nil || object.Key == "" || status.recorded():
		return status, err
	case object.Unsettled:
		return status, errUnsettled
	case status.State == Pending || status.State == Denied:
		if status, err = s.scan(ctx, j, object); err != nil {
			return status, err
		}
		j.scanned = object.Identity
	}

	switch err = s.tag(ctx, j.App, object, status.State); {
	case errors.Is(err, bucket.ErrChanged) || errors.Is(err, ErrStoreUnreachable):
		return status, err
	case !status.State.isVerdict():
	case err != nil && !errors.Is(err, bucket.ErrDenied) && j.Failures < tagAttempts:
		return status, err
	default:
		status.Recorded = new(err == nil)
	}
	return status, nil
}

// scan spools the object first, so that a slow store never looks like a fault of clamd.
func (s *Service) scan(ctx context.Context, j *job, object bucket.Object) (Status, error) {
	status := Status{ETag: object.ETag}
	file, err := s.spoolFile()
	if err != nil {
		return status, err
	}
	defer file.Close()
	downloading, cancel := context.WithTimeout(ctx, downloadTime)
	defer cancel()
	if err := s.buckets[j.App].Copy(downloading, object, file); errors.Is(err, bucket.ErrDenied) {
		status.State = Denied
		return status, nil
	} else if err != nil {
		return status, err
	}

	select {
	case s.turns <- struct{}{}:
		defer func() { <-s.turns }()
	case <-ctx.Done():
		return status, ctx.Err()
	}
	scan := s.scanner.Scan(ctx, io.NewSectionReader(file, 0, object.Size))
	status.Engine, status.Signature = "clamav", fmt.Sprint(scan.SignatureVersion)
	switch state, code := scan.Decide(); {
	case state == verdict.Checking:
		status.State = Clean
	case code == verdict.Infected:
		status.State = Infected
	case code == verdict.ScanLimit:
		status.State = Failed
	case !scan.Stalled:
		return status, errNoScan
	default:
		status.State = Failed
		return status, s.blame(ctx, j, object)
	}
	return status, nil
}

// A restart of clamd stops proposals too, so an app's objects must not cause one after another.
const (
	firstPause  = time.Minute
	secondPause = 10 * time.Minute
	// strikeLife is how long after a pause the next one is the longer.
	strikeLife = 15 * time.Minute
)

// blame pauses the app's lane. Once, clamd may have died of something else; the
// second time it gives nil, and the object has failed.
func (s *Service) blame(ctx context.Context, j *job, object bucket.Object) error {
	err := s.DB.Update(ctx, func(tx *store.Tx) {
		now, pause := store.At(s.Now()), firstPause
		if now.Sub(pausedUntil(tx, j.App)) < strikeLife {
			pause = secondPause
		}
		tx.Exec("UPDATE object_apps SET paused_until = $1 WHERE app = $2", now.Add(pause), j.App)
		tx.Exec("UPDATE object_jobs SET stalled = $1 WHERE id = $2", object.Identity, j.ID)
		tx.OnCommit(func() {
			s.Log.Warn("an object stalled clamd: the app's objects are paused", "app", j.App, "job", j.ID, "pause", pause.String())
		})
	})
	if err == nil && j.stalled != object.Identity {
		return errNoScan
	}
	return err
}

func pausedUntil(tx *store.Tx, app string) (until store.Time) {
	tx.Query("SELECT paused_until FROM object_apps WHERE app = $1", app).Scan(&until)
	return until
}

// laneIsOpen keeps a backlog from being downloaded for a scanner that cannot take it.
func (s *Service) laneIsOpen(ctx context.Context, app string) (open bool, err error) {
	err = s.DB.View(ctx, func(tx *store.Tx) { open = pausedUntil(tx, app) <= store.At(s.Now()) })
	return err == nil && open && s.scanner.Ready(ctx) == nil, err
}
