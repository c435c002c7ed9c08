package objects

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/lazaret-sandbox/lazaret/api/internal/bucket"
	"github.com/lazaret-sandbox/lazaret/api/internal/jobs"
	"github.com/lazaret-sandbox/lazaret/api/internal/store"
	"github.com/lazaret-sandbox/lazaret/api/internal/verdict"
)

const (
	downloadTime = 2 * time.Minute
	// tagAttempts is how often writing a tag may fail before the verdict is kept in the database instead.
	tagAttempts = 3
	// maxHashedBytes lets the callback for a skipped file in a directory have an ETag.
	maxHashedBytes = 256 << 20
)

// These errors postpone a job, and do not count as a failed attempt.
var (
	errUnsettled = errors.New("the object was written this very second")
	errNoScan    = errors.New("the scanner gave no answer")
)

// judge scans and tags the object as needed. It returns a state other than Pending, for bytes that were at the key
// after the job began.
func (s *Service) judge(ctx context.Context, j *job) (Status, error) {
	if reason := s.obstacle(j.App); reason != "" { // The configuration has changed.
		return unavailable(reason), nil
	}
	object, status, err := s.known(ctx, j.App, j.ObjectKey, maxHashedBytes)
	switch {
	case err != nil || object.Key == "" || status.recorded():
		return status, err
	case object.Unsettled:
		return status, errUnsettled
	case object.Identity == "": // It is too large even to hash.
		return status, nil
	case status.State == Pending || status.State == Denied:
		if status, err = s.scan(ctx, j, object); err != nil {
			return status, err
		}
		j.scanned = object.Identity
	}

	switch err = s.tag(ctx, j.App, object, status.State); {
	case errors.Is(err, bucket.ErrChanged) || errors.Is(err, errStoreUnreachable):
		return status, err
	case !status.State.isVerdict():
	case err != nil && !errors.Is(err, bucket.ErrDenied) && j.Attempts < tagAttempts:
		return status, err
	default:
		status.Recorded = new(err == nil)
	}
	return status, nil
}

// scan sends an object to clamd. It spools the object first, so that slow storage never looks like a fault of clamd.
func (s *Service) scan(ctx context.Context, j *job, object bucket.Object) (Status, error) {
	status := Status{ETag: object.ETag}
	file, err := s.spool.Create()
	if err != nil {
		return status, err
	}
	defer file.Close()
	downloading, cancel := context.WithTimeout(ctx, downloadTime)
	defer cancel()
	hash := sha256.New()
	if err := s.buckets[j.App].Copy(downloading, object, io.MultiWriter(file, hash)); errors.Is(err, bucket.ErrDenied) {
		status.State = Denied
		return status, nil
	} else if err != nil {
		return status, err
	}

	digest := fmt.Sprintf("%x", hash.Sum(nil))
	var bar time.Duration
	var suspect bool
	err = s.db.Read(ctx, func(tx *store.Tx) error { bar, suspect = stallingBytes.Record(tx, j.App, digest); return nil })
	if status.State = Failed; bar > 0 || err != nil {
		return status, err
	}
	// A suspect is scanned alone, so that no other object is blamed if it stalls clamd a second time.
	weight := int64(1)
	if suspect {
		weight = turns
	}
	if err := s.turns.Acquire(ctx, weight); err != nil {
		return status, err
	}
	defer s.turns.Release(weight)
	scan := s.scanner.Scan(ctx, io.NewSectionReader(file, 0, object.Size))
	status.Engine, status.Signature = "clamav", fmt.Sprint(scan.SignatureVersion)
	if scan.Stalled || scan.Interrupted {
		if err := s.blame(ctx, j, digest, suspect); err != nil {
			return status, err
		}
	}
	switch state, code := scan.Decide(); {
	case scan.Outcome == verdict.ScanEncrypted:
		status.State, status.Reason = Skipped, PasswordProtected
	case scan.Outcome == verdict.ScanUnsupported:
		status.State, status.Reason = Skipped, UnsupportedFormat
	case state == verdict.Checking:
		status.State = Clean
	case code == verdict.Infected:
		status.State = Infected
	case code != verdict.ScanLimit && (!suspect || (!scan.Stalled && !scan.Interrupted)):
		return status, errNoScan
	}
	return status, nil
}

// A stalled clamd stops proposals too, so an app's objects must not stall it again and again.
var (
	// The first strike bars nothing, since an object may be in clamd during a stall by chance.
	stallingBytes = jobs.Offender{Name: "object", Memory: 24 * time.Hour, SecondBar: 24 * time.Hour}
	stallingApp   = jobs.Offender{Name: "objects of", Memory: 25 * time.Minute, FirstBar: time.Minute, SecondBar: 10 * time.Minute}
)

// blame records a strike against the bytes, and pauses the app's lane. Two copies of the same bytes in one stall count once.
func (s *Service) blame(ctx context.Context, j *job, sha256 string, wasSuspect bool) error {
	s.engine.Log.Warn("clamd stalled with an object: the app's objects are paused", "app", j.App, "job", j.ID)
	return s.db.Update(ctx, func(tx *store.Tx) error {
		stallingApp.Strike(tx, j.App, j.App)
		if _, isSuspect := stallingBytes.Record(tx, j.App, sha256); wasSuspect || !isSuspect {
			stallingBytes.Strike(tx, j.App, sha256)
		}
		return nil
	})
}

// laneIsOpen reports whether the app is not paused and the scanner is ready, so that no backlog is downloaded in vain.
func (s *Service) laneIsOpen(ctx context.Context, app string) (bool, error) {
	pause, err := store.Ask(ctx, s.db, func(tx *store.Tx) time.Duration { pause, _ := stallingApp.Record(tx, app, app); return pause })
	return err == nil && pause == 0 && s.scanner.ReadyForArchives(ctx) == nil, err
}
