package service_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/lazaret-sandbox/lazaret/api/internal/apps"
	"github.com/lazaret-sandbox/lazaret/api/internal/inventory"
	"github.com/lazaret-sandbox/lazaret/api/internal/jobs"
	"github.com/lazaret-sandbox/lazaret/api/internal/testkit"
	"github.com/santhosh-tekuri/jsonschema/v6"
)

var oldRevision, newRevision = strings.Repeat("a", 40), strings.Repeat("b", 40)

func reference(slug, revision string) string {
	return fmt.Sprintf(`{"source_ref": {"kind": "forgejo-archive-v1", "repository": "acme/%s", "revision": %q,
		"observed_ref": "refs/heads/main", "observed_at": "2025-12-31T21:38:58+01:00"}}`, slug, revision)
}

func ingestion(ctx context.Context, slug, key, body string) *http.Request {
	request := httptest.NewRequestWithContext(ctx, "POST", "/sbom/"+slug+"/ingest", strings.NewReader(body))
	request.Header.Set("Idempotency-Key", key)
	return request
}

// ingestNow is a call that hangs up rather than wait.
func (w *world) ingestNow(slug, key, body string) answer {
	w.t.Helper()
	ctx, hangUp := context.WithCancel(context.Background())
	hangUp()
	return w.send(submit, ingestion(ctx, slug, key, body))
}

func (w *world) beginIngest(key, revision string) {
	w.t.Helper()
	w.ingestNow("widgets", key, reference("widgets", revision)).is("503 still_scanning")
}

func (w *world) receipt(key string) answer {
	w.t.Helper()
	return w.ingestNow("widgets", key, reference("widgets", oldRevision))
}

func (w *world) sourceWorker(id string) checker {
	w.t.Helper()
	return checker{id, w.openSession(sourceSecret, id).is("200").Token}
}

// found gives the end of a report, with a package for each manifest's status.
func found(statuses ...string) string {
	var manifests, packages []string
	for i, status := range statuses {
		manifests = append(manifests, fmt.Sprintf(`{"path":"%d/<b>\u0000é/go.mod","sha256":%q,"status":%q}`, i, digestOf(status), status))
		packages = append(packages, fmt.Sprintf(`{"name":"a\"\u001b","version":"%s","type":"npm","purl":"pkg:npm/a@1","manifest":"%d/<b>\u0000é/go.mod"}`, strings.Repeat("1", 1+2000*i), i))
	}
	return fmt.Sprintf(`"archiveSha256":%q,"archiveSize":9,"scannerVersion":"1.44.0","wall":"landlock","profileDigests":{"syft":"sha256:%[1]s"},"manifests":[%s],"packages":[%s]`,
		digestOf("archive"), strings.Join(manifests, ","), strings.Join(packages, ","))
}

func (w *world) scanned(c checker, lease answer, rest string) answer {
	w.t.Helper()
	return w.call(c.token, "POST", "/checking/v1/jobs/"+lease.JobID+"/snapshot", fmt.Sprintf(`{"leaseId":%q,"attempt":%d,%s}`, lease.LeaseID, lease.Attempt, rest))
}

func (w *world) catchUp(query string) (listed string) {
	w.t.Helper()
	var page struct {
		Repositories []struct {
			Slug        string     `json:"repo_slug"`
			LastAttempt *time.Time `json:"last_attempt_at"`
			LastSuccess *time.Time `json:"last_success_at"`
		}
	}
	testkit.Must(w.t, json.Unmarshal([]byte(w.call(submit, "GET", "/sbom/catch-up"+query, "").is("200").body), &page))
	for _, r := range page.Repositories {
		listed += r.Slug
		for _, at := range []*time.Time{r.LastAttempt, r.LastSuccess} {
			if at != nil {
				listed += fmt.Sprint(":", at.Second())
			}
		}
		listed += " "
	}
	return strings.TrimSpace(listed)
}

func TestEachOutcomeOfAnIngest(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		c := w.sourceWorker("s")
		w.call(submit, "PUT", "/sbom/widgets", "{}").is("200")
		for i, test := range []struct{ report, want string }{
			{found("parsed", "partial"), "ingested"},
			{found(), "no-manifest no_manifest"},
			{found("parsed", "broken"), "ingest-error broken_manifest"},
			{found("fine"), "ingest-error broken_manifest"},
			{`"failureCode":"not_found"`, "source-unavailable not_found"},
			{`"failureCode":"link",` + found("parsed"), "source-rejected link"},
			{`"failureCode":"sandbox_violation"`, "source-rejected sandbox_violation"},
			{`"failureCode":"no_manifest"`, "source-rejected worker_failed"},
			{`"failureCode":"<b>"`, "source-rejected worker_failed"},
		} {
			key, attempts := fmt.Sprint("key-", i), 0
			w.Advance(time.Second)
			w.beginIngest(key, oldRevision)
			for lease := w.lease(c); lease.status == 200; lease = w.lease(c) {
				attempts++
				w.scanned(c, lease, test.report).is("204")
				w.scanned(c, lease, test.report).is("204")
			}
			hasSnapshot := strings.Contains(w.receipt(key).is("200 "+test.want).body, "snapshot_id")
			if listed := w.catchUp(""); hasSnapshot != (i < 4) || (attempts == 2) != (i >= 6) || listed != fmt.Sprintf("widgets:%d:1", i+1) {
				t.Errorf("%s: %d attempts, and %s", test.want, attempts, listed)
			}
		}
		if w.count("snapshots") != 4 || strings.Contains(w.audit.text.String(), "key-") {
			t.Error("other snapshots, or a key in the log")
		}
		w.expectMetrics(`abnormal_jobs_total{code="sandbox_violation"} 2`, `ingests_total{outcome="ingested"} 1`)
	})
}

func TestAWrongReferenceNeverReachesAWorker(t *testing.T) {
	eachWorld(t, func(_ *testing.T, w *world) {
		c, good := w.sourceWorker("s"), reference("widgets", oldRevision)
		changed := func(old, replacement string) string { return strings.Replace(good, old, replacement, 1) }
		for body, code := range map[string]string{
			changed("acme/widgets", "acme/gadgets"):              "slug_mismatch",
			changed("acme/widgets", "other/widgets"):             "slug_mismatch",
			changed("acme/widgets", "acme/widgets/../gadgets"):   "slug_mismatch",
			changed("acme/widgets", "https://host/acme/widgets"): "slug_mismatch",
			changed(oldRevision, "main"):                         "malformed_reference",
			changed(oldRevision, strings.ToUpper(oldRevision)):   "malformed_reference",
			changed("-v1", "-v2"):                                "malformed_reference",
			changed("refs/heads/main", `refs/\u0000`):            "malformed_reference",
			changed("T21", " 21"):                                "malformed_reference",
			changed(`"kind"`, `"url": "https://host", "kind"`):   "malformed_reference",
			`{"source_ref": "https://host/a.tar.gz"}`:            "malformed_reference",
		} {
			w.ingestNow("widgets", digestOf(body), body).is("200 source-rejected " + code)
			w.call(submit, "PUT", "/sbom/widgets", body).is("400 invalid_request")
		}
		w.ingestNow("widgets", "none", `{}`).is("200 source-unavailable no_reference")
		w.ingestNow("widgets", "none", `{"source_ref": null}`).is("200 source-unavailable no_reference")
		w.ingestNow("widgets", "", good).is("400 invalid_request")
		w.ingestNow("wid%2Fgets", "key", good).is("400 invalid_request")
		w.ingestNow("widgets", "key", `{"repo_slug": "gadgets"}`).is("400 invalid_request")
		w.ingestNow("widgets", "key", changed("source_ref", "sourceRef")).is("400 invalid_request")
		mismatched := ingestion(context.Background(), "widgets", "key", good)
		mismatched.Header.Set("X-Activity-Core-Operation-ID", "another")
		w.send(submit, mismatched).is("400 invalid_request")
		w.lease(c).is("204")
	})
}

func TestTwentyCallsWithOneKeyGiveOneSnapshot(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		c, other, replicas := w.sourceWorker("s"), w.sourceWorker("other"), []*world{w, w.start()}
		answers := make([]answer, 20)
		var calls sync.WaitGroup
		for i := range answers {
			body := strings.ReplaceAll(reference("widgets", oldRevision), "acme/", []string{"acme/", `acme\/`}[i%2]) + strings.Repeat(" ", i)
			calls.Go(func() { answers[i] = replicas[i%2].send(submit, ingestion(t.Context(), "widgets", "key", body)) })
		}
		lease := w.leaseWaiting(c, 25).is("200")
		w.lease(other).is("204")
		w.scanned(other, lease, found("parsed")).is("409 stale_lease")
		w.scanned(w.checker("inspector"), lease, found("parsed")).is("403 forbidden")
		w.scanned(c, lease, found("parsed")).is("204")
		calls.Wait()

		w.call(submit, "PUT", "/sbom/widgets", reference("widgets", newRevision)).is("200")
		for _, got := range append(answers, w.start().receipt("key")) {
			if got.is("200 ingested").body != answers[0].body {
				t.Error(got.body)
			}
		}
		w.ingestNow("widgets", "key", reference("widgets", newRevision)).is("409 idempotency_key_reused")
		w.ingestNow("gadgets", "key", reference("widgets", oldRevision)).is("409 idempotency_key_reused")
		if w.lease(c).is("204"); w.count("snapshots") != 1 {
			t.Error(w.count("snapshots"), " snapshots")
		}
	})
}

func TestASnapshotAndItsReceiptAreOneTransaction(t *testing.T) {
	w := newWorld(t, testkit.SQLite(t))
	c := w.sourceWorker("s")
	w.beginIngest("key", oldRevision)
	lease := w.lease(c)
	w.sql("CREATE TRIGGER full_disk BEFORE INSERT ON snapshots BEGIN SELECT RAISE(ABORT, 'disk full'); END")
	w.scanned(c, lease, found("parsed")).is("500 internal_error")
	w.receipt("key").is("503 still_scanning")
	w.sql("DROP TRIGGER full_disk")
	w.scanned(c, lease, found("parsed")).is("204")
	w.receipt("key").is("200 ingested")
}

func TestAReportOutOfBoundsIsRefused(t *testing.T) {
	w := newWorld(t, testkit.SQLite(t))
	c, good := w.sourceWorker("s"), found("parsed")
	w.beginIngest("key", oldRevision)
	lease := w.lease(c)
	for _, change := range [][2]string{
		{`"archiveSize":9`, `"archiveSize":0`},
		{`"1.44.0"`, `"free text"`},
		{`"landlock"`, `"none"`},
		{digestOf("parsed"), "short"},
		{`"type":"npm"`, `"type":"` + strings.Repeat("x", 2049) + `"`},
		{`"manifest":"0`, `"manifest":"1`},
		{`"packages":[`, `"packages":[` + strings.Repeat("{},", 50_000)},
		{`"packages":[`, `"packages":7,"other":[`},
	} {
		w.scanned(c, lease, strings.Replace(good, change[0], change[1], 1)).is("400 invalid_request")
	}
	w.scanned(c, lease, good+strings.Repeat(" ", 32<<20)).is("413 body_too_large")
	w.receipt("key").is("503 still_scanning")
}

func TestWithNoWorkerNothingIsRecordedAndSwitchingOffLosesNothing(t *testing.T) {
	roleOff := func(s *setup) { delete(s.Checkers.Roles, jobs.Source) }
	eachWorld(t, func(t *testing.T, w *world) {
		w.receipt("done").is("503 no_source_worker")
		if w.ingestNow("widgets", "none", "{}").is("503 no_source_worker"); w.count("ingests")+w.count("repositories") != 0 {
			t.Fatal("something was recorded")
		}
		c := w.sourceWorker("s")
		w.beginIngest("done", oldRevision)
		w.scanned(c, w.lease(c), found("parsed")).is("204")
		w.beginIngest("cut", oldRevision)

		for _, switchedOff := range []setting{roleOff, off, roleOff} {
			w.lease(c).is("200")
			paused := w.start(switchedOff)
			w.Advance(time.Hour)
			paused.upkeep()
			paused.receipt("new").is("503 sources_off")
			paused.receipt("cut").is("503 sources_off")
			paused.receipt("done").is("200 ingested")
			paused.call(submit, "GET", "/sbom/widgets/snapshots", "").shows(oldRevision)
			if paused.lease(c).status == 200 {
				t.Fatal("a lease while it is off")
			}
			c = w.sourceWorker("s")
		}
		for range 2 {
			w.receipt("cut").is("503 still_scanning")
			w.lease(c).is("200")
			w.Advance(55 * time.Second)
		}
		w.upkeep()
		w.receipt("cut").is("200 source-rejected lease_expired")
	})
}

func TestCatchUpAndHistoryAreOneAppsOwn(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		c := w.sourceWorker("s")
		for _, slug := range []string{"widgets", "catch-up", "gadgets"} {
			w.call(submit, "PUT", "/sbom/"+slug, reference(slug, oldRevision)).is("200")
		}
		for i := range 3 {
			w.Advance(time.Second)
			w.beginIngest(fmt.Sprint(i), oldRevision)
			w.scanned(c, w.lease(c), found("parsed")).is("204")
		}
		w.Advance(time.Second)
		w.ingestNow("catch-up", "a", "{}")
		w.ingestNow("never-put", "b", "{}")
		if all, some := w.catchUp("?limit=9999"), w.catchUp("?limit=2"); all != "gadgets widgets:3:3 catch-up:4" || some != "gadgets widgets:3:3" {
			t.Error(all, " and ", some)
		}
		w.call(submit, "GET", "/sbom/catch-up?limit=0", "").is("400 invalid_request")
		next := w.call(submit, "GET", "/sbom/widgets/snapshots?limit=2", "").shows(`"operation_id":"2"`, `!"operation_id":"0"`).Next
		w.call(submit, "GET", "/sbom/widgets/snapshots?after="+next, "").shows(`"operation_id":"0"`, `!"operation_id":"1"`, "!next")

		for _, path := range []string{"/sbom/widgets/snapshots", "/sbom/widgets/snapshots/" + next, "/sbom/widgets/snapshots/" + next + "/cyclonedx"} {
			w.call("other"+submit, "GET", path, "").is("404 not_found")
			w.call(review, "GET", path, "").is("403 forbidden")
			w.start(app(func(a *apps.App) { a.SubmitScopes = nil })).call(submit, "GET", path, "").is("403 forbidden")
		}
		w.call(submit, "GET", "/sbom/gadgets/snapshots/"+next, "").is("404 not_found")
		w.call("other"+submit, "GET", "/sbom/catch-up", "").shows("!widgets")
	}, twoApps)
}

// cycloneDXSchema is the official one, which the library's module holds.
func cycloneDXSchema(t *testing.T) *jsonschema.Schema {
	dir, err := exec.CommandContext(t.Context(), "go", "list", "-m", "-f", "{{.Dir}}", "github.com/CycloneDX/cyclonedx-go").Output()
	testkit.Must(t, err)
	compiler := jsonschema.NewCompiler()
	compiler.AssertFormat()
	for _, name := range []string{"bom-1.6.schema.json", "spdx.schema.json", "jsf-0.82.schema.json"} {
		text, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(dir)), "schema", strings.Replace(name, "82.schema", "82.schemax", 1))) // So it is spelt there.
		testkit.Must(t, err)
		document, err := jsonschema.UnmarshalJSON(strings.NewReader(string(text)))
		testkit.Must(t, errors.Join(err, compiler.AddResource("http://cyclonedx.org/schema/"+name, document)))
	}
	schema, err := compiler.Compile("http://cyclonedx.org/schema/bom-1.6.schema.json")
	testkit.Must(t, err)
	return schema
}

func TestASnapshotKeepsHostileTextAndIsValidCycloneDX(t *testing.T) {
	schema := cycloneDXSchema(t)
	validate := func(text string) error {
		document, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
		return errors.Join(err, schema.Validate(document))
	}
	eachWorld(t, func(t *testing.T, w *world) {
		c := w.sourceWorker("s")
		ingest := func(report string) string {
			w.beginIngest(digestOf(report), oldRevision)
			lease := w.lease(c)
			w.Advance(time.Second)
			w.scanned(c, lease, report).is("204")
			return "/sbom/widgets/snapshots/" + lease.JobID
		}
		path := ingest(found("parsed", "partial"))
		var snapshot inventory.Snapshot
		testkit.Must(t, json.Unmarshal([]byte(w.call(submit, "GET", path, "").shows("!<b>").body), &snapshot))
		if snapshot.Source != "forgejo:acme/widgets@"+oldRevision || snapshot.ObservedAt != "2025-12-31T21:38:58+01:00" || snapshot.PackageCount != 2 ||
			snapshot.EndedAt.Sub(snapshot.StartedAt) != time.Second || snapshot.Packages[0].Name != "a\"\x1b" || snapshot.Manifests[0].Path != "0/<b>\x00é/go.mod" {
			t.Errorf("%+v", snapshot)
		}
		bom := w.call(submit, "GET", path+"/cyclonedx", "").is("200").shows(`"purl":"pkg:npm/a@1"`, digestOf("archive"), `"aggregate":"incomplete"`).body
		if testkit.Must(t, validate(bom)); validate(strings.Replace(bom, `"library"`, `"thing"`, 1)) == nil {
			t.Error("the control is valid too")
		}
		w.call(submit, "GET", ingest(found("parsed"))+"/cyclonedx", "").shows(`"aggregate":"unknown"`)
		w.call(submit, "GET", ingest(found("parsed", "broken"))+"/cyclonedx", "").is("409 not_ingested")
	})
}
