// Package sources has source workers make SBOM snapshots of commits, once for each idempotency key, and keeps the snapshots.
package sources

import (
	"context"
	"time"

	"github.com/lazaret-sandbox/lazaret/api/internal/apps"
	"github.com/lazaret-sandbox/lazaret/api/internal/blobs"
	"github.com/lazaret-sandbox/lazaret/api/internal/checkers"
	"github.com/lazaret-sandbox/lazaret/api/internal/inventory"
	"github.com/lazaret-sandbox/lazaret/api/internal/jobs"
	"github.com/lazaret-sandbox/lazaret/api/internal/server"
	"github.com/lazaret-sandbox/lazaret/api/internal/store"
	"github.com/prometheus/client_golang/prometheus"
)

// Settings must be the same on every replica.
type Settings struct {
	// Organisation is the organisation on the forge whose repositories can be ingested.
	Organisation string
	// Retention is how long a snapshot is kept, or 0 for ever.
	Retention time.Duration
}

// A Service handles the calls and the jobs of source scans. It is safe for concurrent use.
type Service struct {
	Settings
	// Ingests counts the finished ingests, by outcome.
	Ingests *prometheus.CounterVec

	db       *store.DB
	engine   *jobs.Engine
	checkers *checkers.Service
	// places allows one snapshot in memory for each app, and one for all workers, since a snapshot can be several times
	// the size of a file.
	places server.Places
	spool  blobs.Spool
}

// New returns a Service, and registers the source role's job, which waits for a worker without a time limit.
func New(engine *jobs.Engine, staff *checkers.Service, spool blobs.Spool, settings Settings) *Service {
	s := &Service{Settings: settings, db: engine.DB, engine: engine, checkers: staff, spool: spool, Ingests: server.NewCounter("ingests", "Source scans that ended.", "outcome")}
	giveUp := func(tx *store.Tx, job *jobs.Job, cause jobs.Cause) {
		if cause == jobs.GivenBack {
			cause = jobs.Cause(inventory.WorkerFailed)
		}
		s.finish(tx, job.ID, inventory.Code(cause))
	}
	staff.Employ(jobs.Source, jobs.Rules{GiveUp: giveUp}, func(tx *store.Tx, job *jobs.Job) checkers.Task {
		reference := store.Value[ingest](tx, "SELECT source_ref FROM ingests WHERE id = $1", job.ID).SourceRef.V
		return checkers.Task{Source: &checkers.Commit{Repository: reference.Repository, Revision: reference.Revision}}
	})
	return s
}

// Routes are the calls for apps.
func (s *Service) Routes() []server.Route {
	token, ready, taking := server.Token(apps.Sources), s.checkers.Ready, server.Taking
	return []server.Route{
		server.On("GET /sbom/catch-up", token, ready, taking("limit"), s.catchUp),
		server.On("PUT /sbom/{slug}", token, ready, checkSlug, taking(), s.putRepository),
		server.On("POST /sbom/{slug}/ingest", token, ready, checkSlug, taking(), s.ingest),
		server.On("GET /sbom/{slug}/snapshots", token, ready, checkSlug, taking("limit", "after"), s.snapshots),
		server.On("GET /sbom/{slug}/snapshots/{id}", token, ready, checkSlug, taking(), s.serveSnapshot("application/json", asJSON)),
		server.On("GET /sbom/{slug}/snapshots/{id}/cyclonedx", token, ready, checkSlug, taking(), s.serveSnapshot("application/vnd.cyclonedx+json", asCycloneDX)),
	}
}

// CheckingRoutes returns the call with which source workers report.
func (s *Service) CheckingRoutes() []server.Route {
	return []server.Route{server.On("POST /checking/v1/jobs/{id}/snapshot", s.checkers.As(jobs.Source), s.takeSnapshot, server.NoContent)}
}

func slugOf(c *server.Call) string { return c.R.PathValue("slug") }

func checkSlug(c *server.Call) error {
	if !inventory.IsName(slugOf(c)) {
		return server.Invalid("The slug must be 1 to 100 letters, digits, dots, hyphens or underscores.")
	}
	return nil
}

// Purge deletes the snapshots that have been kept long enough, one at a time. Their receipts stay.
func (s *Service) Purge(ctx context.Context) (err error) {
	for more := s.Retention > 0; more && err == nil && ctx.Err() == nil; {
		err = s.db.Update(ctx, func(tx *store.Tx) error {
			off, _ := s.checkers.Switch(tx)
			id := store.Value[string](tx, "SELECT id FROM ingests WHERE snapshot_at <= $1 LIMIT 1 FOR UPDATE SKIP LOCKED", tx.Now.Add(-s.Retention))
			if more = id != "" && !off; more {
				tx.Exec("DELETE FROM snapshots WHERE id = $1", id)
				tx.Exec("UPDATE ingests SET snapshot_at = NULL WHERE id = $1", id)
			}
			return nil
		})
		if more && err == nil {
			err = s.db.Scrub(ctx)
		}
	}
	return err
}
