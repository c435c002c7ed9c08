package proposals

import (
	"cmp"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/lazaret-sandbox/lazaret/api/internal/blobs"
	"github.com/lazaret-sandbox/lazaret/api/internal/checkers"
	"github.com/lazaret-sandbox/lazaret/api/internal/jobs"
	"github.com/lazaret-sandbox/lazaret/api/internal/server"
	"github.com/lazaret-sandbox/lazaret/api/internal/store"
	"github.com/lazaret-sandbox/lazaret/api/internal/verdict"
)

// An Original is all that is kept of a file that a disarmed copy has replaced.
type Original struct {
	SHA256 string        `json:"sha256"`
	Size   int           `json:"size"`
	Scan   *verdict.Scan `json:"scan"`
	verdict.Changes
}

// An announcedCopy is what a result says of the copy that follows it.
type announcedCopy struct {
	SHA256 string `json:"sha256"`
	Size   int64  `json:"size"`
	verdict.Changes
}

// sentDigest returns the SHA-256 of the file that the app sent, even if a copy has replaced it.
func (p Proposal) sentDigest() string {
	if p.Original != nil {
		return p.Original.SHA256
	}
	return p.SHA256
}

// wantsCopy reports whether the result's copy can replace the proposal's file. A copy is never disarmed again.
func (p Proposal) wantsCopy(r *result) bool {
	return r.Copy != nil && p.Original == nil && p.Policy.TakesCopy(p.decide(r.facts)) &&
		r.Copy.Understood(p.Policy.MaxPages) && r.Copy.Size <= int64(p.Policy.MaxBytes) && r.Copy.SHA256 != p.SHA256
}

// takeCopy stores the copy that follows a result. If that fails it blocks the proposal, since otherwise the leases
// would expire and count as strikes against the file.
func (s *Service) takeCopy(c *server.Call, r *result, proposal Proposal) error {
	now := store.At(s.db.Now())
	leaseLeft := min(proposal.ExpiresAt, now.Add(blobs.PutTime)).Sub(now)
	if leaseLeft <= 0 {
		return checkers.ErrStaleLease
	}
	err := s.storeCopy(c, r, leaseLeft*3/4) // A write that hangs must leave time to block the proposal.
	if err == nil || server.AsProblem(err).Status < http.StatusInternalServerError {
		return err
	}
	s.engine.Log.Error("a copy was not stored or not scanned", "job", c.Job, "error", err)
	return s.db.Update(c.Ctx, func(tx *store.Tx) error {
		// If the copy was stored after all, this is a replay, and another pass scans the copy.
		job, err := s.checkers.Report(tx, c, r.LeaseID, &r.Attempt, r.fingerprint)
		if job != nil {
			s.finish(tx, job, verdict.Blocked, verdict.NotStored)
		}
		return err
	})
}

// storeCopy puts a copy into quarantine in the original's place, where it is checked like an upload. The original's
// bytes are deleted, so that no call can ever serve them.
func (s *Service) storeCopy(c *server.Call, r *result, patience time.Duration) error {
	release, err := s.takeCheckersPlace(c)
	if err != nil {
		return err
	}
	defer release()
	file, err := s.blobs.Receive(io.LimitReader(r.attached, r.Copy.Size+1))
	if errors.Is(err, blobs.ErrSpool) {
		return err
	} else if err != nil {
		return server.ErrIncomplete
	}
	defer file.Close()
	if file.Size != r.Copy.Size || file.SHA256 != r.Copy.SHA256 {
		return server.Invalid("The bytes after the result must have copy.size and copy.sha256.")
	}
	var unwanted []*jobs.Job
	err = s.quarantine(c.Ctx, file, patience, func(tx *store.Tx, blob blobs.ID) (*jobs.Job, error) {
		job, err := s.checkers.Report(tx, c, r.LeaseID, &r.Attempt, r.fingerprint)
		if job == nil {
			return nil, cmp.Or(err, errExists)
		}
		sent, err := s.find(tx, job.App, job.ID)
		if err != nil || !sent.wantsCopy(r) {
			return nil, cmp.Or(err, errors.New("the proposal changed during its lease"))
		}
		original := Original{sent.SHA256, sent.Size, sent.Scan, r.Copy.Changes}
		original.ChangedPages = append([]int{}, original.ChangedPages...)
		discards := s.dropBytes(tx, job.ID)
		tx.OnCommit(func() {
			unwanted = discards
			s.metrics.copies.Inc()
			s.engine.Log.Info("disarmed", "app", job.App, "job", job.ID, "original", original.SHA256, "sha256", file.SHA256)
		})
		tx.Exec("DELETE FROM scans WHERE proposal_id = $1", job.ID)
		tx.Exec("UPDATE proposals SET sha256 = $1, size = $2, blob = $3, original = $4, facts = '', updated_at = $5 WHERE id = $6",
			file.SHA256, file.Size, blob, store.JSON[Original]{V: original}, tx.Now, job.ID)
		tx.Announce(s.engine.Topic(jobs.Inspect, "")) // The proposer's next file may be waiting for this lease.
		return job, nil
	})
	if s.blobs.Finish(c.Ctx, unwanted...); errors.Is(err, errExists) { // It is a replay.
		return nil
	}
	return err
}
