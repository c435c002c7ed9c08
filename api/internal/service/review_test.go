package service_test

import (
	"context"
	"fmt"
	"html"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lazaret-sandbox/lazaret/api/internal/apps"
	"github.com/lazaret-sandbox/lazaret/api/internal/testkit"
)

// A browser is a reviewer's cookie, and the token in its forms.
type browser struct{ cookie, form string }

// visit takes pairs of a header's name and value.
func (w *world) visit(b browser, target string, form url.Values, headers ...string) answer {
	w.t.Helper()
	method := "GET"
	if form != nil {
		method = "POST"
	}
	request := httptest.NewRequestWithContext(context.Background(), method, target, strings.NewReader(form.Encode()))
	request.Header = http.Header{"Cookie": {b.cookie}, "Content-Type": {"application/x-www-form-urlencoded"}}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	return w.send("", request)
}

func (w *world) signIn(token string) (b browser) {
	w.t.Helper()
	b.cookie, _, _ = strings.Cut(w.visit(b, "/review/sign-in", url.Values{"token": {token}}).is("303").header.Get("Set-Cookie"), ";")
	b.form = regexp.MustCompile(`name="form" value="(\w+)"`).FindStringSubmatch(w.visit(b, "/review", nil).body)[1]
	return b
}

func (a answer) shows(texts ...string) answer {
	a.t.Helper()
	for _, text := range texts {
		if absent := strings.HasPrefix(text, "!"); strings.Contains(a.body, strings.TrimPrefix(text, "!")) == absent {
			a.t.Fatalf("want %q in %s", text, a.body)
		}
	}
	return a
}

func approval(b browser, proposal answer) (target string, form url.Values) {
	return "/review/proposals/" + proposal.ID + "/decision", url.Values{"form": {b.form}, "decision": {"approve"}, "sha256": {proposal.SHA256}}
}

func TestOnlyAnAppsReviewerSeesItsProposals(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		c := w.polling("a")
		w.propose("ann", "file")
		proposal := w.finish(c, passed)
		own := "/review/proposals/" + proposal.ID
		for _, target := range []string{"/review", own, own + "/preview", own + "/pages", own + "/pictures/1", "/review/changes?shown=" + proposal.ID} {
			w.visit(browser{cookie: "lazaret_review=" + review}, target, nil).shows("Sign in to review", "!>ann<", "!"+proposal.SHA256)
		}
		for token, hint := range map[string]string{"": "not a review token", "guess": "not a review token", submit: "That is a submit token"} {
			if w.visit(browser{}, "/review/sign-in", url.Values{"token": {token}}).is("403").shows(hint).header.Get("Set-Cookie") != "" {
				t.Error("a cookie for ", token)
			}
		}
		other := w.signIn("other" + review)
		w.visit(other, "/review", nil).is("200").shows("Nothing waits", "!"+proposal.SHA256)
		w.visit(other, own+"/pages", nil).is("404")
		w.visit(other, own+"/pictures/1", nil).is("404")
		w.visit(other, own+"/erasure", url.Values{"form": {other.form}}).is("404")
		for _, target := range []string{"/review/changes?shown=" + proposal.ID, "/review?kept=" + proposal.ID, "/review?q=ann", "/review?subject=" + proposal.Subject} {
			w.visit(other, target, nil).is("200").shows("!<article")
		}
		w.visit(other, own, nil).is("404")
		w.visit(other, own+"/preview", nil).is("404")
		target, form := approval(other, proposal)
		w.visit(other, target, form).is("404")

		signedIn := w.visit(browser{}, "/review/sign-in?proposal="+proposal.ID, url.Values{"token": {" " + review + "\r\n"}}, "Origin", "https://example.com").is("303")
		if cookie := signedIn.header.Get("Set-Cookie"); signedIn.header.Get("Location") != own || !strings.HasSuffix(cookie, "Path=/review; Max-Age=43200; HttpOnly; Secure; SameSite=Lax") {
			t.Error(signedIn.header)
		}
		b := w.signIn(review)
		w.start().visit(b, "/review", nil).shows(proposal.SHA256, "Approve and publish", "!http-equiv")
		w.visit(b, own+"/preview", nil).is("200").shows("file")
	}, twoApps)
}

func TestHowASignInEnds(t *testing.T) {
	eachWorld(t, func(_ *testing.T, w *world) {
		leaves, stays := w.signIn(review), w.signIn(review)
		w.visit(leaves, "/review/sign-out", url.Values{"form": {leaves.form}}).is("303")
		w.visit(leaves, "/review", nil).shows("Sign in to review")
		w.start(app(func(a *apps.App) { a.ReviewTokens = []string{"rotated"} })).visit(stays, "/review", nil).shows("Sign in to review")
		w.Advance(12*time.Hour - time.Second)
		w.visit(stays, "/review", nil).shows("Sign out")
		w.Advance(time.Second)
		w.visit(stays, "/review/sign-out", url.Values{"form": {stays.form}}).is("403").shows("You were signed out")
	})
}

func TestAFormFromAnotherSiteChangesNothing(t *testing.T) {
	w := newWorld(t, testkit.SQLite(t))
	c, b := w.polling("a"), w.signIn(review)
	w.propose("ann", "file")
	proposal := w.finish(c, passed)
	target, form := approval(b, proposal)
	for _, headers := range [][]string{{"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Site", "same-site"}, {"Origin", "http://elsewhere.example"}, {"Origin", "null"}} {
		w.visit(b, target, form, headers...).is("403")
		w.visit(browser{}, "/review/sign-in", url.Values{"token": {review}}, headers...).is("403")
	}
	for _, token := range []string{"", w.signIn(review).form} {
		_, forged := approval(browser{form: token}, proposal)
		w.visit(b, target, forged).is("403")
	}
	w.visit(b, target+"?"+form.Encode(), nil).is("303")
	erasure := "/review/proposals/" + proposal.ID + "/erasure"
	w.visit(b, erasure+"?"+form.Encode(), nil).is("303")
	w.visit(b, erasure, form, "Sec-Fetch-Site", "cross-site").is("403")
	w.visit(b, erasure, url.Values{}).is("403")
	_, stale := approval(b, answer{SHA256: digestOf("other bytes")})
	w.visit(b, target, stale).is("409").shows("not the SHA-256", "! open>")
	paused := w.start(off)
	paused.visit(b, target, form).is("404")
	paused.visit(b, "/review", nil).shows("Checks paused", "!Approve and publish")
	w.get(proposal.ID).is("200 checked")

	w.visit(b, target, form, "Sec-Fetch-Site", "same-origin").is("303")
	w.get(proposal.ID).is("200 approved")
	w.visit(b, target, form).is("409").shows("already been approved")
}

func TestThePageListsEveryProposalOnce(t *testing.T) {
	w := newWorld(t, testkit.SQLite(t))
	w.polling("a")
	for i := range 30 {
		w.propose(fmt.Sprint(i), fmt.Sprint(i))
	}
	w.propose("eve", testkit.EICAR)
	b := w.signIn(review)
	first := w.visit(b, "/review", nil).shows("Waiting (30)", `http-equiv="refresh"`)
	second := w.visit(b, "/review?after="+regexp.MustCompile(`"/review\?after=([\d-]+)`).FindStringSubmatch(first.body)[1], nil).shows("!Older")
	if cards := strings.Count(first.body+second.body, "<article"); cards != 30 {
		t.Error(cards, " cards")
	}
	w.visit(b, "/review?tab=stopped", nil).shows("Found Eicar-Test-Signature", "infected", "!/preview")
}

func (a answer) find(pattern string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(a.body, -1) {
		found = append(found, html.UnescapeString(match[1]))
	}
	return found
}

// lists checks the subjects of the cards, in their order.
func (a answer) lists(subjects ...string) answer {
	a.t.Helper()
	if got := a.find(`<h2[^>]*>(?:<a[^>]*><bdi>)?([^<]*)`); !slices.Equal(got, subjects) {
		a.t.Fatalf("got %q, want %q", got, subjects)
	}
	return a
}

func (w *world) checkedFile(c checker, subject, proposer, content string) answer {
	w.t.Helper()
	w.Advance(time.Second)
	w.send(submit, upload(subject, proposer, digestOf(content), content)).is("202 checking")
	return w.finish(c, passed)
}

func TestSigningOutEndsEverySignInOfTheBrowser(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		first, second, elsewhere := w.signIn(review), w.signIn(review), w.signIn(review)
		if name, _, _ := strings.Cut(first.cookie, "="); strings.HasPrefix(second.cookie, name+"=") {
			t.Fatal("the second cookie would overwrite the first")
		}
		w.visit(browser{cookie: first.cookie + "; " + second.cookie}, "/review/sign-out", url.Values{"form": {first.form}}).is("303")
		w.visit(first, "/review", nil).shows("Sign in to review")
		w.visit(second, "/review", nil).shows("Sign in to review")

		w.visit(elsewhere, "/review/sign-in", url.Values{"token": {review}}).is("303")
		w.visit(elsewhere, "/review", nil).shows("Sign out")
		w.visit(elsewhere, "/review/sign-in", url.Values{"token": {"other" + review}}).is("303")
		w.visit(elsewhere, "/review", nil).shows("Sign in to review")
	}, twoApps)
}

func TestSearchFindsTheSameOnBothDatabases(t *testing.T) {
	eachWorld(t, func(_ *testing.T, w *world) {
		c, b := w.polling("a"), w.signIn(review)
		const marked = `50%_off! \\ <b>'"`
		for _, subject := range []string{"Übung", marked, "500 off", "ΟΔΟΣ", "İzmir"} {
			w.checkedFile(c, subject, "ann", subject)
		}
		last := w.checkedFile(c, "Study-7", "Björn", "last")
		for text, want := range map[string][]string{
			"üBUNG": {"Übung"}, "οδος": {"ΟΔΟΣ"}, "izmir": {"İzmir"}, " sTUDY ": {"Study-7"}, "BJÖ": {"Study-7"},
			"%": {marked}, "_": {marked}, "!": {marked}, `\`: {marked}, `<B>'"`: {marked}, "0_ off": nil, "50": {"500 off", marked},
			last.ID: {"Study-7"}, strings.ToUpper(last.SHA256[:8]): {"Study-7"}, last.SHA256: {"Study-7"}, last.SHA256[:5]: nil,
			"\x00\xff": nil, strings.Repeat("абвгдежзийклмнопрстуфхцчшщъыьэюяαβγδεζηθικλμνξοπρστυφχψωաբգդեզէըթժիլխծկհձղճմյնշոչպջռսվտրցւփքօֆ", 3): nil,
		} {
			w.visit(b, "/review?q="+url.QueryEscape(text), nil).is("200").lists(want...).shows("!<b>", "!<B>")
		}
		w.decide(last, "reject").is("200 rejected")
		w.visit(b, "/review?q=study", nil).lists().shows("Decided has 1.")
	})
}

func TestDecidedIsInTheOrderOfTheDecisionsOnEveryPage(t *testing.T) {
	eachWorld(t, func(_ *testing.T, w *world) {
		c, b := w.polling("a"), w.signIn(review)
		var files []answer
		var want []string
		for i := range 28 {
			files, want = append(files, w.checkedFile(c, fmt.Sprint(i), "ann", fmt.Sprint(i))), append(want, fmt.Sprint(i))
		}
		for i, file := range slices.Backward(files) {
			if w.decide(file, "reject"); i != 25 { // The two at the end of the first page share a millisecond.
				w.Advance(time.Minute)
			}
		}
		want[24], want[25] = want[25], want[24]
		first := w.visit(b, "/review?tab=decided", nil).lists(want[:25]...).shows(`"decided">` + w.Now().Add(-time.Minute).UTC().Format("2 Jan 2006, 15:04"))
		older := first.find(`id="older" class="button" href="(.*?)"`)[0]
		w.call(review, "DELETE", "/v1/proposals/"+files[25].ID, "").is("204")
		second := w.visit(b, older, nil).lists(want[25:]...)

		erased := w.visit(b, second.find(`action="(\S*/erasure\S*)#`)[1], url.Values{"form": {b.form}}).is("303")
		back, _, _ := strings.Cut(erased.header.Get("Location"), "#")
		w.visit(b, back, nil).lists("24", "Erased proposal", "27")
	})
}

func TestACardKnowsItsSubjectsPublishedFile(t *testing.T) {
	eachWorld(t, func(_ *testing.T, w *world) {
		c, b := w.polling("a"), w.signIn(review)
		early, winner := w.checkedFile(c, "study", "ann", "early"), w.checkedFile(c, "study", "ann", "winner")
		w.decide(winner, "approve").is("200 approved")
		late, _ := w.checkedFile(c, "study", "ann", "late"), w.checkedFile(c, "study 2", "ann", "other")
		w.visit(b, "/review/proposals/"+late.ID, nil).shows("already has", winner.ID, `value="approve"`, "History (3)")
		w.visit(b, "/review/proposals/"+early.ID, nil).shows("Cannot be approved", winner.ID, `!value="approve"`, `value="reject"`)
		w.visit(b, "/review?subject=study", nil).lists("study", "study", "study")

		target, form := approval(b, early)
		form.Set("reason", "</textarea> typed")
		w.visit(b, target, form).is("409").shows("Another PDF was approved", ">&lt;/textarea&gt; typed</textarea>")
		w.call(review, "DELETE", "/v1/proposals/"+winner.ID, "").is("204")
		w.visit(b, "/review/proposals/"+early.ID, nil).shows("!Cannot be approved", "!already has", `value="approve"`, "There are no pictures")
		w.visit(b, target, form).is("303")
	})
}

func TestAPollIsEmptyUntilSomethingChanges(t *testing.T) {
	eachWorld(t, func(_ *testing.T, w *world) {
		c, b := w.polling("a"), w.signIn(review)
		var since string
		var file answer
		changes := func(w *world, texts ...string) {
			w.t.Helper()
			since = w.visit(b, "/review/changes?since="+since+"&shown="+file.ID, nil).is("200").shows(texts...).find(`data-revision="(\w+)"`)[0]
			w.visit(b, "/review/changes?since="+since, nil).is("204")
		}
		changes(w, "Nothing waits")
		file = w.propose("ann", "file")
		changes(w, `data-state="checking"`)
		w.finish(c, passed)
		changes(w, `data-state="checked"`, "!departed")
		w.decide(file, "approve")
		changes(w, `data-state="approved"`, "departed", "Nothing waits")
		w.call(review, "DELETE", "/v1/proposals/"+file.ID, "").is("204")
		changes(w, `data-state="erased"`, "!"+file.SHA256)
		changes(w.start(off), "Checks paused")
	})
}

func TestNothingUnderReviewAnswersWithJSON(t *testing.T) {
	w := newWorld(t, testkit.SQLite(t))
	own := "/review/proposals/" + strings.Repeat("0", 32)
	for _, b := range []browser{{}, w.signIn(review)} {
		for _, path := range []string{
			"/review", "/review/sign-in", "/review/sign-out", "/review/nothing", "/review/proposals", "/review/proposals/x", "/review/changes", "/review/static/x",
			"/review/static/%2e%2e%2ftemplates%2fpage.html", own, own + "/decision", own + "/erasure", own + "/preview", own + "/pages", own + "/pictures/x",
		} {
			for _, method := range []string{"GET", "POST", "PUT", "DELETE", "OPTIONS"} {
				for _, end := range []string{"", "/", "?after=%zz&subject=%00&kept=1&at=9-9-9"} {
					request := httptest.NewRequestWithContext(t.Context(), method, path+end, nil)
					request.Header.Set("Cookie", b.cookie)
					got := w.send("", request)
					if isPage := strings.HasPrefix(got.body, "<!doctype html>") && got.status < 500; !isPage && !strings.HasPrefix(got.header.Get("Location"), "/review") {
						t.Errorf("%s %s gives %d %.80s", method, path+end, got.status, got.body)
					}
				}
			}
		}
	}
	if to := w.visit(browser{}, own+"/?tab=decided", nil).is("303").header.Get("Location"); to != own+"?tab=decided" {
		t.Error(to)
	}
}
