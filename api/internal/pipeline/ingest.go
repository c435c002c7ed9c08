package pipeline

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/lazaret-sandbox/lazaret/api/internal/sbom"
	"github.com/lazaret-sandbox/lazaret/api/internal/store"
)

// maxWaitingIngests is for one app.
const maxWaitingIngests = 100

// An Operation is a request to ingest. Its key makes it happen once.
type Operation struct {
	App, Slug, Key string
	// Reference is source_ref as it was sent, and may be missing.
	Reference json.RawMessage
}

// ID is also that of its snapshot. Logs have it in place of the key.
func (o Operation) ID() string { return store.Digest("ingest", o.App, o.Key)[:32] }

// A Receipt is an operation's final answer.
type Receipt struct {
	Outcome    sbom.Outcome `json:"outcome"`
	Code       sbom.Code    `json:"code,omitempty"`
	Message    string       `json:"message"`
	SnapshotID string       `json:"snapshot_id,omitempty"`
}

// Ingest begins an operation unless its key is known, and waits for its receipt.
// A known key is answered whatever is switched off.
func (p *Pipeline) Ingest(ctx context.Context, operation Operation, wait time.Duration) (receipt Receipt, err error) {
	id := operation.ID()
	if err := p.update(ctx, func(s step) error { return s.beginIngest(operation) }); err != nil {
		return receipt, err
	}
	err = p.db.Hold(ctx, store.Topic(id), wait, time.Second, func() (bool, error) {
		err := p.view(ctx, func(s step) error {
			if s.Query("SELECT outcome, code FROM ingests WHERE id = $1", id).Scan(&receipt.Outcome, &receipt.Code); receipt.Outcome != "" {
				return nil
			}
			return s.sourceWorker(heartbeatLife) // One that has exited after an abnormal job is on its way back.
		})
		return receipt.Outcome != "", err
	})
	if err == nil && receipt.Outcome == "" {
		return receipt, StillScanning
	}
	if receipt.Message = sbom.Message(receipt.Code); receipt.Outcome.HasSnapshot() {
		receipt.SnapshotID = id
	}
	return receipt, err
}

// sourceWorker gives nil if one has a live session, or was heard from within grace.
// A heartbeat alone would not do, since a scan can outlast one.
func (s step) sourceWorker(grace time.Duration) error {
	switch {
	case s.Off || len(s.Roles[Source].Secrets) == 0:
		return SourcesOff
	case s.now.Sub(s.lastPoll(Source)) < grace,
		s.Query("SELECT 1 FROM sessions WHERE role = $1 AND renewed_at >= $2 LIMIT 1", Source, s.now.Add(-s.SessionLife)).Scan(new(int)):
		return nil
	}
	return NoSourceWorker
}

func (s step) beginIngest(o Operation) error {
	request, earlier := store.Digest(o.Slug, sbom.Canonical(o.Reference)), ""
	if s.Query("SELECT request FROM ingests WHERE id = $1", o.ID()).Scan(&earlier) {
		if earlier != request {
			return KeyReused
		}
		return nil
	}
	if err := s.sourceWorker(0); err != nil {
		return err
	}
	var waiting int
	if s.Query("SELECT COUNT(*) FROM ingests WHERE outcome = '' AND app = $1", o.App).Scan(&waiting); waiting >= maxWaitingIngests {
		return QueueFull
	}
	reference, fault := sbom.ParseReference(o.Reference, s.Organisation, o.Slug)
	s.Exec(`INSERT INTO ingests (id, seq, app, slug, operation_id, request, source_ref)
		VALUES ($1, (SELECT COALESCE(MAX(seq), 0) + 1 FROM ingests), $2, $3, $4, $5, $6)`, o.ID(), o.App, o.Slug, o.Key, request, toJSON(s, &reference))
	if fault != nil {
		s.finishIngest(&ingest{id: o.ID(), app: o.App, slug: o.Slug}, fault.Code)
	} else {
		s.Announce(jobsTopic)
	}
	return nil
}

// finishIngest writes the receipt. A snapshot is written in the same step.
func (s step) finishIngest(i *ingest, code sbom.Code) {
	outcome := code.Outcome()
	if !s.Exec("UPDATE ingests SET outcome = $1, code = $2, attempts = $3, lease_id = '', lease_session = '' WHERE id = $4 AND outcome = ''",
		outcome, code, i.attempts, i.id) {
		s.Fail(fmt.Errorf("the ingest %s has already ended", i.id))
	}
	s.Exec(`INSERT INTO repositories (app, slug, listed, last_attempt_at) VALUES ($1, $2, FALSE, $3)
		ON CONFLICT (app, slug) DO UPDATE SET last_attempt_at = $3`, i.app, i.slug, s.now)
	if outcome == sbom.Ingested {
		s.Exec("UPDATE repositories SET last_success_at = $1 WHERE app = $2 AND slug = $3", s.now, i.app, i.slug)
	}
	s.Announce(store.Topic(i.id))
	s.OnCommit(func() {
		s.metrics.ingests.WithLabelValues(string(outcome)).Inc()
		s.log.Info("ingest", "app", i.app, "job", i.id, "slug", i.slug, "repository", i.reference.Repository, "revision", i.reference.Revision,
			"outcome", outcome, "code", code)
	})
}
