// Package exclude matches paths against patterns in the syntax of gitignore.
package exclude

import (
	"errors"
	"path"
	"slices"
	"strings"
)

// A Pattern is one line of a .gitignore file.
type Pattern struct {
	segments                 []string
	negated, onlyDirectories bool
}

const anyDepth = "**"

// Parse rejects a pattern that git would silently never match, and the one piece of git's syntax that is not supported.
func Parse(text string) (Pattern, error) {
	var p Pattern
	text, p.negated = strings.CutPrefix(text, "!")
	text, p.onlyDirectories = strings.CutSuffix(text, "/")
	if !strings.Contains(text, "/") {
		p.segments = []string{anyDepth}
	}
	// A shell completes names with "./", which means the same as git's leading slash.
	text = strings.TrimPrefix(strings.TrimPrefix(text, "./"), "/")
	for segment := range strings.SplitSeq(text, "/") {
		if segment == "" || segment == "." || segment == ".." {
			return p, errors.New(`a pattern and its parts cannot be empty, "." or ".."`)
		}
		segment, err := translate(segment)
		if err != nil {
			return p, err
		}
		p.segments = append(p.segments, segment)
	}
	if p.segments[len(p.segments)-1] == anyDepth { // "a/**" matches what is in a, and not a itself.
		p.segments = append(p.segments, "*")
	}
	return p, nil
}

// translate turns git's [!a] into Go's [^a].
func translate(segment string) (string, error) {
	text, inClass := []byte(segment), false
	for i := 0; i < len(text); i++ {
		switch {
		case text[i] == '\\':
			i++
		case inClass && strings.HasPrefix(segment[i:], "[:"):
			return "", errors.New("named classes such as [:digit:] are not supported: write a range such as [0-9]")
		case !inClass && strings.HasPrefix(segment[i:], "[!"):
			text[i+1], inClass = '^', true
		case text[i] == '[' || text[i] == ']':
			inClass = text[i] == '['
		}
	}
	if _, err := path.Match(string(text), ""); err != nil {
		return "", errors.New(`a [ ] class is malformed, or a \ has nothing to escape`)
	}
	return string(text), nil
}

// A List is read in order, and the last pattern that matches decides.
type List []Pattern

// Excludes takes a clean, relative path. As in git, nothing can be brought back from beneath an excluded directory.
func (l List) Excludes(relative string, isDirectory bool) bool {
	if len(l) == 0 || relative == "." {
		return false
	}
	names, excluded := strings.Split(relative, "/"), make([]bool, strings.Count(relative, "/")+1)
	for _, p := range l {
		for i, matched := range p.prefixes(names) {
			if matched && (!p.onlyDirectories || isDirectory || i < len(names)-1) {
				excluded[i] = !p.negated
			}
		}
	}
	return slices.Contains(excluded, true)
}

// prefixes reports, for each i, whether the pattern matches names[:i+1]. It does not backtrack, so many ** cost little.
func (p Pattern) prefixes(names []string) []bool {
	reached := make([]bool, len(names)+1)
	reached[0] = true
	for _, segment := range p.segments {
		next := make([]bool, len(reached))
		for i := range next {
			if segment == anyDepth {
				next[i] = reached[i] || (i > 0 && next[i-1])
			} else if i > 0 && reached[i-1] {
				next[i], _ = path.Match(segment, names[i-1]) // Parse has checked the syntax.
			}
		}
		reached = next
	}
	return reached[1:]
}
