package service_test

import (
	"compress/gzip"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/lazaret-sandbox/lazaret/api/internal/apps"
	"github.com/lazaret-sandbox/lazaret/api/internal/jobs"
	"github.com/lazaret-sandbox/lazaret/api/internal/store"
	"github.com/lazaret-sandbox/lazaret/api/internal/testkit"
	"github.com/lazaret-sandbox/lazaret/api/internal/verdict"
)

func contentOf(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	testkit.Must(t, err)
	return string(content)
}

func execFile(t *testing.T, db *store.DB, path string) {
	t.Helper()
	for statement := range strings.SplitSeq(regexp.MustCompile("--.*").ReplaceAllString(contentOf(t, path), ""), ";") {
		if strings.TrimSpace(statement) != "" {
			testkit.Exec(t, db, statement)
		}
	}
}

// unpacked gives a file of testdata/release-1, which make test-released FIXTURES=DIR writes with that release's binaries.
func unpacked(t *testing.T, name string) []byte {
	t.Helper()
	reader, err := gzip.NewReader(strings.NewReader(contentOf(t, "testdata/release-1/"+name+".gz")))
	testkit.Must(t, err)
	content, err := io.ReadAll(reader)
	testkit.Must(t, err)
	return content
}

func restoreRelease(t *testing.T, location string) {
	if !strings.Contains(location, "://") {
		testkit.Must(t, errors.Join(os.WriteFile(location, unpacked(t, "lazaret.db"), 0o600), os.WriteFile(location+"-wal", unpacked(t, "lazaret.db-wal"), 0o600)))
		return
	}
	// Each test has a schema of its own, and psql's commands are no SQL.
	dump := regexp.MustCompile(`(?m)public\.|^\\.*|^SELECT pg_catalog.set_config.*`).ReplaceAll(unpacked(t, "PostgreSQL.sql"), nil)
	_, err := testkit.Raw(t, location).ExecContext(t.Context(), string(dump))
	testkit.Must(t, err)
}

func TestTheFirstReleasesDatabasesGiveTheSameAnswersAndTheirWorkGoesOn(t *testing.T) {
	testkit.EachDatabase(t, func(t *testing.T, location string) {
		var before struct {
			Now          time.Time
			Answers, IDs map[string]string
			Checkers     map[string]struct{ ID, Token string }
			Leases       map[string]answer
		}
		testkit.Must(t, json.Unmarshal(unpacked(t, filepath.Base(t.Name())+".json"), &before))
		restoreRelease(t, location)
		testkit.Must(t, testkit.Open(t, location).Migrate(t.Context()))
		w, d, r := emptyWorld(t, location), directory(t.TempDir()), newReceiver(t)
		d.put(t, "virus", testkit.EICAR)
		d.put(t, "queued", "queued")
		w.Advance(before.Now.Sub(w.Now()))
		w = w.start(d.store, r.receives, func(s *setup) { s.Proposals.Apps = []string{"default"} },
			app(func(a *apps.App) { a.SubmitTokens, a.ReviewTokens = []string{submit}, []string{review} }),
			policy(verdict.Policy{MaxPages: 1, AutoApprove: true})) // It is for new proposals only.
		// A message is for people, and may change. The other two fields are new.
		wording := regexp.MustCompile(`"message":"[^"]*"|,"policy":\{"maxBytes":8388608,"maxPages":200\}|,"decidedAtUtc":"[^"]*"`)
		for path, want := range before.Answers {
			if got := w.call(submit, "GET", path, ""); wording.ReplaceAllString(got.body, "") != wording.ReplaceAllString(want, "") {
				t.Errorf("%s:\n got %.2000s\nwant %.2000s", path, got.body, want)
			}
		}

		as := func(role string) checker { return checker{before.Checkers[role].ID, before.Checkers[role].Token} }
		w.propose("paused", "good").is("429 proposer_paused")
		w.propose("bob", "bomb").is("202 failed known_abnormal")
		w.send(submit, upload("study", "ann", "checked", strings.Repeat("checked", 9000))).is("202 checked")
		w.decide(w.get(before.IDs["rival"]), "approve").is("409 subject_changed")
		w.decide(w.get(before.IDs["checked"]), "approve").is("200 approved")
		w.call(as("inspect").token, "GET", before.Leases["inspect"].BytesPath, "").shows("retried")
		w.report(as("inspect"), before.Leases["inspect"], crashed).is("204")
		w.get(before.IDs["retried"]).is("200 failed crashed")
		w.fetched(as("fetch"), before.Leases["fetch"], "", "%PDF-").is("204")
		w.upkeep()
		for range 3 { // The one that waited, the link, and the one that was being scanned.
			w.finish(as("inspect"), passed).is("200 checked")
		}
		w.scanned(as("source"), before.Leases["source"], found("parsed")).is("204")
		w.scanned(as("source"), w.lease(as("source")).is("200"), found("parsed")).is("204")

		w.Advance(time.Minute)
		w.drain(jobs.Object, "default")
		waiting := w.count("notices")
		if w.drain(jobs.Callback, "default"); waiting < 10 || r.waiting() != waiting || w.count("jobs") != 0 || w.count("object_results WHERE state = 'clean'") != 1 {
			t.Errorf("%d of %d callbacks came, and %d jobs are left", r.waiting(), waiting, w.count("jobs"))
		}
		w.Advance(7 * 24 * time.Hour)
		if w.upkeep(); w.hasBytes(before.IDs["failed"]) || !w.hasBytes(before.IDs["approved"]) || w.count("snapshots") != 3 {
			t.Error("the wrong things were kept")
		}
		if !strings.Contains(location, "://") && w.count("pragma_auto_vacuum WHERE auto_vacuum = 1") != 1 {
			t.Error("the file cannot shrink")
		}
	})
}

func TestACleanOfTheFirstReleaseIsScannedAgainAndAnInfectedStays(t *testing.T) {
	d, signatures := directory(t.TempDir()), t.TempDir()
	d.put(t, "good", "good")
	d.put(t, "virus", testkit.EICAR)
	d.put(t, "locked.zip", contentOf(t, "testdata/locked.zip"))
	testkit.Signatures(t, signatures, "2026-01-01 00:00 UTC")
	engine := testkit.RealClamd(t, signatures)
	released, _ := filepath.Glob("../store/migrations/00[1-3]_*.sql")

	testkit.EachDatabase(t, func(t *testing.T, location string) {
		db := testkit.Open(t, location)
		_, err := db.Current(t.Context()) // This makes the table of versions.
		testkit.Must(t, err)
		for i, migration := range released {
			execFile(t, db, migration)
			testkit.Exec(t, db, "INSERT INTO goose_db_version (version_id, is_applied) VALUES ($1, TRUE)", i+1)
		}
		execFile(t, db, "testdata/first-release.sql")
		w := newWorld(t, location)
		w.realClamd = engine
		w = w.start(d.store)
		w.object("virus").is("200 infected")
		w.object("good").is("200 pending")
		w.object("locked.zip").is("200 pending")
		w.work()
		w.object("good").is("200 clean")
		w.object("locked.zip").is("200 skipped password_protected")
	})
}
