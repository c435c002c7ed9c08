package pipeline

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/lazaret-sandbox/lazaret/api/internal/sbom"
	"github.com/lazaret-sandbox/lazaret/api/internal/store"
)

// An ingest is an operation that has no outcome yet. It waits for a worker for as long as that takes.
type ingest struct {
	id, app, slug, operationID string
	reference                  sbom.Reference
	attempt
}

// settleIngests applies expiry, and gives those that remain, oldest first.
func (s step) settleIngests() (all []*ingest) {
	var i ingest
	var reference []byte
	s.Query(`SELECT id, app, slug, operation_id, source_ref, `+attemptColumns+`
		FROM ingests WHERE outcome = '' ORDER BY seq`).Each(func() {
		s.Fail(json.Unmarshal(reference, &i.reference))
		all = append(all, new(i))
	}, &i.id, &i.app, &i.slug, &i.operationID, &reference, &i.attempts, &i.leaseID, &i.leaseSession, &i.leasedAt, &i.leaseEnds)

	a := s.activation()
	return slices.DeleteFunc(all, func(i *ingest) (ended bool) {
		if !i.leased() || s.now < i.leaseEnds || s.paused(a) {
			return false
		}
		if len(s.Roles[Source].Secrets) > 0 { // No worker can report while its role is off.
			i.lapse(a)
		}
		return !s.offerIngestAgain(i, sbom.LeaseExpired)
	})
}

func (s step) offerIngestAgain(i *ingest, cause sbom.Code) (offered bool) {
	if offered = s.release("ingests", i.id, &i.attempt); !offered {
		s.finishIngest(i, cause)
	}
	return offered
}

func (s step) ingestWork() (w work) {
	w.table = "ingests"
	for _, i := range s.settleIngests() {
		if i.leased() {
			w.holders = append(w.holders, i.leaseSession)
		} else if w.next == nil {
			w.next = &Lease{JobID: i.id, Attempt: i.attempts + 1, Source: &i.reference}
		}
	}
	return w
}

// A SnapshotReport is a source worker's, on one lease.
type SnapshotReport struct {
	JobID, LeaseID string
	Attempt        int
	FailureCode    sbom.Code
	// Snapshot has what only the worker knows: the archive, the scanner, and the contents.
	Snapshot sbom.Snapshot
	// Body is the request as it was sent, by which a replay is known.
	Body []byte
}

// ReportSnapshot takes a report: as nothing if its lease is not current, as an attempt
// if it is abnormal, and otherwise to the operation's receipt.
func (p *Pipeline) ReportSnapshot(ctx context.Context, session Session, report SnapshotReport) error {
	fingerprint := store.Digest(session.ID, report.JobID, digest(report.Body))
	snapshot := report.Snapshot
	snapshot.Contents = snapshot.Tidy()
	code, abnormal := sbom.Judge(report.FailureCode, snapshot.Manifests)
	return p.update(ctx, func(s step) error {
		if s.isReplay(fingerprint) {
			return nil
		}
		waiting := s.settleIngests()
		found := slices.IndexFunc(waiting, func(i *ingest) bool {
			return i.id == report.JobID && i.heldBy(session, report.LeaseID, s.now) && i.attempts+1 == report.Attempt
		})
		if found < 0 || !s.isLive(session) {
			return StaleLease
		}
		s.rememberReport(fingerprint)
		s.heardFrom(Source)
		i := waiting[found]
		if abnormal {
			s.OnCommit(s.metrics.abnormal.WithLabelValues(string(code)).Inc)
			i.attempts++
			s.offerIngestAgain(i, code)
			return nil
		}
		if s.finishIngest(i, code); code.Outcome().HasSnapshot() {
			p := snapshot.Provenance
			p.ID, p.Slug, p.OperationID, p.Outcome = i.id, i.slug, i.operationID, code.Outcome()
			p.Source, p.ObservedRef, p.ObservedAt = "forgejo:"+i.reference.Repository+"@"+i.reference.Revision, i.reference.ObservedRef, i.reference.ObservedAt
			p.StartedAt, p.EndedAt, p.ManifestCount, p.PackageCount = i.leasedAt.UTC(), s.now.UTC(), len(snapshot.Manifests), len(snapshot.Packages)
			s.Exec("INSERT INTO snapshots VALUES ($1, $2, $3)", i.id, toJSON(s, p), toJSON(s, snapshot.Contents))
		}
		return nil
	})
}
