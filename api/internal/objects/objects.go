// Package objects scans what apps keep in their own stores. A verdict belongs to
// bytes, never to a key: it counts only while the object has the identity that was scanned.
package objects

import (
	"context"
	"fmt"

	"github.com/lazaret-sandbox/lazaret/api/internal/apps"
	"github.com/lazaret-sandbox/lazaret/api/internal/blobs"
	"github.com/lazaret-sandbox/lazaret/api/internal/bucket"
	"github.com/lazaret-sandbox/lazaret/api/internal/callbacks"
	"github.com/lazaret-sandbox/lazaret/api/internal/jobs"
	"github.com/lazaret-sandbox/lazaret/api/internal/scanner"
	"github.com/lazaret-sandbox/lazaret/api/internal/server"
	"github.com/lazaret-sandbox/lazaret/api/internal/store"
	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/semaphore"
)

const (
	workersPerApp = 2
	// turns is how many objects are scanned at once. It leaves half of the scanner's turns to proposals, whatever the backlog.
	turns = scanner.Turns / 2
)

// Settings must be the same on every replica.
type Settings struct {
	Off bool
	// TagSecrets are all accepted, and the first signs. Without one, nothing is scanned.
	TagSecrets        []string
	MaxBytes          int64
	RequestsPerMinute int
}

// A Service answers requests about stored objects. It is safe for concurrent use.
type Service struct {
	Settings
	db      *store.DB
	engine  *jobs.Engine
	spool   blobs.Spool
	scanner *scanner.Scanner
	outbox  *callbacks.Outbox
	apps    map[string]apps.App
	buckets map[string]bucket.Bucket
	turns   *semaphore.Weighted
	ended   *prometheus.CounterVec
}

// New returns a Service, and registers the job that scans an object. While scans are off, queued jobs stay queued.
func New(engine *jobs.Engine, spool blobs.Spool, scanner *scanner.Scanner, outbox *callbacks.Outbox, all []apps.App, settings Settings) (*Service, error) {
	s := &Service{
		Settings: settings, db: engine.DB, engine: engine, spool: spool, scanner: scanner, outbox: outbox, turns: semaphore.NewWeighted(turns),
		apps: map[string]apps.App{}, buckets: map[string]bucket.Bucket{}, ended: server.NewCounter("objects", "Scans of stored objects that ended.", "state"),
	}
	for _, state := range []State{Clean, Infected, Skipped, Failed, Denied, Gone, Unavailable} {
		s.ended.WithLabelValues(string(state)) // An alert cannot see the first increase of a series that did not exist.
	}
	rules := &jobs.Rules{Attempts: maxAttempts, GiveUp: s.giveUp, Work: s.do, Open: s.laneIsOpen}
	if engine.Rules[jobs.Object] = rules; !s.Off && len(s.TagSecrets) > 0 {
		rules.Workers = workersPerApp
	}
	for _, app := range all {
		if s.apps[app.ID()], rules.Lanes = app, append(rules.Lanes, app.ID()); s.obstacle(app.ID()) != "" {
			continue
		}
		opened, err := bucket.Open(*app.Storage)
		if err != nil {
			return nil, fmt.Errorf("the store of the app %q: %w", app.ID(), err)
		}
		s.buckets[app.ID()] = opened
	}
	return s, nil
}

// obstacle returns the reason why the configuration keeps the app's objects from being scanned, or "".
func (s *Service) obstacle(app string) Reason {
	switch storage := s.apps[app].Storage; {
	case storage == nil:
		return NotRequested
	case !storage.Scan:
		return NotGranted
	case storage.Encrypted:
		return Encrypted
	case len(s.TagSecrets) == 0:
		return NotEnabled
	case s.Off:
		return Disabled
	}
	return ""
}

// Purge deletes the results that have expired.
func (s *Service) Purge(ctx context.Context) error {
	_, err := s.db.Exec(ctx, "DELETE FROM object_results WHERE expires_at <= $1", store.At(s.db.Now()))
	return err
}

// Collect emits this replica's counters, and the backlog that all replicas share.
func (s *Service) Collect(out chan<- prometheus.Metric) {
	s.ended.Collect(out)
	count := func(tx *store.Tx) int { return store.Value[int](tx, "SELECT COUNT(*) FROM object_requests") }
	if waiting, err := store.Ask(context.Background(), s.db, count); err == nil {
		out <- server.Gauge("object_backlog", "Stored objects that wait for a scan.", float64(waiting), nil)
	}
	if age, err := store.Ask(context.Background(), s.db, s.longestWaiting); err == nil {
		out <- server.Gauge("object_backlog_age_seconds", "Age of the oldest of them, among the apps whose scans are on.", age.Seconds(), nil)
	}
}
