package proposals

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/lazaret-sandbox/lazaret/api/internal/server"
	"github.com/lazaret-sandbox/lazaret/api/internal/store"
	"github.com/lazaret-sandbox/lazaret/api/internal/verdict"
)

// A Filter selects a page of an app's proposals. An empty field matches every proposal.
type Filter struct {
	App, Subject, Proposer string
	States                 []verdict.State
	// After is the last id of the page before.
	After string
	Limit int
}

// A Page is one page of a list of proposals, newest first.
type Page struct {
	Proposals []Proposal `json:"proposals"`
	// Count is the number of matching proposals on all pages.
	Count        int    `json:"count"`
	Next         string `json:"next,omitempty"`
	ChecksPaused bool   `json:"checksPaused,omitempty"`
}

// List returns one page of the proposals that match the filter.
func (s *Service) List(ctx context.Context, filter Filter) (page Page, err error) {
	if err := s.engine.Expire(ctx); err != nil {
		return page, err
	}
	var args parameters
	where := "WHERE app = " + args.add(filter.App)
	if filter.Subject != "" {
		where += " AND subject = " + args.add(filter.Subject)
	}
	if filter.Proposer != "" {
		where += " AND proposer = " + args.add(filter.Proposer)
	}
	var states []string
	for _, state := range filter.States {
		states = append(states, args.add(state))
	}
	if len(states) > 0 {
		where += " AND state IN (" + strings.Join(states, ", ") + ")"
	}
	err = s.db.Read(ctx, func(tx *store.Tx) error {
		if page.Count = store.Value[int](tx, "SELECT COUNT(*) FROM proposals "+where, args...); filter.After != "" {
			seq, found := store.One[int64](tx, `SELECT seq FROM proposals WHERE id = $1 AND app = $2
				UNION ALL SELECT seq FROM erasures WHERE id = $1 AND app = $2`, filter.After, filter.App)
			if where += " AND seq < " + args.add(seq); !found {
				return server.ErrNotFound
			}
		}
		page.Proposals = s.query(tx, fmt.Sprintf("%s ORDER BY seq DESC LIMIT %d", where, filter.Limit+1), args...)
		return nil
	})
	if page.ChecksPaused = s.checkers.Off; len(page.Proposals) > filter.Limit {
		page.Proposals, page.Next = page.Proposals[:filter.Limit], page.Proposals[filter.Limit-1].ID
	}
	return page, err
}

func (s *Service) list(c *server.Call) error {
	query := c.Query()
	filter := Filter{App: c.App, Subject: query.Text("subject"), Proposer: query.Text("proposer"), After: query.Text("after"), Limit: query.Limit()}
	query.Check(filter.Proposer != "" || !query.Values.Has("proposer"), "proposer is empty. Leave it out to list everybody's proposals.")
	if state := verdict.State(query.Text("state")); state != "" {
		query.Check(slices.Contains(verdict.States, state), "state must be checking, checked, failed, blocked, approved or rejected.")
		filter.States = []verdict.State{state}
	}
	if query.Err != nil {
		return query.Err
	}
	page, err := s.List(c.Ctx, filter)
	if errors.Is(err, server.ErrNotFound) {
		return server.Invalid("after must be the next of an earlier page.")
	}
	return server.WriteJSON(c, http.StatusOK, page, err)
}
