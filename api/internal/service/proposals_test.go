package service_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/lazaret-sandbox/lazaret/api/internal/jobs"
	"github.com/lazaret-sandbox/lazaret/api/internal/testkit"
)

func TestFromUploadToPublication(t *testing.T) {
	const content = "%PDF-\x00\xff\r\n"
	eachWorld(t, func(t *testing.T, w *world) {
		c := w.polling("a")
		proposal := w.propose("ann", content).is("202 checking")
		preview, accepted := "/v1/proposals/"+proposal.ID+"/preview", "/v1/accepted/"+proposal.ID
		w.call(review, "GET", preview, "").is("409 not_checked")
		w.decide(proposal, "approve").is("409 not_checked")
		w.Advance(3 * time.Second)
		w.expectMetrics("scanner_ready 1", `jobs_total{code="not_picked_up",state="blocked"} 0`)
		w.expectMetrics("backlog 1", "backlog_age_seconds 3", `heartbeat_age_seconds{role="inspect"} 3`, "signature_age_seconds 3603", `scans_total{outcome="clean"} 1`)

		w.finish(c, passed).is("200 checked")
		w.call("", "GET", accepted, "").is("404 not_found")
		w.decide(answer{ID: proposal.ID, SHA256: digestOf("other")}, "approve").is("409 wrong_digest")
		w.decide(answer{ID: proposal.ID, SHA256: strings.ToUpper(proposal.SHA256)}, "approve").is("200 approved")
		w.decide(proposal, "reject").is("409 already_decided")
		for _, got := range []answer{w.call(review, "GET", preview, "").is("200"), w.call("", "GET", accepted, "").is("200")} {
			if got.body != content || got.header.Get("Content-Type") != "application/pdf" || got.header.Get("X-Content-Type-Options") != "nosniff" ||
				!strings.Contains(got.header.Get("Content-Security-Policy"), "default-src 'none'") {
				t.Errorf("%q %v", got.body, got.header)
			}
		}

		w.sql("UPDATE pieces SET content = $1", []byte("swapped"))
		w.call(review, "GET", preview, "").is("500 internal_error")
		w.call("", "GET", accepted, "").is("500 internal_error")
	})
}

func TestAnApprovalNeverOverridesOneThatItDidNotSee(t *testing.T) {
	eachWorld(t, func(_ *testing.T, w *world) {
		c := w.polling("a")
		checked := func(key string) answer {
			w.send(submit, upload("study", "ann", key, key))
			return w.finish(c, passed)
		}
		first, rival := checked("first"), checked("rival")
		w.decide(first, "approve").is("200 approved")
		w.decide(rival, "approve").is("409 subject_changed")
		w.decide(rival, "reject").is("200 rejected")
		w.call(review, "GET", "/v1/proposals/"+rival.ID+"/preview", "").is("409 not_checked")
		w.call("", "GET", "/v1/accepted/"+rival.ID, "").is("404 not_found")
		w.decide(checked("later"), "approve").is("200 approved")
	})
}

func TestARetryFindsTheSameProposal(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		w.polling("a")
		replicas, answers := []*world{w, w.start()}, make([]answer, 10)
		var racing sync.WaitGroup
		for i := range answers {
			racing.Go(func() { answers[i] = replicas[i%2].send(submit, upload("s", "ann", "key", "file")) })
		}
		racing.Wait()
		for _, got := range answers {
			if got.is("202 checking").ID != answers[0].ID || w.count("scans") != 1 {
				t.Error(got.body)
			}
		}
		w.send(submit, upload("s", "ann", "key", "other bytes")).is("409 idempotency_key_reused")
		if w.send(submit, upload("sa", "nn", "key", "file")).ID == answers[0].ID {
			t.Error("the parts of an id run together")
		}
		// Stored proposals are found by it, so it can never change.
		if want := digestOf("3:app1:s3:ann3:key")[:32]; answers[0].ID != want {
			t.Errorf("the id is %s, want %s", answers[0].ID, want)
		}

		w.Advance(3 * time.Minute)
		w.propose("ann", "new").is("503 pdf_checking_unavailable no_checker")
		w.send(submit, upload("s", "ann", "key", "file")).is("202 checking")
	})
}

func TestOnlyCleanBytesReachAChecker(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		c := w.polling("a")
		for reply, want := range map[string]string{
			"stream: Some.Virus FOUND":                             "202 failed infected",
			"stream: Heuristics.Limits.Exceeded.MaxFileSize FOUND": "202 failed scan_limit",
			"stream: what": "202 blocked scan_unavailable",
			testkit.Cut:    "202 blocked scan_unavailable",
		} {
			w.Advance(2 * time.Second)
			w.clamd.AnswerScans(reply)
			if got := w.propose("ann", reply).is(want); w.hasBytes(got.ID) != (got.State == "blocked") {
				t.Errorf("%s: the bytes are kept: %v", reply, w.hasBytes(got.ID))
			}
			w.lease(c).is("204")
		}
		w.expectMetrics(`scans_total{outcome="infected"} 1`, `scans_total{outcome="limit_exceeded"} 1`, `scans_total{outcome="unavailable"} 2`)
	})
}

func TestAProposalNeverSkipsItsScan(t *testing.T) {
	eachWorld(t, func(_ *testing.T, w *world) {
		c := w.polling("a")
		// As a crash between the submission and the scan leaves them.
		interrupted := func(content string) answer {
			w.clamd.AnswerScans("stream: OK")
			proposal := w.propose(content[:4], content)
			w.sql("DELETE FROM scans WHERE proposal_id = $1", proposal.ID)
			w.sql("UPDATE jobs SET kind = 'scan', lease_id = 'lost', expires_at = $1 WHERE id = $2", w.Now().Add(jobs.OwnLease).UnixMilli(), proposal.ID)
			w.clamd.Answer(nil)
			return proposal
		}
		good, bad := interrupted("good"), interrupted("with "+testkit.EICAR)
		w.upkeep()
		w.lease(c).is("204")
		w.Advance(time.Minute)
		w.upkeep()
		w.get(bad.ID).is("200 failed infected")
		w.finish(c, passed)
		w.get(good.ID).is("200 checked")

		never := interrupted("never")
		w.Advance(10 * time.Minute)
		w.get(never.ID).is("200 blocked scan_unavailable")

		// Even if one did reach a checker, the verdict asks for the scan.
		c = w.polling("a")
		w.sql("DELETE FROM scans WHERE proposal_id = $1", w.propose("ann", "lost").ID)
		w.finish(c, passed).is("200 blocked scan_unavailable")
	})
}

func TestSlowScansDelayOthersAndBlockNone(t *testing.T) {
	w := newWorld(t, testkit.SQLite(t))
	w.scanTimeout = time.Second
	w = w.start()
	w.polling("a")
	w.clamd.Answer(func(_ string, content []byte) string {
		if strings.HasPrefix(string(content), "slow") {
			time.Sleep(300 * time.Millisecond)
		}
		return ""
	})
	var uploads sync.WaitGroup
	for i := range 24 { // Six rounds of turns, and patience for four.
		uploads.Go(func() { w.propose(fmt.Sprint("user", i), fmt.Sprint("slow", i)) })
	}
	uploads.Wait()
	postponed := w.count("jobs WHERE kind = 'scan'")
	w.clamd.Answer(nil)
	w.Advance(2 * time.Second)
	if w.upkeep(); postponed == 0 || w.count("jobs WHERE kind = 'inspect'") != 24 {
		t.Error(postponed, " were postponed, and ", w.count("proposals WHERE state = 'blocked'"), " are blocked")
	}
}

func TestAdmission(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		w.propose("ann", "file").is("503 pdf_checking_unavailable no_checker")
		w.lease(checker{"f", w.openSession(fetchSecret, "f").Token}).is("204")
		w.call(submit, "GET", "/v1/availability", "").is("200 no_checker")
		w.polling("a")
		w.Advance(2 * time.Minute)
		w.clamd.Answer(func(string, []byte) string { return "stream: OK" })
		w.propose("ann", "file").is("503 pdf_checking_unavailable scanner_not_ready")
		if status, _ := w.operation("/readyz"); status != 200 || w.count("proposals")+w.count("blobs") != 0 {
			t.Error("the probe depends on the scanner, or something was stored")
		}

		w.clamd.Answer(nil)
		w.Advance(time.Second)
		w.polling("a")
		for i := range 38 { // All but the other app's share of 12.
			w.propose(fmt.Sprint("user", i/3), fmt.Sprint(i)).is("202 checking")
		}
		w.propose("user0", "fourth").is("429 proposer_busy")
		w.propose("new", "file").is("429 queue_full")
		for i := range 12 {
			w.send("other"+submit, upload("s", fmt.Sprint("user", i), "k", "file")).is("202 checking")
		}
		if got := w.send("other"+submit, upload("s", "new", "k", "file")).is("429 queue_full"); got.header.Get("Retry-After") == "" {
			t.Error(got.header)
		}
	}, twoApps)
}

func TestRacingUploadsKeepToTheLimit(t *testing.T) {
	five := func(s *setup) { s.Proposals.MaxChecking = 5 }
	eachWorld(t, func(t *testing.T, w *world) {
		w.polling("a")
		replicas := []*world{w, w.start(five)}
		var racing sync.WaitGroup
		for i := range 20 {
			racing.Go(func() { replicas[i%2].propose(fmt.Sprint("user", i), fmt.Sprint(i)) })
		}
		if racing.Wait(); w.count("proposals") != 5 { // One app alone may have them all.
			t.Error(w.count("proposals"))
		}
	}, five)
}

func TestAnAppSeesOnlyItsOwnProposals(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		c := w.polling("a")
		w.propose("ann", "file")
		proposal := w.finish(c, passed)
		path := "/v1/proposals/" + proposal.ID
		w.call("other"+review, "GET", path, "").is("404 not_found")
		w.call("other"+review, "GET", path+"/preview", "").is("404 not_found")
		w.call("other"+review, "POST", path+"/decision", `{"decision":"approve","sha256":"`+proposal.SHA256+`"}`).is("404 not_found")
		w.call("other"+review, "GET", "/v1/proposals?after="+proposal.ID, "").is("400 invalid_request")
		if got := w.call("other"+review, "GET", "/v1/proposals", "").is("200"); got.Count != 0 || len(got.Proposals) != 0 {
			t.Error(got.body)
		}
	}, twoApps)
}

func TestListsAreNewestFirstAndPaged(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		c := w.polling("a")
		for i := range 5 {
			w.send(submit, upload(fmt.Sprint(i), "ann", "k", "file"))
			w.finish(c, []string{passed, refused}[i%2])
		}
		for query, want := range map[string]string{
			"limit=2": "5: 4 3 | 5: 2 1 | 5: 0 |", "state=checked&limit=3": "3: 4 2 0 |", "subject=1&state=failed": "1: 1 |", "subject=%25": "0: |",
		} {
			got := ""
			for after := ""; got == "" || after != ""; {
				page := w.call(review, "GET", "/v1/proposals?"+query+"&after="+after, "").is("200")
				got, after = got+fmt.Sprint(" ", page.Count, ":"), page.Next
				for _, proposal := range page.Proposals {
					got += " " + proposal.Subject
				}
				got += " |"
			}
			if got[1:] != want {
				t.Errorf("%s: %s", query, got)
			}
		}
	})
}

func TestUnwantedBytesAreDeletedAfterSevenDays(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		c := w.polling("a")
		next := func(content, facts string) answer { w.propose("ann", content); return w.finish(c, facts) }
		kept := []answer{next("checked", passed), w.decide(next("approved", passed), "approve")}
		unwanted := []answer{w.decide(next("rejected", passed), "reject"), next("blocked", `"x":1`)}
		for i := range 12 { // More than one batch.
			unwanted = append(unwanted, next(fmt.Sprint(i), refused))
		}
		w.Advance(7*24*time.Hour - time.Millisecond)
		if w.upkeep(); w.count("blobs") != len(kept)+len(unwanted) {
			t.Error("deleted early")
		}
		w.Advance(time.Millisecond)
		if w.upkeep(); w.count("blobs") != 2 || !w.hasBytes(kept[0].ID) || !w.hasBytes(kept[1].ID) {
			t.Error(w.count("blobs"), " are kept")
		}
		w.get(unwanted[0].ID).is("200 rejected")
	})
}
