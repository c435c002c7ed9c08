package jobs

import (
	"context"
	"fmt"
	"strings"

	"github.com/lazaret-sandbox/lazaret/api/internal/store"
)

// Lease leases the job that has waited the longest to a checker, or returns nil. It skips a job whose sender already
// has a job leased, and skips retries unless mayRetry is set. The caller must hold the role's lock.
func (e *Engine) Lease(tx *store.Tx, role Kind, holder string, mayRetry bool) *Job {
	job := store.Value[*Job](tx, `SELECT * FROM jobs waiting WHERE kind = $1 AND lease_id = '' AND (attempts = 0 OR $2) AND (app, sender) NOT IN
			(SELECT app, sender FROM jobs WHERE kind = $1 AND lease_id <> '' AND sender <> '')
		ORDER BY due_at, turn LIMIT 1 FOR UPDATE SKIP LOCKED`, role, mayRetry)
	if job != nil {
		job.lease(tx.Now, holder, e.Rules[role].Lease)
		e.save(tx, job)
	}
	return job
}

// Leased gives the jobs of a kind that somebody holds.
func (e *Engine) Leased(tx *store.Tx, kind Kind) []Job {
	return store.All[Job](tx, "SELECT * FROM jobs WHERE kind = $1 AND lease_id <> ''", kind)
}

// IsHeld reports whether the job is not nil, and leaseID is the holder's unexpired lease on it.
func (job *Job) IsHeld(holder, leaseID string, now store.Time) bool {
	return job != nil && leaseID != "" && job.LeaseID == leaseID && job.Holder == holder && now < job.ExpiresAt
}

// Expire ends the leases and the offers that have run out. It writes only if there are any.
func (e *Engine) Expire(ctx context.Context) error {
	due, err := store.Ask(ctx, e.DB, func(tx *store.Tx) []string {
		return store.All[string](tx, "SELECT id FROM jobs WHERE expires_at <= $1 ORDER BY expires_at, turn", tx.Now)
	})
	for i := 0; i < len(due) && err == nil; i++ {
		err = e.DB.Update(ctx, func(tx *store.Tx) error {
			off, onSince := e.Switch(tx)
			for job := e.Lock(tx, due[i]); job != nil && job.ExpiresAt <= tx.Now && (!off || !e.Rules[job.Kind].Switched); job = e.Lock(tx, due[i]) {
				e.expire(tx, job, onSince)
			}
			return nil
		})
	}
	return err
}

func (e *Engine) expire(tx *store.Tx, job *Job, onSince store.Time) {
	rules := e.Rules[job.Kind]
	switch until := max(job.OfferedAt, onSince).Add(rules.Patience); {
	case job.LeaseID == "" && rules.Patience > 0 && until <= tx.Now:
		e.GiveUp(tx, job, NotTaken)
	case job.LeaseID == "": // Time with checking off does not count.
		if job.ExpiresAt = until; rules.Patience == 0 {
			job.ExpiresAt = never
		}
		e.save(tx, job)
	case job.Holder == "": // A replica has died.
		e.Postpone(tx, job, 0)
	case rules.Lease == 0 || job.LeasedAt < onSince: // The checker could not have reported, so the job keeps its place.
		job.LeaseID, job.Holder, job.OfferedAt = "", "", job.ExpiresAt
		e.save(tx, job)
		tx.Announce(e.Topic(job.Kind, job.App))
	case !e.Fail(tx, job, LeaseExpired, 0):
		e.Blame(tx, job) // One expiry may be a lost node. After two, the file may have killed its checkers.
	}
}

// A Tally counts one app's jobs of one kind.
type Tally struct {
	App             string
	Kind            Kind
	Total, OfSender int
	Oldest          store.Time
}

// Count tallies the jobs of the given kinds by app and kind. OfSender counts only the sender's jobs.
func (e *Engine) Count(tx *store.Tx, sender string, kinds ...Kind) []Tally {
	var names []string
	for _, kind := range kinds {
		names = append(names, fmt.Sprintf("'%s'", kind))
	}
	return store.All[Tally](tx, `SELECT app, kind, COUNT(*) AS total, COUNT(*) FILTER (WHERE sender = $1) AS of_sender, MIN(created_at) AS oldest
		FROM jobs WHERE kind IN (`+strings.Join(names, ", ")+") GROUP BY app, kind", sender)
}

// Queued counts one app's jobs of a kind.
func (e *Engine) Queued(tx *store.Tx, kind Kind, app string) int {
	return store.Value[int](tx, "SELECT COUNT(*) FROM jobs WHERE kind = $1 AND app = $2", kind, app)
}

// An Outlook says whether it is worth taking the locks for a lease.
type Outlook struct{ Waiting, Holding, Overdue bool }

// Outlook returns the state of a role's queue as holder sees it. It first expires any overdue jobs.
func (e *Engine) Outlook(ctx context.Context, role Kind, holder string) (Outlook, error) {
	ask := func(tx *store.Tx) Outlook {
		return store.Value[Outlook](tx, `SELECT COUNT(*) FILTER (WHERE lease_id = '') > 0 AS waiting, COUNT(*) FILTER (WHERE holder = $2) > 0 AS holding,
			COUNT(*) FILTER (WHERE expires_at <= $3) > 0 AS overdue FROM jobs WHERE kind = $1`, role, holder, tx.Now)
	}
	if outlook, err := store.Ask(ctx, e.DB, ask); err != nil || !outlook.Overdue {
		return outlook, err
	} else if err := e.Expire(ctx); err != nil {
		return Outlook{}, err
	}
	return store.Ask(ctx, e.DB, ask)
}
