// Package queue works through a table of things to do, each app in a lane of its
// own, so that a slow one delays no other. Any number of replicas can take from
// one table. What a replica was doing when it died is done again.
package queue

import (
	"context"
	"crypto/rand"
	"log/slog"
	"sync"
	"time"

	"github.com/lazaret-sandbox/lazaret/api/internal/store"
)

const (
	// ClaimLife is how long an item stays with a replica that has stopped renewing its claim.
	ClaimLife  = 10 * time.Second
	renewEvery = 3 * time.Second
	// longestRest bounds the cost of an announcement that was lost.
	longestRest = time.Second
)

// A Queue is a table with the columns id, app, due_at, claim and failures.
type Queue struct {
	DB    *store.DB
	Table string
	Now   func() time.Time
	Log   *slog.Logger
	// Do ends by deleting its item, or with [Queue.Release]. If it fails, the claim runs out.
	Do func(context.Context, Item) error
	// Open, if it is set, says whether the app's items can be done now.
	Open func(ctx context.Context, app string) (bool, error)
}

// An Item is a row that has been claimed.
type Item struct {
	ID, App  string
	Failures int
	claim    string
}

// Topic is to be announced when the app has a new item.
func (q *Queue) Topic(app string) store.Topic { return store.Topic(q.Table + " " + app) }

// Holds reports whether nobody else has taken the item over.
func (q *Queue) Holds(tx *store.Tx, item Item) bool {
	return tx.Query("SELECT 1 FROM "+q.Table+" WHERE id = $1 AND claim = $2", item.ID, item.claim).Scan(new(int))
}

// Release gives the item back, with its count of failures.
func (q *Queue) Release(tx *store.Tx, item Item, delay time.Duration) {
	tx.Exec("UPDATE "+q.Table+" SET claim = '', due_at = $1, failures = $2 WHERE id = $3 AND claim = $4",
		store.At(q.Now()).Add(delay), item.Failures, item.ID, item.claim)
}

// Work runs the apps' lanes, each with that many workers, until ctx ends.
func (q *Queue) Work(ctx context.Context, apps []string, workers int) {
	var all sync.WaitGroup
	for _, app := range apps {
		for range workers {
			all.Go(func() { q.work(ctx, app) })
		}
	}
	all.Wait()
}

func (q *Queue) work(ctx context.Context, app string) {
	added, stop := q.DB.Watch(q.Topic(app))
	defer stop()
	for ctx.Err() == nil {
		rest, err := q.Next(ctx, app)
		if err != nil && ctx.Err() == nil {
			q.Log.Error("queued work failed", "queue", q.Table, "app", app, "error", err)
			rest = longestRest
		}
		select {
		case <-added:
		case <-time.After(rest):
		case <-ctx.Done():
		}
	}
}

// Next does the app's item that has been due the longest. If none is due, it says how long to rest.
func (q *Queue) Next(ctx context.Context, app string) (rest time.Duration, err error) {
	if current, err := q.DB.Current(ctx); !current {
		return longestRest, err
	}
	item := Item{App: app, claim: rand.Text()}
	first := func(tx *store.Tx) {
		var due store.Time
		rest = longestRest
		if tx.Query("SELECT id, failures, due_at FROM "+q.Table+" WHERE app = $1 ORDER BY due_at LIMIT 1", app).Scan(&item.ID, &item.Failures, &due) {
			rest = min(due.Sub(store.At(q.Now())), longestRest)
		}
	}
	if err := q.DB.View(ctx, first); err != nil || rest > 0 {
		return rest, err
	}
	if q.Open != nil {
		if open, err := q.Open(ctx, app); !open {
			return longestRest, err
		}
	}
	err = q.DB.Update(ctx, func(tx *store.Tx) {
		if first(tx); rest <= 0 {
			tx.Exec("UPDATE "+q.Table+" SET claim = $1, due_at = $2 WHERE id = $3", item.claim, store.At(q.Now()).Add(ClaimLife), item.ID)
		}
	})
	if err != nil || rest > 0 {
		return rest, err
	}
	done := make(chan struct{})
	defer close(done)
	go q.keepClaim(ctx, item, done)
	return 0, q.Do(ctx, item)
}

func (q *Queue) keepClaim(ctx context.Context, item Item, done <-chan struct{}) {
	for {
		select {
		case <-done:
			return
		case <-time.After(renewEvery):
		}
		_ = q.DB.Update(ctx, func(tx *store.Tx) { // At worst the item is done twice.
			tx.Exec("UPDATE "+q.Table+" SET due_at = $1 WHERE id = $2 AND claim = $3", store.At(q.Now()).Add(ClaimLife), item.ID, item.claim)
		})
	}
}
