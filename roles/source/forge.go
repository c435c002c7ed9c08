package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/lazaret-sandbox/lazaret/apiclient"
	"github.com/lazaret-sandbox/lazaret/tools/sbom"
)

const (
	maxArchiveBytes = 100 << 20
	downloadTime    = 120 * time.Second
	maxRedirects    = 5
)

// The failure codes of a download.
const (
	notFound           = "not_found"
	forgeFailed        = "forge_failed"
	offHostRedirect    = "off_host_redirect"
	downloadTimeout    = "download_timeout"
	archiveTooLarge    = "archive_too_large"
	malformedReference = "malformed_reference"
)

// A Forge is the one host that a worker downloads from.
type Forge struct {
	base *url.URL
	// Transport may be replaced before the first download. It uses no proxy.
	Transport http.RoundTripper
}

// NewForge returns the Forge whose repositories are beneath address.
func NewForge(address string) (*Forge, error) {
	base, err := url.Parse(address)
	if err != nil || (base.Scheme != "http" && base.Scheme != "https") || base.Host == "" || base.User != nil || strings.ContainsAny(address, "?#") {
		return nil, errors.New("the forge's address must look like https://host, with no user, query or fragment")
	}
	return &Forge{base, &http.Transport{DisableCompression: true, DisableKeepAlives: true, MaxResponseHeaderBytes: 32 << 10}}, nil
}

// isWellFormed validates a repository and a revision, so that not even the API can name another page of the forge.
func isWellFormed(source apiclient.Source) bool {
	owner, name, _ := strings.Cut(source.Repository, "/")
	isName := func(text string) bool {
		return len(text) <= 100 && strings.Trim(text, ".") != "" && regexp.MustCompile(`^[\w.-]+$`).MatchString(text)
	}
	return isName(owner) && isName(name) && len(source.Revision) == 40 && strings.Trim(source.Revision, "0123456789abcdef") == ""
}

// Download writes a revision's archive. Any error but an [sbom.Failure] comes from the writer.
func (f *Forge) Download(ctx context.Context, source apiclient.Source, to io.Writer) (size int64, err error) {
	if !isWellFormed(source) {
		return 0, &sbom.Failure{Code: malformedReference, Detail: "the lease names no repository and commit"}
	}
	ctx, cancel := context.WithTimeout(ctx, downloadTime)
	defer cancel()
	response, err := f.get(ctx, f.base.JoinPath(source.Repository, "archive", source.Revision+".tar.gz"))
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	tooLarge := &sbom.Failure{Code: archiveTooLarge, Detail: "the archive is larger than 100 MiB"}
	answered := fmt.Sprint("the forge answered ", response.StatusCode)
	switch status := response.StatusCode; {
	case status == http.StatusNotFound || status == http.StatusGone || status == http.StatusUnauthorized || status == http.StatusForbidden:
		return 0, &sbom.Failure{Code: notFound, Detail: answered}
	case status != http.StatusOK:
		return 0, &sbom.Failure{Code: forgeFailed, Detail: answered}
	case strings.HasPrefix(response.Header.Get("Content-Type"), "text/html"):
		return 0, &sbom.Failure{Code: notFound, Detail: "the forge gave a page, perhaps to sign in"}
	case response.ContentLength > maxArchiveBytes:
		return 0, tooLarge
	}
	size, err = io.Copy(to, io.LimitReader(response.Body, maxArchiveBytes+1))
	if _, ofTheDisk := errors.AsType[*os.PathError](err); err != nil && !ofTheDisk {
		return 0, unanswered(ctx, err)
	} else if size > maxArchiveBytes {
		return 0, tooLarge
	}
	return size, err
}

// get follows redirects itself, since an http.Client would follow them to any host.
func (f *Forge) get(ctx context.Context, address *url.URL) (*http.Response, error) {
	for range maxRedirects + 1 {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
		if err != nil {
			return nil, unanswered(ctx, err)
		}
		request.Header.Set("User-Agent", "lazaret-source/1")
		response, err := f.Transport.RoundTrip(request)
		if err != nil {
			return nil, unanswered(ctx, err)
		}
		next, _ := response.Location()
		if response.StatusCode/100 != 3 || next == nil {
			return response, nil
		}
		response.Body.Close()
		if !staysWith(address, next) {
			return nil, &sbom.Failure{Code: offHostRedirect, Detail: "the forge redirected to another host or port, as it does with SERVE_DIRECT=true"}
		}
		address = next
	}
	return nil, &sbom.Failure{Code: forgeFailed, Detail: "the forge redirected more than 5 times"}
}

// staysWith reports whether a redirect keeps the host, scheme and port. The one change allowed is from http to https,
// on their default ports.
func staysWith(from, to *url.URL) bool {
	door := func(u *url.URL) string {
		return u.Scheme + ":" + cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
	}
	return to.User == nil && strings.EqualFold(from.Hostname(), to.Hostname()) && (door(from) == door(to) || door(from)+door(to) == "http:80https:443")
}

func unanswered(ctx context.Context, err error) *sbom.Failure {
	if ctx.Err() != nil {
		return &sbom.Failure{Code: downloadTimeout, Detail: "the download ran out of time"}
	}
	return &sbom.Failure{Code: forgeFailed, Detail: fmt.Sprintf("the forge gave no whole answer: %.200v", err)}
}
