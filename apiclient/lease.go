package apiclient

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"regexp"
	"time"
)

// A checker takes no lease beyond these, whatever the API says.
const (
	maxFileBytes = 64 << 20
	maxPages     = 10_000
	maxPictures  = 64
	maxLeaseLife = 10 * time.Minute
)

// A Lease is one attempt at a job.
type Lease struct {
	ContractVersion int       `json:"contractVersion"`
	JobID           string    `json:"jobId"`
	Attempt         int       `json:"attempt"`
	LeaseID         string    `json:"leaseId"`
	ExpiresAt       time.Time `json:"leaseExpiresAtUtc"`
	Limits          struct {
		MaxBytes int `json:"maxBytes"`
		MaxPages int `json:"maxPages"`
	} `json:"limits"`
	// SHA256 and Size are set for an inspect job, URL for a fetch job, and Source for a source job.
	SHA256 string `json:"sha256"`
	Size   int    `json:"size"`
	URL    string `json:"url"`
	Source Source `json:"source"`
	// Allow, Disarm and Pictures say what else an inspect job asks for. An API that sends none of them accepts only a plain result.
	Allow    []string `json:"allow"`
	Disarm   bool     `json:"disarm"`
	Pictures int      `json:"pictures"`
	// Life is the time that was left of the lease when it arrived, measured by the API's clock alone.
	Life time.Duration `json:"-"`
}

var (
	idSyntax     = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)
	sha256Syntax = regexp.MustCompile(`^[0-9a-f]+$`)
)

func isID(text string) bool { return len(text) <= 64 && idSyntax.MatchString(text) }

// Lease asks for a job, and gives nil if there is none.
func (s *Session) Lease(ctx context.Context, toolVersions map[string]string, wait time.Duration) (*Lease, error) {
	body, err := json.Marshal(struct {
		CheckerID        string            `json:"checkerId"`
		ContractVersions []int             `json:"contractVersions"`
		ToolVersions     map[string]string `json:"toolVersions,omitempty"`
		WaitSeconds      int               `json:"waitSeconds"`
	}{s.client.checkerID, []int{contractVersion}, toolVersions, int(wait.Seconds())})
	if err != nil {
		return nil, err
	}
	got, err := s.client.do(ctx, s.token, request{method: "POST", path: "lease", body: body, held: wait}, http.StatusOK)
	if errors.Is(err, Status(http.StatusNoContent)) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return parseLease(got.body, got.header.Get("Date"))
}

func parseLease(body []byte, date string) (*Lease, error) {
	lease := new(Lease)
	sent, err := http.ParseTime(date)
	if err != nil || json.Unmarshal(body, lease) != nil {
		return nil, errMalformed
	}
	// The header's time is rounded down, to a second.
	lease.Life = min(lease.ExpiresAt.Sub(sent.Add(time.Second)), maxLeaseLife)
	hasWork := (len(lease.SHA256) == 64 && sha256Syntax.MatchString(lease.SHA256)) || (lease.SHA256 == "" && (lease.URL != "" || lease.Source != Source{}))
	if lease.ContractVersion != contractVersion || !isID(lease.JobID) || !isID(lease.LeaseID) || !hasWork ||
		lease.Pictures < 0 || lease.Pictures > maxPictures || lease.Life <= 0 || lease.Size < 0 || lease.Size > maxFileBytes ||
		lease.Limits.MaxBytes < 1 || lease.Limits.MaxBytes > maxFileBytes || lease.Limits.MaxPages < 1 || lease.Limits.MaxPages > maxPages {
		return nil, errMalformed
	}
	return lease, nil
}

// These errors say that a complete download does not match the lease. Asking again would not help.
var (
	ErrWrongLength = errors.New("the bytes do not have the lease's length")
	ErrWrongDigest = errors.New("the bytes do not have the lease's digest")
)

// Bytes downloads the leased file, and fails unless it has the lease's length and digest.
// It builds the path itself, so that no answer can send the token elsewhere.
func (s *Session) Bytes(ctx context.Context, lease *Lease, to io.Writer) error {
	path, hash := "jobs/"+lease.JobID+"/bytes?leaseId="+lease.LeaseID, sha256.New()
	got, err := s.client.do(ctx, s.token, request{method: "GET", path: path, file: io.MultiWriter(to, hash), fileSize: lease.Size}, http.StatusOK)
	switch {
	case errors.Is(err, errTooLong) || (err == nil && got.size != lease.Size):
		return ErrWrongLength
	case err == nil && hex.EncodeToString(hash.Sum(nil)) != lease.SHA256:
		return ErrWrongDigest
	}
	return err
}

// GiveBack ends a lease without counting an attempt. An API that lacks this call answers [NotFound].
func (s *Session) GiveBack(ctx context.Context, lease *Lease) error {
	body, err := json.Marshal(struct {
		LeaseID string `json:"leaseId"`
	}{lease.LeaseID})
	if err == nil {
		_, err = s.client.do(ctx, s.token, request{method: "POST", path: "jobs/" + lease.JobID + "/give-back", body: body}, http.StatusNoContent)
	}
	return err
}
