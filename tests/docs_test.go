package tests

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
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
		if !strings.Contains(sources, "func "+name+"(") {
			t.Errorf("there is no %s", name)
		}
	}
	if len(names) == 0 {
		t.Error("it names none")
	}
}

var (
	fencedBlock  = regexp.MustCompile("(?s)```.*?```")
	markdownLink = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading      = regexp.MustCompile(`(?m)^#+ (.+)$`)
	notInAnchor  = regexp.MustCompile(`[^\pL\pN _-]`)
)

// prose returns a page without its fenced blocks, where a shell comment would look like a heading.
func prose(t *testing.T, page string) string {
	t.Helper()
	return fencedBlock.ReplaceAllString(read(t, page), "")
}

// anchors returns the anchors that GitHub makes from a page's headings.
func anchors(t *testing.T, page string) (found []string) {
	t.Helper()
	for _, match := range heading.FindAllStringSubmatch(prose(t, page), -1) {
		found = append(found, strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return found
}

func TestEveryRelativeLinkInTheManualResolves(t *testing.T) {
	atTheRoot, _ := filepath.Glob("../*.md")
	inDocs, _ := filepath.Glob("../docs/*.md")
	checked := 0
	for _, page := range slices.Concat(atTheRoot, inDocs) {
		for _, link := range markdownLink.FindAllStringSubmatch(prose(t, page), -1) {
			if strings.Contains(link[1], ":") {
				continue
			}
			checked++
			target := page
			path, anchor, _ := strings.Cut(link[1], "#")
			if path != "" {
				target = filepath.Join(filepath.Dir(page), path)
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s links to %s, which does not exist", page, link[1])
			} else if anchor != "" && filepath.Ext(target) == ".md" && !slices.Contains(anchors(t, target), anchor) {
				t.Errorf("%s links to %s, but that page has no such heading", page, link[1])
			}
		}
	}
	if checked == 0 {
		t.Error("the manual has no relative link")
	}
}

// gatesOfAStart decide, besides the walls, whether a checker may ask for work, and whether it goes on after a job.
var gatesOfAStart = []string{
	"cmd/lazaret/main.go", "cmd/lazaret/start.c", "cmd/lazaret/supervise.go", "cmd/lazaret/roles.go", "cmd/lazaret/selftest.go",
	"roles/inspect/inspect.go", "tools/pdf/provenance.go", "tools/pdf/version.go", "tools/sbom/sbom.go", "tools/run.go", "tools/failure.go",
}

func TestTheReviewersGuideNamesExactlyTheTrustedFiles(t *testing.T) {
	var listed, trusted []string
	for _, row := range regexp.MustCompile(`(?m)^\| \[.*?\]\(\.\./(\S+)\) \|`).FindAllStringSubmatch(read(t, "../docs/reviewing.md"), -1) {
		listed = append(listed, row[1])
	}
	for _, folder := range []string{"sandbox", "sandbox/selftest", "profiles", "profiles/grants", "supervisor"} {
		files, _ := fs.Glob(os.DirFS(".."), folder+"/*.*")
		trusted = append(trusted, slices.DeleteFunc(files, func(file string) bool { return strings.HasSuffix(file, "_test.go") })...)
	}
	trusted = append(trusted, gatesOfAStart...)
	for _, file := range slices.Concat(listed, trusted) {
		if read(t, "../"+file); !slices.Contains(listed, file) || !slices.Contains(trusted, file) {
			t.Errorf("%s is in only one of the guide and the trusted files", file)
		}
	}
}
