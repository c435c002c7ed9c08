package proposals

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/lazaret-sandbox/lazaret/api/internal/blobs"
	"github.com/lazaret-sandbox/lazaret/api/internal/jobs"
	"github.com/lazaret-sandbox/lazaret/api/internal/server"
	"github.com/lazaret-sandbox/lazaret/api/internal/store"
	"github.com/lazaret-sandbox/lazaret/api/internal/verdict"
)

const (
	maxLinkCharacters = 2048
	maxRedirects      = 3
)

// linkFault says what is wrong with a link's syntax, or returns "". Where the link leads is for the fetcher to check.
func linkFault(text string) string {
	link, err := url.Parse(text)
	switch {
	case utf8.RuneCountInString(text) > maxLinkCharacters:
		return "must be at most 2,048 characters"
	case err != nil || !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl):
		return "is no valid URL"
	case (link.Scheme != "http" && link.Scheme != "https") || link.Hostname() == "":
		return "must begin with http:// or https://, and a host"
	case link.User != nil:
		return "must have no user name or password"
	case strings.Contains(text, "#"):
		return "must have no fragment: leave out the # and what follows it"
	case link.Port() != "" && link.Port() != map[string]string{"http": "80", "https": "443"}[link.Scheme]:
		return "must use its scheme's default port"
	}
	return ""
}

// proposeLink queues a link for a fetcher. The API itself never connects to a link.
func (s *Service) proposeLink(c *server.Call, submission *submission) error {
	var request struct {
		URL string `json:"url"`
	}
	if _, err := server.ReadJSON(c, &request); err != nil {
		return err
	}
	submission.url = strings.TrimSpace(request.URL)
	if fault := linkFault(submission.url); fault != "" {
		return server.Invalid("url " + fault + ".")
	}
	return s.db.Update(c.Ctx, func(tx *store.Tx) error {
		job, err := s.insert(tx, *submission, "")
		if err == nil {
			job.Kind = jobs.Fetch
			s.engine.Add(tx, job, 0)
		}
		return err
	})
}

// fetched is what a fetcher says of a link, apart from the bytes.
type fetched struct {
	leaseID, finalURL string
	redirects         int
	failure           verdict.Code
}

// takeFetched handles a fetcher's report. The content goes into quarantine, where it is checked like an upload.
func (s *Service) takeFetched(c *server.Call) (err error) {
	query := c.Query()
	report := fetched{leaseID: query.Required("leaseId"), failure: verdict.Code(query.Text("failureCode"))}
	if report.failure == "" {
		report.finalURL = c.R.Header.Get("X-Final-Url")
		report.redirects, err = strconv.Atoi(c.R.Header.Get("X-Redirect-Count"))
		query.Check(linkFault(report.finalURL) == "", "X-Final-Url must be a link.")
		query.Check(err == nil && report.redirects >= 0 && report.redirects <= maxRedirects, "X-Redirect-Count must be from 0 to 3.")
	}
	if query.Err != nil {
		return query.Err
	} else if report.failure != "" {
		return s.failLink(c, report)
	}
	release, err := s.takeCheckersPlace(c)
	if err != nil {
		return err
	}
	defer release()
	proposal, err := s.reportedOn(c)
	if err != nil {
		return err
	}
	file, err := s.spool(c, c.R.Body, int64(proposal.Policy.MaxBytes))
	if refusal := server.AsProblem(err); refusal.Code == string(verdict.TooLarge) || errors.Is(err, errEmpty) {
		if report.failure = verdict.TooLarge; errors.Is(err, errEmpty) {
			report.failure = verdict.NotPDF
		}
		return s.failLink(c, report)
	} else if err != nil {
		return err
	}
	defer file.Close()
	err = s.quarantine(c.Ctx, file, blobs.PutTime, func(tx *store.Tx, blob blobs.ID) (*jobs.Job, error) {
		job, err := s.checkers.Report(tx, c, report.leaseID, nil, report.fingerprint(c, file.SHA256))
		if job == nil {
			return nil, cmp.Or(err, errExists)
		}
		tx.Exec("UPDATE proposals SET sha256 = $1, size = $2, blob = $3, final_url = $4, redirects = $5, updated_at = $6 WHERE id = $7",
			file.SHA256, file.Size, blob, report.finalURL, report.redirects, tx.Now, job.ID)
		tx.Announce(s.engine.Topic(jobs.Fetch, "")) // The proposer's next link may be waiting for this lease.
		return job, nil
	})
	if errors.Is(err, errExists) { // It is a replay.
		return nil
	}
	return err
}

func (s *Service) failLink(c *server.Call, report fetched) error {
	state := verdict.Failed
	if !slices.Contains(verdict.LinkRefusalCodes, report.failure) {
		state, report.failure = verdict.Blocked, verdict.FetchFailed
	}
	return s.db.Update(c.Ctx, func(tx *store.Tx) error {
		job, err := s.checkers.Report(tx, c, report.leaseID, nil, report.fingerprint(c, fmt.Sprintf("%x", sha256.Sum256(nil))))
		if job != nil {
			s.finish(tx, job, state, report.failure)
		}
		return err
	})
}

func (f fetched) fingerprint(c *server.Call, contentDigest string) string {
	return store.Digest(c.Session.ID, c.Job, f.leaseID, contentDigest, f.finalURL, fmt.Sprint(f.redirects), string(f.failure))
}
