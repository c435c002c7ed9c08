package tests

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/lazaret-sandbox/lazaret/internal/testkit"
)

func TestSignInsFromTwoTabsOfARealBrowserEndTogether(t *testing.T) {
	t.Parallel()
	b, s := openBrowser(t), serve(t, newStack(t))
	api, err := url.Parse(s.api.URL)
	testkit.Must(t, err)
	// The proxy holds each answer back until both forms have been posted, so neither has the other's cookie.
	var posted sync.WaitGroup
	posted.Add(2)
	proxy, cookies := httputil.NewSingleHostReverseProxy(api), make(chan *http.Cookie, 2)
	proxy.ModifyResponse = func(answer *http.Response) error {
		if answer.Request.Method == http.MethodPost && answer.Request.URL.Path == "/review/sign-in" && len(answer.Cookies()) > 0 {
			cookies <- answer.Cookies()[0]
			posted.Done()
			posted.Wait()
		}
		return nil
	}
	front := httptest.NewServer(proxy)
	defer front.Close()

	b.do(chromedp.Navigate(front.URL))
	b.typeToken("mistyped")
	b.awaitText("[role=alert]", "That is not a review token of this server.")
	b.do(chromedp.Navigate(b.value("location.href")))
	b.awaitText("h1", "Sign in to review")

	ctx, closeOther := chromedp.NewContext(b.ctx)
	defer closeOther()
	both := []tab{b, {t, ctx}}
	both[1].do(chromedp.Navigate(front.URL))
	for _, each := range both {
		each.await("document.readyState", "complete")
		each.value(`token.value = "` + s.Secrets.Review + `", setTimeout(() => token.form.submit())`)
	}
	for _, each := range both {
		each.awaitText("h1", "Proposed PDFs")
	}
	admitted := func(cookie *http.Cookie) bool {
		page, err := s.api.Call(t.Context(), "", "GET", "/review", http.Header{"Cookie": {cookie.Name + "=" + cookie.Value}}, nil)
		testkit.Must(t, err)
		return strings.Contains(string(page), "Sign out")
	}
	first, second := <-cookies, <-cookies
	if !admitted(first) || !admitted(second) {
		t.Fatal("a tab is not signed in")
	}
	b.toFront()
	b.click("#sign-out button")
	b.awaitText("h1", "Sign in to review")
	if admitted(first) || admitted(second) {
		t.Error("a cookie outlives the sign-out")
	}
}
