// Package review is the page on which people decide, and its sign-in. Its routes are for browsers, and no part of openapi.yaml.
//
// No page loads with a visible button that decides or erases. Each such button is in a panel that the reviewer opens,
// and the panel neither covers its opener nor moves anything. So the second tap of a double tap can at most open a
// panel, with or without scripts.
package review

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/lazaret-sandbox/lazaret/api/internal/checkers"
	"github.com/lazaret-sandbox/lazaret/api/internal/proposals"
	"github.com/lazaret-sandbox/lazaret/api/internal/server"
	"github.com/lazaret-sandbox/lazaret/api/internal/store"
)

var (
	errNoPage     = server.NewProblem(http.StatusNotFound, "not_found", "There is no such page.")
	errNoProposal = server.NewProblem(http.StatusNotFound, "not_found", "This app has no such proposal.")
	errPaused     = server.NewProblem(http.StatusNotFound, "not_found", "Checks are paused, so no file can be shown or decided.")
)

type site struct {
	db        *store.DB
	checkers  *checkers.Service
	proposals *proposals.Service
}

// Routes returns the routes of the review page.
func Routes(db *store.DB, staff *checkers.Service, proposed *proposals.Service) []server.Route {
	s := site{db, staff, proposed}
	back := func(c *server.Call) error { return c.Redirect(placeOf(c).URL()) }
	return []server.Route{
		server.On("GET /{$}", back),
		server.On("GET /review/static/{name}", s.forPeople, serveStatic),
		server.On("POST /review/sign-in", s.visitor, s.signIn),
		server.On("POST /review/sign-out", s.visitor, s.reviewer, s.signOut),
		server.On("GET /review", s.visitor, s.reviewer, s.showPlace),
		server.On("GET /review/changes", s.visitor, s.reviewer, s.showChanges),
		server.On("GET /review/proposals/{id}", s.visitor, s.reviewer, s.showPlace),
		server.On("GET /review/proposals/{id}/pages", s.visitor, s.reviewer, s.whileOn, s.showPages),
		server.On("GET /review/proposals/{id}/pictures/{page}", s.visitor, s.reviewer, s.whileOn, proposed.Picture),
		server.On("GET /review/proposals/{id}/preview", s.visitor, s.reviewer, s.whileOn, proposed.Preview),
		server.On("POST /review/proposals/{id}/decision", s.visitor, s.reviewer, s.act(s.decide)),
		server.On("POST /review/proposals/{id}/erasure", s.visitor, s.reviewer, s.act(proposed.Erase)),
		// A refused form leaves its address in the browser, from where it can be loaded again.
		server.On("GET /review/sign-in", back),
		server.On("GET /review/sign-out", back),
		server.On("GET /review/proposals/{id}/decision", back),
		server.On("GET /review/proposals/{id}/erasure", back),
		server.On("/review", s.forPeople, unknown),
		server.On("/review/", s.forPeople, unknown),
	}
}

// forPeople is a step that makes any later problem appear as an HTML page.
func (s site) forPeople(c *server.Call) error {
	c.ShowProblem = func(problem *server.Problem) error {
		switch {
		case problem.Status != http.StatusUnauthorized:
			return s.render(c, problem.Status, view{Screen: problemScreen, Place: placeOf(c), Alert: problem.Detail})
		case c.R.Method == http.MethodPost:
			return s.askToSignIn(c, http.StatusForbidden, "You were signed out, so nothing was changed.")
		}
		return s.askToSignIn(c, http.StatusOK, "")
	}
	return nil
}

func (s site) whileOn(c *server.Call) error {
	if s.checkers.WhileOn(c) != nil {
		return errPaused
	}
	return nil
}

// unknown answers a path that has no page. If the path ends in a slash, it redirects to the path without it.
func unknown(c *server.Call) error {
	if path, had := strings.CutSuffix(c.R.URL.Path, "/"); had && c.R.Method == http.MethodGet {
		return c.Redirect((&url.URL{Path: path, RawQuery: c.R.URL.RawQuery}).String())
	}
	return errNoPage
}

func (s site) decide(c *server.Call) error {
	if err := s.whileOn(c); err != nil {
		return err
	}
	form := c.R.PostFormValue
	_, err := s.proposals.Decide(c, proposals.Decision{Decision: form("decision"), SHA256: form("sha256"), Reason: form("reason")})
	return err
}

// act wraps the handler of a card's form, and returns the browser to that card. A refusal is shown on the card, with
// the reason that was typed.
func (s site) act(change server.Step) server.Step {
	return func(c *server.Call) error {
		here, err := placeOf(c), change(c)
		if err == nil {
			return c.Redirect(here.URL() + "#p-" + c.Job)
		}
		refusal := server.AsProblem(err)
		if refusal.Status >= http.StatusInternalServerError {
			return err
		}
		shown, loadErr := s.load(c, here, nil)
		if loadErr != nil {
			return loadErr
		}
		for i := range shown.Cards {
			if card := &shown.Cards[i]; card.ID == c.Job {
				card.Alert, card.Draft = refusal.Detail, strings.ToValidUTF8(c.R.PostFormValue("reason"), "")
				if card.Erased {
					card.Alert = "The file had been erased, so nothing was decided."
				}
				return s.render(c, refusal.Status, shown)
			}
		}
		return err
	}
}
