package tests

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/lazaret-sandbox/lazaret/apiclient"
	"github.com/lazaret-sandbox/lazaret/internal/stack"
	"github.com/lazaret-sandbox/lazaret/internal/testkit"
	"github.com/lazaret-sandbox/lazaret/roles/fetch"
	"github.com/lazaret-sandbox/lazaret/supervisor"
)

// runFetcher runs the role in this process, where every name resolves to a public
// address and every connection goes to the site.
func (s service) runFetcher(t *testing.T, site *httptest.Server) {
	t.Helper()
	client, err := apiclient.New(s.api.CheckingURL, "fetcher")
	testkit.Must(t, err)
	secret, err := apiclient.NewSecret(s.Secrets.Fetch)
	testkit.Must(t, err)
	fetcher := fetch.Fetcher{
		Resolve: func(context.Context, string) ([]netip.Addr, error) {
			return []netip.Addr{netip.MustParseAddr("93.184.215.14")}, nil
		},
		Dial: func(ctx context.Context, _ netip.AddrPort) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", site.Listener.Addr().String())
		},
	}
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		_ = supervisor.New(supervisor.Config{Client: client, Secret: secret, Do: fetcher.Do, Log: slog.New(slog.DiscardHandler)}).Run(t.Context())
	})
}

func TestALinkIsFetchedOnceAndPublishedAsItWasThen(t *testing.T) {
	var requests atomic.Int32
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/moved":
			http.Redirect(w, r, "/good", http.StatusFound)
		case "/good":
			body := goodPDF
			if requests.Add(1) > 1 {
				body = stack.EICAR()
			}
			_, _ = w.Write(body)
		case "/script":
			http.ServeFile(w, r, "../samples/script.pdf")
		default:
			fmt.Fprint(w, "<html>")
		}
	}))
	defer site.Close()
	services := newStack(t)
	services.AddLinks()
	s := serve(t, services)
	s.once(t, "inspector", nil, lazaret, "supervise")
	s.runFetcher(t, site)
	s.api.Links = true
	awaitReason(t, s.api, "")

	for path, want := range map[string]string{"/script": "failed active_content", "/page": "failed not_pdf", "/moved": "checked"} {
		proposal, err := s.api.ProposeLink(t.Context(), path, "http://files.test"+path+"?token=hush")
		testkit.Must(t, err)
		if s.expect(t, proposal, "30s", want); want != "checked" {
			continue
		}
		proposal, err = s.api.Get(t.Context(), proposal.ID, "0s")
		testkit.Must(t, err)
		_, err = s.api.Approve(t.Context(), proposal)
		testkit.Must(t, err)
		if served, err := s.api.Accepted(t.Context(), proposal.ID); err != nil || !bytes.Equal(served, goodPDF) || proposal.Scan.Outcome != "clean" {
			t.Errorf("%+v, %v", proposal, err)
		}
	}
	if requests.Load() != 1 || strings.Contains(read(t, s.api.Log), "hush") {
		t.Errorf("%d downloads, or the query was logged", requests.Load())
	}
}

// A link can have only port 80 or 443, so no server of the test could hear the API ask for one.
// It is shown by what the API connects to instead.
func TestTheAPIConnectsToNothingForALink(t *testing.T) {
	for _, roleIsOn := range []bool{false, true} {
		services := newStack(t)
		if roleIsOn {
			services.AddLinks()
		}
		s := serve(t, services)
		s.once(t, "inspector", nil, lazaret, "supervise")
		if s.api.Links = roleIsOn; roleIsOn { // It polls, and is gone before there is a link.
			fetcher := s.once(t, "fetcher", []string{"LAZARET_ROLE=fetch", "LAZARET_SECRET=" + s.Secrets.Fetch, "LAZARET_CHECKER_ID=fetcher", "PATH="}, lazaret, "supervise")
			awaitReason(t, s.api, "")
			fetcher.Stop()
		}
		awaitReason(t, s.api, "")
		tracer, err := s.Start("strace", false, nil, testkit.NeedProgram(t, "strace"), "-f", "-e", "trace=connect", "-p", fmt.Sprint(s.api.PID()))
		testkit.Must(t, err)
		testkit.Eventually(t, "it is traced", func() bool { return len(tracer.Exits()) > 0 || strings.Contains(read(t, tracer.Log), "attached") })
		if len(tracer.Exits()) > 0 {
			testkit.Unavailable(t, read(t, tracer.Log))
		}

		if _, err := s.api.ProposeLink(t.Context(), "link", "http://files.invalid/a.pdf"); (err == nil) != roleIsOn {
			t.Error(err)
		}
		s.expect(t, s.propose(t, "control", goodPDF), "30s", "checked")
		tracer.Stop()
		var ports []string
		for _, match := range regexp.MustCompile(`connect\(\d+, \{(.*?)\}`).FindAllStringSubmatch(read(t, tracer.Log), -1) {
			ports = append(ports, match[1])
		}
		if ports = slices.Compact(ports); len(ports) != 1 || !strings.Contains(ports[0], "htons("+strings.TrimPrefix(s.Clamd, "127.0.0.1:")+")") {
			t.Errorf("it connected to %q, and not only to clamd", ports)
		}
	}
}

func TestKillingTheAPIBetweenAVerdictAndItsDeliveryLosesNone(t *testing.T) {
	t.Parallel()
	const objects = 12
	var listening atomic.Bool
	var attempts atomic.Int32
	var told sync.Map
	app := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if attempts.Add(1); !listening.Load() {
			<-r.Context().Done()
		} else if strings.Contains(string(body), `"verdict":"infected"`) {
			told.Store(r.URL.Path, true)
		}
	}))
	t.Cleanup(app.Close)
	services := newStack(t)
	store, err := services.AddStorage(app.URL)
	testkit.Must(t, err)
	s := serve(t, services)
	for i := range objects {
		testkit.Must(t, os.WriteFile(fmt.Sprint(store, "/", i), stack.EICAR(), 0o600))
		testkit.Must(t, s.api.ScanObject(t.Context(), fmt.Sprint(i), fmt.Sprint("/", i)))
	}
	// Some deliveries are under way, and the rest have not begun.
	testkit.Eventually(t, "each has its verdict", func() bool {
		return attempts.Load() >= 4 && strings.Count(read(t, s.api.Log), `"state":"infected"`) == objects
	})
	testkit.Must(t, s.api.Kill())
	awaitExit(t, s.api.Process, -1)
	listening.Store(true)
	for i := range objects {
		testkit.Eventually(t, "the app is told", func() bool { _, found := told.Load(fmt.Sprint("/", i)); return found })
	}
}

func TestTheGoInTheDocsCompiles(t *testing.T) {
	dir := t.TempDir()
	source := "package main\nimport (\"context\"; \"crypto/rand\"; \"log\"; \"net/http\"; \"os\"; \"time\"; \"" + module + "/api/client\")\nfunc main() {\n"
	for _, block := range slices.Concat(blocks(t, "../docs/apps.md", "go"), blocks(t, "../docs/objects.md", "go"), blocks(t, "../docs/callbacks.md", "go")) {
		source += "{\n" + block + "}\n"
	}
	testkit.Must(t, os.WriteFile(dir+"/main.go", []byte(source+"}\n"), 0o600))
	testkit.Output(t, "go", "-C", "../api", "vet", dir+"/main.go")
}
