package server

import (
	"errors"
	"io"
	"net/http"
	"slices"
	"strconv"

	"github.com/lazaret-sandbox/lazaret/api/internal/pipeline"
	"github.com/lazaret-sandbox/lazaret/api/internal/sbom"
	"github.com/lazaret-sandbox/lazaret/api/internal/verdict"
)

const (
	maxRedirects     = 3
	maxSnapshotBytes = 32 << 20
)

// fetchedReport takes a fetcher's.
func (c *call) fetchedReport() error {
	query := c.query()
	fetched := pipeline.Fetched{JobID: c.job, LeaseID: query.required("leaseId"), FailureCode: verdict.Code(query.text("failureCode"))}
	if fetched.FailureCode == "" {
		var err error
		fetched.FinalURL = c.r.Header.Get("X-Final-Url")
		fetched.Redirects, err = strconv.Atoi(c.r.Header.Get("X-Redirect-Count"))
		query.check(linkFault(fetched.FinalURL) == "", "X-Final-Url must be a link.")
		query.check(err == nil && fetched.Redirects >= 0 && fetched.Redirects <= maxRedirects, "X-Redirect-Count must be from 0 to 3.")
	} else if !slices.Contains(verdict.LinkRefusalCodes, fetched.FailureCode) {
		fetched.FailureCode = verdict.FetchFailed
	}
	if query.err != nil {
		return query.err
	}
	if fetched.FailureCode == "" {
		release, err := c.beginTransit()
		if err != nil {
			return err
		}
		defer release()
		content, err := io.ReadAll(http.MaxBytesReader(c.w, c.r.Body, int64(c.pipeline.MaxBytes)))
		switch _, tooLarge := errors.AsType[*http.MaxBytesError](err); {
		case tooLarge:
			fetched.FailureCode = verdict.TooLarge
		case err != nil:
			return errIncomplete
		case len(content) == 0:
			fetched.FailureCode = verdict.NotPDF
		default:
			fetched.Content = content
		}
	}
	if err := c.pipeline.ReportFetched(c.r.Context(), c.session, fetched); err != nil {
		return err
	}
	return c.noContent()
}

// snapshotReport takes a source worker's.
func (c *call) snapshotReport() error {
	release, err := c.takePlace(c.snapshotPlaces[""])
	if err != nil {
		return err
	}
	defer release()
	var r struct {
		LeaseID        string            `json:"leaseId"`
		Attempt        int               `json:"attempt"`
		FailureCode    sbom.Code         `json:"failureCode"`
		ArchiveSHA256  string            `json:"archiveSha256"`
		ArchiveSize    int64             `json:"archiveSize"`
		ScannerVersion string            `json:"scannerVersion"`
		Wall           string            `json:"wall"`
		ProfileDigests map[string]string `json:"profileDigests"`
		sbom.Contents
	}
	body, err := readJSONUpTo(c, &r, maxSnapshotBytes)
	switch {
	case err != nil:
		return err
	case !leaseIDSyntax.MatchString(r.LeaseID):
		return invalid("leaseId must be the one that came with the lease.")
	case r.FailureCode != "":
	case !sha256Syntax.MatchString(r.ArchiveSHA256) || r.ArchiveSize < 1:
		return invalid("Without a failureCode, archiveSha256 and archiveSize are needed.")
	case !versionSyntax.MatchString(r.ScannerVersion) || (r.Wall != "landlock" && r.Wall != "namespaces") ||
		len(r.ProfileDigests) == 0 || !wellFormed(r.ProfileDigests, profileDigestSyntax.MatchString):
		return invalid("Without a failureCode, scannerVersion, wall and profileDigests are needed.")
	case r.Fault() != "":
		return invalid(r.Fault())
	}
	report := pipeline.SnapshotReport{JobID: c.job, LeaseID: r.LeaseID, Attempt: r.Attempt, FailureCode: r.FailureCode, Body: body}
	if r.FailureCode == "" {
		c.sha256, report.Snapshot = r.ArchiveSHA256, sbom.Snapshot{Contents: r.Contents, Provenance: sbom.Provenance{
			ArchiveSHA256: r.ArchiveSHA256, ArchiveSize: r.ArchiveSize, ScannerVersion: r.ScannerVersion, Wall: r.Wall, ProfileDigests: r.ProfileDigests,
		}}
	}
	if err := c.pipeline.ReportSnapshot(c.r.Context(), c.session, report); err != nil {
		return err
	}
	return c.noContent()
}
