package pipeline

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"time"

	"github.com/lazaret-sandbox/lazaret/api/internal/sbom"
	"github.com/lazaret-sandbox/lazaret/api/internal/store"
)

// A Repository is one that an app wants snapshots of.
type Repository struct {
	Slug        string          `json:"repo_slug"`
	Reference   *sbom.Reference `json:"source_ref"`
	LastAttempt *time.Time      `json:"last_attempt_at"`
	LastSuccess *time.Time      `json:"last_success_at"`
}

func toJSON[T *sbom.Reference | sbom.Provenance | sbom.Contents](s step, value T) string {
	text, err := json.Marshal(value)
	s.Fail(err)
	return string(text)
}

// PutRepository lists a repository for catch-up, in place of its last reference. It keeps its history.
func (p *Pipeline) PutRepository(ctx context.Context, app, slug string, reference *sbom.Reference) (stored Repository, err error) {
	err = p.update(ctx, func(s step) error {
		s.Exec(`INSERT INTO repositories (app, slug, listed, source_ref) VALUES ($1, $2, TRUE, $3)
			ON CONFLICT (app, slug) DO UPDATE SET listed = TRUE, source_ref = $3`, app, slug, toJSON(s, reference))
		if found := s.repositories("WHERE app = $1 AND slug = $2", app, slug); len(found) > 0 {
			stored = found[0]
		}
		return nil
	})
	return stored, err
}

// CatchUp gives those that were never attempted, and then those that have waited the longest.
func (p *Pipeline) CatchUp(ctx context.Context, app string, limit int) (found []Repository, err error) {
	err = p.view(ctx, func(s step) error {
		found = s.repositories("WHERE app = $1 AND listed ORDER BY last_attempt_at, slug LIMIT $2", app, limit)
		return nil
	})
	return found, err
}

func (s step) repositories(rest string, args ...any) []Repository {
	ever := func(at store.Time) *time.Time { return map[bool]*time.Time{true: new(at.UTC())}[at != 0] }
	var slug string
	var reference []byte
	var attempt, success store.Time
	found := []Repository{}
	s.Query("SELECT slug, source_ref, last_attempt_at, last_success_at FROM repositories "+rest, args...).Each(func() {
		repository := Repository{Slug: slug, LastAttempt: ever(attempt), LastSuccess: ever(success)}
		s.Fail(json.Unmarshal(reference, &repository.Reference))
		found = append(found, repository)
	}, &slug, &reference, &attempt, &success)
	return found
}

// A History has the newest snapshots first.
type History struct {
	Snapshots []sbom.Provenance `json:"snapshots"`
	Next      string            `json:"next,omitempty"`
}

// Snapshots gives the page that follows the snapshot after, or the first.
func (p *Pipeline) Snapshots(ctx context.Context, app, slug, after string, limit int) (History, error) {
	history := History{Snapshots: []sbom.Provenance{}}
	err := p.view(ctx, func(s step) error {
		before := int64(math.MaxInt64)
		if !s.Query("SELECT 1 FROM repositories WHERE app = $1 AND slug = $2", app, slug).Scan(new(int)) ||
			(after != "" && !s.Query("SELECT seq FROM ingests WHERE id = $1 AND app = $2", after, app).Scan(&before)) {
			return NotFound
		}
		var text []byte
		s.Query("SELECT provenance FROM snapshots JOIN ingests USING (id) WHERE app = $1 AND slug = $2 AND seq < $3 ORDER BY seq DESC LIMIT $4",
			app, slug, before, limit+1).Each(func() {
			var provenance sbom.Provenance
			s.Fail(json.Unmarshal(text, &provenance))
			history.Snapshots = append(history.Snapshots, provenance)
		}, &text)
		return nil
	})
	if len(history.Snapshots) > limit {
		history = History{history.Snapshots[:limit], history.Snapshots[limit-1].ID}
	}
	return history, err
}

// Snapshot gives one whole.
func (p *Pipeline) Snapshot(ctx context.Context, app, slug, id string) (snapshot sbom.Snapshot, err error) {
	err = p.view(ctx, func(s step) error {
		var provenance, contents []byte
		if !s.Query("SELECT provenance, contents FROM snapshots JOIN ingests USING (id) WHERE id = $1 AND app = $2 AND slug = $3", id, app, slug).
			Scan(&provenance, &contents) {
			return NotFound
		}
		return errors.Join(json.Unmarshal(provenance, &snapshot.Provenance), json.Unmarshal(contents, &snapshot.Contents))
	})
	return snapshot, err
}
