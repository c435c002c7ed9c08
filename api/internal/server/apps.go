package server

import (
	"crypto/sha256"
	"crypto/subtle"

	"github.com/lazaret-sandbox/lazaret/api/internal/pipeline"
)

// An App sees only its own proposals. Each kind of token can have several, for rotation.
type App struct {
	Name         string   `toml:"name"`
	SubmitTokens []string `toml:"submit_tokens"`
	ReviewTokens []string `toml:"review_tokens"`
}

// A scope is what a token is for.
type scope int

const (
	submit scope = 1 << iota
	review
)

// whoever admits calls without a token.
func whoever(c *call) error { return c.servedWithCheckingOn() }

// token admits an app's tokens of the wanted scopes.
func token(wanted scope) func(*call) error {
	return func(c *call) error {
		if err := c.identify(wanted); err != nil {
			return err
		}
		return c.servedWithCheckingOn()
	}
}

// whileOn is for the calls that answer 404 while checking is off.
func whileOn(admit func(*call) error) func(*call) error {
	return func(c *call) error {
		if err := c.needsChecking(); err != nil {
			return err
		}
		return admit(c)
	}
}

// identify compares every token, in constant time.
func (c *call) identify(wanted scope) error {
	presented, has := sha256.Sum256([]byte(c.bearer())), scope(0)
	for _, app := range c.apps {
		for scope, tokens := range map[scope][]string{submit: app.SubmitTokens, review: app.ReviewTokens} {
			for _, token := range tokens {
				if expected := sha256.Sum256([]byte(token)); subtle.ConstantTimeCompare(presented[:], expected[:]) == 1 {
					c.app, has = app.Name, scope
				}
			}
		}
	}
	switch {
	case has == 0:
		return pipeline.Unauthorized
	case has&wanted == 0:
		return errForbidden
	}
	return nil
}
