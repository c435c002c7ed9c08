// Package corpus scores lazaret check against PDFs whose right answers are known.
package corpus

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/lazaret-sandbox/lazaret/tools/pdf"
)

const maxManifestBytes = 1 << 20

// An Entry is one file, by its path within the corpus.
type Entry struct {
	Path  string
	Right []pdf.Outcome
	// Pages counts only if the file must pass.
	Pages int
}

var expectations = map[string][]pdf.Outcome{"pass": {pdf.Passed}, "refuse": {pdf.Refused}, "either": {pdf.Passed, pdf.Refused}}

// MustPass reports whether passing is the only right answer.
func (e Entry) MustPass() bool { return slices.Equal(e.Right, expectations["pass"]) }

// Read reads dir/manifest.tsv. After a header line, its first three columns are
// path, expect (pass, refuse or either) and pages.
func Read(dir string) (entries []Entry, err error) {
	file, err := os.Open(filepath.Join(dir, "manifest.tsv"))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxManifestBytes+1))
	if err != nil {
		return nil, err
	} else if len(text) > maxManifestBytes {
		return nil, fmt.Errorf("%s is larger than 1 MiB", file.Name())
	}
	for i, line := range strings.Split(string(text), "\n") {
		if i == 0 || strings.TrimSpace(line) == "" {
			continue
		}
		columns := append(strings.Split(strings.TrimSuffix(line, "\r"), "\t"), "", "")
		entry := Entry{Path: columns[0], Right: expectations[strings.ToLower(strings.TrimSpace(columns[1]))]}
		entry.Pages, err = strconv.Atoi(strings.TrimSpace(columns[2]))
		if entry.Right == nil || (entry.MustPass() && err != nil) {
			return nil, fmt.Errorf("%s:%d: give a path, then pass, refuse or either, and for pass the pages, with tabs between", file.Name(), i+1)
		}
		if info, err := os.Stat(filepath.Join(dir, entry.Path)); err != nil || !info.Mode().IsRegular() || !filepath.IsLocal(entry.Path) {
			return nil, fmt.Errorf("%s:%d: %q is no file in the corpus", file.Name(), i+1, entry.Path)
		}
		entries = append(entries, entry)
	}
	if len(entries) == 0 {
		return nil, fmt.Errorf("%s lists no file after its header line", file.Name())
	}
	return entries, nil
}

// Paths gives the files for a corpus that lies at dir.
func Paths(dir string, entries []Entry) (paths []string) {
	for _, entry := range entries {
		paths = append(paths, filepath.Join(dir, entry.Path))
	}
	return paths
}

// Wrong compares the output of check --json with the entries, and describes each answer that is wrong or missing.
func Wrong(entries []Entry, printed []byte) (wrong []string) {
	reports := json.NewDecoder(bytes.NewReader(printed))
	for _, entry := range entries {
		var report pdf.Report
		if err := reports.Decode(&report); err != nil {
			wrong = append(wrong, entry.Path+": no answer")
		} else if !slices.Contains(entry.Right, report.Outcome) || (entry.MustPass() && report.Pages != entry.Pages) {
			wrong = append(wrong, fmt.Sprintf("%s: %s, %d pages: %s", entry.Path, report.Outcome, report.Pages, report.Message))
		}
	}
	return wrong
}
