package pipeline

import "github.com/lazaret-sandbox/lazaret/api/internal/store"

const maxAttempts = 2

// attemptColumns are in each table of jobs.
const attemptColumns = "attempts, lease_id, lease_session, leased_at, lease_ends"

// An attempt is how far a job of any role has come with its leases.
type attempt struct {
	// attempts counts those that have ended.
	attempts              int
	leaseID, leaseSession string
	leasedAt, leaseEnds   store.Time
}

func (a *attempt) leased() bool { return a.leaseID != "" }

// heldBy reports whether that is the session's lease, and has not run out.
func (a *attempt) heldBy(session Session, leaseID string, now store.Time) bool {
	return a.leased() && a.leaseID == leaseID && a.leaseSession == session.ID && now < a.leaseEnds
}

// lapse counts a lease that has run out, unless checking was off meanwhile, when no checker can report.
func (a *attempt) lapse(record activation) {
	if a.leasedAt >= record.onSince {
		a.attempts++
	}
}

// release ends a job's lease so that another can follow, if it has an attempt left.
func (s step) release(table, id string, a *attempt) (released bool) {
	if a.attempts >= maxAttempts {
		return false
	}
	a.leaseID, a.leaseSession = "", ""
	s.Exec("UPDATE "+table+" SET lease_id = '', lease_session = '', attempts = $1 WHERE id = $2", a.attempts, id)
	s.Announce(jobsTopic)
	return true
}
