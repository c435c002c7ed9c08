package pipeline

import (
	"context"

	"github.com/lazaret-sandbox/lazaret/api/internal/store"
)

// activation is the replicas' one record of the switch. It is why time that
// passes with checking off costs no proposal anything.
type activation struct {
	off     bool
	onSince store.Time
}

func (s step) activation() (a activation) {
	s.Query("SELECT is_off, on_since FROM activation").Scan(&a.off, &a.onSince)
	return a
}

// paused says that nothing may expire.
func (s step) paused(a activation) bool { return s.Off || a.off }

// RecordSwitch writes this replica's setting to the record, if that says
// otherwise. It gives [SchemaBehind] until there is a record.
func (p *Pipeline) RecordSwitch(ctx context.Context) error {
	if err := p.SchemaReady(ctx); err != nil {
		return err
	}
	var recorded activation
	if err := p.view(ctx, func(s step) error { recorded = s.activation(); return nil }); err != nil || recorded.off == p.Off {
		return err
	}
	return p.update(ctx, func(s step) error {
		if s.Off {
			s.Exec("UPDATE activation SET is_off = TRUE")
		} else {
			s.Exec("UPDATE activation SET is_off = FALSE, on_since = $1 WHERE is_off", s.now)
		}
		return nil
	})
}

// SchemaReady gives [SchemaBehind] until the database is migrated.
func (p *Pipeline) SchemaReady(ctx context.Context) error {
	current, err := p.db.Current(ctx)
	if err == nil && !current {
		return SchemaBehind
	}
	return err
}
