package review

import (
	"bytes"
	"embed"
	"fmt"
	"html/template"
	"net/http"
	"path"
	"slices"
	"time"

	"github.com/lazaret-sandbox/lazaret/api/internal/proposals"
	"github.com/lazaret-sandbox/lazaret/api/internal/server"
	"github.com/lazaret-sandbox/lazaret/api/internal/verdict"
)

// policy is the Content-Security-Policy. It allows nothing inline or from elsewhere, in case users' text ever becomes markup.
const policy = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

var (
	//go:embed static templates
	files embed.FS

	mediaTypes = map[string]string{".css": "text/css; charset=utf-8", ".js": "text/javascript; charset=utf-8", ".svg": "image/svg+xml"}

	layout = template.Must(template.New("page.html").Funcs(template.FuncMap{
		"address": address, "size": size, "when": func(t time.Time) string { return t.Format("2 Jan 2006, 15:04 UTC") },
		"maxReason": func() int { return proposals.MaxReasonCharacters }, "maxSearch": func() int { return maxSearchCharacters },
	}).ParseFS(files, "templates/*.html"))
)

// A screen is a kind of page. The templates and the scripts know them by these names.
type screen string

const (
	signInScreen  screen = "sign-in"
	cardsScreen   screen = "cards"
	pagesScreen   screen = "pages"
	problemScreen screen = "problem"
)

// A view is all that a page is made from.
type view struct {
	Screen screen
	Place  place
	Alert  string

	App, FormToken, Revision string
	Paused                   bool
	Tabs                     []tabLink
	Cards                    []card
	// Departed are on the reviewer's screen, and no longer in this list.
	Departed []card
	Older    *place
}

type tabLink struct {
	place
	Count   int
	Current bool
}

func (v view) has(id string) bool {
	return slices.ContainsFunc(v.Cards, func(c card) bool { return c.ID == id })
}

// Title returns the title for the browser's tab.
func (v view) Title() string {
	switch {
	case v.Screen == signInScreen:
		return "Sign in"
	case v.Screen == cardsScreen && v.Place.InTabs():
		return fmt.Sprintf("%s (%d)", v.Place.Tab.Title, v.Tabs[slices.Index(tabs, v.Place.Tab)].Count)
	case v.Screen == cardsScreen && v.Place.Subject != "":
		return "History"
	}
	return "Review"
}

// ReloadSeconds gives how soon a browser without scripts loads the page again, or 0.
// A page with a decision form never reloads, since that would lose a reason that is being typed.
func (v view) ReloadSeconds() int {
	switch {
	case v.Screen != cardsScreen || v.Paused || slices.ContainsFunc(v.Cards, func(c card) bool { return c.Decidable() || c.Alert != "" }):
		return 0
	case slices.ContainsFunc(v.Cards, func(c card) bool { return c.State == verdict.Checking }):
		return 5
	case v.Place.InTabs() && v.Place.Tab == tabs[0]:
		return 30
	}
	return 0
}

func (s site) render(c *server.Call, status int, shown view) error {
	if shown.Screen != signInScreen && c.App != "" {
		shown.App, shown.FormToken, shown.Paused = c.App, formToken(c), s.checkers.Off
	}
	var html bytes.Buffer
	if err := layout.Execute(&html, shown); err != nil {
		return err
	}
	c.W.Header().Set("Content-Security-Policy", policy)
	c.W.Header().Set("Referrer-Policy", "same-origin")
	return c.Write(status, "text/html; charset=utf-8", html.Bytes())
}

func serveStatic(c *server.Call) error {
	name := c.R.PathValue("name")
	content, err := files.ReadFile("static/" + name)
	if err != nil {
		return errNoPage
	}
	return c.Write(http.StatusOK, mediaTypes[path.Ext(name)], content)
}

func size(bytes int) string {
	switch {
	case bytes >= 1<<20:
		return fmt.Sprintf("%.1f MiB", float64(bytes)/(1<<20))
	case bytes >= 1<<10:
		return fmt.Sprintf("%.1f KiB", float64(bytes)/(1<<10))
	}
	return fmt.Sprint(bytes, " bytes")
}
