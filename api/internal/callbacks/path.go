package callbacks

import (
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"github.com/lazaret-sandbox/lazaret/api/internal/apps"
	"github.com/lazaret-sandbox/lazaret/api/internal/server"
)

const maxPathBytes = 1024

// A Path is appended to an app's callback URL, and cannot lead away from that URL. An empty Path asks for no callback.
type Path string

// The problems of an app that asks for a callback but is not configured for callbacks.
var (
	ErrNoKey  = server.NewProblem(http.StatusConflict, "callbacks_not_configured", "This app has no callback key.")
	errNoHost = server.NewProblem(http.StatusConflict, "no_callback_host", "This app has no callback URL to which the path could belong.")
)

// PathFor validates a path that an app has sent, and checks that the app has a callback URL.
func PathFor(app apps.App, text string) (Path, error) {
	path, err := ParsePath(text)
	if err != nil {
		return "", server.Invalid(err.Error())
	} else if path != "" && app.CallbackURL == "" {
		return "", errNoHost
	}
	return path, nil
}

// ParsePath validates a callback path. Its error is a sentence for the app's developer.
func ParsePath(text string) (Path, error) {
	path, _, _ := strings.Cut(text, "?")
	// The receiver, or a proxy before it, may decode the path and then resolve it.
	decoded, err := url.PathUnescape(path)
	var rule string
	switch {
	case text == "":
		return "", nil
	case len(text) > maxPathBytes:
		rule = "be at most 1,024 bytes"
	case strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' }):
		rule = "be printable ASCII with no space; percent-encode the rest"
	case err != nil || strings.ContainsFunc(decoded, unicode.IsControl):
		rule = "be properly percent-encoded, with no control character"
	case !strings.HasPrefix(text, "/") || strings.Contains(text, "//") || strings.Contains(decoded, "//"):
		rule = "be a path, with one leading slash and no //"
	case strings.ContainsAny(text, `\#;@`) || strings.ContainsAny(decoded, `\;`):
		rule = "have no backslash, #, ; or @"
	case slices.Contains(strings.Split(decoded, "/"), ".."):
		rule = "have no .. segment"
	default:
		// If the path held one of these characters, package url would re-encode all of it.
		escape := strings.NewReplacer(`"`, "%22", "<", "%3C", ">", "%3E", "^", "%5E", "`", "%60", "{", "%7B", "|", "%7C", "}", "%7D")
		return Path(escape.Replace(path) + text[len(path):]), nil
	}
	return "", errors.New("callback_path must " + rule + ".")
}
