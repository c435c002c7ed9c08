package service_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lazaret-sandbox/lazaret/api/internal/blobs"
	"github.com/lazaret-sandbox/lazaret/api/internal/jobs"
	"github.com/lazaret-sandbox/lazaret/api/internal/testkit"
	"github.com/lazaret-sandbox/lazaret/api/internal/verdict"
)

const active = `"inspection":{"outcome":"refused","pages":2,"renderedPages":0,"encrypted":false,"activeContent":["JavaScript"]},"failureCode":"active_content"`

var disarming = policy(verdict.Policy{Disarm: true})

func announcing(content string) string {
	return fmt.Sprintf(`,"copy":{"sha256":%q,"size":%d,"removed":["JavaScript"],"signatureVoided":true,"changedPages":null}`, digestOf(content), len(content))
}

// attach reports a result that bytes follow.
func (w *world) attach(c checker, lease answer, facts, attached string) answer {
	w.t.Helper()
	return w.attachFrom(c, lease, facts, strings.NewReader(attached))
}

func (w *world) attachFrom(c checker, lease answer, facts string, attached io.Reader) answer {
	w.t.Helper()
	line := fmt.Sprintf(`{"leaseId":%q,"attempt":%d,"sha256":%q,%s}`+"\n", lease.LeaseID, lease.Attempt, lease.SHA256, facts)
	request := httptest.NewRequestWithContext(context.Background(), "POST", "/checking/v1/jobs/"+lease.JobID+"/result", io.MultiReader(strings.NewReader(line), attached))
	request.Header.Set("Content-Type", "application/vnd.lazaret.result")
	return w.send(c.token, request)
}

// disarm does the next job, and gives its proposal.
func (w *world) disarm(c checker, content string) answer {
	w.t.Helper()
	lease := w.lease(c).is("200")
	w.attach(c, lease, active+announcing(content), content).is("204")
	return w.get(lease.JobID)
}

// isHidden fails the test if any call shows the proposal's file.
func (w *world) isHidden(proposal answer) {
	w.t.Helper()
	w.call(review, "GET", "/v1/proposals/"+proposal.ID+"/preview", "").is("409 not_checked")
	w.picture(proposal.ID, "1").is("409 not_checked")
	w.decide(proposal, "approve").is("409 not_checked")
	w.fetch(proposal.ID).is("404 not_found")
}

func TestACopyGetsItsOwnScanAndInspectionAndTheOriginalIsNeverServed(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		c := w.polling("a")
		for _, content := range []string{"a copy", noise(2 << 20)} {
			sent := "the original of " + digestOf(content)
			original, lease := w.propose("ann", sent), w.lease(c).is("200")
			var scans atomic.Int32
			w.clamd.Answer(func(_ string, scanned []byte) string {
				if string(scanned) == content {
					scans.Add(1)
				}
				return ""
			})
			var replays sync.WaitGroup
			for range 2 {
				replays.Go(func() { w.attach(c, lease, active+announcing(content), content).is("204") })
			}
			replays.Wait()
			w.attach(c, lease, active+announcing(content), content).is("204")
			w.attach(c, lease, active+announcing("second"), "second").is("409 stale_lease")
			w.report(c, lease, passed).is("409 stale_lease")
			w.call(c.token, "GET", lease.BytesPath, "").is("409 stale_lease")

			copied := w.get(original.ID).is("200 checking").shows(`!"facts"`, "without JavaScript. The original's signature does not hold")
			if w.upkeep(); copied.SHA256 != digestOf(content) || copied.Original.SHA256 != original.SHA256 || scans.Load() != 1 ||
				w.count("blobs WHERE sha256 = $1", original.SHA256) != 0 || !w.hasBytes(original.ID) {
				t.Fatalf("%d scans: %s", scans.Load(), copied.body)
			}
			w.isHidden(copied)
			w.propose("ann", sent).is("202 checking")
			w.send(submit, upload(digestOf(sent), "ann", digestOf(sent), content)).is("409 idempotency_key_reused")

			lease = w.lease(c).is("200")
			if lease.Disarm || lease.Attempt != 1 || w.call(c.token, "GET", lease.BytesPath, "").body != content {
				t.Fatal(lease.body)
			}
			w.report(c, lease, passed).is("204")
			w.decide(original, "approve").is("409 wrong_digest")
			w.decide(copied, "approve").is("200 approved")
			if w.fetch(original.ID).is("200").body != content {
				t.Error("other bytes are served")
			}
			w.erase(original.ID).is("204")
		}
		if w.count("blobs")+w.count("pieces")+w.count("jobs") != 0 {
			t.Error("something is left")
		}
		w.expectMetrics("copies_total 2", `scans_total{outcome="clean"} 4`, `jobs_total{code="",state="checked"} 2`)
	}, disarming)
}

func TestACopyThatFailsItsOwnChecksIsNeverPublished(t *testing.T) {
	w := newWorld(t, testkit.SQLite(t), policy(verdict.Policy{Disarm: true, AutoApprove: true}))
	c := w.polling("a")
	w.propose("ann", "infected")
	infected := w.disarm(c, "copy"+testkit.EICAR).is("200 failed infected")
	if w.isHidden(infected); w.hasBytes(infected.ID) {
		t.Error("the infected copy is kept")
	}

	w.propose("ann", "hostile")
	w.disarm(c, "hostile copy")
	w.isHidden(w.finish(c, active).is("200 failed active_content"))

	w.propose("ann", "twice")
	first := w.disarm(c, "first copy")
	if second := w.disarm(c, "copy of the copy").is("200 failed active_content"); second.SHA256 != first.SHA256 {
		t.Error("a copy was disarmed")
	}

	original := w.propose("ann", "judged by the original")
	w.disarm(c, "unseen copy")
	lease := w.lease(c)
	lease.SHA256 = original.SHA256
	w.report(c, lease, passed).is("204")
	w.isHidden(w.get(original.ID).is("200 blocked digest_mismatch"))

	w.propose("bob", "bomb")
	w.disarm(c, "copied bomb")
	w.finish(c, crashed)
	w.isHidden(w.finish(c, crashed).is("200 failed crashed"))
	w.propose("cy", "another bomb")
	w.isHidden(w.disarm(c, "copied bomb").is("200 failed known_abnormal"))

	w.propose("ann", "unscanned")
	w.clamd.AnswerScans("ERROR")
	w.isHidden(w.disarm(c, "unscanned copy").is("200 blocked scan_unavailable"))
}

func TestACopyThatWasNotAskedForOrMakesNoSenseIsNotTaken(t *testing.T) {
	w := newWorld(t, testkit.SQLite(t), policy(verdict.Policy{Disarm: true, MaxBytes: 10}))
	c, copied := w.polling("a"), announcing("copy")
	for name, test := range map[string]struct {
		through               *world
		facts, attached, want string
	}{
		"no policy":  {w.start(), active + copied, "copy", "200 failed active_content"},
		"passed":     {w, passed + copied, "copy", "200 checked"},
		"unmendable": {w, strings.Replace(refused, "malformed", "render_failed", 1) + copied, "copy", "200 failed render_failed"},
		"baseless":   {w, strings.Replace(active, `"JavaScript"`, "", 1) + copied, "copy", "200 blocked inconclusive"},
		"free text":  {w, active + strings.Replace(copied, "JavaScript", "Hello", 1), "copy", "200 failed active_content"},
		"too large":  {w, active + announcing("eleven more"), "eleven more", "200 failed active_content"},
		"itself":     {w, active + announcing("itself"), "itself", "200 failed active_content"},
	} {
		sent := test.through.propose("ann", name).is("202 checking")
		w.attach(c, w.lease(c), test.facts, test.attached).is("204")
		if got := w.get(sent.ID).is(test.want); got.SHA256 != sent.SHA256 || got.Original != nil || !w.hasBytes(sent.ID) {
			t.Errorf("%s: %s", name, got.body)
		}
	}

	sent, lease := w.propose("ann", "file"), w.lease(c)
	for _, wrong := range []string{"", "cop", "COPY", "copy!"} {
		w.attach(c, lease, active+copied, wrong).is("400 invalid_request")
	}
	w.report(c, lease, active+copied).is("400 invalid_request")
	w.attach(c, lease, active+copied+onePicture, "copy").is("400 invalid_request")
	w.attach(w.checker("b"), lease, active+copied, "copy").is("409 stale_lease")
	w.Advance(55 * time.Second)
	w.attach(c, lease, active+copied, "copy").is("409 stale_lease")
	if got := w.get(sent.ID).is("200 checking"); got.SHA256 != sent.SHA256 || !w.hasBytes(sent.ID) {
		t.Error(got.body)
	}
	w.finish(c, active+`,"reason":"xfa_only"`).is("200 failed active_content").shows("exists only as XFA")
}

// A replica that was thought dead finishes its scan of the original when the copy has taken its place.
func TestALateScanOfTheOriginalCannotClearItsCopyButCanCondemnIt(t *testing.T) {
	for reply, want := range map[string]string{"stream: OK": "200 blocked scan_unavailable", "stream: Late FOUND": "200 failed infected"} {
		eachWorld(t, func(t *testing.T, w *world) {
			c := w.polling("a")
			scanning, resume := make(chan string), map[string]chan string{"original": make(chan string), "copy": make(chan string)}
			var originals atomic.Int32
			w.clamd.Answer(func(_ string, content []byte) string {
				if name := string(content); name == "copy" || (name == "original" && originals.Add(1) == 1) {
					scanning <- name
					return <-resume[name]
				}
				return ""
			})
			var late, disarmed sync.WaitGroup
			late.Go(func() { w.propose("ann", "original") })
			<-scanning
			w.Advance(jobs.OwnLease)
			w.upkeep()
			lease := w.lease(c).is("200")
			disarmed.Go(func() { w.attach(c, lease, active+announcing("copy"), "copy") })
			<-scanning
			resume["original"] <- reply
			late.Wait()
			w.lease(c).is("204")
			resume["copy"] <- "stream: OK?"
			disarmed.Wait()
			got := w.get(lease.JobID).is(want)
			if w.isHidden(got); (got.Original.Scan.Outcome == verdict.ScanClean) != (reply == "stream: OK") {
				t.Errorf("the original's scan is %+v", got.Original.Scan)
			}
			if w.hasBytes(lease.JobID) != (reply == "stream: OK") {
				t.Error("the wrong bytes were kept")
			}
		}, disarming)
	}
}

func TestAStoreThatFailsBlocksACopyCostsPicturesAndBlamesNobody(t *testing.T) {
	t.Setenv("AWS_ACCESS_KEY_ID", "key")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "secret")
	bucketThat := func(handle http.HandlerFunc) setting {
		s3 := httptest.NewServer(handle)
		t.Cleanup(s3.Close)
		bucket, err := blobs.OpenBucket(s3.URL+"/files", "us-east-1")
		testkit.Must(t, err)
		return func(s *setup) { s.Bucket = bucket }
	}
	w, spool := newWorld(t, testkit.SQLite(t), disarming), t.TempDir()
	refusing := w.start(bucketThat(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) }))
	hanging := w.start(bucketThat(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body); <-r.Context().Done() }))
	noSpool := w.start(func(s *setup) { s.Spool = blobs.Spool(spool) })
	testkit.Must(t, os.Remove(spool))
	for name, broken := range map[string]*world{"refusing": refusing, "hanging": hanging, "no spool": noSpool} {
		c := w.polling("a")
		sent, lease := w.propose("ann", name), w.lease(c).is("200")
		w.Advance(55*time.Second - 100*time.Millisecond)
		broken.attach(c, lease, active+announcing("copy"), "copy").is("204")
		w.attach(c, lease, active+announcing("copy"), "copy").is("204")
		w.isHidden(w.get(sent.ID).is("200 blocked copy_not_stored"))
		if broken != hanging {
			w.propose("ann", name+" pictures")
			lease = w.lease(c).is("200")
			broken.attach(c, lease, passed+onePicture, "rgb").is("204")
			w.get(lease.JobID).is("200 checked").shows(`!"pictures":`)
			broken.expectMetrics("pictures_lost_total 1", `jobs_total{code="copy_not_stored",state="blocked"} 1`)
		}
	}
	if w.count("strikes") != 0 {
		t.Error("somebody was blamed")
	}
}
