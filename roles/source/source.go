// Package source does one leased source job: it downloads a commit's archive from its forge, has it scanned, and
// reports what was found. The API decides the outcome.
package source

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/lazaret-sandbox/lazaret/apiclient"
	"github.com/lazaret-sandbox/lazaret/tools/sbom"
)

// A Worker does jobs, one after another.
type Worker struct {
	Forge *Forge
	*sbom.Lister
}

// Do does a job, and reports it if it can.
func (w Worker) Do(ctx context.Context, job apiclient.Job) apiclient.Ending {
	working, cancel := context.WithDeadline(ctx, job.WorkDeadline)
	defer cancel()
	snapshot := apiclient.Snapshot{
		LeaseID: job.LeaseID, Attempt: job.Attempt, ScannerVersion: w.Versions["syft"], Wall: w.Wall, ProfileDigests: w.ProfileDigests,
	}
	started, hash := time.Now(), sha256.New()
	var downloadTook time.Duration
	listing, failure := w.Scan(working, job.Source.Revision, func(archive io.Writer) (err error) {
		// The download gets at most half of the time, or a slow forge would pass for a hostile archive.
		downloading, cancel := context.WithTimeout(working, time.Until(job.WorkDeadline)/2)
		defer cancel()
		snapshot.ArchiveSize, err = w.Forge.Download(downloading, job.Source, io.MultiWriter(archive, hash))
		downloadTook = time.Since(started)
		return err
	})

	if failure != nil && failure.HostFault {
		return apiclient.Ending{Unfit: true, Code: failure.Code, Detail: failure.Detail}
	}
	ending := apiclient.Ending{Outcome: "scanned", Detail: fmt.Sprintf("%d manifests, %d packages", len(listing.Manifests), len(listing.Packages))}
	if failure != nil {
		snapshot.FailureCode = failure.Code
		ending = apiclient.Ending{Outcome: "unscanned", Code: failure.Code, Detail: failure.Detail, Abnormal: failure.Abnormal}
	} else {
		snapshot.ArchiveSHA256 = fmt.Sprintf("%x", hash.Sum(nil))
	}
	ending.Detail = fmt.Sprintf("%.201s@%.40s, %d bytes in %d ms: %s",
		job.Source.Repository, job.Source.Revision, snapshot.ArchiveSize, downloadTook.Milliseconds(), ending.Detail)
	for _, m := range listing.Manifests {
		snapshot.Manifests = append(snapshot.Manifests, apiclient.Manifest{Path: m.Path, SHA256: m.SHA256, Status: string(m.Status), Detail: m.Detail})
	}
	for _, found := range listing.Packages {
		snapshot.Packages = append(snapshot.Packages, apiclient.Package(found))
	}
	ending.Undelivered = job.Call(ctx, "snapshot", func(ctx context.Context, session *apiclient.Session) error {
		err := session.ReportSnapshot(ctx, job.Lease, snapshot)
		if errors.Is(err, apiclient.Status(http.StatusBadRequest)) || errors.Is(err, apiclient.Status(http.StatusRequestEntityTooLarge)) {
			// Repeating the refused report would only hold up every other scan until the lease ends.
			return session.ReportSnapshot(ctx, job.Lease, apiclient.Snapshot{LeaseID: job.LeaseID, Attempt: job.Attempt, FailureCode: sbom.WorkerFailed})
		}
		return err
	})
	return ending
}
