package service_test

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
	"github.com/lazaret-sandbox/lazaret/api/internal/apps"
	"github.com/lazaret-sandbox/lazaret/api/internal/checkers"
	"github.com/lazaret-sandbox/lazaret/api/internal/clamd"
	"github.com/lazaret-sandbox/lazaret/api/internal/jobs"
	"github.com/lazaret-sandbox/lazaret/api/internal/objects"
	"github.com/lazaret-sandbox/lazaret/api/internal/proposals"
	"github.com/lazaret-sandbox/lazaret/api/internal/scanner"
	"github.com/lazaret-sandbox/lazaret/api/internal/service"
	"github.com/lazaret-sandbox/lazaret/api/internal/store"
	"github.com/lazaret-sandbox/lazaret/api/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

const (
	inspectSecret = "example-secret-example-secret-example"
	fetchSecret   = "example-fetch-secret-example-fetch-secret"
	sourceSecret  = "example-source-secret-example-source"
	submit        = "submit token"
	review        = "review token"
)

// A world is a database, a clock and a clamd, and the replica that calls go to.
type world struct {
	t        testkit.Failer
	location string
	*testkit.Clock
	clamd       *testkit.FakeClamd
	audit       *lockedBuffer
	scanTimeout time.Duration
	// realClamd, if it is set, is used in place of the fake.
	realClamd clamd.Address
	*replica
}

type replica struct {
	db *store.DB
	*service.Service
}

type lockedBuffer struct {
	sync.Mutex
	text strings.Builder
}

func (b *lockedBuffer) Write(line []byte) (int, error) {
	b.Lock()
	defer b.Unlock()
	return b.text.Write(line)
}

// A setup is what a replica starts with.
type setup struct {
	service.Config
	// app changes each app.
	app func(*apps.App)
}

type setting func(*setup)

func off(s *setup) { s.Checkers.Off, s.Objects.Off = true, true }

func role(change func(*checkers.Role)) setting {
	return func(s *setup) {
		settings := s.Checkers.Roles[jobs.Inspect]
		change(&settings)
		s.Checkers.Roles[jobs.Inspect] = settings
	}
}

func emptyWorld(t testkit.Failer, location string) *world {
	clock := new(testkit.Clock)
	return &world{t: t, location: location, Clock: clock, clamd: testkit.NewFakeClamd(t, clock.Now), audit: new(lockedBuffer)}
}

func newWorld(t testkit.Failer, location string, changes ...setting) *world {
	w := emptyWorld(t, location)
	testkit.Migrate(t, location)
	return w.start(changes...)
}

// eachWorld runs a test on both databases.
func eachWorld(t *testing.T, test func(t *testing.T, w *world), changes ...setting) {
	t.Helper()
	testkit.EachDatabase(t, func(t *testing.T, location string) { test(t, newWorld(t, location, changes...)) })
}

// start gives the same world, seen through a replica that has just started.
func (w *world) start(changes ...setting) *world {
	roleWith := func(secret string) checkers.Role {
		return checkers.Role{Secrets: []string{secret}, Replicas: 2, LeaseLife: 55 * time.Second, LeasesPerSecond: 200}
	}
	settings := setup{app: func(*apps.App) {}}
	settings.Objects = objects.Settings{TagSecrets: []string{"tag secret"}, MaxBytes: 25 << 20, RequestsPerMinute: 120}
	settings.Checkers = checkers.Settings{
		Roles:    map[jobs.Kind]checkers.Role{jobs.Inspect: roleWith(inspectSecret), jobs.Fetch: roleWith(fetchSecret), jobs.Source: roleWith(sourceSecret)},
		MaxBytes: 8 << 20, MaxPages: 200, SessionLife: 2 * time.Minute,
	}
	settings.Proposals = proposals.Settings{Apps: []string{"app"}, MaxChecking: 50, MaxPerProposer: 3, Pictures: 20, OfferLife: 10 * time.Minute, Retention: 7 * 24 * time.Hour}
	settings.Sources.Organisation = "acme"
	settings.Scanner = scanner.Config{Clamd: cmp.Or(w.realClamd, w.clamd.Address), Timeout: cmp.Or(w.scanTimeout, 15*time.Second)}
	for _, change := range changes {
		change(&settings)
	}
	for _, id := range settings.Proposals.Apps {
		account, name := apps.Split(id)
		prefix := strings.TrimPrefix(id, "app")
		app := apps.App{Account: account, Name: name, SubmitTokens: []string{prefix + submit}, ReviewTokens: []string{prefix + review}}
		app.SubmitScopes = []apps.ScopeName{"sources"}
		settings.app(&app)
		settings.Apps = append(settings.Apps, app)
	}

	db, through := testkit.Open(w.t, w.location), *w
	db.Now = w.Now
	api, err := service.New(context.Background(), db, slog.New(slog.NewJSONHandler(w.audit, nil)), settings.Config)
	testkit.Must(w.t, err)
	through.replica = &replica{db, api}
	return &through
}

// An answer has the fields of every kind of answer.
type answer struct {
	t      testkit.Failer
	status int
	header http.Header
	body   string

	ID, State, Code, Reason, Message, SHA256, Subject, Token, JobID, LeaseID, BytesPath, Next string
	URL, FinalURL, Outcome, ETag, Engine, Signature, Error                                    string
	Attempt, Count                                                                            int
	Available, ChecksPaused, Recorded                                                         bool
	Proposals                                                                                 []answer
	Scan                                                                                      struct{ Outcome string }
	Original                                                                                  *proposals.Original
	Disarm                                                                                    bool
}

// is checks the status, and then whichever of the state, the outcome, the code and the reason there are.
func (a answer) is(want string) answer {
	a.t.Helper()
	if got := strings.Join(strings.Fields(fmt.Sprint(a.status, " ", a.State, a.Outcome, " ", a.Code, " ", a.Reason)), " "); got != want {
		a.t.Fatalf("got %s, want %s: %.300s", got, want, a.body)
	}
	return a
}

func (w *world) call(bearer, method, target, body string) answer {
	w.t.Helper()
	return w.send(bearer, httptest.NewRequestWithContext(context.Background(), method, target, strings.NewReader(body)))
}

func (w *world) send(bearer string, request *http.Request) answer {
	w.t.Helper()
	if bearer != "" {
		request.Header.Set("Authorization", "Bearer "+bearer)
	}
	recorder, handler := httptest.NewRecorder(), w.Public
	if strings.HasPrefix(request.URL.Path, "/checking/") {
		handler = w.Checking
	}
	handler.ServeHTTP(recorder, request)
	got := answer{t: w.t, status: recorder.Code, header: recorder.Header(), body: recorder.Body.String()}
	if strings.HasSuffix(got.header.Get("Content-Type"), "json") {
		testkit.Must(w.t, json.Unmarshal(recorder.Body.Bytes(), &got))
	}
	if err := conforms(request, got); err != nil {
		w.t.Fatalf("%s is not as openapi.yaml says: %v", request.Pattern, err)
	}
	return got
}

var description = sync.OnceValues(func() (*openapi3.T, error) {
	openapi3filter.RegisterBodyDecoder("image/jpeg", openapi3filter.FileBodyDecoder)
	openapi3filter.RegisterBodyDecoder("application/pdf", openapi3filter.FileBodyDecoder)
	openapi3filter.RegisterBodyDecoder("application/vnd.cyclonedx+json", openapi3filter.JSONBodyDecoder)
	document, err := openapi3.NewLoader().LoadFromFile("../../openapi.yaml")
	if err != nil {
		return nil, err
	}
	return document, document.Validate(context.Background())
})

// conforms holds every answer in every test to the description.
func conforms(request *http.Request, got answer) error {
	document, err := description()
	method, path, routed := strings.Cut(request.Pattern, " ")
	if err != nil || !routed || strings.HasPrefix(path, "/review") || path == "/{$}" {
		return err
	}
	item := document.Paths.Value(path)
	if item == nil || item.GetOperation(method) == nil {
		return fmt.Errorf("it has no %s", request.Pattern)
	}
	route := &routers.Route{Spec: document, Path: path, PathItem: item, Method: method, Operation: item.GetOperation(method)}
	return openapi3filter.ValidateResponse(context.Background(), &openapi3filter.ResponseValidationInput{
		RequestValidationInput: &openapi3filter.RequestValidationInput{Request: request, Route: route},
		Status:                 got.status, Header: got.header, Body: io.NopCloser(bytes.NewReader([]byte(got.body))),
		Options: &openapi3filter.Options{IncludeResponseStatus: true},
	})
}

func digestOf(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content))) }

func upload(subject, proposer, key, content string) *http.Request {
	target := "/v1/proposals?" + url.Values{"subject": {subject}, "proposer": {proposer}}.Encode()
	request := httptest.NewRequestWithContext(context.Background(), "POST", target, strings.NewReader(content))
	request.Header.Set("Idempotency-Key", key)
	return request
}

// propose uses the content as the subject and the key too.
func (w *world) propose(proposer, content string) answer {
	w.t.Helper()
	return w.send(submit, upload(digestOf(content), proposer, digestOf(content), content))
}

func (w *world) get(id string) answer {
	w.t.Helper()
	return w.call(submit, "GET", "/v1/proposals/"+id, "")
}

func (w *world) decide(proposal answer, decision string) answer {
	w.t.Helper()
	return w.call(review, "POST", "/v1/proposals/"+proposal.ID+"/decision", fmt.Sprintf(`{"decision":%q,"sha256":%q}`, decision, proposal.SHA256))
}

func (w *world) openSession(secret, checkerID string) answer {
	w.t.Helper()
	return w.call(secret, "POST", "/checking/v1/session", `{"checkerId":"`+checkerID+`"}`)
}

type checker struct{ id, token string }

// checker opens a session, and does not poll.
func (w *world) checker(id string) checker {
	w.t.Helper()
	return checker{id, w.openSession(inspectSecret, id).is("200").Token}
}

// polling gives a checker that has found no work, so that proposals are admitted.
func (w *world) polling(id string) checker {
	w.t.Helper()
	c := w.checker(id)
	w.lease(c).is("204")
	return c
}

func (w *world) renew(c checker) answer {
	w.t.Helper()
	return w.call(c.token, "POST", "/checking/v1/session/renew", "")
}

func (w *world) lease(c checker) answer {
	w.t.Helper()
	return w.leaseWaiting(c, 0)
}

func (w *world) leaseWaiting(c checker, seconds int) answer {
	w.t.Helper()
	return w.call(c.token, "POST", "/checking/v1/lease", fmt.Sprintf(`{"checkerId":%q,"contractVersions":[1],"waitSeconds":%d}`, c.id, seconds))
}

// The ends of a result's body.
const (
	passed  = `"inspection":{"outcome":"passed","pages":2,"renderedPages":2,"encrypted":false,"activeContent":[]}`
	refused = `"inspection":{"outcome":"refused","pages":0,"renderedPages":0,"encrypted":false,"activeContent":[]},"failureCode":"malformed"`
	crashed = `"inspection":{"outcome":"incomplete","pages":0,"renderedPages":0,"encrypted":false,"activeContent":[]},"failureCode":"crashed"`
)

func (w *world) report(c checker, lease answer, facts string) answer {
	w.t.Helper()
	body := fmt.Sprintf(`{"leaseId":%q,"attempt":%d,"sha256":%q,%s}`, lease.LeaseID, lease.Attempt, lease.SHA256, facts)
	return w.call(c.token, "POST", "/checking/v1/jobs/"+lease.JobID+"/result", body)
}

// finish does the next job, and gives its proposal.
func (w *world) finish(c checker, facts string) answer {
	w.t.Helper()
	lease := w.lease(c).is("200")
	w.report(c, lease, facts).is("204")
	return w.get(lease.JobID)
}

func (w *world) upkeep() {
	w.t.Helper()
	for _, chore := range w.Chores {
		testkit.Must(w.t, chore(context.Background()))
	}
	w.drain(jobs.Scan, "")
	w.drain(jobs.Discard, "")
	w.drain(jobs.Erase, "")
}

func (w *world) sql(statement string, args ...any) {
	w.t.Helper()
	testkit.Exec(w.t, w.db, statement, args...)
}

func (w *world) count(from string, args ...any) int {
	w.t.Helper()
	count, err := store.Ask(context.Background(), w.db, func(tx *store.Tx) int { return store.Value[int](tx, "SELECT COUNT(*) FROM "+from, args...) })
	testkit.Must(w.t, err)
	return count
}

// hasBytes also fails the test if any blob is left that no proposal owns.
func (w *world) hasBytes(id string) bool {
	w.t.Helper()
	if orphans := w.count("blobs WHERE NOT EXISTS (SELECT 1 FROM proposals WHERE blob = blobs.id OR pictures LIKE '%' || blobs.id || '%')"); orphans > 0 {
		w.t.Fatalf("%d blobs have no owner", orphans)
	}
	return w.count("blobs JOIN proposals ON blob = blobs.id WHERE proposals.id = $1", id) == 1
}

func (w *world) operation(path string) (status int, body string) {
	recorder := httptest.NewRecorder()
	w.Operations.ServeHTTP(recorder, httptest.NewRequestWithContext(context.Background(), "GET", path, nil))
	return recorder.Code, recorder.Body.String()
}

func (w *world) expectMetrics(lines ...string) {
	w.t.Helper()
	_, metrics := w.operation("/metrics")
	for _, line := range lines {
		if !strings.Contains(metrics, "\nlazaret_"+line+"\n") {
			w.t.Fatalf("no %s in\n%s", line, metrics)
		}
	}
}
