package tests

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lazaret-sandbox/lazaret/internal/corpus"
	"github.com/lazaret-sandbox/lazaret/internal/testkit"
	"github.com/lazaret-sandbox/lazaret/tools/pdf"
)

// elapsed is for a command that may refuse files.
func elapsed(b *testing.B, words ...string) cost {
	b.Helper()
	process, started := exec.CommandContext(b.Context(), lazaret, words...), time.Now()
	if _ = process.Run(); process.ProcessState.ExitCode() > 1 {
		b.Fatal(words[0], ": ", process.ProcessState)
	}
	return cost{time.Since(started), process.ProcessState.UserTime() + process.ProcessState.SystemTime()}
}

func totalSize(b *testing.B, files []string) (size float64) {
	b.Helper()
	for _, file := range files {
		size += float64(len(read(b, file)))
	}
	return size
}

// BenchmarkDisarm compares with check of the same files, which draws no page of a file that it refuses, and so
// also with check of the copies. The long files are the corpus's, with a permissions password.
func BenchmarkDisarm(b *testing.B) {
	dir, own := testkit.NeedPath(b, "CORPUS"), b.TempDir()
	entries, err := corpus.Read(dir)
	testkit.Must(b, err)
	var all, mendable, long []string
	for i, path := range corpus.Paths(dir, entries) { // Two of them have one name.
		all = append(all, fmt.Sprintf("%s/%d.pdf", own, i))
		testkit.Must(b, os.Symlink(path, all[i]))
		if entries[i].MustPass() && entries[i].Pages >= 8 {
			long = append(long, fmt.Sprintf("%s/long-%d.pdf", own, i))
			run(b, command(b, "qpdf", "--encrypt", "", "owner", "256", "--", path, long[len(long)-1]))
		}
	}
	lines := json.NewDecoder(strings.NewReader(run(b, command(b, append([]string{lazaret, "disarm", "--json", "--output", b.TempDir()}, all...)...)).stdout))
	for _, file := range all {
		var report pdf.Report
		if testkit.Must(b, lines.Decode(&report)); report.Outcome == pdf.Disarmed {
			mendable = append(mendable, file)
		}
	}
	for _, set := range []struct {
		name  string
		files []string
	}{{"the corpus", all}, {"those that get a copy", mendable}, {"long files", long}} {
		b.Run(set.name, func(b *testing.B) {
			var checks, disarms, ofCopies []cost
			var copies, originals []string
			for b.Loop() {
				output := b.TempDir()
				checks = append(checks, elapsed(b, append([]string{"check"}, set.files...)...))
				disarms = append(disarms, elapsed(b, append([]string{"disarm", "--output", output}, set.files...)...))
				ofCopies = append(ofCopies, elapsed(b, "check", output))
				copies, _ = filepath.Glob(output + "/*")
				originals = slices.DeleteFunc(slices.Clone(set.files), func(file string) bool {
					return !slices.Contains(copies, filepath.Join(output, filepath.Base(file)))
				})
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(len(copies)), "copies")
			b.ReportMetric(median(disarms).wall.Seconds(), "disarm-s")
			b.ReportMetric(float64(median(disarms).wall)/float64(median(checks).wall), "disarm/check")
			b.ReportMetric(float64(median(disarms).wall)/float64(median(ofCopies).wall), "disarm/check-of-copies")
			b.ReportMetric(totalSize(b, copies)/totalSize(b, originals), "size/original")
		})
	}
}
