package jobs

import (
	"context"
	"sync"
	"time"

	"github.com/lazaret-sandbox/lazaret/api/internal/store"
)

const (
	// OwnLease is how long a job stays with a replica that has stopped renewing its lease.
	OwnLease   = 10 * time.Second
	renewEvery = 3 * time.Second
	// longestRest is the longest that an idle worker sleeps, and so the most delay that a lost announcement can cause.
	longestRest = time.Second
)

// Run does the API's own kinds of job until ctx ends. Any number of replicas can run it.
func (e *Engine) Run(ctx context.Context) {
	var workers sync.WaitGroup
	for kind, rules := range e.Rules {
		lanes := rules.Lanes
		if lanes == nil {
			lanes = []string{""}
		}
		for _, app := range lanes {
			for range rules.Workers {
				workers.Go(func() { e.work(ctx, kind, app) })
			}
		}
	}
	workers.Wait()
}

func (e *Engine) work(ctx context.Context, kind Kind, app string) {
	added, stop := e.DB.Watch(e.Topic(kind, app))
	defer stop()
	for ctx.Err() == nil {
		rest, err := e.Next(ctx, kind, app)
		if err != nil && ctx.Err() == nil {
			e.Log.Error("queued work failed", "kind", kind, "app", app, "error", err)
			rest = longestRest
		}
		select {
		case <-added:
		case <-time.After(rest):
		case <-ctx.Done():
		}
	}
}

// Next does the job that has been due the longest, of one app or, if app is "", of any. If no job is due, it returns
// how long to sleep.
func (e *Engine) Next(ctx context.Context, kind Kind, app string) (rest time.Duration, err error) {
	if current, err := e.DB.Current(ctx); !current {
		return longestRest, err
	}
	rules, waiting := e.Rules[kind], "SELECT * FROM jobs WHERE kind = $1 AND lease_id = '' AND app = $2"
	if app == "" {
		waiting = "SELECT * FROM jobs WHERE kind = $1 AND lease_id = '' AND $2 = ''"
	}
	rest, err = store.Ask(ctx, e.DB, func(tx *store.Tx) time.Duration {
		if first, found := store.One[Job](tx, waiting+" ORDER BY due_at, turn LIMIT 1", kind, app); found {
			if off, _ := e.Switch(tx); !off || !rules.Switched {
				return min(first.DueAt.Sub(tx.Now), longestRest)
			}
		}
		return longestRest
	})
	if err != nil || rest > 0 {
		return rest, err
	}
	if rules.Open != nil {
		if open, err := rules.Open(ctx, app); !open {
			return longestRest, err
		}
	}
	var job *Job
	err = e.DB.Update(ctx, func(tx *store.Tx) error {
		if job = store.Value[*Job](tx, waiting+" AND due_at <= $3 ORDER BY due_at, turn LIMIT 1 FOR UPDATE SKIP LOCKED", kind, app, tx.Now); job != nil {
			job.lease(tx.Now, "", OwnLease)
			e.save(tx, job)
		}
		return nil
	})
	if err != nil || job == nil {
		return time.Millisecond, err // Another worker is taking it.
	}
	return 0, e.Do(ctx, job, rules.Work)
}

// Do runs work on a job that this replica has leased, and renews the lease meanwhile.
func (e *Engine) Do(ctx context.Context, job *Job, work func(context.Context, *Job) error) error {
	id, leaseID, done := job.ID, job.LeaseID, make(chan struct{})
	defer close(done)
	go func() {
		for {
			select {
			case <-done:
				return
			case <-time.After(renewEvery): // If a renewal fails, the job is at worst done twice.
				_, _ = e.DB.Exec(ctx, "UPDATE jobs SET expires_at = $1 WHERE id = $2 AND lease_id = $3", store.At(e.DB.Now()).Add(OwnLease), id, leaseID)
			}
		}
	}()
	return work(ctx, job)
}

// Settle records how work on a job ended, unless another replica has taken the job over.
func (e *Engine) Settle(ctx context.Context, job *Job, record func(*store.Tx, *Job)) error {
	return e.DB.Update(ctx, func(tx *store.Tx) error {
		if current := e.Lock(tx, job.ID); current != nil && current.LeaseID == job.LeaseID {
			record(tx, current)
		}
		return nil
	})
}
