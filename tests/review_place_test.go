package tests

import (
	"fmt"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/lazaret-sandbox/lazaret/internal/stack"
	"github.com/lazaret-sandbox/lazaret/internal/testkit"
)

func (s service) backlog(t *testing.T, files int) (waiting []stack.Proposal) {
	t.Helper()
	for i := range files {
		waiting = append(waiting, s.checked(t, fmt.Sprint("file-", i), "user-1", goodPDF))
	}
	return waiting
}

func TestChangesInARealBrowserMoveNoButtonAndLoseNoText(t *testing.T) {
	t.Parallel()
	b := openBrowser(t)
	s, _ := serveReviewers(t)
	files := s.backlog(t, 4)
	mine := files[1]
	b.signIn(s)
	b.click(on(mine, ".decide summary"))
	b.click(on(mine, "textarea"))
	b.do(paste("Half a "))
	approveStays := b.stays(on(mine, "[value=approve]"))

	fresh := s.checked(t, "file-1", "user-2", goodPDF) // This also changes the card that is in use.
	s.approve(t, files[2])
	s.erase(t, files[3])
	b.hurry()
	b.awaitText(on(files[3], ".state"), "erased")
	b.awaitText(on(files[2], ".state"), "approved")
	b.awaitText(on(fresh, ".state"), "checked")
	b.awaitText(on(mine, ".history"), "History (2)")
	b.await(subjects, "file-1,Erased proposal,file-2,file-1,file-0")
	b.awaitText("#arrivals:not([hidden])", "↑ 1 new")
	approveStays()
	b.do(paste("sentence"))
	typed := fmt.Sprintf("document.querySelector(%q).value", on(mine, "textarea"))
	b.await(typed, "Half a sentence")
	b.click("#arrivals")
	b.await("scrollY + "+deciding, "0")

	// The sign-in ends in another tab.
	b.click(on(mine, ".decide summary"))
	ctx, closeOther := chromedp.NewContext(b.ctx)
	other := tab{t, ctx}
	other.do(chromedp.Navigate(s.api.URL))
	other.click("#sign-out button")
	other.awaitText("h1", "Sign in to review")
	closeOther()
	b.toFront()
	b.hurry()
	b.awaitText("[role=alert]", "Your sign-in has ended. The reasons that you typed are kept.")
	b.awaitCount("article", 0)
	b.typeToken(s.Secrets.Review)
	b.await(typed, "Half a sentence")
	b.await("location.hash", "#p-"+mine.ID)
	b.await(deciding, "0")

	// A refusal is shown on the card.
	b.click(on(mine, ".decide summary"))
	b.click(on(mine, "textarea"))
	b.value(typed + ` += "\x07"`)
	b.click(on(mine, "[value=reject]"))
	b.await(fmt.Sprintf("document.querySelector(%q).textContent.slice(0, 11)", on(mine, ".alert:not([hidden])")), "reason must")
	s.expect(t, mine, "0s", "checked")
}

func TestADecisionInARealBrowserKeepsThePlace(t *testing.T) {
	t.Parallel()
	b := openBrowser(t)
	s, _ := serveReviewers(t)
	files := s.backlog(t, 32)
	s.checked(t, "unsought", "user-1", goodPDF)
	b.signIn(s)
	b.do(chromedp.Navigate(s.api.URL + "/review?q=FILE"))
	b.click("#older")
	b.await(subjects, "file-6,file-5,file-4,file-3,file-2,file-1,file-0")

	b.click(on(files[3], ".decide summary"))
	b.await(`document.querySelector("[open] .panel").getBoundingClientRect().bottom <= innerHeight`, "true") // Its opener is at the bottom edge.
	cardStays := b.stays(on(files[3], ""))
	b.click(on(files[3], "[value=reject]"))
	b.awaitText(on(files[3], ".state"), "rejected")
	cardStays()
	b.click(on(files[4], ".erase summary"))
	s.expect(t, files[4], "0s", "checked")
	b.click(on(files[4], ".erase button"))
	b.await(subjects, "file-6,file-5,Erased proposal,file-3,file-2,file-1,file-0")
	if _, err := s.api.Get(t.Context(), files[4].ID, "0s"); err == nil {
		t.Error("the file is still there")
	}

	b.allowScripts(false)
	b.do(chromedp.Reload())
	isOnScreen := func(proposal stack.Proposal) {
		b.await(fmt.Sprintf("scrollY > 0 && %s >= 0 && %[1]s < innerHeight / 2", topOf(on(proposal, ""))), "true")
		b.await(`document.querySelector("#search").value`, "FILE")
	}
	b.click(on(files[2], ".decide summary"))
	b.click(on(files[2], "textarea"))
	b.do(paste("Without scripts"))
	b.click(on(files[2], "[value=approve]"))
	b.awaitText(on(files[2], ".reason"), "Without scripts")
	b.await(subjects, "file-6,file-5,file-2,file-1,file-0")
	isOnScreen(files[2])

	// A refused form, whose address is then loaded again.
	s.approve(t, files[1])
	b.click(on(files[1], ".decide summary"))
	b.click(on(files[1], "[value=reject]"))
	b.awaitText(on(files[1], ".alert"), "The proposal has already been approved or rejected.")
	isOnScreen(files[1])
	b.do(chromedp.Navigate(s.api.URL + b.value("location.pathname + location.search")))
	b.await(subjects, "file-6,file-5,file-1,file-0")
	b.click(on(files[5], ".erase summary"))
	b.click(on(files[5], ".erase button"))
	b.await(subjects, "file-6,Erased proposal,file-0")
}

func TestASecondTapInARealBrowserDecidesNothing(t *testing.T) {
	t.Parallel()
	b := openBrowser(t)
	s, _ := serveReviewers(t)
	waiting := s.backlog(t, 32)
	b.do(chromedp.EmulateViewport(320, 640, chromedp.EmulateMobile, chromedp.EmulateTouch))
	tapTwice := func(selector string, pause time.Duration) {
		x, y := b.centre(selector)
		b.tap(x, y)
		time.Sleep(pause)
		b.tap(x, y)
	}
	// arrives taps once, and sees that a second tap could find no such button at any point of the next page.
	arrives := func(selector, newOnly string) {
		b.tap(b.centre(selector))
		b.awaitCount(newOnly, 1)
		b.await(deciding, "0")
	}
	// A second tap may have followed a link, whose page then cuts this navigation short.
	home := func() {
		testkit.Eventually(t, "the first page has loaded", func() bool { return chromedp.Do(b.ctx, chromedp.Navigate(s.api.URL)) == nil })
	}
	for _, scripts := range []bool{true, false} {
		b.allowScripts(scripts)
		b.do(chromedp.Navigate(s.api.URL), chromedp.Focus(chromedp.CSS("#token")), paste(s.Secrets.Review))
		arrives("main button", "#older")
		arrives("#older", "#newest")
		arrives("#newest", "#older")

		// The second tap comes while the answer loads, as it appears, or once it is there.
		for _, pause := range []time.Duration{20 * time.Millisecond, 150 * time.Millisecond, 500 * time.Millisecond} {
			file := waiting[len(waiting)-1]
			waiting = waiting[:len(waiting)-1]
			home()
			for _, opener := range []string{".erase summary", ".decide summary"} {
				tapTwice(on(file, opener), 20*time.Millisecond)
				b.await(deciding, "0")
			}
			s.expect(t, file, "0s", "checked")
			b.tap(b.centre(on(file, ".decide summary")))
			b.await(deciding, "2")
			tapTwice(on(file, "[value=approve]"), pause)
			testkit.Eventually(t, "it is approved", func() bool {
				got, err := s.api.Get(t.Context(), file.ID, "0s")
				return err == nil && got.State == "approved"
			})
		}
		home()
		b.await("document.title", fmt.Sprintf("Waiting (%d) · lazaret", len(waiting)))
		arrives("#sign-out button", "#token")
	}
}
