package scanner

import (
	"context"
	"errors"
	"fmt"

	"github.com/lazaret-sandbox/lazaret/api/internal/store"
)

// shared is what all replicas know of clamd.
type shared struct {
	Incident  int64
	Faulted   bool
	FaultedAt store.Time
}

func (s *Scanner) readShared(ctx context.Context) (shared, error) {
	return store.Ask(ctx, s.db, func(tx *store.Tx) shared {
		return store.Value[shared](tx, "SELECT incident, faulted, faulted_at FROM scanner")
	})
}

// errBeganIncident marks the fault that caused an incident's SHUTDOWN, as opposed to the incident's other faults.
var errBeganIncident = errors.New("clamd is being restarted for it")

// beginIncident restarts clamd, unless another scan has done so since this one
// began. A SHUTDOWN that never arrived is sent again.
func (s *Scanner) beginIncident(ctx context.Context, seen int64) error {
	var began error
	err := s.commandOnce(ctx, "SHUTDOWN", func(bounded context.Context) error {
		began = errBeganIncident
		if err := s.Clamd.Shutdown(bounded); err != nil {
			return err
		}
		_, err := s.db.Exec(ctx, "UPDATE scanner SET told = TRUE WHERE incident = $1", seen+1)
		return err
	}, func(tx *store.Tx) bool {
		now := store.At(s.Now())
		return tx.Changes(`UPDATE scanner SET incident = incident + 1, faulted = TRUE, faulted_at = $1, told = FALSE
			WHERE incident = $2 AND (NOT faulted OR (NOT told AND faulted_at <= $3))`, now, seen, now.Add(-s.Timeout-shutdownTime))
	})
	return errors.Join(began, err)
}

func (s *Scanner) endIncident(ctx context.Context, incident int64) error {
	_, err := s.db.Exec(ctx, "UPDATE scanner SET faulted = FALSE WHERE incident = $1", incident)
	return err
}

func (s *Scanner) reloadOnce(ctx context.Context) error {
	return s.commandOnce(ctx, "RELOAD", s.Clamd.Reload, func(tx *store.Tx) bool {
		now := store.At(s.Now())
		return tx.Changes("UPDATE scanner SET reloaded_at = $1 WHERE reloaded_at <= $2", now, now.Add(-reloadEvery))
	})
}

// commandOnce sends clamd a command, but only if elect picks this replica, so that the replicas do not all send it.
func (s *Scanner) commandOnce(ctx context.Context, name string, send func(context.Context) error, elect func(*store.Tx) bool) error {
	won := false
	if err := s.db.Update(ctx, func(tx *store.Tx) error { won = elect(tx); return nil }); err != nil || !won {
		return err
	}
	s.Log.Warn("sending clamd a command", "command", name)
	ctx, cancel := context.WithTimeout(ctx, shutdownTime)
	defer cancel()
	if err := send(ctx); err != nil {
		return fmt.Errorf("send %s: %v", name, err) //nolint:errorlint // Not wrapped: it must not start an incident.
	}
	return nil
}
