package apiclient

import (
	"context"
	"net/http"
	"strconv"
	"time"
)

// scanTime is how long the API may spend scanning the bytes before it answers.
const scanTime = 15 * time.Second

// Fetched is the report on a fetch job. It has either a FailureCode or all the other fields.
type Fetched struct {
	Content     []byte
	FinalURL    string
	Redirects   int
	FailureCode string
}

// ReportFetched sends the report on a fetch job. It is safe to repeat.
func (s *Session) ReportFetched(ctx context.Context, lease *Lease, fetched Fetched) error {
	call := request{method: "PUT", path: "jobs/" + lease.JobID + "/fetched?leaseId=" + lease.LeaseID}
	if fetched.FailureCode != "" {
		call.path += "&failureCode=" + fetched.FailureCode
	} else {
		call.body, call.held = fetched.Content, scanTime
		call.header = http.Header{"Content-Type": {"application/pdf"}, "X-Final-Url": {fetched.FinalURL}, "X-Redirect-Count": {strconv.Itoa(fetched.Redirects)}}
	}
	_, err := s.client.do(ctx, s.token, call, http.StatusNoContent)
	return err
}
