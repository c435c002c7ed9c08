package source

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lazaret-sandbox/lazaret/apiclient"
	"github.com/lazaret-sandbox/lazaret/internal/testkit"
	"github.com/lazaret-sandbox/lazaret/tools/sbom"
)

var widgets = apiclient.Source{Repository: "acme/widgets", Revision: strings.Repeat("a", 40)}

func codeOf(err error) string {
	if failure, ok := errors.AsType[*sbom.Failure](err); ok && !failure.Abnormal {
		return failure.Code
	}
	return fmt.Sprint(err)
}

func forgeOf(t *testing.T, handler http.HandlerFunc) *Forge {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	forge, err := NewForge(server.URL + "/git/")
	testkit.Must(t, err)
	return forge
}

func TestItAsksOnlyForTheArchiveAndSendsNoCredential(t *testing.T) {
	var requests []string
	forge := forgeOf(t, func(w http.ResponseWriter, r *http.Request) {
		if requests = append(requests, fmt.Sprint(r.RequestURI, r.Header)); len(requests) == 1 {
			http.SetCookie(w, &http.Cookie{Name: "seen", Value: "yes"})
			http.Redirect(w, r, "/renamed", http.StatusMovedPermanently)
			return
		}
		w.Header().Set("Content-Encoding", "gzip")
		fmt.Fprint(w, "archive")
	})
	for _, repository := range []string{"", "acme", "acme/..", "../admin", "acme/widgets/issues", "acme/widgets?x", "//host/a"} {
		if _, err := forge.Download(t.Context(), apiclient.Source{Repository: repository, Revision: widgets.Revision}, io.Discard); codeOf(err) != malformedReference {
			t.Errorf("%q: %v", repository, err)
		}
	}
	if _, err := forge.Download(t.Context(), apiclient.Source{Repository: "acme/widgets", Revision: "main"}, io.Discard); codeOf(err) != malformedReference {
		t.Error(err)
	}
	var archive bytes.Buffer
	const headers = "map[Connection:[close] User-Agent:[lazaret-source/1]]"
	size, err := forge.Download(t.Context(), widgets, &archive)
	if want := "/git/acme/widgets/archive/" + widgets.Revision + ".tar.gz" + headers + " /renamed" + headers; strings.Join(requests, " ") != want || size != 7 || archive.String() != "archive" {
		t.Errorf("%q gave %q, %v", requests, &archive, err)
	}
}

func TestHowADownloadCanEnd(t *testing.T) {
	elsewhere := forgeOf(t, func(http.ResponseWriter, *http.Request) { t.Error("it left its host") })
	answer := func(status int, header, value string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set(header, value)
			w.WriteHeader(status)
		}
	}
	sized := func(size int64) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/octet-stream")
			_, _ = io.CopyN(w, rand.Reader, size)
		}
	}
	for name, test := range map[string]struct {
		handler http.HandlerFunc
		want    string
	}{
		"missing":           {http.NotFound, notFound},
		"private":           {answer(401, "WWW-Authenticate", "Basic"), notFound},
		"a page to sign in": {answer(200, "Content-Type", "text/html; charset=utf-8"), notFound},
		"failing":           {answer(502, "Retry-After", "1"), forgeFailed},
		"cut short":         {answer(200, "Content-Length", "99"), forgeFailed},
		"a loop":            {answer(302, "Location", "/again"), forgeFailed},
		"another port":      {answer(302, "Location", elsewhere.base.String()), offHostRedirect},
		"a large length":    {answer(200, "Content-Length", fmt.Sprint(maxArchiveBytes+1)), archiveTooLarge},
		"the largest":       {sized(maxArchiveBytes), "<nil>"},
		"endless":           {sized(1 << 62), archiveTooLarge},
	} {
		if _, err := forgeOf(t, test.handler).Download(t.Context(), widgets, io.Discard); codeOf(err) != test.want {
			t.Errorf("%s: got %v, want %s", name, err, test.want)
		}
	}
}

func TestWhichRedirectsStayWithTheForge(t *testing.T) {
	for redirect, want := range map[string]bool{
		"https://forge.test https://FORGE.test:443/a": true, "http://forge.test https://forge.test": true,
		"https://forge.test http://forge.test": false, "https://forge.test https://cdn.forge.test": false,
		"https://forge.test https://user@forge.test": false, "http://forge.test:3000 https://forge.test": false, "https://forge.test ftp://forge.test": false,
	} {
		first, second, _ := strings.Cut(redirect, " ")
		from, _ := url.Parse(first)
		if to, _ := url.Parse(second); staysWith(from, to) != want {
			t.Error(redirect)
		}
	}
}

func TestASilentForgeIsGivenUpOnAFakeClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		forge, err := NewForge("http://forge.test")
		testkit.Must(t, err)
		forge.Transport = &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
			near, far := net.Pipe()
			go io.Copy(io.Discard, far) //nolint:errcheck // It ends with the connection.
			return near, nil
		}}
		started := time.Now()
		if _, err := forge.Download(t.Context(), widgets, io.Discard); codeOf(err) != downloadTimeout || time.Since(started) != 120*time.Second {
			t.Error(err, time.Since(started))
		}
	})
}
