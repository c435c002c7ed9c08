package checkers

import (
	"net/http"

	"github.com/lazaret-sandbox/lazaret/api/internal/jobs"
	"github.com/lazaret-sandbox/lazaret/api/internal/server"
	"github.com/lazaret-sandbox/lazaret/api/internal/store"
)

const leaving = "UPDATE sessions SET leaving = TRUE WHERE token_hash = $1"

// ErrStaleLease refuses a call whose lease is not current. The call changes nothing.
var ErrStaleLease = server.NewProblem(http.StatusConflict, "stale_lease", "That is not this session's current lease.")

// Report locks and returns the job that a report is about, if leaseID is the session's current lease. For a replayed
// report, recognised by its fingerprint, it returns no job and no error. attempt is nil for a kind of report that has
// no attempt number.
func (s *Service) Report(tx *store.Tx, c *server.Call, leaseID string, attempt *int, fingerprint string) (*jobs.Job, error) {
	job := s.engine.Lock(tx, c.Job)
	if job.IsHeld(c.Session.ID, leaseID, tx.Now) && (attempt == nil || *attempt == job.Attempts+1) &&
		tx.Changes(`INSERT INTO receipts (fingerprint, taken_at) SELECT $1, $2 FROM sessions WHERE token_hash = $3 AND renewed_at >= $4`,
			fingerprint, tx.Now, c.Session.ID, tx.Now.Add(-s.SessionLife)) {
		return job, nil
	} else if tx.Has("receipts WHERE fingerprint = $1", fingerprint) {
		return nil, nil
	}
	return nil, ErrStaleLease
}

// Abnormal records an attempt that ended abnormally, after which the checker exits. It also records the strikes.
func (s *Service) Abnormal(tx *store.Tx, job *jobs.Job, cause jobs.Cause) {
	tx.Exec(leaving, job.Holder)
	tx.OnCommit(s.metrics.abnormal.WithLabelValues(string(cause)).Inc)
	s.engine.Fail(tx, job, cause, 0)
	s.engine.Blame(tx, job)
}

// Holding returns the call's job, if leaseID is the session's current lease on it.
func (s *Service) Holding(tx *store.Tx, c *server.Call, leaseID string) (*jobs.Job, error) {
	if job := store.Value[*jobs.Job](tx, "SELECT * FROM jobs WHERE id = $1", c.Job); job.IsHeld(c.Session.ID, leaseID, tx.Now) {
		return job, nil
	}
	s.metrics.misuse.WithLabelValues(c.Session.Role, bytesWithoutLease).Inc()
	return nil, ErrStaleLease
}

// giveBack ends the lease of a checker whose host cannot do the job. That counts as no attempt and no strike. A job
// can be given back as many times as the role can have checkers. Beyond that the job may be the cause, or a checker
// may be lying.
func (s *Service) giveBack(c *server.Call) error {
	var request struct {
		LeaseID string `json:"leaseId"`
	}
	if _, err := server.ReadJSON(c, &request); err != nil {
		return err
	} else if !LeaseIDSyntax.MatchString(request.LeaseID) {
		return ErrLeaseID
	}
	return s.db.Update(c.Ctx, func(tx *store.Tx) error {
		job := s.engine.Lock(tx, c.Job)
		if !job.IsHeld(c.Session.ID, request.LeaseID, tx.Now) {
			return ErrStaleLease
		}
		tx.Exec(leaving, job.Holder)
		if job.GiveBacks++; job.GiveBacks > s.Roles[job.Kind].capacity() {
			s.engine.GiveUp(tx, job, jobs.GivenBack)
		} else {
			s.engine.Offer(tx, job, job.Kind)
		}
		tx.OnCommit(func() {
			s.metrics.givenBack.WithLabelValues(c.Session.Role).Inc()
			s.engine.Log.Warn("a checker gave a job back", "role", job.Kind, "checker", c.Session.CheckerID, "job", job.ID, "times", job.GiveBacks)
		})
		return nil
	})
}
