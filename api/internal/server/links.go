package server

import (
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/lazaret-sandbox/lazaret/api/internal/pipeline"
	"github.com/lazaret-sandbox/lazaret/api/internal/verdict"
)

const (
	maxLinkCharacters = 2048
	maxRedirects      = 3
)

// linkFault checks only the syntax: where a link leads is for the fetcher to find out.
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

// link gives the URL in the request's body.
func (c *call) link() ([]byte, error) {
	var request struct {
		URL string `json:"url"`
	}
	if _, err := readJSON(c, &request); err != nil {
		return nil, err
	}
	text := strings.TrimSpace(request.URL)
	if fault := linkFault(text); fault != "" {
		return nil, invalid("url " + fault + ".")
	}
	return []byte(text), nil
}

func (c *call) fetched() error {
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
