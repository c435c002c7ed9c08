package tests

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/lazaret-sandbox/lazaret/internal/testkit"
)

// blocks gives the fenced blocks of one language on a page.
func blocks(t *testing.T, page, language string) (found []string) {
	t.Helper()
	text, err := os.ReadFile(page)
	testkit.Must(t, err)
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(string(text), -1) {
		found = append(found, match[1])
	}
	if len(found) == 0 {
		t.Fatalf("%s has no %s block", page, language)
	}
	return found
}

func TestTheReadmeShowsWhatTheSamplesGive(t *testing.T) {
	check := command(t, lazaret, "check", "samples")
	check.Dir = ".."
	if got, want := run(t, check).stdout, blocks(t, "../README.md", "text")[0]; got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

func TestTheThreatModelNamesTestsThatExist(t *testing.T) {
	page, err := os.ReadFile("../docs/threat-model.md")
	testkit.Must(t, err)
	sources := run(t, command(t, "grep", "-rh", "--include=*_test.go", "^func Test", "..")).stdout
	names := regexp.MustCompile(`Test[A-Z]\w+`).FindAllString(string(page), -1)
	for _, name := range names {
		if !strings.Contains(sources, "func "+name+"(") {
			t.Errorf("there is no %s", name)
		}
	}
	if len(names) == 0 {
		t.Error("it names none")
	}
}
