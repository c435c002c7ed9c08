// Package review is the page on which people decide, and its sign-in. Its routes are for browsers, and no part of openapi.yaml.
package review

import (
	"net/http"
	"slices"

	"github.com/lazaret-sandbox/lazaret/api/internal/checkers"
	"github.com/lazaret-sandbox/lazaret/api/internal/proposals"
	"github.com/lazaret-sandbox/lazaret/api/internal/server"
	"github.com/lazaret-sandbox/lazaret/api/internal/store"
)

const cardsPerPage = 25

type site struct {
	db        *store.DB
	checkers  *checkers.Service
	proposals *proposals.Service
}

// Routes gives the page's.
func Routes(db *store.DB, staff *checkers.Service, proposed *proposals.Service) []server.Route {
	s := site{db, staff, proposed}
	home := func(c *server.Call) error { return c.Redirect("/review") }
	return []server.Route{
		server.On("GET /{$}", home),
		server.On("GET /review/{$}", home),
		server.On("GET /review/page.css", func(c *server.Call) error { return c.Write(http.StatusOK, "text/css; charset=utf-8", style) }),
		server.On("GET /review/page.js", func(c *server.Call) error { return c.Write(http.StatusOK, "text/javascript; charset=utf-8", script) }),
		server.On("POST /review/sign-in", s.visitor, s.signIn),
		server.On("POST /review/sign-out", s.visitor, s.reviewer, s.signOut),
		server.On("GET /review", s.visitor, s.reviewer, s.showList),
		server.On("GET /review/proposals/{id}", s.visitor, s.reviewer, func(c *server.Call) error { return s.showOne(c, http.StatusOK, view{}) }),
		server.On("GET /review/proposals/{id}/decided", s.visitor, s.reviewer, func(c *server.Call) error {
			return s.showOne(c, http.StatusOK, view{AfterDecision: true})
		}),
		server.On("GET /review/proposals/{id}/preview", s.visitor, s.reviewer, staff.WhileOn, proposed.Preview),
		server.On("POST /review/proposals/{id}/decision", s.visitor, s.reviewer, staff.WhileOn, s.decide),
	}
}

func (s site) showList(c *server.Call) error {
	query, shown := c.R.URL.Query(), view{Tabs: slices.Clone(tabs)}
	current := max(slices.IndexFunc(tabs, func(t tab) bool { return t.Name == query.Get("tab") }), 0)
	for i := range shown.Tabs {
		tab := &shown.Tabs[i]
		filter := proposals.Filter{App: c.App, States: tab.States, Limit: 1}
		if i == current {
			if filter.Limit = cardsPerPage; server.IsID(query.Get("after")) {
				filter.After = query.Get("after")
			}
		}
		found, err := s.proposals.List(c.Ctx, filter)
		if err != nil {
			return err
		}
		if tab.Count = found.Count; i == current {
			shown.Current, shown.Proposals, shown.Next = tab, found.Proposals, found.Next
		}
	}
	return s.render(c, http.StatusOK, shown)
}

func (s site) showOne(c *server.Call, status int, shown view) error {
	proposal, err := s.proposals.Get(c.Ctx, c.App, c.Job, 0)
	if err != nil {
		return err
	}
	shown.Proposals = []proposals.Proposal{proposal}
	return s.render(c, status, shown)
}

func (s site) decide(c *server.Call) error {
	_, err := s.proposals.Decide(c, proposals.Decision{Decision: c.R.PostFormValue("decision"), SHA256: c.R.PostFormValue("sha256")})
	if refusal := server.AsProblem(err); refusal.Status == http.StatusConflict {
		return s.showOne(c, refusal.Status, view{AfterDecision: true, Alert: refusal.Detail})
	} else if err != nil {
		return err
	}
	return c.Redirect(address(c.Job) + "/decided")
}

func (s site) showProblem(c *server.Call, problem *server.Problem) error {
	switch {
	case problem.Status != http.StatusUnauthorized:
		return s.render(c, problem.Status, view{Alert: problem.Detail})
	case c.R.Method == http.MethodPost:
		return s.render(c, http.StatusForbidden, view{SignIn: true, Wanted: c.Job, Alert: "You were signed out, so nothing was changed."})
	}
	return s.render(c, http.StatusOK, view{SignIn: true, Wanted: c.Job})
}

func (s site) render(c *server.Call, status int, shown view) error {
	if !shown.SignIn && c.App != "" {
		shown.App, shown.FormToken, shown.Paused = c.App, formToken(c), s.checkers.Off
	}
	html, err := shown.html()
	if err != nil {
		return err
	}
	c.W.Header().Set("Content-Security-Policy", policy)
	c.W.Header().Set("Referrer-Policy", "same-origin")
	return c.Write(status, "text/html; charset=utf-8", html)
}
