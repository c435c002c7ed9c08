package pipeline

import (
	"context"
	"slices"

	"github.com/lazaret-sandbox/lazaret/api/internal/store"
	"github.com/lazaret-sandbox/lazaret/api/internal/verdict"
)

const (
	// scanning is the stage between the bytes' arrival and Inspect. No checker has that role.
	scanning Role = "scan"

	// jobsTopic is announced when a job may have become ready to lease.
	jobsTopic store.Topic = "jobs"
)

// A job is a proposal that is checking.
type job struct {
	id, app, proposer, sha256, url string
	size                           int
	stage                          Role
	createdAt, offeredAt, rescanAt store.Time
	attempt
}

// jobs gives them all, oldest first. Admission keeps them few.
func (s step) jobs() (jobs []*job) {
	var j job
	s.Query(`SELECT id, app, proposer, sha256, url, size, stage, created_at, offered_at, rescan_at, `+attemptColumns+`
		FROM proposals WHERE state = 'checking' ORDER BY seq`).
		Each(func() { jobs = append(jobs, new(j)) },
			&j.id, &j.app, &j.proposer, &j.sha256, &j.url, &j.size, &j.stage, &j.createdAt, &j.offeredAt, &j.rescanAt,
			&j.attempts, &j.leaseID, &j.leaseSession, &j.leasedAt, &j.leaseEnds)
	return jobs
}

// overdue reports whether the job's lease, or else its offer, has run out.
func (s step) overdue(j *job, a activation) bool {
	if j.leased() {
		return s.now >= j.leaseEnds
	}
	return s.now >= max(j.createdAt, j.offeredAt, a.onSince).Add(s.OfferLife)
}

// settle applies expiry, and gives the jobs that remain.
func (s step) settle() []*job {
	a, jobs := s.activation(), s.jobs()
	if s.paused(a) || !slices.ContainsFunc(jobs, func(j *job) bool { return s.overdue(j, a) }) {
		return jobs
	}
	for _, j := range jobs {
		if j.leased() && s.overdue(j, a) {
			if j.lapse(a); !s.offerAgain(j, j.leaseEnds, verdict.LeaseExpired) {
				s.blame(j) // Once may be a lost node. Twice, the file may have killed its checkers.
				continue
			}
		}
		switch {
		case !s.overdue(j, a):
		case j.stage == scanning:
			s.finish(j, verdict.Blocked, verdict.NotScanned)
		default:
			s.finish(j, verdict.Blocked, verdict.NotPickedUp)
		}
	}
	return s.jobs()
}

// settleForReading takes the write lock only if something has expired.
func (p *Pipeline) settleForReading(ctx context.Context) error {
	due := false
	err := p.view(ctx, func(s step) error {
		a := s.activation()
		due = !s.paused(a) && slices.ContainsFunc(s.jobs(), func(j *job) bool { return s.overdue(j, a) })
		return nil
	})
	if err != nil || !due {
		return err
	}
	return p.update(ctx, func(s step) error { s.settle(); return nil })
}

// offerAgain ends the job's lease. With no attempt left it fails the job for that cause.
func (s step) offerAgain(j *job, at store.Time, cause verdict.Code) (offered bool) {
	if !s.release("proposals", j.id, &j.attempt) {
		s.finish(j, verdict.Failed, cause)
		return false
	}
	j.offeredAt = at
	s.Exec("UPDATE proposals SET offered_at = $1 WHERE id = $2", at, j.id)
	return true
}

// finish is the only way out of checking, and works once.
func (s step) finish(j *job, state verdict.State, code verdict.Code) {
	var purgeAt *store.Time
	if state != verdict.Checked {
		purgeAt = new(s.now.Add(s.Retention))
	}
	if !s.Exec(`UPDATE proposals SET state = $1, code = $2, updated_at = $3, purge_at = $4, attempts = $5,
		lease_id = '', lease_session = '' WHERE id = $6 AND state = 'checking'`, state, code, s.now, purgeAt, j.attempts, j.id) {
		return
	}
	s.changed(j.id)
	s.Announce(jobsTopic) // The proposer's next job may be waiting for this one.
	s.OnCommit(func() {
		s.metrics.jobs.WithLabelValues(string(state), string(code)).Inc()
		s.metrics.duration.Observe(s.now.Sub(j.createdAt).Seconds())
		s.log.Info("verdict", "app", j.app, "job", j.id, "sha256", j.sha256, "state", state, "code", code)
	})
}

func findJob(jobs []*job, id string) *job {
	if i := slices.IndexFunc(jobs, func(j *job) bool { return j.id == id }); i >= 0 {
		return jobs[i]
	}
	return nil
}

func count(jobs []*job, matches func(*job) bool) (n int) {
	for _, j := range jobs {
		if matches(j) {
			n++
		}
	}
	return n
}
