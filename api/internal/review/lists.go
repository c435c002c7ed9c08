package review

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/lazaret-sandbox/lazaret/api/internal/proposals"
	"github.com/lazaret-sandbox/lazaret/api/internal/server"
	"github.com/lazaret-sandbox/lazaret/api/internal/store"
)

const (
	cardsPerPage = 25
	// mostShown limits the cards that an open page can ask about. It is more than live.js keeps on a page.
	mostShown = 100
)

func (s site) showPlace(c *server.Call) error {
	shown, err := s.load(c, placeOf(c), nil)
	if err != nil {
		return err
	}
	return s.render(c, http.StatusOK, shown)
}

// showChanges answers the poll of an open page, which sends its revision and its cards. The answer is empty unless
// something has changed.
func (s site) showChanges(c *server.Call) error {
	query := c.R.URL.Query()
	if revision, err := s.revision(c); err != nil {
		return err
	} else if revision == query.Get("since") {
		return server.NoContent(c)
	}
	ids := slices.DeleteFunc(strings.Split(query.Get("shown"), "."), func(id string) bool { return !server.IsID(id) })
	shown, err := s.load(c, placeOf(c), ids[:min(len(ids), mostShown)])
	if err != nil {
		return err
	}
	return s.render(c, http.StatusOK, shown)
}

// revision returns a digest of everything that a page's content depends on.
func (s site) revision(c *server.Call) (string, error) {
	revision, err := s.proposals.Revision(c.Ctx, c.App)
	if s.checkers.Off {
		revision += " paused"
	}
	// Proposals' revision misses two rare changes: lost pictures, and a late scan that fails a decided or stopped file.
	minute := s.db.Now().Truncate(time.Minute).String()
	return store.Digest(revision, minute, formToken(c))[:16], err
}

// showPages shows all of a proposal's pictures, for a browser that runs no scripts and so has no viewer.
func (s site) showPages(c *server.Call) error {
	here := placeOf(c)
	cards, err := s.cardsByID(c, here, []string{c.Job})
	if err != nil {
		return err
	} else if len(cards) == 0 {
		return errNoProposal
	}
	return s.render(c, http.StatusOK, view{Screen: pagesScreen, Place: here, Cards: cards})
}

// load returns the view of a place. ids are the cards on the reviewer's screen; those no longer in the list go into Departed.
func (s site) load(c *server.Call, here place, ids []string) (shown view, err error) {
	shown = view{Screen: cardsScreen, Place: here}
	// The revision is read first, so that a change during the other reads is asked for again.
	if shown.Revision, err = s.revision(c); err != nil {
		return shown, err
	}
	if here.Proposal != "" {
		if shown.Cards, err = s.cardsByID(c, here, []string{here.Proposal}); err == nil && len(shown.Cards) == 0 {
			err = errNoProposal
		}
		return shown, err
	}
	if err := s.loadList(c, &shown); err != nil {
		return shown, err
	}
	if here.Kept != "" && !shown.has(here.Kept) {
		kept, err := s.cardsByID(c, here, []string{here.Kept})
		if err != nil {
			return shown, err
		}
		newer := slices.DeleteFunc(slices.Clone(shown.Cards), func(other card) bool { return here.positionOf(other.Entry).Compare(here.KeptAt) < 0 })
		shown.Cards = slices.Insert(shown.Cards, len(newer), kept...)
	}
	shown.Departed, err = s.cardsByID(c, here, slices.DeleteFunc(ids, shown.has))
	return shown, err
}

func (s site) loadList(c *server.Call, shown *view) error {
	here := shown.Place
	chosen := proposals.Selection{App: c.App, Subject: here.Subject, Search: here.Search, After: here.After, Limit: cardsPerPage + 1}
	if here.InTabs() {
		chosen.States, chosen.ByDecision = here.Tab.states, here.Tab.byDecision
	}
	entries, counts, err := s.proposals.Browse(c.Ctx, chosen)
	if len(entries) > cardsPerPage {
		entries, shown.Older = entries[:cardsPerPage], new(here.Newest())
		shown.Older.After = here.positionOf(entries[cardsPerPage-1])
	}
	for _, entry := range entries {
		shown.Cards = append(shown.Cards, s.newCard(c, here, entry))
	}
	for _, each := range tabs {
		link := tabLink{place: place{Tab: each, Search: here.Search}, Current: each == here.Tab}
		for _, state := range each.states {
			link.Count += counts[state]
		}
		shown.Tabs = append(shown.Tabs, link)
	}
	return err
}

// cardsByID returns a card for each id, erased proposals included. It skips an id that the app never had.
func (s site) cardsByID(c *server.Call, here place, ids []string) (cards []card, err error) {
	entries, err := s.proposals.Entries(c.Ctx, c.App, ids)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		cards = append(cards, s.newCard(c, here, entry))
	}
	erased, err := s.proposals.Erased(c.Ctx, c.App, ids)
	for _, id := range erased {
		cards = append(cards, card{Entry: proposals.Entry{Proposal: proposals.Proposal{ID: id}}, Erased: true, Back: here})
	}
	return cards, err
}
