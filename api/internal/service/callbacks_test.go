package service_test

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lazaret-sandbox/lazaret/api/client"
	"github.com/lazaret-sandbox/lazaret/api/internal/apps"
	"github.com/lazaret-sandbox/lazaret/api/internal/testkit"
)

var oldKey, newKey = strings.Repeat("0a", 32), strings.Repeat("FB", 32)

// A receiver is an app's server.
type receiver struct {
	url      string
	requests chan received
	// status is its answer. With 0 it gives none.
	status atomic.Int32
	hangUp func()
}

type received struct{ target, signature, body string }

func newReceiver(t *testing.T) *receiver {
	r := &receiver{requests: make(chan received, 100)}
	r.status.Store(http.StatusNoContent)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		if request.Method != "POST" || request.Header.Get("Content-Type") != "application/json" {
			t.Error(request.Method, request.Header)
		}
		r.requests <- received{request.RequestURI, request.Header.Get(client.SignatureHeader), string(body)}
		if r.status.Load() == 0 {
			<-request.Context().Done()
			return
		}
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(int(r.status.Load()))
		_, _ = io.Copy(w, rand.Reader) // Endless.
	}))
	r.url, r.hangUp = server.URL, func() { r.status.Store(http.StatusGone); server.CloseClientConnections() }
	t.Cleanup(server.Close)
	return r
}

func (r *receiver) receives(s *setup) {
	app(func(a *apps.App) { a.CallbackURL, a.CallbackKeys = r.url+"/base/", []string{oldKey} })(s)
}

func (r *receiver) waiting() int { return len(r.requests) }

func (r received) verify(t *testing.T, key string, now time.Time) (client.Notice, error) {
	t.Helper()
	verifier, err := client.NewVerifier(key)
	testkit.Must(t, err)
	return verifier.Verify(r.signature, []byte(r.body), now)
}

// next gives the oldest notice, which must have come, be signed just now, and be as openapi.yaml says.
func (r *receiver) next(t *testing.T, w *world) client.Notice {
	t.Helper()
	if r.waiting() == 0 {
		t.Fatal("no callback has come")
	}
	request := <-r.requests
	notice, err := request.verify(t, oldKey, w.Now())
	testkit.Must(t, err)
	document, _ := description()
	var fields map[string]any
	testkit.Must(t, json.Unmarshal([]byte(request.body), &fields))
	schema := "ObjectNotice"
	if notice.Proposal != nil {
		schema = "ProposalNotice"
	}
	testkit.Must(t, document.Components.Schemas[schema].Value.VisitJSON(fields))
	testkit.Must(t, document.Components.Parameters["Signature"].Value.Schema.Value.VisitJSON(request.signature))
	if !strings.HasPrefix(request.signature, fmt.Sprintf("t=%d,", w.Now().Unix())) || notice.Account != "default" || notice.App != "app" {
		t.Errorf("%+v", request)
	}
	return notice
}

func TestTheRetryRulesOnAFakeClock(t *testing.T) {
	eachStore(t, func(t *testing.T, w *world, _ directory, r *receiver) {
		for status, attempts := range map[int32]int{200: 1, 202: 1, 299: 1, 301: 1, 307: 1, 400: 1, 404: 1, 408: 1, 429: 4, 500: 4, 503: 4, 0: 4} {
			r.status.Store(status)
			if w.Outbox.Timeout = time.Minute; status == 0 {
				w.Outbox.Timeout = 100 * time.Millisecond
			}
			w.scanObject("key", "/hook")
			for attempt, pause := range []time.Duration{0, time.Second, 4 * time.Second, 16 * time.Second, time.Hour} {
				if pause > 0 {
					w.Advance(pause - time.Millisecond)
					w.work()
					w.Advance(time.Millisecond)
				}
				if r.waiting() > 0 {
					t.Fatalf("%d: attempt %d came early, or is one too many", status, attempt)
				}
				if w.work(); attempt < attempts {
					testkit.Eventually(t, fmt.Sprint("the attempt has come for ", status), func() bool { return r.waiting() > 0 })
					r.next(t, w)
				}
			}
			if r.waiting()+w.count("notices") > 0 {
				t.Fatalf("%d: it goes on", status)
			}
		}
		w.expectMetrics(`callbacks_total{result="delivered"} 3`, `callbacks_total{result="refused"} 5`, `callbacks_total{result="abandoned"} 4`)
	})
}

func TestASilentReceiverDelaysNoOtherApp(t *testing.T) {
	silent, prompt, d := newReceiver(t), newReceiver(t), directory(t.TempDir())
	silent.status.Store(0)
	w := newWorld(t, testkit.SQLite(t), d.store, twoApps, silent.receives, app(func(a *apps.App) {
		if a.Name == "other" {
			a.CallbackURL = prompt.url
		}
	}))
	w.Outbox.Timeout = time.Hour
	for i := range 20 {
		w.scanObject(fmt.Sprint(i), "/hook")
	}
	w.run()
	defer silent.hangUp()
	testkit.Eventually(t, "the lane is full", func() bool { return silent.waiting() >= 4 })
	w.call("other"+submit, "POST", "/api/cli/apps/default/other/store/scan/object", `{"key":"key","callback_path":"/hook"}`).is("202 pending")
	testkit.Eventually(t, "the other app is told", func() bool { return prompt.waiting() == 1 })
}

func TestAProposalTellsOfEachChangeOfState(t *testing.T) {
	eachStore(t, func(t *testing.T, w *world, d directory, r *receiver) {
		propose := func(w *world, content string) answer {
			request := upload("subject", "ann", digestOf(content), content)
			request.URL.RawQuery += "&origin=thread-9&callback_path=/inbox"
			return w.send(submit, request)
		}
		expect := func(proposal answer, want string) {
			t.Helper()
			w.work()
			if got := r.next(t, w).Proposal; got.ID != proposal.ID || got.Origin != "thread-9" || strings.TrimSpace(string(got.State)+" "+string(got.Code)) != want || r.waiting() > 0 {
				t.Fatalf("got %+v, want only %s", got, want)
			}
		}
		c := w.polling("a")
		propose(w.start(), "file").is("409 no_callback_host")
		propose(w.start(d.store, r.receives, app(func(a *apps.App) { a.CallbackKeys = nil })), "file").is("409 callbacks_not_configured")
		for decision, state := range map[string]string{"approve": "approved", "reject": "rejected"} {
			proposal := propose(w, decision)
			expect(w.finish(c, passed), "checked")
			expect(w.decide(proposal, decision), state)
		}
		expect(propose(w, testkit.EICAR), "failed infected")
		forgotten := propose(w, "forgotten")
		w.Advance(10 * time.Minute)
		w.upkeep()
		expect(forgotten, "blocked not_picked_up")
	})
}

// verifyInPython runs the verifier that the docs show.
func verifyInPython(t *testing.T, key string, request received, now time.Time) bool {
	t.Helper()
	testkit.Need(t, "python3")
	page, err := os.ReadFile(testkit.Checkout("docs/callbacks.md"))
	testkit.Must(t, err)
	source := regexp.MustCompile("(?s)```python\n(.*?)```").FindStringSubmatch(string(page))[1]
	python := exec.CommandContext(t.Context(), "python3", "-c", source+
		"\nimport sys\ntime.time = lambda: int(sys.argv[3])\nprint(verify(sys.argv[1], sys.argv[2], sys.stdin.buffer.read()))", key, request.signature, fmt.Sprint(now.Unix()))
	python.Stdin, python.Stderr = strings.NewReader(request.body), t.Output()
	output, err := python.Output()
	testkit.Must(t, err)
	return string(output) == "True\n"
}

func TestBothVerifiersThroughARotation(t *testing.T) {
	d, r := directory(t.TempDir()), newReceiver(t)
	w := newWorld(t, testkit.SQLite(t))
	expect := func(key string, request received, skew time.Duration, want bool) {
		t.Helper()
		_, err := request.verify(t, key, w.Now().Add(skew))
		if inPython := verifyInPython(t, key, request, w.Now().Add(skew)); (err == nil) != want || inPython != want {
			t.Errorf("%+v with %.4s, %v off: Go gives %v, and Python %v", request, key, skew, err, inPython)
		}
	}
	var request received
	for _, keys := range []string{newKey, newKey + " " + oldKey, oldKey} {
		signing := w.start(d.store, r.receives, app(func(a *apps.App) { a.CallbackKeys = strings.Fields(keys) }))
		signing.scanObject("naïve <key>", "/hook")
		signing.work()
		request = <-r.requests
		for _, key := range []string{oldKey, newKey} {
			expect(key, request, 0, strings.Contains(keys, key))
		}
	}
	for skew, want := range map[time.Duration]bool{-301: false, -300: true, 300: true, 301: false} {
		expect(oldKey, request, skew*time.Second, want)
	}
	at, mac, _ := strings.Cut(request.signature, ",")
	for signature, want := range map[string]bool{
		"v2=new, " + at + ",v1=junk,v1=é:é,v1=ffffffffffffffff" + mac[len("v1=")+16:] + ",flag": true,

		"": false, at: false, mac: false, at + "," + at + "," + mac: false, "t=x," + mac: false, "t=²," + mac: false,
		fmt.Sprintf("t=%d,%s", w.Now().Unix()+1, mac): false, request.signature[:len(request.signature)-2]: false, at + ",v0" + mac[2:]: false,
	} {
		expect(oldKey, received{signature: signature, body: request.body}, 0, want)
	}
	expect(oldKey, received{signature: request.signature, body: strings.Replace(request.body, "gone", "clean", 1)}, 0, false)
}

func TestTheClientPackage(t *testing.T) {
	d := directory(t.TempDir())
	w := newWorld(t, testkit.SQLite(t), d.store, func(s *setup) { s.Objects.RequestsPerMinute = 2 }).run()
	server := httptest.NewServer(w.Public)
	defer server.Close()
	const key = "a+b c&d"
	d.put(t, key, "good")
	scans := client.Client{URL: server.URL + scanURL, Token: submit}
	if status, err := scans.Scan(t.Context(), key, ""); err != nil || status.State != client.Pending || status.State.Safe() {
		t.Error(status, err)
	}
	if status, err := scans.Status(t.Context(), key, time.Minute); err != nil || !status.State.Safe() || status.ETag != etagOf("good") {
		t.Error(status, err)
	}
	status, err := scans.Status(t.Context(), key, 0)
	if refusal, ok := errors.AsType[*client.Error](err); !ok || refusal.Code != "rate_limited" || refusal.RetryAfter != time.Minute || status.State.Safe() {
		t.Error(status, err)
	}
}
