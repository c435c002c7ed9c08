package apiclient

import (
	"context"
	"encoding/json"
	"net/http"
)

// A Result is the report on an inspect job.
type Result struct {
	LeaseID        string            `json:"leaseId"`
	Attempt        int               `json:"attempt"`
	SHA256         string            `json:"sha256"`
	Inspection     Inspection        `json:"inspection"`
	FailureCode    string            `json:"failureCode,omitempty"`
	Reason         string            `json:"reason,omitempty"`
	Durations      map[string]int64  `json:"durations"`
	Wall           string            `json:"wall,omitempty"`
	ProfileDigests map[string]string `json:"profileDigests"`
	// Pictures and Copy are sent only if the lease asks for them, and never together.
	Pictures []Picture `json:"pictures,omitempty"`
	Copy     *Copy     `json:"copy,omitempty"`
}

// A Picture is the rendering of one of the first pages of a file that has passed.
type Picture struct {
	Width  int `json:"width"`
	Height int `json:"height"`
	// RGB has three bytes a pixel, row by row.
	RGB []byte `json:"-"`
}

// A Copy is the disarmed copy of a refused file.
type Copy struct {
	SHA256          string   `json:"sha256"`
	Size            int      `json:"size"`
	Removed         []string `json:"removed"`
	SignatureVoided bool     `json:"signatureVoided"`
	ChangedPages    []int    `json:"changedPages"`
	Content         []byte   `json:"-"`
}

// An Inspection holds the facts about the file.
type Inspection struct {
	Outcome       string   `json:"outcome"`
	Pages         int      `json:"pages"`
	RenderedPages int      `json:"renderedPages"`
	Encrypted     bool     `json:"encrypted"`
	ActiveContent []string `json:"activeContent"`
	Exceptions    []string `json:"exceptions,omitempty"`
	PDFVersion    string   `json:"pdfVersion,omitempty"`
}

// Report sends the result of an inspect job. It is safe to repeat.
func (s *Session) Report(ctx context.Context, lease *Lease, result Result) error {
	body, err := json.Marshal(result)
	if err != nil {
		return err
	}
	call, parts := request{method: "POST", path: "jobs/" + lease.JobID + "/result", body: body}, [][]byte{body, []byte("\n")}
	for _, picture := range result.Pictures {
		parts = append(parts, picture.RGB)
	}
	if result.Copy != nil {
		parts, call.held = append(parts, result.Copy.Content), scanTime
	}
	if len(parts) > 2 {
		call.attached, call.header = parts[1:], http.Header{"Content-Type": {"application/vnd.lazaret.result"}}
	}
	_, err = s.client.do(ctx, s.token, call, http.StatusNoContent)
	return err
}
