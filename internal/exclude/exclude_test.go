package exclude_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/lazaret-sandbox/lazaret/internal/exclude"
	"github.com/lazaret-sandbox/lazaret/internal/testkit"
)

func TestPatternsExcludeWhatGitIgnores(t *testing.T) {
	git, root := testkit.NeedProgram(t, "git"), t.TempDir()
	files := []string{"!.pdf", ".hidden.pdf", "A.PDF", "[x].pdf", "a.pdf", "b.pdf", "docs/a.pdf", "docs/old/b.pdf", "src/docs/a.pdf", "src/old"}
	for _, file := range files {
		testkit.Must(t, os.MkdirAll(filepath.Dir(root+"/"+file), 0o700))
		testkit.Must(t, os.WriteFile(root+"/"+file, nil, 0o600))
	}
	testkit.Output(t, git, "init", "-q", root)
	for _, patterns := range []string{
		"a.pdf", "/a.pdf", "*.pdf", "?.pdf", "docs", "docs/", "/docs", "old", "old/", "docs/*.pdf", "docs/*", "*/a.pdf", "*/",
		"**", "**/", "**/docs/a.pdf", "docs/**", "docs/**/", "docs/**/b.pdf", "docs/**/a.pdf", "src/old/**", "d**f", "**/**/a.pdf",
		"[ab].pdf", "[!a].pdf", "[^a].pdf", "[a!].pdf", `\[x\].pdf`, `\!.pdf`, "nothing",
		"*.pdf !a.pdf", "!a.pdf *.pdf", "docs !docs/a.pdf", "docs/* !docs/a.pdf", "docs/** !docs/a.pdf", "* !*/ !b.pdf",
	} {
		var list exclude.List
		listing := []string{git, "-C", root, "ls-files", "--others"}
		for text := range strings.FieldsSeq(patterns) {
			pattern, err := exclude.Parse(text)
			testkit.Must(t, err)
			list, listing = append(list, pattern), append(listing, "--exclude="+text)
		}
		kept := slices.DeleteFunc(slices.Clone(files), func(file string) bool { return list.Excludes(file, false) })
		if want := strings.Fields(testkit.Output(t, listing...)); !slices.Equal(kept, want) {
			t.Errorf("%s keeps %q, and git keeps %q", patterns, kept, want)
		}
	}
}

func TestBadPatternsAreRejected(t *testing.T) {
	for _, text := range []string{"", "!", "/", ".", "./", "../a", "a//b", "a/./b", "[a", "x*[a", "[]", `a\`, "[[:digit:]]"} {
		if _, err := exclude.Parse(text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}
