package tests

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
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
	for i, words := range [][]string{{lazaret, "check", "samples"}, {lazaret, "disarm", "--output", t.TempDir(), "samples"}} {
		example := command(t, words...)
		example.Dir = ".."
		if got, want := run(t, example).stdout, blocks(t, "../README.md", "text")[i]; got != want {
			t.Errorf("got\n%swant\n%s", got, want)
		}
	}
}

func TestTheReadmeAndTheDeployingPageAgreeOnWhereItRuns(t *testing.T) {
	table := regexp.MustCompile(`(?s)\| Where \| Wall \|.*?\n\n`).FindString(read(t, "../README.md"))
	if table == "" || !strings.Contains(read(t, "../docs/deploying.md"), table) {
		t.Error("the deploying page lacks the README's table")
	}
}

func TestTheThreatModelNamesTestsThatExist(t *testing.T) {
	page, err := os.ReadFile("../docs/threat-model.md")
	testkit.Must(t, err)
	sources := run(t, command(t, "grep", "-rh", "--include=*_test.go", "^func Test", "..")).stdout
	names := regexp.MustCompile(`Test[A-Z]\w+`).FindAllString(string(page), -1)
	for _, name := range names {
		if !strings.Contains(sources, "func "+name+"(") || !regexp.MustCompile("`make prove TEST=[^`]*"+name+`\b`).MatchString(read(t, guide)) {
			t.Errorf("there is no %s, or the reviewer's guide has no command for it", name)
		}
	}
	if len(names) == 0 {
		t.Error("it names none")
	}
}

const guide = "../docs/reviewing.md"

func TestTheReviewersGuideListsEveryTrustedFileWithItsSize(t *testing.T) {
	listed := map[string]int{}
	for _, row := range regexp.MustCompile(`\]\((\.\./\S+)\) \| (\d+) \|`).FindAllStringSubmatch(read(t, guide), -1) {
		listed[row[1]], _ = strconv.Atoi(row[2])
	}
	for _, folder := range []string{"sandbox", "profiles", "supervisor"} {
		files, _ := filepath.Glob("../" + folder + "/*.*")
		for _, file := range slices.DeleteFunc(files, func(file string) bool { return strings.HasSuffix(file, "_test.go") }) {
			if lines := strings.Count(read(t, file), "\n"); listed[file] != lines {
				t.Errorf("%s has %d lines, and the guide says %d", file, lines, listed[file])
			}
			delete(listed, file)
		}
	}
	if len(listed) > 0 {
		t.Error("it also lists ", listed)
	}
}
