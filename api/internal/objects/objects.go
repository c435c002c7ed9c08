// Package objects scans what apps keep in their own stores. A verdict belongs to
// bytes, never to a key: it counts only while the object has the identity that was scanned.
package objects

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/lazaret-sandbox/lazaret/api/internal/apps"
	"github.com/lazaret-sandbox/lazaret/api/internal/bucket"
	"github.com/lazaret-sandbox/lazaret/api/internal/callback"
	"github.com/lazaret-sandbox/lazaret/api/internal/queue"
	"github.com/lazaret-sandbox/lazaret/api/internal/scanner"
	"github.com/lazaret-sandbox/lazaret/api/internal/store"
	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/semaphore"
)

const (
	workersPerApp = 2
	// turns leaves half of the scanner's to proposals, whatever the backlog.
	turns      = scanner.Turns / 2
	purgeEvery = time.Minute
)

// Settings must be the same on every replica.
type Settings struct {
	Off bool
	// TagSecrets are all accepted, and the first signs. Without one, nothing is scanned.
	TagSecrets        []string
	MaxBytes          int64
	RequestsPerMinute int
	// Spool is the directory in which objects wait for clamd.
	Spool string
}

// A Service is safe for concurrent use.
type Service struct {
	Settings
	queue.Queue
	scanner *scanner.Scanner
	outbox  *callback.Outbox
	apps    map[string]apps.App
	buckets map[string]bucket.Bucket
	turns   *semaphore.Weighted
	ended   *prometheus.CounterVec
}

// New gives a service that uses the outbox's database, clock and log.
func New(scanner *scanner.Scanner, outbox *callback.Outbox, all []apps.App, settings Settings) (*Service, error) {
	s := &Service{
		Settings: settings, scanner: scanner, outbox: outbox, turns: semaphore.NewWeighted(turns),
		apps: map[string]apps.App{}, buckets: map[string]bucket.Bucket{},
		ended: prometheus.NewCounterVec(prometheus.CounterOpts{Name: "lazaret_objects_total", Help: "Scans of stored objects that ended."}, []string{"state"}),
	}
	s.Queue = queue.Queue{DB: outbox.DB, Table: "object_jobs", Now: outbox.Now, Log: outbox.Log, Do: s.do, Open: s.laneIsOpen}
	for _, app := range all {
		if s.apps[app.ID()] = app; s.obstacle(app.ID()) != "" {
			continue
		}
		opened, err := bucket.Open(*app.Store)
		if err != nil {
			return nil, fmt.Errorf("the store of the app %q: %w", app.ID(), err)
		}
		s.buckets[app.ID()] = opened
	}
	if len(s.buckets) == 0 {
		return s, nil
	}
	file, err := s.spoolFile()
	if err != nil {
		return nil, fmt.Errorf("the spool: %w", err)
	}
	return s, file.Close()
}

// spoolFile has no name, so that not even kill -9 leaves an object behind.
func (s *Service) spoolFile() (*os.File, error) {
	file, err := os.CreateTemp(s.Spool, "lazaret-object-")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// obstacle gives what in the configuration keeps the app's objects from being scanned, or "".
func (s *Service) obstacle(app string) Reason {
	switch store := s.apps[app].Store; {
	case store == nil:
		return NotRequested
	case !store.Scan:
		return NotGranted
	case store.Encrypted:
		return Encrypted
	case len(s.TagSecrets) == 0:
		return NotEnabled
	case s.Off:
		return Disabled
	}
	return ""
}

// Run scans until ctx ends. While it is off, what is queued stays queued.
func (s *Service) Run(ctx context.Context) {
	if s.Off || len(s.TagSecrets) == 0 {
		return
	}
	var lanes sync.WaitGroup
	defer lanes.Wait()
	lanes.Go(func() { s.Work(ctx, slices.Collect(maps.Keys(s.apps)), workersPerApp) })
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(purgeEvery):
		}
		if err := s.Purge(ctx); err != nil {
			s.Log.Error("upkeep failed", "error", err)
		}
	}
}

// Purge deletes the results that have expired.
func (s *Service) Purge(ctx context.Context) error {
	if current, err := s.DB.Current(ctx); !current {
		return err
	}
	return s.DB.Update(ctx, func(tx *store.Tx) { tx.Exec("DELETE FROM object_results WHERE expires_at <= $1", store.At(s.Now())) })
}

var backlog = prometheus.NewDesc("lazaret_object_backlog", "Stored objects that wait for a scan.", nil, nil)

// Describe makes a Service a [prometheus.Collector] whose metrics vary.
func (s *Service) Describe(chan<- *prometheus.Desc) {}

// Collect gives this replica's counts, and the backlog that all replicas share.
func (s *Service) Collect(out chan<- prometheus.Metric) {
	s.ended.Collect(out)
	var waiting float64
	if s.DB.View(context.Background(), func(tx *store.Tx) { tx.Query("SELECT COUNT(*) FROM object_jobs").Scan(&waiting) }) == nil {
		out <- prometheus.MustNewConstMetric(backlog, prometheus.GaugeValue, waiting)
	}
}
