package pipeline

import (
	"context"
	"crypto/rand"
	"slices"
	"time"
)

// A Lease is one attempt at a job.
type Lease struct {
	ID, JobID, SHA256 string
	// URL is given in place of bytes, to a fetcher.
	URL           string
	Attempt, Size int
	Ends          time.Time
}

// Lease gives the session a job, waiting for one if need be, or nil.
func (p *Pipeline) Lease(ctx context.Context, session Session, wait time.Duration) (lease *Lease, err error) {
	first := true
	err = p.db.Hold(ctx, jobsTopic, wait, time.Second, func() (bool, error) {
		err := p.update(ctx, func(s step) error {
			if !s.isLive(session) {
				return Unauthorized
			}
			jobs := s.settle()
			holding := slices.ContainsFunc(jobs, func(j *job) bool { return j.leaseSession == session.ID })
			if first {
				s.Exec(`INSERT INTO roles VALUES ($1, $2, 0) ON CONFLICT (role) DO UPDATE SET polled_at = $2`, session.Role, s.now)
				if holding {
					s.OnCommit(s.metrics.misuse.WithLabelValues(string(session.Role), secondLease).Inc)
				}
			}
			// A checker that has hung up would only let the lease run out.
			if !holding && ctx.Err() == nil {
				lease = s.leaseNext(session, jobs)
			}
			return nil
		})
		first = false
		return lease != nil, err
	})
	if err != nil {
		return nil, err
	}
	return lease, nil
}

func (s step) leaseNext(session Session, jobs []*job) *Lease {
	role := s.Roles[session.Role]
	// Leases of ended sessions count too, so that new sessions cannot drain the queue.
	if count(jobs, func(j *job) bool { return j.leased() && j.stage == session.Role }) >= role.capacity() {
		return nil
	}
	busy := map[[2]string]bool{}
	for _, j := range jobs {
		if j.leased() && j.stage == session.Role {
			busy[[2]string{j.app, j.proposer}] = true
		}
	}
	next := slices.IndexFunc(jobs, func(j *job) bool { return j.stage == session.Role && !busy[[2]string{j.app, j.proposer}] })
	if next < 0 || !s.withinRate(session.Role) {
		return nil
	}

	j, ends := jobs[next], s.now.Add(role.LeaseLife)
	lease := &Lease{ID: rand.Text(), JobID: j.id, SHA256: j.sha256, Attempt: j.attempts + 1, Size: j.size, Ends: ends.UTC()}
	if j.stage == Fetch {
		lease.URL = j.url
	}
	if !s.Exec(`UPDATE proposals SET lease_id = $1, lease_session = $2, leased_at = $3, lease_ends = $4
		WHERE id = $5 AND state = 'checking' AND stage = $6 AND lease_id = ''`, lease.ID, session.ID, s.now, ends, j.id, session.Role) {
		return nil
	}
	s.OnCommit(s.metrics.leases.WithLabelValues(string(session.Role)).Inc)
	return lease
}

// withinRate spends one lease from a budget that holds a second's worth.
func (s step) withinRate(role Role) bool {
	var paidUntil int64
	s.Query("SELECT paid_until FROM roles WHERE role = $1", role).Scan(&paidUntil)
	now, second := s.now.UTC().UnixMicro(), time.Second.Microseconds()
	if paidUntil > now+time.Minute.Microseconds() { // A clock has gone back.
		paidUntil = now
	}
	paidUntil = max(paidUntil, now) + second/int64(s.Roles[role].LeasesPerSecond)
	return paidUntil <= now+second && s.Exec("UPDATE roles SET paid_until = $1 WHERE role = $2", paidUntil, role)
}

// leasedJob gives the job if that is the session's current lease on it.
func (s step) leasedJob(jobs []*job, session Session, jobID, leaseID string) *job {
	j := findJob(jobs, jobID)
	if j == nil || !j.leased() || j.leaseID != leaseID || j.leaseSession != session.ID ||
		j.stage != session.Role || s.now >= j.leaseEnds {
		return nil
	}
	return j
}

// LeasedFile gives the bytes of the session's current lease.
func (p *Pipeline) LeasedFile(ctx context.Context, session Session, jobID, leaseID string) (file File, err error) {
	err = p.view(ctx, func(s step) error {
		j := s.leasedJob(s.jobs(), session, jobID, leaseID)
		if j == nil {
			s.OnCommit(s.metrics.misuse.WithLabelValues(string(session.Role), bytesWithoutLease).Inc)
			return StaleLease
		}
		file = s.file(j.id, j.sha256)
		return nil
	})
	return file, err
}
