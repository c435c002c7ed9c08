// Package server is what all of the API's calls share: routing, credentials, the audit
// log and problem documents. Each feature brings its own routes.
package server

import (
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"regexp"
	"strings"

	"github.com/lazaret-sandbox/lazaret/api/internal/apps"
)

// A Step is one part of serving a call. The first step that returns an error ends the call.
type Step func(*Call) error

// A Route is a pattern of [http.ServeMux], and its steps.
type Route struct {
	pattern string
	steps   []Step
}

// On returns the route that runs the steps, in order, for a pattern.
func On(pattern string, steps ...Step) Route { return Route{pattern, steps} }

// A Server knows the apps, and writes the audit log.
type Server struct {
	Apps []apps.App
	Log  *slog.Logger
}

var idSyntax = regexp.MustCompile(`^[0-9a-f]{32}$`)

// IsID reports whether text can be the id of a proposal or a snapshot.
func IsID(text string) bool { return idSyntax.MatchString(text) }

// Handler serves the routes, and answers any other request with a problem.
func (s Server) Handler(routes []Route) http.Handler {
	mux := http.NewServeMux()
	for _, route := range routes {
		mux.Handle(route.pattern, s.audited(route.steps...))
	}
	mux.Handle("/", s.audited(func(c *Call) error {
		var allowed []string
		for _, method := range []string{"POST", "GET", "PUT", "DELETE"} {
			if _, pattern := mux.Handler(&http.Request{Method: method, URL: c.R.URL}); pattern != "/" {
				allowed = append(allowed, method)
			}
		}
		if len(allowed) == 0 {
			return ErrNotFound
		}
		c.W.Header().Set("Allow", strings.Join(allowed, ", "))
		return errMethod
	}))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Content-Security-Policy", "default-src 'none'; frame-ancestors 'none'; sandbox")
		w.Header().Set("Cache-Control", "no-store")
		mux.ServeHTTP(w, r)
	})
}

func (s Server) audited(steps ...Step) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		c, body := &Call{server: s, W: w, R: r, Ctx: r.Context()}, r.Body
		if IsID(r.PathValue("id")) {
			c.Job = r.PathValue("id")
		}
		var err error
		for i := 0; i < len(steps) && err == nil && c.status == 0; i++ {
			err = steps[i](c)
		}
		code := ""
		if err != nil {
			answer := AsProblem(err)
			if code = answer.Code; answer.Status >= 500 && err != answer { //nolint:errorlint // A problem that is wrapped has a cause to log.
				s.Log.Error("a call failed", "call", r.Pattern, "job", c.Job, "error", err)
			}
			if r.ContentLength != 0 && http.NewResponseController(w).EnableFullDuplex() == nil {
				defer discardRest(w, body)
			}
			if c.status == 0 && (c.ShowProblem == nil || c.ShowProblem(answer) != nil) {
				answer.write(c)
			}
		}

		entry := []slog.Attr{slog.Int("status", c.status)}
		for _, field := range [][2]string{
			{"call", r.Pattern},
			{"code", code},
			{"app", c.App},
			{"role", c.Session.Role},
			{"session", fmt.Sprintf("%.16s", c.Session.ID)},
			{"checker", c.Session.CheckerID},
			{"job", c.Job},
			{"sha256", c.SHA256},
			{"decision", c.Decision},
			{"remote", r.RemoteAddr},
		} {
			if field[1] != "" {
				entry = append(entry, slog.String(field[0], field[1]))
			}
		}
		s.Log.LogAttrs(r.Context(), slog.LevelInfo, "audit", entry...)
	}
}

// discardRest sends a refusal at once, and then reads the request to its end, within the client's time.
// Some clients read nothing until they have sent it all, and closing on them would show as a reset.
func discardRest(w http.ResponseWriter, body io.Reader) {
	if http.NewResponseController(w).Flush() == nil {
		_, _ = io.Copy(io.Discard, body) // The client may have gone.
	}
}
