package pipeline

import (
	"context"
	"crypto/rand"
	"slices"
	"time"

	"github.com/lazaret-sandbox/lazaret/api/internal/sbom"
)

// A Lease is one attempt at a job.
type Lease struct {
	ID, JobID, SHA256 string
	// In place of bytes, a fetcher is given a URL, and a source worker a Source.
	URL           string
	Source        *sbom.Reference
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
			work := s.workOf(session.Role)
			holding := slices.Contains(work.holders, session.ID)
			if first {
				if s.heardFrom(session.Role); holding {
					s.OnCommit(s.metrics.misuse.WithLabelValues(string(session.Role), secondLease).Inc)
				}
			}
			// A checker that has hung up would only let the lease run out.
			if !holding && ctx.Err() == nil {
				lease = s.leaseNext(session, work)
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

func (s step) heardFrom(role Role) {
	s.Exec(`INSERT INTO roles VALUES ($1, $2, 0) ON CONFLICT (role) DO UPDATE SET polled_at = $2`, role, s.now)
}

// work is what a role has to do, once expiry is applied.
type work struct {
	// table has the jobs, each with the columns of a lease.
	table string
	// holders are the sessions that have leases, which may have ended since.
	holders []string
	// next lacks only its id and its end. It is nil if no job is ready.
	next *Lease
}

func (s step) workOf(role Role) work {
	if role == Source {
		return s.ingestWork()
	}
	w, busy := work{table: "proposals"}, map[[2]string]bool{}
	jobs := slices.DeleteFunc(s.settle(), func(j *job) bool { return j.stage != role })
	for _, j := range jobs {
		if j.leased() {
			w.holders, busy[[2]string{j.app, j.proposer}] = append(w.holders, j.leaseSession), true
		}
	}
	if i := slices.IndexFunc(jobs, func(j *job) bool { return !busy[[2]string{j.app, j.proposer}] }); i >= 0 {
		j := jobs[i]
		if w.next = (&Lease{JobID: j.id, SHA256: j.sha256, Attempt: j.attempts + 1, Size: j.size}); role == Fetch {
			w.next.URL = j.url
		}
	}
	return w
}

func (s step) leaseNext(session Session, w work) *Lease {
	role, lease := s.Roles[session.Role], w.next
	// Leases of ended sessions count too, so that new sessions cannot drain the queue.
	if lease == nil || len(w.holders) >= role.capacity() || !s.withinRate(session.Role) {
		return nil
	}
	ends := s.now.Add(role.LeaseLife)
	lease.ID, lease.Ends = rand.Text(), ends.UTC()
	if !s.Exec("UPDATE "+w.table+" SET lease_id = $1, lease_session = $2, leased_at = $3, lease_ends = $4 WHERE id = $5 AND lease_id = ''",
		lease.ID, session.ID, s.now, ends, lease.JobID) {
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
	if j == nil || j.stage != session.Role || !j.heldBy(session, leaseID, s.now) {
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
