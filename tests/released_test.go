//go:build deep

package tests

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/lazaret-sandbox/lazaret/internal/stack"
	"github.com/lazaret-sandbox/lazaret/internal/testkit"
	"github.com/lazaret-sandbox/lazaret/internal/testpdf"
)

var fixtures = flag.String("fixtures", "", "the directory to which the released API's databases are written")

func TestReleasedAndNewCheckersWorkWithEachOthersAPI(t *testing.T) {
	released, current := testkit.NeedPath(t, "RELEASED"), filepath.Dir(lazaret)
	for _, pair := range [][2]string{{current, released}, {released, current}} {
		parts := newStack(t)
		parts.Bin, parts.APIEnv = pair[0], []string{"LAZARET_DISARM=true", "LAZARET_ALLOW=invoice-xml"} // The release ignores both, on either side.
		s := serve(t, parts)
		parts.Bin = pair[1]
		_, err := s.StartSupervisor("checker", s.api, "LAZARET_SCRATCH="+testkit.Scratch(t))
		testkit.Must(t, err)
		awaitReason(t, s.api, "")
		for sample, want := range map[string]string{
			"../samples/report.pdf": "checked", "../samples/script.pdf": "failed active_content", "../samples/encrypted.pdf": "failed encrypted",
			"../samples/truncated.pdf": "failed malformed",
		} {
			s.expect(t, s.propose(t, sample, []byte(read(t, sample))), "30s", want)
		}
		s.expect(t, s.propose(t, "invoice", testpdf.FacturXInvoice().Bytes()), "30s", "failed active_content")
		s.expect(t, s.propose(t, "large", incompressible(8<<20)), "30s", "checked")
		parts.Stop()
	}
}

// A record is what the API's own upgrade test needs beside a database.
type record struct {
	Now time.Time
	// Answers are by path.
	Answers  map[string]string
	IDs      map[string]string
	Checkers map[string]standInChecker
	Leases   map[string]standInLease
}

// TestReleasedDatabasesAreWritten makes api/internal/service/testdata/release-1.
func TestReleasedDatabasesAreWritten(t *testing.T) {
	if *fixtures == "" {
		t.Skip("it needs -fixtures")
	}
	save := func(name, content string) {
		var packed bytes.Buffer
		packer := gzip.NewWriter(&packed)
		fmt.Fprint(packer, content)
		testkit.Must(t, errors.Join(packer.Close(), os.WriteFile(filepath.Join(*fixtures, name+".gz"), packed.Bytes(), 0o600)))
	}
	parts := newStack(t)
	save("SQLite.json", fillWithTheRelease(t, parts))
	for _, name := range []string{"lazaret.db", "lazaret.db-wal"} {
		save(name, read(t, parts.Dir+"/"+name))
	}
	parts, _, _ = newStackOnPostgres(t)
	save("PostgreSQL.json", fillWithTheRelease(t, parts))
	save("PostgreSQL.sql", testkit.Output(t, "pg_dump", "--no-owner", "--inserts", parts.Database))
}

// fillWithTheRelease leaves work of every kind under way, and kills the API.
func fillWithTheRelease(t *testing.T, parts *stack.Stack) string {
	parts.Bin = testkit.NeedPath(t, "RELEASED")
	// These are the secrets of the API's tests.
	parts.Secrets.Inspect, parts.Secrets.Fetch = "example-secret-example-secret-example", "example-fetch-secret-example-fetch-secret"
	parts.Secrets.Source = "example-source-secret-example-source"
	parts.AddLinks()
	_, _, err := parts.AddSources("", "acme")
	testkit.Must(t, err)
	store, err := parts.AddStorage("http://" + stack.FreeAddress()) // Nothing listens there, so callbacks wait.
	testkit.Must(t, err)
	s, ctx := serve(t, parts), t.Context()
	r := record{Answers: map[string]string{}, IDs: map[string]string{}, Leases: map[string]standInLease{}, Checkers: map[string]standInChecker{
		"inspect": newStandInChecker(t, s.api, s.Secrets.Inspect, "a"), "fetch": newStandInChecker(t, s.api, s.Secrets.Fetch, "f"),
		"source": newStandInChecker(t, s.api, s.Secrets.Source, "s"),
	}}
	lease := func(role string, seconds int) standInLease {
		given, err := r.Checkers[role].lease(ctx, seconds)
		testkit.Must(t, err)
		r.Leases[role] = given
		return given
	}
	lease("inspect", 0)
	lease("fetch", 0)
	propose := func(proposer, name, content string) (proposal stack.Proposal) {
		answer, err := s.api.Call(ctx, s.Secrets.Submit, "POST", "/v1/proposals?callback_path=/inbox&origin=tr%C3%A5d&subject=study&proposer="+proposer,
			http.Header{"Idempotency-Key": {name}}, []byte(content))
		testkit.Must(t, errors.Join(err, json.Unmarshal(answer, &proposal)))
		r.IDs[name] = proposal.ID
		return proposal
	}
	finish := func(facts string) {
		testkit.Must(t, r.Checkers["inspect"].report(ctx, lease("inspect", 5), "result", facts))
	}
	const crashed = `"inspection":{"outcome":"incomplete","pages":0,"renderedPages":0,"encrypted":false,"activeContent":[]},"failureCode":"crashed"`
	for _, step := range [][3]string{
		{"rival", passedFacts},
		{"approved", passedFacts, "approve"},
		{"rejected", passedFacts, "reject"},
		{"checked", passedFacts},
		{"blocked", `"x":1`},
		{"failed", strings.NewReplacer("incomplete", "refused", "crashed", "malformed").Replace(crashed)},
	} {
		proposal := propose("ann", step[0], strings.Repeat(step[0], 9000))
		if finish(step[1]); step[2] != "" {
			_, err := s.api.Call(ctx, s.Secrets.Review, "POST", "/v1/proposals/"+proposal.ID+"/decision", nil,
				fmt.Appendf(nil, `{"decision":%q,"sha256":%q}`, step[2], proposal.SHA256))
			testkit.Must(t, err)
		}
	}
	propose("ann", "infected", string(stack.EICAR()))
	propose("paused", "bomb", "bomb")
	finish(crashed)
	finish(crashed)
	propose("bob", "retried", "retried")
	finish(crashed)
	lease("inspect", 5)
	propose("cy", "waiting", "waiting")
	link, err := s.api.ProposeLink(ctx, "link", "https://example.org/a.pdf")
	testkit.Must(t, err)
	r.IDs["link"] = link.ID
	lease("fetch", 5)

	for _, key := range []string{"done", "leased", "waiting"} {
		brief, hangUp := context.WithTimeout(ctx, 300*time.Millisecond)
		_, _ = s.api.Ingest(brief, key, stack.Pin("acme", "widgets", strings.Repeat("a", 40)))
		if hangUp(); key == "done" {
			digest := strings.Repeat("1", 64)
			testkit.Must(t, r.Checkers["source"].report(ctx, lease("source", 5), "snapshot", fmt.Sprintf(`"archiveSha256":%q,"archiveSize":9,"scannerVersion":"1.44.0",
				"wall":"landlock","profileDigests":{"syft":"sha256:%[1]s"},"manifests":[{"path":"go.mod","sha256":%[1]q,"status":"parsed"}],
				"packages":[{"name":"é","version":"1","type":"npm","purl":"pkg:npm/a@1","manifest":"go.mod"}]`, digest)))
			r.IDs["snapshot"] = r.Leases["source"].JobID
		}
	}
	lease("source", 5)
	_, err = s.api.Call(ctx, s.Secrets.Submit, "PUT", "/sbom/widgets", nil, []byte("{}"))
	testkit.Must(t, errors.Join(err, os.WriteFile(store+"/virus", stack.EICAR(), 0o600), os.WriteFile(store+"/queued", []byte("queued"), 0o600)))

	snapshot := "/sbom/widgets/snapshots/" + r.IDs["snapshot"]
	for _, path := range []string{
		stack.ScanPath + "?key=virus&wait=20s", "/v1/proposals?subject=study", "/v1/proposals/" + link.ID, "/v1/accepted/" + r.IDs["approved"],
		"/sbom/catch-up", "/sbom/widgets/snapshots", snapshot, snapshot + "/cyclonedx",
	} {
		answer, err := s.api.Call(ctx, s.Secrets.Submit, "GET", path, nil, nil)
		testkit.Must(t, err)
		r.Answers[path] = string(answer)
	}

	// With clamd stopped, an object and an upload stay in the middle of their scans.
	children, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", s.clamd.PID()))
	for _, path := range children {
		if clamd, err := strconv.Atoi(strings.TrimSpace(read(t, path))); err == nil {
			testkit.Must(t, syscall.Kill(clamd, syscall.SIGSTOP))
			defer syscall.Kill(clamd, syscall.SIGKILL) //nolint:errcheck // It may have gone.
		}
	}
	testkit.Must(t, s.api.ScanObject(ctx, "queued", "/object"))
	go s.api.Propose(ctx, "di", "scanning", []byte("scanning")) //nolint:errcheck // It gets no answer.
	time.Sleep(time.Second)
	testkit.Must(t, s.api.Kill())
	s.api.Stop()
	r.Now = time.Now()
	text, err := json.Marshal(r)
	testkit.Must(t, err)
	return string(text)
}
