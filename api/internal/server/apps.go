package server

import (
	"github.com/lazaret-sandbox/lazaret/api/internal/apps"
	"github.com/lazaret-sandbox/lazaret/api/internal/pipeline"
)

// whoever admits calls without a token.
func whoever(c *call) error { return c.recordIfOn() }

// token admits an app's tokens of the wanted scopes.
func token(wanted apps.Scope) func(*call) error {
	return func(c *call) error {
		if err := c.identify(apps.Hash(c.bearer()), wanted); err != nil {
			return err
		}
		return c.recordIfOn()
	}
}

func (c *call) identify(presented apps.TokenHash, wanted apps.Scope) error {
	owner, has := apps.Identify(c.apps, presented)
	if has == 0 {
		return pipeline.Unauthorized
	}
	if c.owner, c.app = owner, owner.ID(); has&wanted == 0 {
		return errForbidden
	}
	return nil
}
