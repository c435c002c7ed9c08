package review

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/lazaret-sandbox/lazaret/api/internal/apps"
	"github.com/lazaret-sandbox/lazaret/api/internal/server"
	"github.com/lazaret-sandbox/lazaret/api/internal/store"
)

const (
	// Each sign-in has a cookie of its own name. Under one name, the later of two tabs
	// would overwrite the other's cookie, which sign-out could then not find and end.
	cookiePrefix = "lazaret_review"
	// mostCookies is more than a browser keeps for one site.
	mostCookies = 200
	// mostKept is how many earlier sign-ins survive a new one, so that the forms in other tabs still work.
	mostKept   = 3
	signInLife = 12 * time.Hour
)

var errCrossSite = server.NewProblem(http.StatusForbidden, "forbidden", "That form did not come from this page, or is out of date. Nothing was changed.")

// formTokenKey is the key of the form token in a call's context.
type formTokenKey struct{}

// formToken returns the anti-CSRF token of the sign-in that admitted the call.
func formToken(c *server.Call) string {
	token, _ := c.Ctx.Value(formTokenKey{}).(string)
	return token
}

// visitor admits anybody to the review page, but no form from another site.
func (s site) visitor(c *server.Call) error {
	if err := s.forPeople(c); err != nil {
		return err
	}
	c.R.Body = http.MaxBytesReader(c.W, c.R.Body, server.MaxJSONBytes)
	if new(http.CrossOriginProtection).Check(c.R) != nil {
		return errCrossSite
	}
	return s.checkers.Ready(c)
}

// reviewer admits a visitor who is signed in with a token that is still accepted.
func (s site) reviewer(c *server.Call) error {
	refusal := server.ErrUnauthorized
	for _, cookie := range cookiesOf(c) {
		stored, err := store.Ask(c.Ctx, s.db, func(tx *store.Tx) string { return tokenBehind(tx, cookie) })
		if err != nil {
			return err
		}
		var token apps.TokenHash
		if _, err := hex.Decode(token[:], []byte(stored)); err != nil || c.Identify(token, apps.Review) != nil {
			continue
		}
		expected := store.Digest("form", cookie.Value)
		c.Ctx = context.WithValue(c.Ctx, formTokenKey{}, expected)
		// The form token protects browsers that do not say where a form came from.
		if c.R.Method != http.MethodPost || subtle.ConstantTimeCompare([]byte(c.R.PostFormValue("form")), []byte(expected)) == 1 {
			return nil
		}
		refusal = errCrossSite
	}
	return refusal
}

// tokenBehind gives the hash of the token that a cookie stands for, or "" if its sign-in has ended.
func tokenBehind(tx *store.Tx, cookie *http.Cookie) string {
	return store.Value[string](tx, "SELECT token_hash FROM reviewers WHERE cookie_hash = $1 AND expires_at > $2", store.Digest(cookie.Value), tx.Now)
}

// cookiesOf returns the call's sign-in cookies, newest first. A browser sends the newest last.
func cookiesOf(c *server.Call) []*http.Cookie {
	cookies := slices.DeleteFunc(c.R.Cookies(), func(cookie *http.Cookie) bool { return !strings.HasPrefix(cookie.Name, cookiePrefix) })
	slices.Reverse(cookies)
	return cookies[:min(len(cookies), mostCookies)]
}

func setCookie(c *server.Call, name, value string, maxAge int) {
	http.SetCookie(c.W, &http.Cookie{
		Name: name, Value: value, Path: "/review", MaxAge: maxAge, HttpOnly: true, SameSite: http.SameSiteLaxMode,
		// TLS ends in front of the API, so only the browser's Origin header shows whether it is in use.
		Secure: strings.HasPrefix(c.R.Header.Get("Origin"), "https:"),
	})
}

func (s site) askToSignIn(c *server.Call, status int, alert string) error {
	return s.render(c, status, view{Screen: signInScreen, Place: placeOf(c), Alert: alert})
}

// signIn gives a cookie that stands for a review token, so that no browser keeps the token. It ends the browser's sign-ins with other tokens.
func (s site) signIn(c *server.Call) error {
	token, secret := apps.Hash(strings.TrimSpace(c.R.PostFormValue("token"))), rand.Text()+rand.Text()
	if err := c.Identify(token, apps.Review); errors.Is(err, server.ErrForbidden) {
		return s.askToSignIn(c, http.StatusForbidden, "That is a submit token. Sign in with the app's review token.")
	} else if err != nil {
		return s.askToSignIn(c, http.StatusForbidden, "That is not a review token of this server.")
	}
	var ended []*http.Cookie
	err := s.db.Update(c.Ctx, func(tx *store.Tx) error {
		hash := hex.EncodeToString(token[:])
		for i, cookie := range cookiesOf(c) {
			if i >= mostKept || tokenBehind(tx, cookie) != hash {
				ended = append(ended, cookie)
			}
		}
		end(tx, ended)
		tx.Exec("DELETE FROM reviewers WHERE expires_at <= $1", tx.Now)
		tx.Exec("INSERT INTO reviewers (cookie_hash, token_hash, expires_at) VALUES ($1, $2, $3)", store.Digest(secret), hash, tx.Now.Add(signInLife))
		return nil
	})
	if err != nil {
		return err
	}
	setCookie(c, cookiePrefix+"_"+rand.Text()[:10], secret, int(signInLife.Seconds()))
	return leave(c, ended, placeOf(c).URL())
}

// signOut ends every sign-in of the browser.
func (s site) signOut(c *server.Call) error {
	cookies := cookiesOf(c)
	if err := s.db.Update(c.Ctx, func(tx *store.Tx) error { end(tx, cookies); return nil }); err != nil {
		return err
	}
	return leave(c, cookies, "/review")
}

func end(tx *store.Tx, cookies []*http.Cookie) {
	for _, cookie := range cookies {
		tx.Exec("DELETE FROM reviewers WHERE cookie_hash = $1", store.Digest(cookie.Value))
	}
}

// leave redirects the browser, and deletes the cookies whose sign-ins have ended.
func leave(c *server.Call, ended []*http.Cookie, to string) error {
	for _, cookie := range ended {
		setCookie(c, cookie.Name, "", -1)
	}
	return c.Redirect(to)
}
