package review

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"github.com/lazaret-sandbox/lazaret/api/internal/proposals"
	"github.com/lazaret-sandbox/lazaret/api/internal/server"
	"github.com/lazaret-sandbox/lazaret/api/internal/verdict"
)

const (
	maxSearchCharacters  = 100
	maxSubjectCharacters = 512
)

// A tab lists the proposals that are in some states.
type tab struct {
	Name, Title, Empty string
	states             []verdict.State
	byDecision         bool
}

// tabs lists the tabs. The first is the default.
var tabs = []*tab{
	{Name: "waiting", Title: "Waiting", Empty: "Nothing waits for review.", states: []verdict.State{verdict.Checking, verdict.Checked}},
	{Name: "stopped", Title: "Stopped", Empty: "No file has failed or been blocked.", states: []verdict.State{verdict.Failed, verdict.Blocked}},
	{Name: "decided", Title: "Decided", Empty: "Nothing has been approved or rejected.", states: []verdict.State{verdict.Approved, verdict.Rejected}, byDecision: true},
}

// A place is where a reviewer is: on one proposal's page, in a subject's history, or else in a tab.
// Links and forms carry it in their query. Addresses are made only from its fields, so none can lead to another site.
type place struct {
	Proposal, Subject string
	Tab               *tab
	Search            string
	After             proposals.Position
	// Kept is the card on which the reviewer has acted. It stays at KeptAt, though it may have left the list.
	Kept   string
	KeptAt proposals.Position
}

// placeOf reads the place from a call's query, ignoring anything invalid. For a call about a proposal, the default is
// that proposal's page.
func placeOf(c *server.Call) place {
	query := c.R.URL.Query()
	p := place{Tab: tabs[0], Subject: plain(query.Get("subject"), maxSubjectCharacters), After: position(query.Get("after"))}
	if id := query.Get("proposal"); server.IsID(id) {
		return place{Tab: tabs[0], Proposal: id}
	} else if c.Job != "" && !query.Has("kept") {
		return place{Tab: tabs[0], Proposal: c.Job}
	}
	if id := query.Get("kept"); server.IsID(id) {
		p.Kept, p.KeptAt = id, position(query.Get("at"))
	}
	if p.Subject == "" {
		p.Tab = tabs[max(slices.IndexFunc(tabs, func(t *tab) bool { return t.Name == query.Get("tab") }), 0)]
		p.Search = strings.TrimSpace(plain(query.Get("q"), maxSearchCharacters))
	}
	return p
}

// plain removes control characters and truncates the text, so that both databases accept it.
func plain(text string, most int) string {
	characters := slices.DeleteFunc([]rune(text), unicode.IsControl)
	return string(characters[:min(len(characters), most)])
}

func position(text string) (at proposals.Position) {
	if _, err := fmt.Sscanf(text, "%d-%d", &at.Decided, &at.Seq); err != nil {
		return proposals.Position{}
	}
	return at
}

// At gives a path with the place as its query.
func (p place) At(path string) string {
	query := url.Values{}
	for name, value := range map[string]string{"proposal": p.Proposal, "subject": p.Subject, "q": p.Search, "kept": p.Kept} {
		if value != "" {
			query.Set(name, value)
		}
	}
	for name, at := range map[string]proposals.Position{"after": p.After, "at": p.KeptAt} {
		if at.Seq != 0 {
			query.Set(name, fmt.Sprintf("%d-%d", at.Decided, at.Seq))
		}
	}
	if p.Tab != nil && p.Tab != tabs[0] {
		query.Set("tab", p.Tab.Name)
	}
	return (&url.URL{Path: path, RawQuery: query.Encode()}).String()
}

// URL gives the place's own address.
func (p place) URL() string {
	if p.Proposal != "" {
		return address(p.Proposal)
	}
	return p.At("/review")
}

// InTabs reports whether the place is one of the tabs.
func (p place) InTabs() bool { return p.Proposal == "" && p.Subject == "" }

// Newest gives the first page of the same list.
func (p place) Newest() place { return place{Tab: p.Tab, Subject: p.Subject, Search: p.Search} }

// Unsearched gives the same tab without the search.
func (p place) Unsearched() place { return place{Tab: p.Tab} }

// positionOf gives where an entry belongs in this place's list.
func (p place) positionOf(entry proposals.Entry) proposals.Position {
	if p.Tab.byDecision {
		return proposals.Position{Decided: entry.DecidedAt, Seq: entry.Seq}
	}
	return proposals.Position{Seq: entry.Seq}
}

// address gives the path of a proposal's own page.
func address(id string) string { return "/review/proposals/" + id }
