package fetch

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/lazaret-sandbox/lazaret/apiclient"
)

const (
	maxLinkCharacters = 2048
	maxRedirects      = 3
	maxHeaderBytes    = 32 << 10
	connectTime       = 10 * time.Second
	totalTime         = 30 * time.Second
	pdfMagic          = "%PDF-"
)

var (
	errNotWeb   = &Refusal{AddressRefused, "the link is not plain http or https on the default port"}
	errTooLarge = &Refusal{TooLarge, "the body is larger than the limit"}
)

// Download follows a link to a PDF of at most maxBytes.
func (f *Fetcher) Download(ctx context.Context, link string, maxBytes int) (apiclient.Fetched, *Refusal) {
	ctx, cancel := context.WithTimeout(ctx, totalTime)
	defer cancel()
	// Without an http.Client there are no cookies, no referrer, and no redirect that is not checked.
	transport := &http.Transport{
		DialContext: f.connect, TLSClientConfig: &tls.Config{RootCAs: f.Roots}, TLSHandshakeTimeout: connectTime,
		DisableKeepAlives: true, DisableCompression: true, MaxResponseHeaderBytes: maxHeaderBytes,
	}
	for redirects := 0; ; redirects++ {
		request, refusal := newRequest(ctx, link)
		if refusal != nil {
			return apiclient.Fetched{}, refusal
		}
		response, err := transport.RoundTrip(request)
		if err != nil {
			return apiclient.Fetched{}, asRefusal(ctx, err)
		}
		if !slices.Contains([]int{301, 302, 303, 307, 308}, response.StatusCode) {
			defer response.Body.Close()
			content, err := readPDF(response, maxBytes)
			if err != nil {
				return apiclient.Fetched{}, asRefusal(ctx, err)
			}
			return apiclient.Fetched{Content: content, FinalURL: link, Redirects: redirects}, nil
		}
		response.Body.Close()
		next, err := response.Location()
		if err != nil {
			return apiclient.Fetched{}, &Refusal{FetchFailed, "a redirect has no valid location"}
		} else if redirects == maxRedirects {
			return apiclient.Fetched{}, &Refusal{TooManyRedirects, "a fourth redirect"}
		}
		next.RawQuery = escaped(next.RawQuery)
		link = next.String()
	}
}

func newRequest(ctx context.Context, link string) (*http.Request, *Refusal) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, link, nil)
	if err != nil || utf8.RuneCountInString(link) > maxLinkCharacters || strings.Contains(link, "#") || !isPlain(request.URL) {
		return nil, errNotWeb
	}
	request.URL.RawQuery = escaped(request.URL.RawQuery)
	request.Header = http.Header{"User-Agent": {"lazaret-fetcher/1"}, "Accept": {"application/pdf, */*;q=0.5"}, "Accept-Encoding": {"identity"}}
	return request, nil
}

func isPlain(link *url.URL) bool {
	port, known := map[string]string{"http": "80", "https": "443"}[link.Scheme]
	return known && link.Hostname() != "" && link.User == nil && (link.Port() == "" || link.Port() == port)
}

// escaped percent-encodes a query as a browser does. Package url does that only for a path.
func escaped(query string) string {
	var text strings.Builder
	for _, b := range []byte(query) {
		if b <= ' ' || b > '~' {
			fmt.Fprintf(&text, "%%%02X", b)
		} else {
			text.WriteByte(b)
		}
	}
	return text.String()
}

func readPDF(response *http.Response, maxBytes int) ([]byte, error) {
	encoded := slices.ContainsFunc(response.Header.Values("Content-Encoding"), func(encoding string) bool {
		return encoding != "" && !strings.EqualFold(encoding, "identity")
	})
	switch {
	case response.StatusCode != http.StatusOK:
		return nil, &Refusal{FetchFailed, fmt.Sprint("the server answered ", response.StatusCode)}
	case encoded:
		return nil, &Refusal{FetchFailed, "the body has a content encoding"}
	case response.ContentLength > int64(maxBytes):
		return nil, errTooLarge
	}
	body := bufio.NewReader(io.LimitReader(response.Body, int64(maxBytes)+1))
	if start, err := body.Peek(len(pdfMagic)); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	} else if string(start) != pdfMagic {
		return nil, &Refusal{NotPDF, "the body does not begin as a PDF does"}
	}
	content, err := io.ReadAll(body)
	if len(content) > maxBytes {
		return nil, errTooLarge
	}
	return content, err
}

// asRefusal turns an error into a Refusal. It drops the error's text, which can quote the link or the server.
func asRefusal(ctx context.Context, err error) *Refusal {
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		return refusal
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return &Refusal{FetchFailed, "the server's certificate is not valid"}
	}
	if ctx.Err() != nil {
		return &Refusal{FetchFailed, "the time ran out"}
	}
	return &Refusal{FetchFailed, "the answer was cut short, or is not HTTP"}
}
