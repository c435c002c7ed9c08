package store

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
)

// A Topic names something that can change. Announcements can be lost, so a
// watcher also looks now and then.
type Topic string

const channel = "lazaret"

type watchers struct {
	mutex sync.Mutex
	byKey map[chan struct{}]Topic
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

// Hold calls look until it is done or wait is over: at once, whenever topic is
// announced, and at each tick for what happens by the clock.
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
		case <-db.draining:
			return nil
		}
		if ctx.Err() != nil {
			return nil // The last look stands.
		}
	}
}

// Drain ends the calls that are being held. Call it once.
func (db *DB) Drain() { close(db.draining) }

func (w *watchers) wake(topic Topic) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	for signal, watched := range w.byKey {
		if watched == topic && len(signal) == 0 {
			signal <- struct{}{}
		}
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
	defer connection.Close(ctx) //nolint:errcheck // It has already failed.
	if _, err := connection.Exec(ctx, "LISTEN "+channel); err != nil {
		return err
	}
	for {
		notification, err := connection.WaitForNotification(ctx)
		if err != nil {
			return err
		}
		db.watchers.wake(Topic(notification.Payload))
	}
}
