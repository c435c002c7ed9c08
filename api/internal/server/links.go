package server

import (
	"net/url"
	"strings"
	"unicode"
	"unicode/utf8"
)

const maxLinkCharacters = 2048

// linkFault checks only the syntax: where a link leads is for the fetcher to find out.
func linkFault(text string) string {
	link, err := url.Parse(text)
	switch {
	case utf8.RuneCountInString(text) > maxLinkCharacters:
		return "must be at most 2,048 characters"
	case err != nil || !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl):
		return "is no valid URL"
	case (link.Scheme != "http" && link.Scheme != "https") || link.Hostname() == "":
		return "must begin with http:// or https://, and a host"
	case link.User != nil:
		return "must have no user name or password"
	case strings.Contains(text, "#"):
		return "must have no fragment: leave out the # and what follows it"
	case link.Port() != "" && link.Port() != map[string]string{"http": "80", "https": "443"}[link.Scheme]:
		return "must use its scheme's default port"
	}
	return ""
}

// link gives the URL in the request's body.
func (c *call) link() ([]byte, error) {
	var request struct {
		URL string `json:"url"`
	}
	if _, err := readJSON(c, &request); err != nil {
		return nil, err
	}
	text := strings.TrimSpace(request.URL)
	if fault := linkFault(text); fault != "" {
		return nil, invalid("url " + fault + ".")
	}
	return []byte(text), nil
}
