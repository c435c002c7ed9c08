package server

import (
	"cmp"
	"crypto/subtle"
	"errors"
	"net/http"
	"strings"

	"github.com/lazaret-sandbox/lazaret/api/internal/apps"
	"github.com/lazaret-sandbox/lazaret/api/internal/page"
	"github.com/lazaret-sandbox/lazaret/api/internal/pipeline"
	"github.com/lazaret-sandbox/lazaret/api/internal/store"
)

const cookieName = "lazaret_review"

var errCrossSite = newProblem(http.StatusForbidden, "forbidden", "That form did not come from this page, or is out of date. Nothing was changed.")

// visitor admits anybody to the review page, but no form from another site.
func (c *call) visitor() error {
	c.onPage = true
	c.r.Body = http.MaxBytesReader(c.w, c.r.Body, maxJSONBytes)
	if new(http.CrossOriginProtection).Check(c.r) != nil {
		return errCrossSite
	}
	return c.recordIfOn()
}

// reviewer admits a browser that is signed in with a token that is still accepted.
func (c *call) reviewer() error {
	if err := c.visitor(); err != nil {
		return err
	}
	token, err := c.pipeline.SignedIn(c.r.Context(), c.cookie())
	if err != nil {
		return err
	}
	if err := c.identify(token, apps.Review); err != nil {
		return pipeline.Unauthorized
	}
	// This is for the browsers that do not say where a form came from.
	if c.r.Method == http.MethodPost && subtle.ConstantTimeCompare([]byte(c.r.PostFormValue("form")), []byte(c.formToken())) != 1 {
		return errCrossSite
	}
	return nil
}

func (c *call) cookie() string {
	if cookie, err := c.r.Cookie(cookieName); err == nil {
		return cookie.Value
	}
	return ""
}

func (c *call) formToken() string { return store.Digest("form", c.cookie()) }

func (c *call) setCookie(value string, maxAge int) {
	http.SetCookie(c.w, &http.Cookie{
		Name: cookieName, Value: value, Path: "/review", MaxAge: maxAge, HttpOnly: true, SameSite: http.SameSiteLaxMode,
		// TLS ends before the API, so only the browser can say whether there is any.
		Secure: strings.HasPrefix(c.r.Header.Get("Origin"), "https:"),
	})
}

func (c *call) signIn() error {
	if id := c.r.PostFormValue("proposal"); idSyntax.MatchString(id) {
		c.job = id
	}
	token := apps.Hash(strings.TrimSpace(c.r.PostFormValue("token")))
	if err := c.identify(token, apps.Review); err != nil {
		alert := "That is not a review token of this server."
		if errors.Is(err, errForbidden) {
			alert = "That is a submit token. Sign in with the app's review token."
		}
		return c.render(http.StatusForbidden, page.View{SignIn: true, Wanted: c.job, Alert: alert})
	}
	cookie, err := c.pipeline.SignIn(c.r.Context(), token)
	if err != nil {
		return err
	}
	c.setCookie(cookie, int(pipeline.ReviewerLife.Seconds()))
	return c.redirect(cmp.Or(page.Address(c.job), "/review"))
}

func (c *call) signOut() error {
	if err := c.pipeline.SignOut(c.r.Context(), c.cookie()); err != nil {
		return err
	}
	c.setCookie("", -1)
	return c.redirect("/review")
}
