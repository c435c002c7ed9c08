package store

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
)

// A Topic names something that can change. Announcements can be lost, so a watcher also polls.
type Topic string

const channel = "lazaret"

type watchers struct {
	mutex sync.Mutex
	byKey map[chan struct{}]Topic
	// unsent holds the topics that other replicas have yet to hear, and is nil while nothing is being sent.
	unsent []string
	// replica prefixes this replica's announcements, so that it can ignore them when PostgreSQL sends them back.
	replica string
	// draining is closed when held calls should return.
	draining chan struct{}
}

// Watch gives a channel that receives after topic has been announced.
func (db *DB) Watch(topic Topic) (changed <-chan struct{}, stop func()) {
	w, signal := &db.watchers, make(chan struct{}, 1)
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.byKey == nil {
		w.byKey = map[chan struct{}]Topic{}
	}
	w.byKey[signal] = topic
	return signal, func() {
		w.mutex.Lock()
		defer w.mutex.Unlock()
		delete(w.byKey, signal)
	}
}

// Hold is a long poll: it calls look until look is done or wait is over. It calls look at once, whenever topic is
// announced, and at each tick, to catch changes that only the clock causes.
func (db *DB) Hold(ctx context.Context, topic Topic, wait, tick time.Duration, look func() (done bool, err error)) error {
	changed, stop := db.Watch(topic)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	for {
		if done, err := look(); done || err != nil {
			return err
		}
		select {
		case <-changed:
		case <-time.After(tick):
		case <-ctx.Done():
		case <-db.watchers.draining:
			return nil
		}
		if ctx.Err() != nil {
			return nil // The result of the last look stands.
		}
	}
}

// Drain makes every [DB.Hold] return, for a shutdown. Call it only once.
func (db *DB) Drain() { close(db.watchers.draining) }

func (w *watchers) wake(topic Topic) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	for signal, watched := range w.byKey {
		if watched == topic && len(signal) == 0 {
			signal <- struct{}{}
		}
	}
}

// announce wakes the watchers of the topics. It runs after the commit, because PostgreSQL commits all transactions
// that NOTIFY under one lock.
func (db *DB) announce(topics []Topic) {
	w := &db.watchers
	for _, topic := range topics {
		if w.wake(topic); db.postgres != nil {
			w.mutex.Lock()
			if w.unsent == nil {
				go db.notify()
			}
			w.unsent = append(w.unsent, w.replica+string(topic))
			w.mutex.Unlock()
		}
	}
}

func (db *DB) notify() {
	const gatherTime = 2 * time.Millisecond
	for w := &db.watchers; ; time.Sleep(gatherTime) {
		w.mutex.Lock()
		batch := w.unsent
		if w.unsent = []string{}; len(batch) == 0 {
			w.unsent = nil
		}
		if w.mutex.Unlock(); len(batch) == 0 {
			return
		}
		_ = db.Read(context.Background(), func(tx *Tx) error { // A lost announcement only causes a delay.
			tx.Changes("SELECT pg_notify($1, topic) FROM unnest($2::text[]) topic", channel, batch)
			return nil
		})
	}
}

// Listen passes on other replicas' announcements until ctx ends.
func (db *DB) Listen(ctx context.Context, log *slog.Logger) {
	for db.postgres != nil && ctx.Err() == nil {
		if err := db.listen(ctx); ctx.Err() == nil {
			log.Warn("not hearing from other replicas", "error", err)
		}
		select {
		case <-ctx.Done():
		case <-time.After(time.Second):
		}
	}
}

func (db *DB) listen(ctx context.Context) error {
	connection, err := pgx.ConnectConfig(ctx, db.postgres)
	if err != nil {
		return err
	}
	defer connection.Close(ctx) //nolint:errcheck // The connection has already failed.
	if _, err := connection.Exec(ctx, "LISTEN "+channel); err != nil {
		return err
	}
	for {
		notification, err := connection.WaitForNotification(ctx)
		if err != nil {
			return err
		}
		if text, own := notification.Payload, db.watchers.replica; len(text) > len(own) && text[:len(own)] != own {
			db.watchers.wake(Topic(text[len(own):]))
		}
	}
}
