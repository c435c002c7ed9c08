// Package jobs is the one way to queue, lease, retry and give up on work. A feature defines a
// [Kind] of job with [Rules], and adds a job in the transaction of the change that needs it.
// The API's own workers do some kinds, and checkers lease the others.
//
// A job is a row that exists until the work is done. Whoever changes a job holds its row
// lock, and takes that before the lock of the row that the job is for.
package jobs

import (
	"cmp"
	"context"
	"crypto/rand"
	"log/slog"
	"math"
	"time"

	"github.com/lazaret-sandbox/lazaret/api/internal/store"
)

// A Kind of job has one set of [Rules].
type Kind string

// The kinds. The first three are also the roles of checkers.
const (
	Inspect  Kind = "inspect"
	Fetch    Kind = "fetch"
	Source   Kind = "source"
	Scan     Kind = "scan"
	Object   Kind = "object"
	Callback Kind = "callback"
	Discard  Kind = "discard"
	Erase    Kind = "erase"
)

// A Cause says why a job was given up. The failure code of an attempt is also a Cause.
type Cause string

// The engine's own causes.
const (
	LeaseExpired Cause = "lease_expired"
	NotTaken     Cause = "not_taken"
	GivenBack    Cause = "given_back"
	SenderBarred Cause = "sender_barred"
	BytesBarred  Cause = "bytes_barred"
)

// Rules say how the jobs of one kind are leased, retried and done.
type Rules struct {
	// Lease is how long a checker has for a job. It is 0 while the role is off, and for the API's own kinds.
	Lease time.Duration
	// Attempts is how many can fail before the job is given up.
	Attempts int
	// Patience is how long a job waits to be taken, or 0 for ever.
	Patience time.Duration
	// Switched says that nothing expires, and no work is done, while checking is off.
	Switched bool
	// GiveUp records the end of a job that the engine has removed.
	GiveUp func(*store.Tx, *Job, Cause)

	// Work does a job of the API's own, and must finish by calling [Engine.Settle]. If Work fails, the lease expires.
	Work    func(context.Context, *Job) error
	Workers int
	// Lanes are the apps that each get their own Workers, so that a slow app delays no other. If Lanes is nil, all apps
	// share the workers.
	Lanes []string
	// Open, if it is set, says whether an app's jobs can be done now.
	Open func(ctx context.Context, app string) (bool, error)
}

// A Job is a row of the jobs table.
type Job struct {
	ID   string
	Kind Kind
	App  string
	// Sender and SHA256 get the strikes if the job ends abnormally. Either can be empty.
	Sender, SHA256 string

	CreatedAt, OfferedAt, DueAt, ExpiresAt, LeasedAt store.Time
	Turn                                             int64
	// Attempts counts the failed attempts, and GiveBacks the times that a checker returned the job undone.
	Attempts, GiveBacks int
	Blamed              bool
	LeaseID, Holder     string
}

// An Engine queues and runs jobs. It is safe for concurrent use once all kinds are registered.
type Engine struct {
	DB  *store.DB
	Log *slog.Logger
	// Switch says whether checking is off, and otherwise since when it is on.
	Switch func(*store.Tx) (off bool, onSince store.Time)
	Rules  map[Kind]*Rules
}

const never store.Time = math.MaxInt64

// Topic returns the topic that is announced when a job of that kind and app may have become ready to take.
func (e *Engine) Topic(kind Kind, app string) store.Topic {
	if e.Rules[kind].Lanes == nil {
		app = ""
	}
	return store.Topic("jobs " + string(kind) + " " + app)
}

// queue makes the job due after delay, behind all the jobs that are due by then.
func (e *Engine) queue(tx *store.Tx, job *Job, delay time.Duration) {
	job.DueAt, job.Turn, job.LeaseID, job.Holder, job.ExpiresAt = tx.Now.Add(delay), time.Now().UnixNano(), "", "", never
	if patience := e.Rules[job.Kind].Patience; patience > 0 {
		job.ExpiresAt = job.OfferedAt.Add(patience)
	}
}

func (job *Job) lease(now store.Time, holder string, life time.Duration) {
	job.LeaseID, job.Holder, job.LeasedAt, job.ExpiresAt = rand.Text(), holder, now, now.Add(life)
}

// Add queues a job, unless a job with the same id exists.
func (e *Engine) Add(tx *store.Tx, job *Job, delay time.Duration) {
	job.CreatedAt, job.OfferedAt = tx.Now, tx.Now
	e.queue(tx, job, delay)
	if e.insert(tx, job); delay == 0 {
		tx.Announce(e.Topic(job.Kind, job.App))
	}
}

// Begin adds a job, or changes an existing job's kind, and leases it to this replica. The caller then runs it with [Engine.Do].
func (e *Engine) Begin(tx *store.Tx, job *Job, kind Kind) {
	isNew := job.Kind == ""
	job.Kind, job.Attempts, job.CreatedAt, job.OfferedAt = kind, 0, cmp.Or(job.CreatedAt, tx.Now), tx.Now
	e.queue(tx, job, 0)
	if job.lease(tx.Now, "", OwnLease); isNew {
		e.insert(tx, job)
	} else {
		e.save(tx, job)
	}
}

func (e *Engine) insert(tx *store.Tx, j *Job) {
	tx.Exec(`INSERT INTO jobs (id, kind, app, sender, sha256, created_at, offered_at, due_at, turn, expires_at, lease_id)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11) ON CONFLICT DO NOTHING`,
		j.ID, j.Kind, j.App, j.Sender, j.SHA256, j.CreatedAt, j.OfferedAt, j.DueAt, j.Turn, j.ExpiresAt, j.LeaseID)
}

func (e *Engine) save(tx *store.Tx, j *Job) {
	tx.Exec(`UPDATE jobs SET kind = $2, sha256 = $3, offered_at = $4, due_at = $5, turn = $6, expires_at = $7,
		attempts = $8, give_backs = $9, lease_id = $10, holder = $11, leased_at = $12 WHERE id = $1`,
		j.ID, j.Kind, j.SHA256, j.OfferedAt, j.DueAt, j.Turn, j.ExpiresAt, j.Attempts, j.GiveBacks, j.LeaseID, j.Holder, j.LeasedAt)
}

// Lock takes the row lock of a job and returns the job, or nil if there is none.
func (e *Engine) Lock(tx *store.Tx, id string) *Job {
	return store.Value[*Job](tx, "SELECT * FROM jobs WHERE id = $1 FOR UPDATE", id)
}

// Postpone ends the job's lease and queues the job again, without counting an attempt.
func (e *Engine) Postpone(tx *store.Tx, job *Job, delay time.Duration) {
	e.queue(tx, job, delay)
	if e.save(tx, job); delay == 0 {
		tx.Announce(e.Topic(job.Kind, job.App))
	}
}

// Offer queues the job afresh as a job of the given kind.
func (e *Engine) Offer(tx *store.Tx, job *Job, kind Kind) {
	if job.OfferedAt = tx.Now; kind != job.Kind {
		job.Kind, job.Attempts = kind, 0
	}
	e.Postpone(tx, job, 0)
}

// Fail counts a failed attempt. It queues the job again, or gives it up with cause if no attempt is left.
func (e *Engine) Fail(tx *store.Tx, job *Job, cause Cause, delay time.Duration) (again bool) {
	if job.Attempts++; job.Attempts >= e.Rules[job.Kind].Attempts {
		e.GiveUp(tx, job, cause)
		return false
	}
	job.OfferedAt = min(tx.Now, job.ExpiresAt)
	e.Postpone(tx, job, delay)
	return true
}

// GiveUp removes a job that was not done.
func (e *Engine) GiveUp(tx *store.Tx, job *Job, cause Cause) {
	e.Remove(tx, job)
	e.Rules[job.Kind].GiveUp(tx, job, cause)
}

// Remove ends a job.
func (e *Engine) Remove(tx *store.Tx, job *Job) {
	if tx.Exec("DELETE FROM jobs WHERE id = $1", job.ID); job.Holder != "" {
		tx.Announce(e.Topic(job.Kind, job.App)) // Another job may have been waiting for this lease to end.
	}
}
