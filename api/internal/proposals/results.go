package proposals

import (
	"context"
	"net/http"

	"github.com/lazaret-sandbox/lazaret/api/internal/blobs"
	"github.com/lazaret-sandbox/lazaret/api/internal/jobs"
	"github.com/lazaret-sandbox/lazaret/api/internal/server"
	"github.com/lazaret-sandbox/lazaret/api/internal/store"
	"github.com/lazaret-sandbox/lazaret/api/internal/verdict"
)

func (s *Service) openLeased(ctx context.Context, job *jobs.Job) (*blobs.Reader, error) {
	blob, err := store.Ask(ctx, s.db, func(tx *store.Tx) blobs.ID {
		return store.Value[blobs.ID](tx, "SELECT blob FROM proposals WHERE id = $1", job.ID)
	})
	if err != nil {
		return nil, err
	}
	return s.blobs.Open(ctx, blob, job.SHA256)
}

func (s *Service) leasedBytes(c *server.Call) error {
	var job *jobs.Job
	err := s.db.Read(c.Ctx, func(tx *store.Tx) (err error) {
		job, err = s.checkers.Holding(tx, c, c.R.URL.Query().Get("leaseId"))
		return err
	})
	if err != nil {
		return err
	}
	file, err := s.openLeased(c.Ctx, job)
	if err != nil {
		return err
	}
	file.ReadAhead() // Checkers are few, and quick.
	return c.WritePDF(file, job.SHA256, http.Header{})
}

// reportedOn returns the proposal that a checker's call is about or, if there is none, an empty one with the server's
// limits. It does not decide whether the report is accepted: [checkers.Service.Report] does.
func (s *Service) reportedOn(c *server.Call) (Proposal, error) {
	return store.Ask(c.Ctx, s.db, func(tx *store.Tx) Proposal {
		return append(s.query(tx, "WHERE id = $1", c.Job), Proposal{Policy: s.withLimits(verdict.Policy{})})[0]
	})
}

// takeCheckersPlace bounds what one checker can have in this replica's spool and memory.
func (s *Service) takeCheckersPlace(c *server.Call) (release func(), err error) {
	return s.transit.Take(c.Ctx, "checker "+c.Session.CheckerID, 2)
}

// takeResult handles an inspect checker's result. It stores the pictures or the copy that follow only if they are wanted.
func (s *Service) takeResult(c *server.Call) error {
	r, err := readResult(c)
	if err != nil {
		return err
	}
	defer r.skipAttached()
	c.SHA256 = r.SHA256
	proposal, err := s.reportedOn(c)
	if err != nil {
		return err
	} else if proposal.State == verdict.Checking && proposal.wantsCopy(r) {
		return s.takeCopy(c, r, proposal)
	}
	if err := s.db.Update(c.Ctx, func(tx *store.Tx) error { return s.judge(tx, c, r, proposal) }); err != nil || len(r.Pictures) == 0 {
		return err
	}
	return s.takePictures(c, r)
}

// judge applies a result. A result with a stale lease changes nothing, an abnormal one counts as a failed attempt, and
// any other leads to the verdict. judge reads the proposal again once the job is locked.
func (s *Service) judge(tx *store.Tx, c *server.Call, r *result, proposal Proposal) error {
	if proposal.Policy.AutoApprove { // A subject is locked before its jobs.
		tx.Lock("subject", proposal.App, proposal.Subject)
	}
	job, err := s.checkers.Report(tx, c, r.LeaseID, &r.Attempt, r.fingerprint)
	if job == nil {
		return err
	}
	if proposal, err = s.find(tx, job.App, job.ID); err != nil {
		return err
	}
	facts := r.facts
	if facts.Pages > proposal.Policy.MaxPages {
		facts.MaxPages = proposal.Policy.MaxPages
	}
	state, code := proposal.decide(facts)
	if state == verdict.Checked {
		s.expectPictures(tx, job.ID, r)
	}
	switch tx.Exec("UPDATE proposals SET facts = $1 WHERE id = $2", store.JSON[verdict.Facts]{V: facts}, job.ID); {
	case facts.Abnormal():
		s.checkers.Abnormal(tx, job, jobs.Cause(facts.FailureCode))
	case state == verdict.Checked && proposal.Policy.AutoApprove:
		publishUnreviewed(tx, proposal)
		s.finish(tx, job, verdict.Approved, "")
	default:
		s.finish(tx, job, state, code)
	}
	return nil
}
