package tests

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/lazaret-sandbox/lazaret/internal/stack"
	"github.com/lazaret-sandbox/lazaret/internal/testkit"
)

var screenshots = flag.String("screenshots", "", "a directory for pictures of the review page")

// A tab is one of a real Chromium.
type tab struct {
	*testing.T
	ctx context.Context
}

func openBrowser(t *testing.T) tab {
	t.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(testkit.NeedProgram(t, "chromium")), chromedp.WSURLReadTimeout(time.Minute),
		chromedp.DisableGPU, chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-extensions", false),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	ctx, stop := context.WithTimeout(context.WithoutCancel(t.Context()), 3*time.Minute)
	ctx, quit := chromedp.NewExecAllocator(ctx, options...)
	ctx, _ = chromedp.NewContext(ctx)
	t.Cleanup(func() { _ = chromedp.Cancel(ctx); quit(); stop() })
	return tab{t, ctx}
}

func (b tab) do(actions ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	testkit.Must(b, chromedp.Do(b.ctx, actions...))
}

// await waits until a script gives the text, also across a navigation.
func (b tab) await(script, want string) {
	b.Helper()
	testkit.Must(b, stack.Await(b.ctx, 30*time.Second, func() error {
		if got, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+script+")")); err != nil || got != want {
			return fmt.Errorf("%s gives %q, want %q: %v", script, got, want, err) //nolint:errorlint // It may be nil.
		}
		return nil
	}))
}

func (b tab) awaitText(selector, want string) {
	b.Helper()
	b.await(fmt.Sprintf("document.readyState == 'complete' && document.querySelector(%q).textContent", selector), want)
}

const (
	// overflowing names the visible elements that reach beyond the screen or their card.
	overflowing = `[...document.querySelectorAll("body *")].filter(each => {
		const box = each.getBoundingClientRect(), within = (each.parentElement.closest("article, dialog") ?? document.documentElement).getBoundingClientRect()
		return box.width > 1 && !each.matches(".panel :is(label, strong) *, dialog strong *") && (box.left < within.left - 1 || box.right > within.right + 1)
	}).map(each => each.outerHTML.slice(0, 80))`
	picturesLoaded = `[...document.images].every(each => each.naturalWidth > 0 || !each.checkVisibility() || each.getBoundingClientRect().top > innerHeight)`
	// deciding counts the visible buttons that decide or erase.
	deciding = `[...document.querySelectorAll("article button")].filter(each => each.checkVisibility()).length`
)

// look sees that the page fits a desktop and a phone.
func (b tab) look(name string) {
	b.Helper()
	for _, screen := range []struct {
		name, scheme  string
		width, height int64
	}{{"phone", "light", 320, 640}, {"phone-dark", "dark", 320, 1400}, {"dark", "dark", 1000, 1500}, {"desktop", "light", 1000, 800}} {
		if screen.scheme == "dark" && *screenshots == "" { // Colours change no size.
			continue
		}
		b.do(chromedp.EmulateViewport(screen.width, screen.height))
		scheme := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: screen.scheme}}
		_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: scheme})
		testkit.Must(b, err)
		b.await("document.documentElement.scrollWidth <= document.documentElement.clientWidth", "true")
		b.await(overflowing, "")
		b.screenshot(name + "-" + screen.name)
	}
}

func (b tab) screenshot(name string) {
	b.Helper()
	if *screenshots != "" {
		b.await(picturesLoaded, "true")
		picture, err := chromedp.Run(b.ctx, chromedp.CaptureScreenshot())
		testkit.Must(b, err)
		testkit.Must(b, os.WriteFile(filepath.Join(*screenshots, name+".png"), picture, 0o600))
	}
}

func (b tab) tap(x, y float64) {
	b.Helper()
	for _, touch := range []input.DispatchTouchEventParams{
		{Type: "touchStart", TouchPoints: []*input.TouchPoint{{X: x, Y: y}}}, {Type: "touchEnd", TouchPoints: []*input.TouchPoint{}},
	} {
		// Chromium need not acknowledge a touch that comes while it changes pages.
		ctx, cancel := context.WithTimeout(b.ctx, 2*time.Second)
		_, err := chromedp.Call(ctx, input.DispatchTouchEvent, touch)
		if cancel(); !errors.Is(err, context.DeadlineExceeded) {
			testkit.Must(b, err)
		}
	}
}

// centre scrolls to an element if it must, and gives the point to tap.
func (b tab) centre(selector string) (x, y float64) {
	b.Helper()
	b.await(fmt.Sprintf("document.readyState == 'complete' && !!document.querySelector(%q)", selector), "true")
	at, err := chromedp.Run(b.ctx, chromedp.Evaluate[[2]float64](fmt.Sprintf(`(each => {
		each.scrollIntoView({block: "nearest"})
		const box = each.getBoundingClientRect()
		return [box.x + box.width / 2, box.y + box.height / 2]
	})(document.querySelector(%q))`, selector)))
	testkit.Must(b, err)
	return at[0], at[1]
}

func (b tab) click(selector string) {
	b.Helper()
	b.do(chromedp.MouseClickXY(b.centre(selector)))
}

func (b tab) value(script string) string {
	b.Helper()
	got, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+script+")"))
	testkit.Must(b, err)
	return got
}

func (b tab) awaitCount(selector string, want int) {
	b.Helper()
	b.await(fmt.Sprintf("document.readyState == 'complete' && document.querySelectorAll(%q).length", selector), fmt.Sprint(want))
}

// topOf is the script for where an element is on the screen.
func topOf(selector string) string {
	return fmt.Sprintf("document.querySelector(%q).getBoundingClientRect().top", selector)
}

// stays gives a check that an element is still where it is now.
func (b tab) stays(selector string) func() {
	b.Helper()
	was := b.value(topOf(selector))
	return func() {
		b.Helper()
		b.await(fmt.Sprintf("Math.abs(%s - (%s)) <= 1 ? %[2]q : %[1]s", topOf(selector), was), was)
	}
}

// hurry has the page poll now, as it does when its tab comes to the front.
func (b tab) hurry() { b.Helper(); b.value(`document.dispatchEvent(new Event("visibilitychange"))`) }

func (b tab) toFront() {
	b.Helper()
	_, err := chromedp.Call(b.ctx, page.BringToFront, struct{}{})
	testkit.Must(b, err)
}

func (b tab) allowScripts(allowed bool) {
	b.Helper()
	_, err := chromedp.Call(b.ctx, emulation.SetScriptExecutionDisabled, emulation.SetScriptExecutionDisabledParams{Value: !allowed})
	testkit.Must(b, err)
}

func (b tab) typeToken(token string) {
	b.Helper()
	b.await("document.activeElement.id", "token")
	b.do(paste(token), chromedp.KeyEvent(kb.Enter))
}

// paste is quicker than a key at a time.
func paste(text string) chromedp.Action[chromedp.Void] {
	return chromedp.Func(func(ctx context.Context, _ *chromedp.Target) error {
		_, err := chromedp.Call(ctx, input.InsertText, input.InsertTextParams{Text: text})
		return err
	})
}

func (b tab) signIn(s service) {
	b.Helper()
	b.do(chromedp.EmulateViewport(1000, 800), chromedp.Navigate(s.api.URL))
	b.typeToken(s.Secrets.Review)
	b.awaitText("h1", "Proposed PDFs")
}

// serveReviewers gives a whole service, and its checker.
func serveReviewers(t *testing.T, apiEnv ...string) (service, *stack.Process) {
	t.Helper()
	processes := newStack(t)
	processes.APIEnv = apiEnv
	s := serve(t, processes)
	checker := s.once(t, "checker", nil, lazaret, "supervise")
	awaitReason(t, s.api, "")
	return s, checker
}

func (s service) upload(t *testing.T, subject, proposer string, file []byte) (proposal stack.Proposal) {
	t.Helper()
	query := url.Values{"subject": {subject}, "proposer": {proposer}, "origin": {"upload-form"}}.Encode()
	answer, err := s.api.Call(t.Context(), s.Secrets.Submit, "POST", "/v1/proposals?"+query, http.Header{"Idempotency-Key": {"key"}}, file)
	testkit.Must(t, errors.Join(err, json.Unmarshal(answer, &proposal)))
	return proposal
}

// checked gives an upload once it waits for review.
func (s service) checked(t *testing.T, subject, proposer string, file []byte) stack.Proposal {
	t.Helper()
	proposal, err := s.api.Get(t.Context(), s.upload(t, subject, proposer, file).ID, "30s")
	if err != nil || proposal.State != "checked" {
		t.Fatalf("got %+v: %v", proposal, err)
	}
	return proposal
}

func (s service) approve(t *testing.T, proposal stack.Proposal) {
	t.Helper()
	_, err := s.api.Approve(t.Context(), proposal)
	testkit.Must(t, err)
}

func (s service) erase(t *testing.T, proposal stack.Proposal) {
	t.Helper()
	_, err := s.api.Call(t.Context(), s.Secrets.Review, "DELETE", "/v1/proposals/"+proposal.ID, nil, nil)
	testkit.Must(t, err)
}

// on gives the selector for a proposal's card, or for a part of it.
func on(proposal stack.Proposal, part string) string { return "#p-" + proposal.ID + " " + part }
