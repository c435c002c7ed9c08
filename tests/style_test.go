package tests

import (
	"io/fs"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/lazaret-sandbox/lazaret/internal/testkit"
)

// A map keyed by bool is an if statement in disguise, and it evaluates both branches.
func TestNoMapIsKeyedByBool(t *testing.T) {
	keyedByBool, checkout, files := regexp.MustCompile(`.*map\[bool\].*`), os.DirFS(".."), 0
	testkit.Must(t, fs.WalkDir(checkout, ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && path != "." && (path == "dist" || strings.HasPrefix(entry.Name(), ".")):
			return fs.SkipDir
		case !strings.HasSuffix(path, ".go"):
			return nil
		}
		files++
		source, err := fs.ReadFile(checkout, path)
		for _, line := range keyedByBool.FindAllString(string(source), -1) {
			t.Errorf("%s: write an if statement instead of: %s", path, strings.TrimSpace(line))
		}
		return err
	}))
	if files == 0 {
		t.Error("no Go file was read")
	}
}
