package pipeline

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/lazaret-sandbox/lazaret/api/internal/verdict"
)

const (
	upkeepEvery = 2 * time.Second
	// purgeBatch keeps the write lock short.
	purgeBatch = 10
	// replayLife is far longer than any checker repeats a result.
	replayLife = 24 * time.Hour
)

// KeepUp calls [Pipeline.Upkeep] until ctx ends.
func (p *Pipeline) KeepUp(ctx context.Context) {
	for ctx.Err() == nil {
		if err := p.Upkeep(ctx); err != nil && !errors.Is(err, SchemaBehind) && ctx.Err() == nil {
			p.log.Error("upkeep failed", "error", err)
		}
		select {
		case <-ctx.Done():
		case <-time.After(upkeepEvery):
		}
	}
}

// Upkeep does what no call asks for. Any number of replicas can run it.
func (p *Pipeline) Upkeep(ctx context.Context) error {
	if p.Off {
		// The last replica that was on may have cleared the mark, and no checker may call.
		return p.RecordSwitch(ctx)
	}
	if err := p.SchemaReady(ctx); err != nil {
		return err
	}
	for _, chore := range []func(context.Context) (more bool, err error){p.purge, p.rescan} {
		for more := true; more && ctx.Err() == nil; {
			var err error
			if more, err = chore(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

// purge applies expiry, and deletes what has been kept long enough.
func (p *Pipeline) purge(ctx context.Context) (more bool, err error) {
	err = p.update(ctx, func(s step) error {
		if s.paused(s.activation()) {
			return nil
		}
		s.settle()
		s.settleIngests()
		var id string
		var due []string
		s.Query("SELECT id FROM proposals WHERE purge_at <= $1 ORDER BY purge_at LIMIT $2", s.now, purgeBatch).
			Each(func() { due = append(due, id) }, &id)
		for _, id := range due {
			s.Exec("DELETE FROM files WHERE proposal_id = $1", id)
			s.Exec("UPDATE proposals SET purge_at = NULL WHERE id = $1", id)
		}
		s.Exec("DELETE FROM receipts WHERE taken_at < $1", s.now.Add(-replayLife))
		s.Exec("DELETE FROM strikes WHERE counts_until < $1", s.now)
		more = len(due) == purgeBatch
		return nil
	})
	return more, err
}

// rescan takes up a proposal whose replica died between the claim and the scan.
// Asking whether the scanner is ready also keeps the signatures' age current.
func (p *Pipeline) rescan(ctx context.Context) (more bool, err error) {
	if p.scanner.Ready(ctx) != nil {
		return false, nil //nolint:nilerr // The scanner has logged it, and the proposals can wait.
	}
	var id string
	var content []byte
	err = p.update(ctx, func(s step) error {
		jobs := s.jobs()
		i := slices.IndexFunc(jobs, func(j *job) bool { return j.stage == scanning && s.now >= j.rescanAt })
		if i < 0 || s.paused(s.activation()) {
			return nil
		}
		if s.Query("SELECT content FROM files WHERE proposal_id = $1", jobs[i].id).Scan(&content); digest(content) != jobs[i].sha256 {
			s.finish(jobs[i], verdict.Blocked, verdict.NotScanned)
			return nil
		}
		id = jobs[i].id
		s.Exec("UPDATE proposals SET rescan_at = $1 WHERE id = $2", s.now.Add(s.scanner.Longest()), id)
		return nil
	})
	if err != nil || id == "" {
		return false, err
	}
	return true, p.scan(ctx, id, content)
}
