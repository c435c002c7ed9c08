package stack

import (
	"context"
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
)

// AddSources enables source scans in the API, and returns a worker's environment and its volume.
// Call it before [Stack.StartAPI].
func (s *Stack) AddSources(forge, organisation string) (workerEnv []string, volume string, err error) {
	volume = filepath.Join(s.Dir, "volume")
	s.APIEnv = append(s.APIEnv, "LAZARET_SOURCE_SECRET="+s.Secrets.Source, "LAZARET_FORGE_ORG="+organisation, "LAZARET_SUBMIT_SCOPES=sources")
	return []string{"LAZARET_ROLE=source", "LAZARET_SECRET=" + s.Secrets.Source, "LAZARET_FORGE=" + forge, "LAZARET_VOLUME=" + volume},
		volume, os.MkdirAll(volume, 0o700)
}

// A Repository is what an app stores and ingests.
type Repository struct {
	Slug      string            `json:"repo_slug"`
	Reference map[string]string `json:"source_ref"`
}

// Pin gives a repository at a revision.
func Pin(organisation, slug, revision string) Repository {
	return Repository{slug, map[string]string{
		"kind": "forgejo-archive-v1", "repository": organisation + "/" + slug, "revision": revision,
		"observed_ref": "refs/heads/main", "observed_at": "2026-08-22T21:38:58Z",
	}}
}

// A Receipt is the answer to an ingest.
type Receipt struct {
	Outcome, Code string
	SnapshotID    string `json:"snapshot_id"`
}

// Ingest starts a source scan, and waits for its receipt.
func (c Client) Ingest(ctx context.Context, key string, repository Repository) (receipt Receipt, err error) {
	body, _ := json.Marshal(repository) // Encoding strings cannot fail.
	header := http.Header{"Idempotency-Key": {key}, "X-Activity-Core-Operation-Id": {key}}
	answer, err := c.Call(ctx, c.Secrets.Submit, "POST", "/sbom/"+repository.Slug+"/ingest", header, body)
	if err == nil {
		err = json.Unmarshal(answer, &receipt)
	}
	return receipt, err
}
