package proposals

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/lazaret-sandbox/lazaret/api/internal/blobs"
	"github.com/lazaret-sandbox/lazaret/api/internal/jobs"
	"github.com/lazaret-sandbox/lazaret/api/internal/store"
	"github.com/lazaret-sandbox/lazaret/api/internal/verdict"
)

const scanAgainAfter = 2 * time.Second

func (s *Service) scannerIsReady(ctx context.Context, _ string) (bool, error) {
	return s.scanner.Ready(ctx) == nil, nil // The scanner has logged the cause, and the proposals can wait.
}

// scanStored resumes a scan that was postponed, or whose replica died. It spools the file first, so that a slow
// database or bucket never looks like a fault of clamd.
func (s *Service) scanStored(ctx context.Context, job *jobs.Job) error {
	stored, err := s.openLeased(ctx, job)
	var file *blobs.Spooled
	if err == nil {
		file, err = s.blobs.Receive(stored)
		err = errors.Join(err, stored.Close())
	}
	if errors.Is(err, blobs.ErrDamaged) {
		return s.engine.Settle(ctx, job, func(tx *store.Tx, job *jobs.Job) { s.finish(tx, job, verdict.Blocked, verdict.NotScanned) })
	} else if err != nil {
		return err
	}
	defer file.Close()
	return s.scan(ctx, job, file.Reader())
}

// scan has clamd scan a file, and records the outcome. It is the only way for a file to get from quarantine to a parser.
func (s *Service) scan(ctx context.Context, leased *jobs.Job, content io.ReadSeeker) error {
	scan := s.scanner.Scan(ctx, content)
	if scan.Postponed { // A reload, or other people's slow files, must not block this one.
		return s.engine.Settle(ctx, leased, func(tx *store.Tx, job *jobs.Job) { s.engine.Postpone(tx, job, scanAgainAfter) })
	}
	s.metrics.scans.WithLabelValues(string(scan.Outcome)).Inc()
	var unwanted []*jobs.Job
	err := s.db.Update(ctx, func(tx *store.Tx) error {
		state, code := scan.Decide()
		if state == verdict.Failed {
			s.withdraw(tx, leased, scan.Scan)
		}
		// The job may have ended meanwhile, or another scan may have come first. A finding counts all the same.
		job, id := s.engine.Lock(tx, leased.ID), leased.ID
		before, exists := store.One[Proposal](tx, "SELECT code, sha256 FROM proposals WHERE id = $1 FOR UPDATE", id)
		// A late scan of an original must not pass for that of its disarmed copy.
		if !exists || (before.SHA256 != leased.SHA256 && state != verdict.Failed) {
			return nil
		}
		tx.Exec(`INSERT INTO scans (proposal_id, outcome, threat, engine, signature_version, signature_date, scanned_at)
			VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT (proposal_id) DO UPDATE SET outcome = $2, threat = $3 WHERE $8`,
			id, scan.Outcome, scan.Threat, scan.Engine, scan.SignatureVersion, store.At(scan.SignatureDate), store.At(scan.ScannedAt), state == verdict.Failed)
		switch {
		case state == verdict.Failed && job == nil && before.Code != code:
			s.setState(tx, id, state, code)
		case job == nil || (job.Kind != jobs.Scan && state != verdict.Failed):
		case state == verdict.Checking:
			s.engine.Offer(tx, job, jobs.Inspect)
		default:
			s.finish(tx, job, state, code)
		}
		if state == verdict.Failed {
			unwanted = s.dropBytes(tx, id)
		}
		if scan.Stalled && job != nil {
			s.engine.Blame(tx, job)
		}
		return nil
	})
	if err == nil {
		s.blobs.Finish(ctx, unwanted...)
	}
	return err
}

// withdraw undoes what happened to a proposal while the scan that now fails it was still running: its approval, and
// the record that the original of its disarmed copy was clean.
func (s *Service) withdraw(tx *store.Tx, leased *jobs.Job, scan verdict.Scan) {
	proposal, err := s.lock(tx, leased.App, leased.ID)
	if err != nil {
		return // It has been erased, or the transaction has failed.
	}
	if proposal.State == verdict.Approved {
		unpublish(tx, proposal)
	}
	if original := proposal.Original; original != nil && original.SHA256 == leased.SHA256 {
		original.Scan = &scan
		tx.Exec("UPDATE proposals SET original = $1 WHERE id = $2", store.JSON[Original]{V: *original}, proposal.ID)
	}
}
