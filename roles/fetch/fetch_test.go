package fetch_test

import (
	"bufio"
	"compress/gzip"
	"context"
	"crypto/rand"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lazaret-sandbox/lazaret/roles/fetch"
)

const (
	pdf      = "%PDF-1.7 example"
	maxBytes = 1 << 16
	// public is never dialed: a web's dialer records it, and connects to the test's own server.
	public = "93.184.215.14"
)

// A web is a made-up resolver, and a dialer that records.
type web struct {
	fetch.Fetcher
	mutex           sync.Mutex
	lookups, dialed []string
}

// newWeb resolves NAME.test to the addresses that follow it in names, a list for each
// lookup, and any other name to public. Without a server, every dial fails.
func newWeb(server *httptest.Server, names map[string][]string) *web {
	w := new(web)
	w.Resolve = func(_ context.Context, name string) (addresses []netip.Addr, _ error) {
		w.mutex.Lock()
		defer w.mutex.Unlock()
		w.lookups = append(w.lookups, name)
		answer := public
		if answers := names[name]; len(answers) > 0 {
			answer, names[name] = answers[0], answers[min(1, len(answers)-1):]
		}
		for text := range strings.FieldsSeq(answer) {
			addresses = append(addresses, netip.MustParseAddr(text))
		}
		return addresses, nil
	}
	w.Dial = func(ctx context.Context, to netip.AddrPort) (net.Conn, error) {
		w.mutex.Lock()
		defer w.mutex.Unlock()
		if w.dialed = append(w.dialed, to.String()); server == nil {
			return nil, errors.New("nothing is there")
		}
		return new(net.Dialer).DialContext(ctx, "tcp", server.Listener.Addr().String())
	}
	return w
}

func (w *web) expect(t *testing.T, link string, want fetch.Code) {
	t.Helper()
	fetched, refusal := w.Download(t.Context(), link, maxBytes)
	switch {
	case want == "" && (refusal != nil || !strings.HasPrefix(string(fetched.Content), pdf)):
		t.Errorf("%.80s: %v", link, refusal)
	case want != "" && (refusal == nil || refusal.Code != want || fetched.Content != nil):
		t.Errorf("%.80s: got %#v, want %s", link, refusal, want)
	}
}

func serve(t *testing.T, handler http.HandlerFunc) *httptest.Server {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server
}

// site redirects /hop/N that many times, and /to?URL to that.
func site(w http.ResponseWriter, r *http.Request) {
	switch hops, _ := strconv.Atoi(strings.TrimPrefix(r.URL.Path, "/hop/")); {
	case hops > 0:
		http.SetCookie(w, &http.Cookie{Name: "seen", Value: "yes"})
		http.Redirect(w, r, fmt.Sprint(hops-1), []int{301, 302, 303, 307, 308}[hops%5])
	case r.URL.Path == "/to":
		w.Header().Set("Location", r.URL.Query().Get("url"))
		w.WriteHeader(http.StatusFound)
	default:
		fmt.Fprint(w, pdf)
	}
}

func inURL(address string) string {
	if strings.Contains(address, ":") {
		return "[" + strings.ReplaceAll(address, "%", "%25") + "]"
	}
	return address
}

func TestOnlyPublicAddressesAreDialed(t *testing.T) {
	for class, addresses := range map[string]string{
		"this host":         "0.0.0.0 0.255.255.255 :: 127.0.0.1 127.255.255.254 ::1",
		"private":           "10.0.0.0 10.255.255.255 172.16.0.0 172.31.255.255 192.168.0.1 fc00::1 fd00:ec2::254 fec0::1",
		"link-local":        "169.254.0.1 169.254.169.254 168.63.129.16 fe80::1 fe80::1%eth0 2606:4700::1%eth0",
		"carrier-grade NAT": "100.64.0.0 100.127.255.255",
		"benchmarking":      "198.18.0.0 198.19.255.255 2001:2::1",
		"documentation":     "192.0.2.1 198.51.100.1 203.0.113.1 2001:db8::1 3fff::1",
		"multicast":         "224.0.0.1 239.255.255.255 ff02::1",
		"reserved":          "192.0.0.192 192.88.99.1 240.0.0.1 255.255.255.255 100::1 4000::1",
		"mapped":            "::ffff:127.0.0.1 ::ffff:" + public + " ::127.0.0.1 ::ffff:0:a00:1",
		"translated":        "64:ff9b::a00:1 64:ff9b:1::1 2002:a00:1::1 2001::a00:1",
	} {
		t.Run(class, func(t *testing.T) {
			for address := range strings.FieldsSeq(addresses) {
				w := newWeb(nil, map[string][]string{"only.test": {address}, "mixed.test": {public + " " + address}})
				for _, link := range []string{"http://only.test/", "https://mixed.test/", "http://" + inURL(address) + "/"} {
					w.expect(t, link, fetch.AddressRefused)
				}
				if len(w.dialed) > 0 {
					t.Errorf("for %s it dialed %v", address, w.dialed)
				}
			}
		})
	}
	// The control: the neighbours of those ranges are dialed.
	for address := range strings.FieldsSeq("9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 172.32.0.0 198.20.0.0 223.255.255.255 2001:200::1 2606:4700::1") {
		w := newWeb(nil, map[string][]string{"only.test": {address}})
		if w.expect(t, "https://only.test/", fetch.FetchFailed); !slices.Equal(w.dialed, []string{inURL(address) + ":443"}) {
			t.Errorf("for %s it dialed %v", address, w.dialed)
		}
	}
}

func TestANameThatRebindsGainsNothing(t *testing.T) {
	server := serve(t, site)
	w := newWeb(server, map[string][]string{"rebind.test": {public, "10.0.0.1"}})
	if w.expect(t, "http://rebind.test/", ""); len(w.lookups) != 1 || !slices.Equal(w.dialed, []string{public + ":80"}) {
		t.Errorf("it looked up %v and dialed %v", w.lookups, w.dialed)
	}
	w = newWeb(server, map[string][]string{"rebind.test": {public, "10.0.0.1"}})
	if w.expect(t, "http://rebind.test/hop/1", fetch.AddressRefused); len(w.dialed) != 1 {
		t.Errorf("it dialed %v", w.dialed)
	}
}

func TestEachRedirectIsCheckedLikeTheLink(t *testing.T) {
	server := serve(t, site)
	for _, link := range []string{
		"ftp://a.test/", "file:///etc/passwd", "http://a.test:8080/", "http://a.test:443/", "https://a.test:80/", "http://user@a.test/",
		"http://a.test/#page=2", "http://a.test/" + strings.Repeat("x", 2048), "http://localhost/", "http://2130706433/", "http://10.0.0.1/", "http://inner.test/",
	} {
		w := newWeb(server, map[string][]string{"inner.test": {"192.168.1.1"}})
		if w.expect(t, link, fetch.AddressRefused); len(w.dialed) > 0 {
			t.Errorf("for %.40s it dialed %v", link, w.dialed)
		}
		redirecting := newWeb(serve(t, func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, link, http.StatusFound) }), map[string][]string{"inner.test": {"192.168.1.1"}})
		if redirecting.expect(t, "http://a.test/", fetch.AddressRefused); len(redirecting.dialed) != 1 {
			t.Errorf("for a redirect to %.40s it dialed %v", link, redirecting.dialed)
		}
	}
	w := newWeb(server, nil)
	if fetched, refusal := w.Download(t.Context(), "http://a.test:80/hop/3", maxBytes); refusal != nil || fetched.Redirects != 3 || fetched.FinalURL != "http://a.test:80/hop/0" {
		t.Errorf("%+v, %v", fetched, refusal)
	}
	w = newWeb(server, nil)
	if w.expect(t, "http://a.test/hop/4", fetch.TooManyRedirects); len(w.dialed) != 4 {
		t.Errorf("it dialed %v", w.dialed)
	}
	w.expect(t, "http://a.test/to?url=", fetch.FetchFailed)
}

func TestItSendsNothingOfItsOwn(t *testing.T) {
	t.Setenv("HTTP_PROXY", "http://proxy.test")
	var requests []string
	w := newWeb(serve(t, func(w http.ResponseWriter, r *http.Request) {
		requests = append(requests, fmt.Sprint(r.Host, r.RequestURI, " ", r.Header))
		site(w, r)
	}), nil)
	w.expect(t, "http://a.test/hop/1", "")
	w.expect(t, "HTTP://Bücher.test/résumé 2.pdf?für=a b", "")
	const headers = " map[Accept:[application/pdf, */*;q=0.5] Accept-Encoding:[identity] Connection:[close] User-Agent:[lazaret-fetcher/1]]"
	want := []string{"a.test/hop/1" + headers, "a.test/hop/0" + headers, "xn--Bcher-kva.test/r%C3%A9sum%C3%A9%202.pdf?f%C3%BCr=a%20b" + headers}
	if !slices.Equal(requests, want) || !slices.Equal(w.lookups, []string{"a.test", "a.test", "xn--bcher-kva.test"}) {
		t.Errorf("it sent %q after looking up %v", requests, w.lookups)
	}
}

func TestBodies(t *testing.T) {
	endless := func(start string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.Copy(w, io.MultiReader(strings.NewReader(start), rand.Reader))
		}
	}
	answer := func(status int, body string, header ...string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			if header != nil {
				w.Header().Set(header[0], header[1])
			}
			w.WriteHeader(status)
			fmt.Fprint(w, body)
		}
	}
	largest := pdf + strings.Repeat(" ", maxBytes-len(pdf))
	for name, test := range map[string]struct {
		handler http.HandlerFunc
		want    fetch.Code
	}{
		"the largest":       {answer(200, largest), ""},
		"a byte more":       {answer(200, largest+" "), fetch.TooLarge},
		"a large length":    {answer(200, pdf, "Content-Length", "999999999"), fetch.TooLarge},
		"endless":           {endless(pdf), fetch.TooLarge},
		"endless, no PDF":   {endless("<html>"), fetch.NotPDF},
		"empty":             {answer(200, ""), fetch.NotPDF},
		"cut short":         {answer(200, pdf, "Content-Length", "999"), fetch.FetchFailed},
		"not found":         {answer(404, pdf), fetch.FetchFailed},
		"a part":            {answer(206, pdf), fetch.FetchFailed},
		"long headers":      {answer(200, pdf, "X-Long", strings.Repeat("x", 40_000)), fetch.FetchFailed},
		"called compressed": {answer(200, pdf, "Content-Encoding", "br"), fetch.FetchFailed},
		"compressed": {func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Encoding", "gzip")
			packed := gzip.NewWriter(w)
			fmt.Fprint(packed, pdf)
			_ = packed.Close()
		}, fetch.FetchFailed},
	} {
		t.Run(name, func(t *testing.T) { newWeb(serve(t, test.handler), nil).expect(t, "http://a.test/", test.want) })
	}
}

func TestTLSIsVerified(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(site))
	server.StartTLS()
	defer server.Close()
	w := newWeb(server, nil)
	w.expect(t, "https://example.com/", fetch.FetchFailed)
	w.Roots = x509.NewCertPool()
	w.Roots.AddCert(server.Certificate())
	w.expect(t, "https://example.com/", "")
	w.expect(t, "https://another.test/", fetch.FetchFailed)
}

func TestSlowServersAreGivenUpOnAFakeClock(t *testing.T) {
	silent := func(ctx context.Context, _ netip.AddrPort) (net.Conn, error) { <-ctx.Done(); return nil, ctx.Err() }
	dripping := func(context.Context, netip.AddrPort) (net.Conn, error) {
		near, far := net.Pipe()
		go func() {
			_, err := http.ReadRequest(bufio.NewReader(far))
			for text := "HTTP/1.1 200 OK\r\n\r\n" + pdf; err == nil; text = " " {
				if _, err = io.WriteString(far, text); err == nil {
					time.Sleep(time.Second)
				}
			}
		}()
		return near, nil
	}
	for want, dial := range map[time.Duration]func(context.Context, netip.AddrPort) (net.Conn, error){10 * time.Second: silent, 30 * time.Second: dripping} {
		synctest.Test(t, func(t *testing.T) {
			w, started := newWeb(nil, map[string][]string{"a.test": {public + " 2606:4700::1"}}), time.Now()
			w.Dial = dial
			if w.expect(t, "http://a.test/", fetch.FetchFailed); time.Since(started) != want {
				t.Errorf("it gave up after %v, want %v", time.Since(started), want)
			}
			time.Sleep(time.Minute)
		})
	}
}
