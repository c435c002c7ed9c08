package sources

import (
	"encoding/json"
	"net/http"
	"time"

	"github.com/lazaret-sandbox/lazaret/api/internal/inventory"
	"github.com/lazaret-sandbox/lazaret/api/internal/jobs"
	"github.com/lazaret-sandbox/lazaret/api/internal/server"
	"github.com/lazaret-sandbox/lazaret/api/internal/store"
)

const (
	// ingestWait is how long a call waits, which covers two attempts. After that the scan goes on, and repeating the call finds it.
	ingestWait = 10 * time.Minute
	// maxWaiting is how many ingests one app can have queued.
	maxWaiting = 100
)

// Why an ingest has no answer yet.
var (
	errOff           = server.NewProblem(http.StatusServiceUnavailable, "sources_off", "Source scans are switched off.")
	errNoWorker      = server.NewProblem(http.StatusServiceUnavailable, "no_source_worker", "No source worker is alive. Try again with the same key.")
	errStillScanning = server.NewProblem(http.StatusServiceUnavailable, "still_scanning", "The scan has not ended yet. Ask again with the same key.")
)

// An ingest is part of a row of the ingests table.
type ingest struct {
	App, Slug, OperationID string
	SourceRef              store.JSON[inventory.Reference]
}

// A receipt is an ingest's final answer.
type receipt struct {
	Outcome    inventory.Outcome `json:"outcome"`
	Code       inventory.Code    `json:"code,omitempty"`
	Message    string            `json:"message"`
	SnapshotID string            `json:"snapshot_id,omitempty"`
}

// ingest starts a scan, unless the idempotency key is known, and waits for the receipt. A known key is answered even
// if source scans are off.
func (s *Service) ingest(c *server.Call) error {
	query := c.Query()
	key := query.Header("Idempotency-Key")
	for _, id := range c.R.Header.Values("X-Activity-Core-Operation-ID") {
		query.Check(id == key, "X-Activity-Core-Operation-ID must equal Idempotency-Key.")
	}
	// The id is also that of the snapshot. Logs have it in place of the key.
	if c.Job = store.Digest("ingest", c.App, key)[:32]; query.Err != nil {
		return query.Err
	}
	reference, err := readReference(c)
	if err == nil {
		err = s.db.Update(c.Ctx, func(tx *store.Tx) error { return s.begin(tx, c, key, reference) })
	}
	if err != nil {
		return err
	}
	_ = http.NewResponseController(c.W).SetWriteDeadline(time.Now().Add(ingestWait + server.HandlerTime)) // Only a test's writer has no deadline.
	var answer receipt
	err = s.db.Hold(c.Ctx, store.Topic(c.Job), ingestWait, time.Second, func() (bool, error) {
		err := s.db.Read(c.Ctx, func(tx *store.Tx) error {
			if answer = store.Value[receipt](tx, "SELECT outcome, code FROM ingests WHERE id = $1", c.Job); answer.Outcome != "" {
				return nil
			}
			return s.hasWorker(tx, s.checkers.HasHeartbeat(tx, jobs.Source)) // A worker that exited after an abnormal job is restarting.
		})
		return answer.Outcome != "", err
	})
	if err == nil && answer.Outcome == "" {
		return errStillScanning
	}
	if answer.Message = inventory.Message(answer.Code); answer.Outcome.HasSnapshot() {
		answer.SnapshotID = c.Job
	}
	return server.WriteJSON(c, http.StatusOK, answer, err)
}

// hasWorker returns nil if a source worker has a live session, or is expected back. Heartbeats alone would not do,
// since a scan can take longer than a heartbeat lasts.
func (s *Service) hasWorker(tx *store.Tx, isExpected bool) error {
	switch {
	case s.checkers.Off || !s.checkers.Has(jobs.Source):
		return errOff
	case isExpected || len(s.checkers.LiveSessions(tx, jobs.Source)) > 0:
		return nil
	}
	return errNoWorker
}

func (s *Service) begin(tx *store.Tx, c *server.Call, key string, sent json.RawMessage) error {
	tx.Lock("ingests")
	request := store.Digest(slugOf(c), inventory.Canonical(sent))
	if earlier, known := store.One[string](tx, "SELECT request FROM ingests WHERE id = $1", c.Job); known && earlier != request {
		return server.ErrKeyReused
	} else if known {
		return nil
	} else if err := s.hasWorker(tx, false); err != nil {
		return err
	} else if s.engine.Queued(tx, jobs.Source, c.App) >= maxWaiting {
		return server.ErrQueueFull
	}
	reference, fault := inventory.ParseReference(sent, s.Organisation, slugOf(c))
	tx.Exec(`INSERT INTO ingests (id, seq, app, slug, operation_id, request, source_ref)
		VALUES ($1, (SELECT COALESCE(MAX(seq), 0) + 1 FROM ingests), $2, $3, $4, $5, $6)`,
		c.Job, c.App, slugOf(c), key, request, store.JSON[inventory.Reference]{V: reference})
	if fault != nil {
		s.finish(tx, c.Job, fault.Code)
	} else {
		s.engine.Add(tx, &jobs.Job{ID: c.Job, Kind: jobs.Source, App: c.App}, 0)
	}
	return nil
}

// finish writes the receipt.
func (s *Service) finish(tx *store.Tx, id string, code inventory.Code) ingest {
	outcome := code.Outcome()
	i := store.Value[ingest](tx, "UPDATE ingests SET outcome = $1, code = $2 WHERE id = $3 RETURNING app, slug, operation_id, source_ref", outcome, code, id)
	tx.Exec(`INSERT INTO repositories (app, slug, listed, last_attempt_at) VALUES ($1, $2, FALSE, $3)
		ON CONFLICT (app, slug) DO UPDATE SET last_attempt_at = $3`, i.App, i.Slug, tx.Now)
	if outcome == inventory.Ingested {
		tx.Exec("UPDATE repositories SET last_success_at = $1 WHERE app = $2 AND slug = $3", tx.Now, i.App, i.Slug)
	}
	tx.Announce(store.Topic(id))
	tx.OnCommit(func() {
		s.Ingests.WithLabelValues(string(outcome)).Inc()
		s.engine.Log.Info("ingest", "app", i.App, "job", id, "slug", i.Slug, "repository", i.SourceRef.V.Repository, "revision", i.SourceRef.V.Revision,
			"outcome", outcome, "code", code)
	})
	return i
}
