package checkers

import (
	"context"
	"net/http"

	"github.com/lazaret-sandbox/lazaret/api/internal/server"
	"github.com/lazaret-sandbox/lazaret/api/internal/store"
)

// The problems that keep a call from being served at all.
var (
	ErrOff          = server.NewProblem(http.StatusNotFound, "checking_off", "Checks paused: checking is switched off.")
	ErrSchemaBehind = server.Unavailable("schema_behind", "The database is waiting for a migration.")
)

// activation is the record of the checking switch that all replicas share. Thanks to it, time with checking off counts
// against no proposal.
type activation struct {
	IsOff   bool
	OnSince store.Time
}

func readActivation(tx *store.Tx) activation {
	return store.Value[activation](tx, "SELECT is_off, on_since FROM activation")
}

// Switch reports whether checking is off, on this replica or in the shared record, and otherwise since when it has been on.
func (s *Service) Switch(tx *store.Tx) (off bool, onSince store.Time) {
	record := readActivation(tx)
	return s.Off || record.IsOff, record.OnSince
}

// RecordSwitch writes this replica's setting to the shared record, if the two differ. It returns [ErrSchemaBehind]
// until the database is migrated.
func (s *Service) RecordSwitch(ctx context.Context) error {
	if err := s.schemaReady(ctx); err != nil {
		return err
	}
	record, err := store.Ask(ctx, s.db, readActivation)
	switch {
	case err != nil || record.IsOff == s.Off:
	case s.Off:
		_, err = s.db.Exec(ctx, "UPDATE activation SET is_off = TRUE")
	default:
		_, err = s.db.Exec(ctx, "UPDATE activation SET is_off = FALSE, on_since = $1 WHERE is_off", store.At(s.db.Now()))
	}
	return err
}

func (s *Service) schemaReady(ctx context.Context) error {
	current, err := s.db.Current(ctx)
	if err == nil && !current {
		return ErrSchemaBehind
	}
	return err
}

// WhileOn is a step of the calls that do not exist while checking is off.
func (s *Service) WhileOn(*server.Call) error {
	if s.Off {
		return ErrOff
	}
	return nil
}

// Ready is a step of every call of an app. It refuses the call until the database is migrated, and records "on" if
// this replica has checking on.
func (s *Service) Ready(c *server.Call) error {
	if s.Off {
		return s.schemaReady(c.Ctx)
	}
	return s.RecordSwitch(c.Ctx)
}

// recordAndRefuseIfOff records the switch, and refuses a checker's call while checking is off. The record then shows
// that a checker was kept from working.
func (s *Service) recordAndRefuseIfOff(c *server.Call) error {
	err := s.RecordSwitch(c.Ctx)
	if s.Off {
		return ErrOff // If the write failed, Upkeep repeats it.
	}
	return err
}
