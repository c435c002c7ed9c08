//go:build deep

package pdf

import (
	"bytes"
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/lazaret-sandbox/lazaret/internal/testkit"
	"golang.org/x/sync/errgroup"
)

// askViewers gives "VIEWER FINDING" for each thing that a viewer finds, by the seed of the file.
func askViewers(t *testing.T, seeds []uint64, file func(seed uint64) []byte) map[uint64][]string {
	t.Helper()
	dir, bin, paths := t.TempDir(), testkit.NeedPath(t, "VIEWERS", "bin"), ""
	for _, seed := range seeds {
		path := filepath.Join(dir, fmt.Sprint(seed))
		testkit.Must(t, os.WriteFile(path, file(seed), 0o600))
		paths += path + "\n"
	}
	var group errgroup.Group
	var printed [2][]byte
	for i, words := range [][2]string{{"python", "native.py"}, {"node", "pdfjs.mjs"}} {
		group.Go(func() (err error) {
			viewer := exec.CommandContext(t.Context(), bin+"/"+words[0], "testdata/viewers/"+words[1])
			var complaints strings.Builder
			viewer.Stdin, viewer.Stderr = strings.NewReader(paths), &complaints
			if printed[i], err = viewer.Output(); err != nil {
				return fmt.Errorf("%s: %w: %s", words[1], err, complaints.String()[max(complaints.Len()-1000, 0):])
			}
			return nil
		})
	}
	testkit.Must(t, group.Wait())
	found := map[uint64][]string{}
	for line := range strings.Lines(string(printed[0]) + string(printed[1])) {
		path, finding, _ := strings.Cut(strings.TrimSpace(line), " ")
		if seed, err := strconv.ParseUint(strings.TrimPrefix(path, dir+"/"), 10, 64); err == nil {
			found[seed] = append(found[seed], finding)
		}
	}
	return found
}

// No file can pass unless the census clears it, so this holds the census alone to the viewers.
func TestDeepNoViewerFindsActiveContentInAFileThatCouldPass(t *testing.T) {
	const controls = 400
	files, err := strconv.ParseUint(cmp.Or(os.Getenv("HIDDEN_FILES"), "1500"), 10, 32)
	testkit.Must(t, err)
	var cleared, refused []uint64
	for seed := range files {
		if clearedByTheCensus(hide(seed)) {
			cleared = append(cleared, seed)
		} else {
			refused = append(refused, seed)
		}
	}
	refused = refused[:min(len(refused), controls)]
	found, kinds, seen := askViewers(t, slices.Concat(cleared, refused), hide), map[string]int{}, 0
	for _, seed := range cleared {
		if found[seed] != nil {
			t.Errorf("seed %d: %q in\n%q", seed, found[seed], hide(seed))
		}
	}
	for _, seed := range refused {
		for _, finding := range found[seed] {
			kinds[finding]++
		}
		seen += min(len(found[seed]), 1)
	}
	t.Logf("%d of %d files were cleared; a viewer found something in %d of %d others: %v", len(cleared), files, seen, len(refused), kinds)
	if len(kinds) != 4*3 || len(cleared) < int(files)/20 {
		t.Error("the control failed: each viewer must find each kind of content, and some files must be cleared")
	}
}

// activeFiles are the first of the files that hide content, each case, and the corpus.
func activeFiles(t *testing.T) (files [][]byte) {
	t.Helper()
	hidden, err := strconv.ParseUint(cmp.Or(os.Getenv("DISARMED_FILES"), "150"), 10, 32)
	testkit.Must(t, err)
	for seed := range hidden {
		files = append(files, hide(seed))
	}
	eachCase(t, func(_, _ string, file []byte) { files = append(files, file) })
	testkit.Must(t, filepath.WalkDir(testkit.NeedPath(t, "CORPUS"), func(path string, _ fs.DirEntry, err error) error {
		if err == nil && strings.HasSuffix(path, ".pdf") {
			var file []byte
			file, err = os.ReadFile(path)
			files = append(files, file)
		}
		return err
	}))
	return slices.DeleteFunc(files, func(file []byte) bool {
		surveyed := takeSurvey(t.Context(), file, nil, nil)
		return surveyed.active == 0 && !surveyed.unclear && !surveyed.encrypted
	})
}

func TestDeepNoViewerFindsActiveContentInADisarmedCopy(t *testing.T) {
	inspector, files := NewInspector(testkit.Open(t, ""), 2), activeFiles(t)
	results := make([]Disarming, len(files))
	var group errgroup.Group
	group.SetLimit(2)
	for i, file := range files {
		group.Go(func() (err error) {
			results[i], err = inspector.Disarm(t.Context(), bytes.NewReader(file), Options{Crowded: true})
			return err
		})
	}
	testkit.Must(t, group.Wait())
	var disarmed []uint64
	for i, result := range results {
		if result.Outcome == Disarmed {
			disarmed = append(disarmed, uint64(i))
		} else if result.Outcome != Refused {
			t.Errorf("file %d: %s: %s", i, result.Outcome, result.Message)
		}
	}
	for i, found := range askViewers(t, disarmed, func(i uint64) []byte { return results[i].Copy }) {
		t.Errorf("%q in the copy of\n%.2000q", found, files[i])
	}
	control := askViewers(t, disarmed[:min(len(disarmed), 40)], func(i uint64) []byte { return files[i] })
	t.Logf("%d of %d files were disarmed; a viewer found something in %d of the first 40 originals", len(disarmed), len(files), len(control))
	if len(disarmed) < len(files)/2 || len(control) < 10 {
		t.Error("the control failed: most files must be disarmed, and the viewers must find things in the originals")
	}
}
