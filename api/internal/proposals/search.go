package proposals

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

var (
	// A shorter run of hex digits, such as a year, would find digests by chance.
	digestStart = regexp.MustCompile(`^[0-9a-f]{6,64}$`)
	likeEscaper = strings.NewReplacer("!", "!!", "%", "!%", "_", "!_")
)

// matching returns an SQL condition that ignores case. It matches text anywhere in a subject or a proposer, or at the
// start of an id or a digest.
func matching(text string, args *parameters) string {
	text = strings.Map(fold, text)
	// SQLite lowers only ASCII, and PostgreSQL whatever its locale says. So the text's other letters are replaced one by one.
	column := "%s"
	for _, letter := range slices.Compact(slices.Sorted(slices.Values([]rune(text)))) {
		for _, other := range otherCases(letter) {
			column = "replace(" + column + ", " + args.add(string(other)) + ", " + args.add(string(letter)) + ")"
		}
	}
	contains := "lower(" + column + ") LIKE lower(" + args.add("%"+likeEscaper.Replace(text)+"%") + ") ESCAPE '!'"
	conditions := []string{fmt.Sprintf(contains, "subject"), fmt.Sprintf(contains, "proposer")}
	if digestStart.MatchString(text) {
		start := args.add(text + "%")
		conditions = append(conditions, "id LIKE "+start, "sha256 LIKE "+start, "original LIKE "+args.add(`{"sha256":"`+text+"%"))
	}
	return "(" + strings.Join(conditions, " OR ") + ")"
}

func fold(letter rune) rune { return unicode.ToLower(unicode.ToUpper(letter)) }

// otherCases gives the letters outside ASCII that fold to this one.
func otherCases(letter rune) (others []rune) {
	if letter == 'i' { // Unicode's simple folding leaves the Turkish pair out.
		return []rune("İı")
	}
	for other := unicode.SimpleFold(letter); other != letter; other = unicode.SimpleFold(other) {
		if other > unicode.MaxASCII {
			others = append(others, other)
		}
	}
	return others
}
