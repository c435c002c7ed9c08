package service_test

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lazaret-sandbox/lazaret/api/internal/jobs"
	"github.com/lazaret-sandbox/lazaret/api/internal/testkit"
	"github.com/lazaret-sandbox/lazaret/api/internal/verdict"
)

// openPage returns a function that polls as a page that was loaded now would.
func (w *world) openPage(b browser, shown string) (poll func() answer) {
	revision := w.visit(b, "/review", nil).find(`data-revision="(\w+)"`)[0]
	return func() answer { return w.visit(b, "/review/changes?since="+revision+"&shown="+shown, nil) }
}

// uploadWithASlowScan has a file scanned again while its first scan hangs. condemn ends the first scan with a finding.
func (w *world) uploadWithASlowScan(subject, content string) (condemn func()) {
	scanning, resume := make(chan bool), make(chan string)
	var scans atomic.Int32
	w.clamd.Answer(func(_ string, scanned []byte) string {
		if string(scanned) == content && scans.Add(1) == 1 {
			scanning <- true
			return <-resume
		}
		return ""
	})
	var late sync.WaitGroup
	late.Go(func() { w.send(submit, upload(subject, "ann", content, content)) })
	<-scanning
	w.Advance(jobs.OwnLease)
	w.upkeep()
	return func() { resume <- "stream: Late FOUND"; late.Wait() }
}

func TestALateFindingUndoesAnApproval(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		c, b := w.polling("a"), w.signIn(review)
		w.send(submit, upload("study", "ann", "good", "good"))
		good := w.finish(c, passed).is("200 approved")
		w.start().send(submit, upload("study", "bob", "rival", "rival"))
		rival := w.finish(c, passed).is("200 checked")
		condemn := w.uploadWithASlowScan("study", "bad")
		bad := w.finish(c, passed).is("200 approved")
		poll := w.openPage(b, bad.ID)
		condemn()
		w.fetch(bad.ID).is("404 not_found")
		if latest := w.approvals()[0]; latest != good.ID {
			t.Errorf("the latest approval is %s, and not %s", latest, good.ID)
		}
		w.Advance(time.Minute)
		poll().is("200").shows("infected")
		w.decide(rival, "approve").is("200 approved")
	}, policy(verdict.Policy{AutoApprove: true}))
}

func TestAnOpenPageLearnsOfACopy(t *testing.T) {
	eachWorld(t, func(_ *testing.T, w *world) {
		c, b := w.polling("a"), w.signIn(review)
		poll := w.openPage(b, w.propose("ann", "original").ID)
		poll().is("204")
		w.disarm(c, "copy")
		poll().is("200").shows(digestOf("copy"))
	}, disarming)
}

func TestACardDoesNotCallAForbiddenExceptionAllowed(t *testing.T) {
	w := newWorld(t, testkit.SQLite(t))
	c := w.polling("a")
	w.propose("ann", "file")
	id := w.finish(c, using("invoice-xml")).is("200 blocked inconclusive").ID
	w.visit(w.signIn(review), "/review/proposals/"+id, nil).shows("this app does not allow", "!which this app allows", "!Passed, with")
}

func TestThePageDoesNotRevealOtherAppsUploads(t *testing.T) {
	positionsBeside := func(others int) []string {
		w := newWorld(t, testkit.SQLite(t), twoApps)
		w.polling("a")
		w.propose("ann", "first")
		for i := range others {
			w.send("other"+submit, upload("s", fmt.Sprint(i), "key", "file")).is("202 checking")
		}
		w.Advance(time.Second)
		w.propose("ann", "second")
		return w.visit(w.signIn(review), "/review", nil).find(`data-position="([^"]*)"`)
	}
	if alone, beside := positionsBeside(0), positionsBeside(7); len(alone) != 2 || !slices.Equal(alone, beside) {
		t.Errorf("the positions are %q alone, and %q beside another app", alone, beside)
	}
}
