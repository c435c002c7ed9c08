package tests

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/target"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/lazaret-sandbox/lazaret/internal/stack"
	"github.com/lazaret-sandbox/lazaret/internal/testkit"
	"github.com/lazaret-sandbox/lazaret/internal/testpdf"
)

// letter makes up pages that look like a document in a thumbnail.
func letter(title string, pages int) testpdf.PDF {
	content := fmt.Sprintf("0.08 0.35 0.29 rg BT /F1 34 Tf 72 690 Td (%s) Tj ET 72 668 468 3 re f 0.2 g BT /F1 13 Tf 21 TL 72 645 Td", title)
	content += strings.Repeat("(This file was made up for a test of the review page, and it says nothing more.) ' ", 22) + "ET"
	return testpdf.PDF{Content: testpdf.Stream("", content), ExtraPages: pages - 1}
}

func TestAReviewerInARealBrowser(t *testing.T) {
	t.Parallel()
	b := openBrowser(t)
	s, checker := serveReviewers(t)
	s.expect(t, s.upload(t, "study-9", "user-2", []byte(read(t, "../samples/script.pdf"))), "30s", "failed active_content")
	s.expect(t, s.upload(t, "study-11", "user-8", stack.EICAR()), "30s", "failed infected")
	checker.Stop()

	b.do(chromedp.Navigate(s.api.URL))
	b.look("sign-in")
	b.signIn(s)
	b.awaitText(".empty", "Nothing waits for review.")
	b.await("document.cookie", "")
	b.await("window.sameLoad = true", "true")
	wanted := s.upload(t, "study-17", "user-4", []byte(read(t, "../samples/report.pdf")))
	b.awaitText(on(wanted, ".state"), "checking")
	b.awaitCount(".empty", 0)
	b.await("document.title", "Waiting (1) · lazaret")
	b.look("checking")
	b.do(chromedp.Focus(chromedp.CSS(on(wanted, "h2 a"))))
	s.once(t, "second", nil, lazaret, "supervise")
	b.awaitText(on(wanted, ".state"), "checked")

	// By keyboard, from the focus that the refresh has kept: past the history, through the pictures, to the PDF and the decision.
	b.do(chromedp.KeyEvent(kb.Tab + kb.Tab + kb.Enter + kb.ArrowRight))
	b.awaitText("dialog[open] #viewer-page", "Page 2 of 3")
	b.await(`document.querySelector("dialog img").naturalHeight`, "512")
	b.look("viewer")
	opened := chromedp.WaitNewTarget(b.ctx, func(info *target.Info) bool { return strings.HasSuffix(info.URL, wanted.ID+"/preview") })
	b.do(chromedp.KeyEvent(kb.Escape + kb.Tab + kb.Tab + kb.Tab + kb.Enter))
	ctx, closePreview := chromedp.NewContext(b.ctx, chromedp.WithTargetID(<-opened))
	tab{t, ctx}.awaitPDF("/preview")
	closePreview()
	b.do(chromedp.KeyEvent(kb.Tab+kb.Tab+kb.Enter+kb.Tab), paste("Matches the <b>study</b>."))
	b.look("deciding")
	b.do(chromedp.KeyEvent(kb.Tab + kb.Tab + kb.Enter))
	b.awaitText(on(wanted, ".reason"), "Matches the <b>study</b>.")
	b.await("window.sameLoad && document.activeElement.id", "p-"+wanted.ID)
	s.expect(t, wanted, "0s", "approved")

	subject, proposer := `<img src=x onerror="document.title='ran'"></h2>&amp;`+strings.Repeat("W", 200), `"><script>document.title='ran'</script>`+"\u2069\u202e"
	marked := s.checked(t, subject, proposer, goodPDF)
	b.hurry()
	b.awaitText(on(marked, "h2"), subject)
	b.awaitText(on(marked, ".proposer"), proposer)
	b.await(`(text => {
		const left = i => { const letter = new Range(); letter.setStart(text, i); letter.setEnd(text, i + 1); return letter.getBoundingClientRect().left };
		return left(0) < left(text.length - 2) && left(text.length - 2) < left(text.length - 1) ? "forwards" : "reversed";
	})(document.createTreeWalker(document.querySelector("`+on(marked, ".time")+`"), NodeFilter.SHOW_TEXT).nextNode())`, "forwards")
	b.click(on(marked, ".erase summary"))
	b.look("markup-erase")
	b.click(on(marked, ".decide summary"))
	b.look("markup")
	b.click(on(marked, "button[value=reject]"))
	b.awaitText(on(marked, ".message"), "A reviewer rejected the file.")
	s.expect(t, marked, "0s", "rejected")
	b.click(on(marked, ".history"))
	b.awaitText("h1", "History of "+subject)
	b.await(`document.querySelectorAll('img[src=x], main script').length + document.title`, "0History · lazaret")
	b.look("markup-history")

	b.do(chromedp.Navigate(s.api.URL + "/review/?tab=stopped"))
	b.awaitText("article .message code", "infected")
	b.await(`document.querySelectorAll(".count").forEach(each => each.textContent = 123456)`, "undefined")
	b.look("stopped")
	b.do(chromedp.Navigate(s.api.URL + "/review/nothing"))
	b.awaitText("[role=alert]", "There is no such page.")
	b.look("problem")
	b.do(chromedp.Navigate(s.api.URL + "/v1/accepted/" + wanted.ID))
	b.awaitPDF("/accepted/" + wanted.ID)
}

func (b tab) awaitPDF(pathEnd string) {
	b.Helper()
	b.await("document.contentType", "application/pdf")
	testkit.Eventually(b, "Chromium's viewer has the file", func() bool {
		targets, err := chromedp.Targets(b.ctx)
		return err == nil && slices.ContainsFunc(targets, func(info *target.Info) bool { return info.Type == "iframe" && strings.HasSuffix(info.URL, pathEnd) })
	})
}

func TestPicturesAndCopiesInARealBrowser(t *testing.T) {
	t.Parallel()
	b := openBrowser(t)
	s, _ := serveReviewers(t, "LAZARET_DISARM=true", "LAZARET_ALLOW=invoice-xml")
	invoice, form := letter("Invoice 2041", 1), letter("Application", 2)
	invoice.Catalog = "/Names<</EmbeddedFiles<</Names[(factur-x.xml) 6 0 R]>>>>"
	invoice.Objects = []string{
		"<</Type/Filespec/F(factur-x.xml)/EF<</F 7 0 R>>>>",
		testpdf.Stream("/Type/EmbeddedFile", `<CrossIndustryInvoice xmlns="urn:un:unece:uncefact:data:standard:CrossIndustryInvoice:100"/>`),
	}
	form.Catalog = "/OpenAction<</S/JavaScript/JS(1)>>/AcroForm<</Fields[6 0 R]>>"
	form.Objects = []string{"<</FT/Sig/T(signature)/V<</Type/Sig/ByteRange[0 1 2 3]/Contents<00>>>>>"}
	excepted, disarmed := s.checked(t, "invoice-2041", "user-3", invoice.Bytes()), s.checked(t, "application-58", "user-5", form.Bytes())
	long := s.checked(t, "study-12", "user-7", letter("Study protocol", 23).Bytes())

	b.signIn(s)
	b.awaitText(on(disarmed, ".disarmed"), "Disarmed copy. Removed from the file that was sent: JavaScript.")
	b.awaitText(on(disarmed, ".voided strong"), "Signature voided.")
	b.awaitText(on(excepted, ".exceptions"), "Exception used. The file has an invoice's XML as an attachment (invoice-xml), which this app allows.")
	b.awaitText(on(long, ".unpictured"), "Only the first 20 of 23 pages have pictures. Open the PDF to see the rest.")
	b.awaitCount(".notice, .unpictured", 4)
	b.await(picturesLoaded, "true")
	b.look("waiting")
	b.do(chromedp.EmulateViewport(1000, 1400))
	b.click(on(disarmed, ".decide summary"))
	b.screenshot("docs")
	b.click(on(long, ".rest"))
	b.do(chromedp.KeyEvent(kb.End + kb.ArrowRight))
	b.awaitText("dialog[open] #viewer-page", "Page 20 of 23. Open the PDF to see the rest.")
	s.erase(t, long)
	b.hurry()
	b.awaitCount("dialog[open]", 0)

	// A copy is found by the digest of the file that was sent.
	b.click("#search")
	b.do(paste(b.value(fmt.Sprintf("document.querySelector(%q).textContent", on(disarmed, "dd:last-child .digest")))), chromedp.KeyEvent(kb.Enter))
	b.await(subjects, "application-58")
	b.look("search")

	b.allowScripts(false)
	b.do(chromedp.Reload())
	b.click(on(disarmed, "[data-page='2']"))
	b.awaitText(":target figcaption", "Page 2 of 2")
	b.await(picturesLoaded, "true")
	b.look("pages")
	b.click(".bar a")
	b.await(subjects, "application-58")
}

// subjects is the script for those of the cards.
const subjects = `document.readyState == "complete" && [...document.querySelectorAll("article h2")].map(each => each.textContent)`

func TestASubjectsHistoryInARealBrowser(t *testing.T) {
	t.Parallel()
	b := openBrowser(t)
	s, _ := serveReviewers(t)
	file := letter("Consent form", 2).Bytes()
	early, winner := s.checked(t, "study-3", "user-1", file), s.checked(t, "study-3", "user-2", file)
	other := s.checked(t, "study-4", "user-2", file)
	b.signIn(s)
	b.click(on(early, ".decide summary"))
	rejectStays := b.stays(on(early, "[value=reject]"))
	s.approve(t, other)
	s.approve(t, winner)
	b.hurry()
	b.awaitText(on(early, ".overtaken strong"), "Cannot be approved.")
	b.await(deciding, "1")
	rejectStays()

	late := s.checked(t, "study-3", "user-3", file)
	b.click(on(early, ".history"))
	b.await(subjects, "study-3,study-3,study-3")
	b.awaitText(on(late, ".published a"), "a published file")
	b.look("history")
	b.do(chromedp.Navigate(s.api.URL + "/review?tab=decided"))
	b.await(subjects, "study-3,study-4")
	b.awaitCount(".decided", 2)
	b.look("decided")

	// Approve comes back when the published file is erased, but not into a panel that is open.
	b.do(chromedp.Navigate(s.api.URL + "/review/proposals/" + early.ID))
	b.click(on(early, ".decide summary"))
	b.await(deciding, "1")
	s.erase(t, winner)
	b.hurry()
	b.awaitCount("[value=approve]", 1)
	b.await(deciding, "0")
}
