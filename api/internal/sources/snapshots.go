package sources

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"net/http"

	"github.com/lazaret-sandbox/lazaret/api/internal/checkers"
	"github.com/lazaret-sandbox/lazaret/api/internal/inventory"
	"github.com/lazaret-sandbox/lazaret/api/internal/jobs"
	"github.com/lazaret-sandbox/lazaret/api/internal/server"
	"github.com/lazaret-sandbox/lazaret/api/internal/store"
)

const maxSnapshotBytes, maxReaders = 32 << 20, 16

// A report is what a source worker sends at the end of a lease.
type report struct {
	LeaseID        string            `json:"leaseId"`
	Attempt        int               `json:"attempt"`
	FailureCode    inventory.Code    `json:"failureCode"`
	ArchiveSHA256  string            `json:"archiveSha256"`
	ArchiveSize    int64             `json:"archiveSize"`
	ScannerVersion string            `json:"scannerVersion"`
	Wall           string            `json:"wall"`
	ProfileDigests map[string]string `json:"profileDigests"`
	inventory.Contents
}

func (r *report) validate() error {
	switch {
	case !checkers.LeaseIDSyntax.MatchString(r.LeaseID):
		return checkers.ErrLeaseID
	case r.FailureCode != "":
	case !checkers.SHA256Syntax.MatchString(r.ArchiveSHA256) || r.ArchiveSize < 1:
		return server.Invalid("Without a failureCode, archiveSha256 and archiveSize are needed.")
	case !checkers.VersionSyntax.MatchString(r.ScannerVersion) || (r.Wall != "landlock" && r.Wall != "namespaces") ||
		len(r.ProfileDigests) == 0 || !checkers.WellFormed(r.ProfileDigests, checkers.ProfileDigestSyntax.MatchString):
		return server.Invalid("Without a failureCode, scannerVersion, wall and profileDigests are needed.")
	case r.Fault() != "":
		return server.Invalid(r.Fault())
	}
	return nil
}

// takeSnapshot handles a worker's report. A report with a stale lease changes nothing, an abnormal one counts as a
// failed attempt, and any other writes the receipt and the snapshot in one transaction.
func (s *Service) takeSnapshot(c *server.Call) error {
	release, err := s.places.Take(c.Ctx, "", 1)
	if err != nil {
		return err
	}
	defer release()
	var r report
	body, err := server.ReadJSONUpTo(c, &r, maxSnapshotBytes)
	if err == nil {
		err = r.validate()
	}
	if err == nil && r.FailureCode == "" {
		c.SHA256, err = r.ArchiveSHA256, s.db.Room(c.Ctx, int64(2*len(body))) // Twice the size, because it is also written to the database's log.
	}
	if err == nil {
		err = s.checkers.HeardFrom(c.Ctx, jobs.Source)
	}
	if err != nil {
		return err
	}
	contents := r.Tidy()
	code, abnormal := inventory.Judge(r.FailureCode, contents.Manifests)
	return s.db.Update(c.Ctx, func(tx *store.Tx) error {
		job, err := s.checkers.Report(tx, c, r.LeaseID, &r.Attempt, store.Digest(c.Session.ID, c.Job, fmt.Sprintf("%x", sha256.Sum256(body))))
		if job == nil {
			return err
		} else if abnormal {
			s.checkers.Abnormal(tx, job, jobs.Cause(code))
			return nil
		}
		s.engine.Remove(tx, job)
		if i := s.finish(tx, job.ID, code); code.Outcome().HasSnapshot() {
			reference := i.SourceRef.V
			tx.Exec("INSERT INTO snapshots (id, provenance, contents) VALUES ($1, $2, $3)", job.ID, store.JSON[inventory.Provenance]{V: inventory.Provenance{
				ID: job.ID, Slug: i.Slug, OperationID: i.OperationID, Outcome: code.Outcome(), StartedAt: job.LeasedAt.UTC(), EndedAt: tx.Now.UTC(),
				Source: "forgejo:" + reference.Repository + "@" + reference.Revision, ObservedRef: reference.ObservedRef, ObservedAt: reference.ObservedAt,
				ArchiveSHA256: r.ArchiveSHA256, ArchiveSize: r.ArchiveSize, ScannerVersion: r.ScannerVersion, Wall: r.Wall, ProfileDigests: r.ProfileDigests,
				ManifestCount: len(contents.Manifests), PackageCount: len(contents.Packages),
			}}, store.JSON[inventory.Contents]{V: contents})
			tx.Exec("UPDATE ingests SET snapshot_at = $1 WHERE id = $2", tx.Now, job.ID)
		}
		return nil
	})
}

type stored struct {
	Provenance store.JSON[inventory.Provenance]
	Contents   store.JSON[inventory.Contents]
}

// snapshots gives a page of a repository's history, the newest first.
func (s *Service) snapshots(c *server.Call) error {
	query := c.Query()
	after, limit := query.Text("after"), query.Limit()
	if query.Err != nil {
		return query.Err
	}
	history := struct {
		Snapshots []inventory.Provenance `json:"snapshots"`
		Next      string                 `json:"next,omitempty"`
	}{Snapshots: []inventory.Provenance{}}
	err := s.db.Read(c.Ctx, func(tx *store.Tx) error {
		before, found := int64(math.MaxInt64), true
		if after != "" {
			before, found = store.One[int64](tx, "SELECT seq FROM ingests WHERE id = $1 AND app = $2", after, c.App)
		}
		if !found || !tx.Has("repositories WHERE app = $1 AND slug = $2", c.App, slugOf(c)) {
			return server.ErrNotFound
		}
		for _, row := range store.All[stored](tx, `SELECT provenance FROM snapshots JOIN ingests USING (id)
			WHERE app = $1 AND slug = $2 AND seq < $3 ORDER BY seq DESC LIMIT $4`, c.App, slugOf(c), before, limit+1) {
			history.Snapshots = append(history.Snapshots, row.Provenance.V)
		}
		return nil
	})
	if len(history.Snapshots) > limit {
		history.Snapshots, history.Next = history.Snapshots[:limit], history.Snapshots[limit-1].ID
	}
	return server.WriteJSON(c, http.StatusOK, history, err)
}

// serveSnapshot returns a step that serves a snapshot in one format. It spools the answer, so that a slow reader does
// not hold the app's one place in memory.
func (s *Service) serveSnapshot(contentType string, write func(inventory.Snapshot, io.Writer) error) server.Step {
	return func(c *server.Call) error {
		release, err := s.places.Take(c.Ctx, "readers of "+c.App, maxReaders)
		if err != nil {
			return err
		}
		defer release()
		answer, err := s.spool.Create()
		if err != nil {
			return err
		}
		defer answer.Close()
		if err := s.load(c, func(snapshot inventory.Snapshot) error { return write(snapshot, answer) }); err != nil {
			return err
		}
		return c.WriteFile(answer, http.Header{"Content-Type": {contentType}})
	}
}

func (s *Service) load(c *server.Call, use func(inventory.Snapshot) error) error {
	release, err := s.places.Take(c.Ctx, c.App, 1)
	if err != nil {
		return err
	}
	defer release()
	row, err := store.Ask(c.Ctx, s.db, func(tx *store.Tx) *stored {
		return store.Value[*stored](tx, "SELECT provenance, contents FROM snapshots JOIN ingests USING (id) WHERE id = $1 AND app = $2 AND slug = $3",
			c.Job, c.App, slugOf(c))
	})
	if err != nil || row == nil {
		return cmp.Or(err, error(server.ErrNotFound))
	}
	return use(inventory.Snapshot{Provenance: row.Provenance.V, Contents: row.Contents.V})
}

func asJSON(snapshot inventory.Snapshot, to io.Writer) error {
	return json.NewEncoder(to).Encode(snapshot)
}

func asCycloneDX(snapshot inventory.Snapshot, to io.Writer) error {
	if snapshot.Outcome != inventory.Ingested { // Its few packages, or none, would pass for all that there are.
		return server.NewProblem(http.StatusConflict, "not_ingested", "Only a snapshot whose outcome is ingested has a bill of materials.")
	}
	return snapshot.WriteCycloneDX(to)
}
