package pipeline

import (
	"context"
	"fmt"
	"slices"

	"github.com/lazaret-sandbox/lazaret/api/internal/store"
	"github.com/lazaret-sandbox/lazaret/api/internal/verdict"
)

// TakesLinks reports whether there is a fetch role. The API itself never connects to a link.
func (p *Pipeline) TakesLinks() bool { return len(p.Roles[Fetch].Secrets) > 0 }

// Fetched is what a fetcher made of a link: its content, or why there is none.
type Fetched struct {
	JobID, LeaseID string
	Content        []byte
	FinalURL       string
	Redirects      int
	FailureCode    verdict.Code
}

// ReportFetched puts the content into quarantine, from where it goes the way of an upload.
func (p *Pipeline) ReportFetched(ctx context.Context, session Session, fetched Fetched) error {
	sha256, mustScan := digest(fetched.Content), false
	fingerprint := store.Digest(session.ID, fetched.JobID, fetched.LeaseID, sha256, fetched.FinalURL, fmt.Sprint(fetched.Redirects), string(fetched.FailureCode))
	err := p.update(ctx, func(s step) error {
		if s.isReplay(fingerprint) {
			return nil
		}
		j := s.leasedJob(s.settle(), session, fetched.JobID, fetched.LeaseID)
		if j == nil || !s.isLive(session) {
			return StaleLease
		}
		s.rememberReport(fingerprint)
		switch {
		case slices.Contains(verdict.LinkRefusalCodes, fetched.FailureCode):
			s.finish(j, verdict.Failed, fetched.FailureCode)
		case fetched.FailureCode != "":
			s.finish(j, verdict.Blocked, verdict.FetchFailed)
		default:
			j.sha256, j.attempts = sha256, 0
			s.Exec(`UPDATE proposals SET sha256 = $1, size = $2, final_url = $3, redirects = $4, stage = $5, attempts = 0,
				lease_id = '', lease_session = '', offered_at = $6, updated_at = $6, rescan_at = $7 WHERE id = $8`,
				sha256, len(fetched.Content), fetched.FinalURL, fetched.Redirects, scanning, s.now, s.now.Add(s.scanner.Longest()), j.id)
			s.Announce(jobsTopic) // The proposer's next link may be waiting for this lease.
			mustScan = s.quarantine(j, fetched.Content)
		}
		return nil
	})
	if err == nil && mustScan {
		err = p.scan(ctx, fetched.JobID, fetched.Content)
	}
	return err
}
