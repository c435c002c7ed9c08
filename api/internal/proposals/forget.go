package proposals

import (
	"context"

	"github.com/lazaret-sandbox/lazaret/api/internal/blobs"
	"github.com/lazaret-sandbox/lazaret/api/internal/jobs"
	"github.com/lazaret-sandbox/lazaret/api/internal/server"
	"github.com/lazaret-sandbox/lazaret/api/internal/store"
	"github.com/lazaret-sandbox/lazaret/api/internal/verdict"
)

// Erase removes everything of a proposal except its id. It is idempotent.
func (s *Service) Erase(c *server.Call) error {
	var discards []*jobs.Job
	err := s.db.Update(c.Ctx, func(tx *store.Tx) error {
		p, err := s.lock(tx, c.App, c.Job)
		if err != nil && tx.Has("erasures WHERE id = $1 AND app = $2", c.Job, c.App) {
			return nil
		} else if err != nil {
			return err
		}
		if job := s.engine.Lock(tx, p.ID); job != nil {
			s.engine.Remove(tx, job)
		}
		unpublish(tx, p)
		tx.Exec("INSERT INTO erasures (id, app, seq) SELECT id, app, seq FROM proposals WHERE id = $1", p.ID)
		tx.Exec("DELETE FROM scans WHERE proposal_id = $1", p.ID)
		tx.Exec("DELETE FROM proposals WHERE id = $1", p.ID)
		if p.CallbackPath != "" {
			s.outbox.Withdraw(tx, p.App, `"proposal":{"id":"`+p.ID+`"`)
		}
		tx.Announce(store.Topic(p.ID))
		// The erasure comes last, since it also wipes what the pictures have left in the database's pages.
		c.SHA256, discards = p.SHA256, append(s.discard(tx, p.Album.Blob), s.blobs.Discard(tx, p.Blob, jobs.Erase))
		return nil
	})
	if err == nil {
		s.blobs.Finish(c.Ctx, discards...)
	}
	return err
}

// unpublish makes the subject's approvals go on as if this proposal had never been approved. The subject must be locked.
func unpublish(tx *store.Tx, p Proposal) {
	tx.Exec("UPDATE approvals SET proposal_id = $1 WHERE proposal_id = $2 AND $1 IN (SELECT id FROM proposals WHERE id = $1)", p.Replaces, p.ID)
	tx.Exec("DELETE FROM approvals WHERE proposal_id = $1", p.ID)
	tx.Exec("UPDATE proposals SET replaces = $1 WHERE app = $2 AND subject = $3 AND replaces = $4", p.Replaces, p.App, p.Subject, p.ID)
}

// dropBytes detaches a proposal's file and pictures, and returns the jobs that delete them.
func (s *Service) dropBytes(tx *store.Tx, id string) []*jobs.Job {
	held := store.Value[row](tx, "SELECT blob, pictures AS stored_album FROM proposals WHERE id = $1", id)
	tx.Exec("UPDATE proposals SET blob = '', pictures = '', purge_at = NULL WHERE id = $1", id)
	return s.discard(tx, held.Blob, held.StoredAlbum.V.Blob)
}

func (s *Service) discard(tx *store.Tx, unwanted ...blobs.ID) (discards []*jobs.Job) {
	for _, blob := range unwanted {
		if blob != "" {
			discards = append(discards, s.blobs.Discard(tx, blob, jobs.Discard))
		}
	}
	return discards
}

// Purge deletes the bytes that have been kept long enough, one file at a time.
func (s *Service) Purge(ctx context.Context) (err error) {
	for more := true; more && err == nil && ctx.Err() == nil; {
		var discards []*jobs.Job
		err = s.db.Update(ctx, func(tx *store.Tx) error {
			id := s.nextToPurge(tx)
			if more = id != ""; more {
				discards = s.dropBytes(tx, id)
			}
			return nil
		})
		if err == nil {
			s.blobs.Finish(ctx, discards...)
		}
	}
	return err
}

// nextToPurge returns the id of a proposal whose bytes are due for deletion, or "". If the proposal is undecided, it
// blocks it. Nobody can decide while checking is off, so that time does not count.
func (s *Service) nextToPurge(tx *store.Tx) (id string) {
	off, onSince := s.checkers.Switch(tx)
	if off {
		return ""
	}
	id = store.Value[string](tx, "SELECT id FROM proposals WHERE purge_at <= $1 ORDER BY purge_at LIMIT 1 FOR UPDATE SKIP LOCKED", tx.Now)
	if cutoff := tx.Now.Add(-s.UndecidedRetention); id == "" && s.UndecidedRetention > 0 && onSince <= cutoff {
		if id = store.Value[string](tx, "SELECT id FROM proposals WHERE state = 'checked' AND updated_at <= $1 LIMIT 1 FOR UPDATE SKIP LOCKED", cutoff); id != "" {
			s.setState(tx, id, verdict.Blocked, verdict.NotReviewed)
		}
	}
	return id
}
