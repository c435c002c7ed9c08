package apiclient

import (
	"context"
	"encoding/json"
	"net/http"
)

// A Source is the commit that a source job scans. It holds no URL, since the worker knows its forge.
type Source struct {
	Repository string `json:"repository"`
	Revision   string `json:"revision"`
}

// A Snapshot is the report on a source job: a FailureCode, or what was found.
type Snapshot struct {
	LeaseID        string            `json:"leaseId"`
	Attempt        int               `json:"attempt"`
	FailureCode    string            `json:"failureCode,omitempty"`
	ArchiveSHA256  string            `json:"archiveSha256,omitempty"`
	ArchiveSize    int64             `json:"archiveSize,omitempty"`
	Manifests      []Manifest        `json:"manifests,omitempty"`
	Packages       []Package         `json:"packages,omitempty"`
	ScannerVersion string            `json:"scannerVersion"`
	Wall           string            `json:"wall"`
	ProfileDigests map[string]string `json:"profileDigests"`
}

// A Manifest is a file that names packages.
type Manifest struct {
	Path   string `json:"path"`
	SHA256 string `json:"sha256"`
	Status string `json:"status"`
	Detail string `json:"detail,omitempty"`
}

// A Package is named by one manifest.
type Package struct {
	Name     string `json:"name"`
	Version  string `json:"version"`
	Type     string `json:"type"`
	PURL     string `json:"purl"`
	Manifest string `json:"manifest"`
}

// ReportSnapshot sends the report on a source job. It is safe to repeat.
func (s *Session) ReportSnapshot(ctx context.Context, lease *Lease, snapshot Snapshot) error {
	body, err := json.Marshal(snapshot)
	if err == nil {
		_, err = s.client.do(ctx, s.token, request{method: "POST", path: "jobs/" + lease.JobID + "/snapshot", body: body}, http.StatusNoContent)
	}
	return err
}
