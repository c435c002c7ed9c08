package sources

import (
	"cmp"
	"encoding/json"
	"net/http"
	"strconv"

	"github.com/lazaret-sandbox/lazaret/api/internal/inventory"
	"github.com/lazaret-sandbox/lazaret/api/internal/server"
	"github.com/lazaret-sandbox/lazaret/api/internal/store"
)

const maxCatchUp = 1000

// A repository is a source repository that an app wants snapshots of.
type repository struct {
	Slug          string                           `json:"repo_slug"`
	SourceRef     store.JSON[*inventory.Reference] `json:"source_ref"`
	LastAttemptAt *store.Time                      `json:"last_attempt_at"`
	LastSuccessAt *store.Time                      `json:"last_success_at"`
}

const repositoryColumns = "slug, source_ref, NULLIF(last_attempt_at, 0) AS last_attempt_at, NULLIF(last_success_at, 0) AS last_success_at"

// readReference gives source_ref as it was sent.
func readReference(c *server.Call) (json.RawMessage, error) {
	var request struct {
		Slug      string          `json:"repo_slug"`
		Reference json.RawMessage `json:"source_ref"`
	}
	body, err := server.ReadJSON(c, &request)
	if err != nil {
		return nil, err
	}
	// A misspelt name would otherwise erase a reference, or use up a key.
	var fields map[string]json.RawMessage
	_ = json.Unmarshal(body, &fields) // ReadJSON has just parsed the same body.
	if delete(fields, "repo_slug"); request.Reference == nil && len(fields) > 0 {
		return nil, server.Invalid("The body has no source_ref, and has a field that is not known.")
	} else if cmp.Or(request.Slug, slugOf(c)) != slugOf(c) {
		return nil, server.Invalid("repo_slug must be the slug in the path.")
	}
	return request.Reference, nil
}

// putRepository lists a repository for catch-up, and replaces its reference. The repository keeps its history.
func (s *Service) putRepository(c *server.Call) error {
	raw, err := readReference(c)
	if err != nil {
		return err
	} else if s.Organisation == "" {
		return errOff
	}
	var listed repository
	if parsed, fault := inventory.ParseReference(raw, s.Organisation, slugOf(c)); fault == nil {
		listed.SourceRef.V = &parsed
	} else if fault.Code != inventory.NoReference {
		return server.Invalid(fault.Sentence)
	}
	err = s.db.Update(c.Ctx, func(tx *store.Tx) error {
		listed = store.Value[repository](tx, `INSERT INTO repositories (app, slug, listed, source_ref) VALUES ($1, $2, TRUE, $3)
			ON CONFLICT (app, slug) DO UPDATE SET listed = TRUE, source_ref = $3 RETURNING `+repositoryColumns, c.App, slugOf(c), listed.SourceRef)
		return nil
	})
	return server.WriteJSON(c, http.StatusOK, listed, err)
}

// catchUp lists the repositories to scan next: first those never attempted, then those that have waited the longest.
func (s *Service) catchUp(c *server.Call) error {
	query := c.Query()
	limit, err := strconv.Atoi(cmp.Or(query.Text("limit"), "50"))
	if query.Check(err == nil && limit >= 1, "limit must be a number from 1."); query.Err != nil {
		return query.Err
	}
	found, err := store.Ask(c.Ctx, s.db, func(tx *store.Tx) []repository {
		return store.All[repository](tx, "SELECT "+repositoryColumns+` FROM repositories WHERE app = $1 AND listed
			ORDER BY repositories.last_attempt_at, slug LIMIT $2`, c.App, min(limit, maxCatchUp))
	})
	return server.WriteJSON(c, http.StatusOK, map[string][]repository{"repositories": found}, err)
}
