package service_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/lazaret-sandbox/lazaret/api/internal/apps"
	"github.com/lazaret-sandbox/lazaret/api/internal/checkers"
	"github.com/lazaret-sandbox/lazaret/api/internal/store"
	"github.com/lazaret-sandbox/lazaret/api/internal/testkit"
	"github.com/lazaret-sandbox/lazaret/api/internal/verdict"
)

// policy is that of the app "app".
func policy(its verdict.Policy) setting {
	return app(func(a *apps.App) {
		if a.Name == "app" {
			a.Policy = its
		}
	})
}

// using gives the facts of a file that passed under an exception.
func using(exception string) string {
	return strings.Replace(passed, "[]", `[],"exceptions":["`+exception+`"]`, 1)
}

func TestAProposalKeepsThePolicyThatItWasMadeUnder(t *testing.T) {
	lenient := policy(verdict.Policy{MaxBytes: 9 << 20, MaxPages: 2, Allow: []verdict.Exception{"invoice-xml"}, Disarm: true, AutoApprove: true})
	eachWorld(t, func(_ *testing.T, w *world) {
		c, strict := w.polling("a"), w.start(policy(verdict.Policy{MaxBytes: 4, MaxPages: 1}))
		w.propose("ann", "before").is("202 checking").shows(`"policy":{"maxBytes":9437184,"maxPages":2,"allow":["invoice-xml"],"disarm":true,"autoApprove":true}`)
		strict.propose("ann", "before").is("202 checking") // A retry is not held to the new limit.
		strict.propose("ann", "after").is("413 too_large")
		lease := strict.lease(c).is("200").shows(`"maxBytes":9437184,"maxPages":2`, `"allow":["invoice-xml"]`, `"disarm":true`)
		strict.report(c, lease, using("invoice-xml")).is("204")
		strict.get(lease.JobID).is("200 approved").shows(`"exceptions":["invoice-xml"]`)

		strict.propose("ann", "tiny").is("202 checking")
		lease = w.lease(c).is("200").shows(`"maxBytes":4,"maxPages":1`, "!allow", "!disarm")
		w.report(c, lease, passed).is("204")
		w.get(lease.JobID).is("200 blocked inconclusive")

		w.send("other"+submit, upload("s", "ann", "key", "file")).is("202 checking").shows(`"policy":{"maxBytes":8388608,"maxPages":200}`)
	}, twoApps, lenient)
}

func TestALinkIsHeldToItsPolicysSize(t *testing.T) {
	w := newWorld(t, testkit.SQLite(t), policy(verdict.Policy{MaxBytes: 5}))
	w.polling("a")
	fetcher := w.fetcher("f")
	link := w.proposeLink("ann", aLink)
	w.start().fetched(fetcher, w.lease(fetcher).shows(`"maxBytes":5`), "", "%PDF-1").is("204")
	w.get(link.ID).is("200 failed too_large")
}

func TestAnExceptionCountsOnlyIfThePolicyAllowsIt(t *testing.T) {
	w := newWorld(t, testkit.SQLite(t), policy(verdict.Policy{Allow: []verdict.Exception{"invoice-xml", "permissions-password"}}))
	c, byDefault := w.polling("a"), w.start()
	encrypted := strings.NewReplacer("false", "true").Replace
	for facts, want := range map[string]string{
		using("invoice-xml"):                     "200 checked",
		encrypted(using("permissions-password")): "200 checked",
		using("content-credentials"):             "200 blocked inconclusive",
		using("javascript"):                      "200 blocked inconclusive",
		using("permissions-password"):            "200 blocked inconclusive",
		encrypted(passed):                        "200 blocked inconclusive",
		encrypted(using("invoice-xml")):          "200 blocked inconclusive",

		strings.Replace(using("invoice-xml"), "[]", `["EmbeddedFile"]`, 1): "200 blocked inconclusive",
	} {
		w.propose("ann", facts)
		w.finish(c, facts).is(want).shows("!javascript")
		byDefault.propose("bob", facts)
		w.finish(c, facts).is("200 blocked inconclusive")
	}
}

func TestAutoApprovePublishesOnlyWhatIsChecked(t *testing.T) {
	r := newReceiver(t)
	w := newWorld(t, testkit.SQLite(t), r.receives, policy(verdict.Policy{AutoApprove: true}))
	c := w.polling("a")
	for facts, want := range map[string]string{refused: "200 failed malformed", `"x":1`: "200 blocked inconclusive"} {
		w.propose("ann", facts)
		w.fetch(w.finish(c, facts).is(want).ID).is("404 not_found")
	}
	request := upload("s", "ann", "key", "good")
	request.URL.RawQuery += "&callback_path=/inbox"
	w.fetch(w.send(submit, request).ID).is("404 not_found")
	approved := w.finish(c, passed).is("200 approved").shows("decidedAtUtc")
	w.fetch(approved.ID).is("200").shows("good")
	w.decide(approved, "reject").is("409 already_decided")
	if w.work(); r.waiting() != 1 || r.next(t, w).Proposal.State != "approved" {
		t.Error("it was not told once, of the approval")
	}
	w.expectMetrics(`jobs_total{code="",state="checked"} 1`)
}

// approvals follows the subject's chain from the latest.
func (w *world) approvals() (chain []string) {
	w.t.Helper()
	testkit.Must(w.t, w.db.Read(context.Background(), func(tx *store.Tx) error {
		for id := store.Value[string](tx, "SELECT proposal_id FROM approvals"); id != "" && len(chain) < 100; {
			chain, id = append(chain, id), store.Value[string](tx, "SELECT replaces FROM proposals WHERE id = $1", id)
		}
		return nil
	}))
	return chain
}

func TestUnreviewedApprovalsKeepTheOrderOfTheirUploadsThroughRacesAndErasures(t *testing.T) {
	const rivals = 8
	eachWorld(t, func(t *testing.T, w *world) {
		w.polling("0")
		var reports []func()
		var ids []string
		for i := range rivals {
			c := w.checker(fmt.Sprint(i))
			ids = append(ids, w.send(submit, upload("study", c.id, "key", "file")).ID)
			lease := w.lease(c).is("200")
			reports = append(reports, func() { w.attach(c, lease, passed+onePicture, "rgb") })
		}
		reports[6]() // It overtakes those before it.
		var racing sync.WaitGroup
		for _, report := range reports {
			racing.Go(report)
		}
		racing.Go(func() { w.erase(ids[6]) })
		racing.Go(func() { w.erase(ids[2]) })
		racing.Wait()
		for _, step := range []struct {
			erased int
			left   []int
		}{{2, []int{7, 5, 4, 3, 1, 0}}, {7, []int{5, 4, 3, 1, 0}}, {0, []int{5, 4, 3, 1}}} {
			w.erase(ids[step.erased]).is("204")
			var want []string
			for _, i := range step.left {
				want = append(want, ids[i])
			}
			if got := w.approvals(); fmt.Sprint(got) != fmt.Sprint(want) || w.count("blobs") != 2*len(want) {
				t.Fatalf("got %v, want %v, with %d blobs", got, want, w.count("blobs"))
			}
		}
	}, policy(verdict.Policy{AutoApprove: true}), role(func(r *checkers.Role) { r.Replicas = rivals }))
}

func TestAnUploadCanWaitForItsVerdict(t *testing.T) {
	w := newWorld(t, testkit.SQLite(t))
	c := w.polling("a")
	waiting := func(wait, content string) answer {
		request := upload("s", "ann", content, content)
		request.URL.RawQuery += "&wait=" + wait
		return w.send(submit, request)
	}
	if waiting("soon", "file").is("400 invalid_request"); w.count("proposals") != 0 {
		t.Error("a refused request was stored")
	}
	for want, end := range map[string]func(answer){
		"202 checked":          func(lease answer) { w.report(c, lease, passed) },
		"202 failed malformed": func(lease answer) { w.report(c, lease, refused) },
		"410 erased":           func(lease answer) { w.erase(lease.JobID) },
	} {
		answered := make(chan answer, 1)
		go func() { answered <- waiting("30s", want) }()
		end(w.leaseWaiting(c, 25).is("200"))
		(<-answered).is(want)
		waiting("30s", want).is(want)
	}
	waiting("1ms", "slow").is("202 checking")
}

func TestADecisionKeepsItsReasonAndItsTime(t *testing.T) {
	eachWorld(t, func(_ *testing.T, w *world) {
		c := w.polling("a")
		w.propose("ann", "file")
		proposal := w.finish(c, passed).shows("!decidedAtUtc")
		reject := func(reason string) answer {
			return w.call(review, "POST", "/v1/proposals/"+proposal.ID+"/decision", `{"decision":"reject","sha256":"`+proposal.SHA256+`","reason":"`+reason+`"}`)
		}
		for _, reason := range []string{strings.Repeat("é", 1001), `a\u0000b`, `\u001b[2J`} {
			reject(reason).is("400 invalid_request")
		}
		w.Advance(time.Hour)
		long := strings.Repeat("é", 995)
		reject(` a\r\nb\tc` + long).is("200 rejected")
		reject("another").is("409 already_decided")
		w.Advance(8 * 24 * time.Hour)
		w.upkeep()
		w.get(proposal.ID).shows(`"decisionReason":"a\nb\tc`+long+`"`, `"decidedAtUtc":"2026-01-01T01:00:00Z"`)
	})
}
