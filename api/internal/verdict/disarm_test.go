package verdict

import (
	"slices"
	"testing"
)

func TestOnlyARefusalThatACopyCanMendTakesOne(t *testing.T) {
	var taken []Code
	for code := range codeMessages {
		if (Policy{Disarm: true}).TakesCopy(Failed, code) {
			taken = append(taken, code)
		}
		if (Policy{}).TakesCopy(Failed, code) || (Policy{Disarm: true}).TakesCopy(Blocked, code) {
			t.Errorf("%s takes a copy without the policy, or when it is blocked", code)
		}
	}
	if slices.Sort(taken); !slices.Equal(taken, []Code{HasActiveContent, Encrypted, Malformed, NotPDF}) {
		t.Error(taken)
	}
}

func TestChangesAreUnderstoodOnlyInTheContractsWords(t *testing.T) {
	for name, test := range map[string]struct {
		changes Changes
		want    bool
	}{
		"known words":      {Changes{Removed: []Removed{"XFA", "Damage"}, ChangedPages: []int{1, 5}}, true},
		"nothing removed":  {Changes{}, false},
		"free text":        {Changes{Removed: []Removed{"XFA", "call this number"}}, false},
		"endless":          {Changes{Removed: slices.Repeat([]Removed{"XFA"}, 14)}, false},
		"page 0":           {Changes{Removed: []Removed{"XFA"}, ChangedPages: []int{0}}, false},
		"beyond the limit": {Changes{Removed: []Removed{"XFA"}, ChangedPages: []int{6}}, false},
	} {
		if test.changes.Understood(5) != test.want {
			t.Error(name)
		}
	}
}
