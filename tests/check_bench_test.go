package tests

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/lazaret-sandbox/lazaret/internal/corpus"
	"github.com/lazaret-sandbox/lazaret/internal/testkit"
	"github.com/lazaret-sandbox/lazaret/internal/testpdf"
)

// A cost is what some commands took, their children included.
type cost struct{ wall, cpu time.Duration }

func (c *cost) add(other cost) { c.wall, c.cpu = c.wall+other.wall, c.cpu+other.cpu }

func median(costs []cost) cost {
	var walls, cpus []time.Duration
	for _, c := range costs {
		walls, cpus = append(walls, c.wall), append(cpus, c.cpu)
	}
	slices.Sort(walls)
	slices.Sort(cpus)
	return cost{walls[len(costs)/2], cpus[len(costs)/2]}
}

// measure sends the output to /dev/null, which is the cheapest that the tools can be.
func measure(b *testing.B, words ...string) cost {
	b.Helper()
	process, started := exec.CommandContext(b.Context(), words[0], words[1:]...), time.Now()
	err := process.Run()
	wall := time.Since(started)
	if state := process.ProcessState; state == nil || !state.Exited() || (err != nil && slices.Contains(words, lazaret)) {
		b.Fatal(words, err)
	}
	return cost{wall, process.ProcessState.UserTime() + process.ProcessState.SystemTime()}
}

// The baseline is the three tools in sequence, unconfined, under the same resource limits.
const limited = "prlimit --as=536870912 --cpu=15 --fsize=10485760 --nofile=64 --core=0 "

var baselineCommands = []string{
	limited + "qpdf --json=2 --json-key=qpdf --json-key=pages --json-key=encrypt", limited + "pdfinfo", limited + "pdftoppm -scale-to 512",
}

func unconfined(b *testing.B, file string) (sum cost) {
	b.Helper()
	for _, command := range baselineCommands {
		sum.add(measure(b, append(strings.Fields(command), file)...))
	}
	return sum
}

// passing gives the corpus's files that must pass, and have that many pages.
func passing(b *testing.B, least, most int) []string {
	b.Helper()
	dir := testkit.NeedPath(b, "CORPUS")
	entries, err := corpus.Read(dir)
	testkit.Must(b, err)
	return corpus.Paths(dir, slices.DeleteFunc(entries, func(e corpus.Entry) bool { return !e.MustPass() || e.Pages < least || e.Pages > most }))
}

func report(b *testing.B, files int, baseline, ours cost) {
	b.Helper()
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(files), "files")
	b.ReportMetric(baseline.wall.Seconds(), "baseline-s")
	b.ReportMetric(ours.wall.Seconds(), "lazaret-s")
	b.ReportMetric(float64(ours.wall)/float64(baseline.wall), "wall/baseline")
	b.ReportMetric(float64(ours.cpu)/float64(baseline.cpu), "cpu/baseline")
}

// The two take turns, file by file, so that a change in the machine's speed hits both.
// The totals are of each file's median.
func BenchmarkCheckEach(b *testing.B) {
	for _, pages := range []struct {
		name        string
		least, most int
	}{{"1 page", 1, 1}, {"2 to 7 pages", 2, 7}, {"8 pages or more", 8, 200}} {
		b.Run(pages.name, func(b *testing.B) {
			files := passing(b, pages.least, pages.most)
			theirs, own := map[string][]cost{}, map[string][]cost{}
			for b.Loop() {
				for _, file := range files {
					theirs[file], own[file] = append(theirs[file], unconfined(b, file)), append(own[file], measure(b, lazaret, "check", file))
				}
			}
			var baseline, ours cost
			for _, file := range files {
				baseline.add(median(theirs[file]))
				ours.add(median(own[file]))
				if testing.Verbose() {
					fmt.Printf("%8.1f ms, and %8.1f ms with lazaret: %s\n", median(theirs[file]).wall.Seconds()*1e3, median(own[file]).wall.Seconds()*1e3, file)
				}
			}
			report(b, len(files), baseline, ours)
		})
	}
}

func BenchmarkCheckAll(b *testing.B) {
	var baseline, ours []cost
	files := passing(b, 1, 200)
	for b.Loop() {
		var sum cost
		for _, file := range files {
			sum.add(unconfined(b, file))
		}
		baseline, ours = append(baseline, sum), append(ours, measure(b, append([]string{lazaret, "check"}, files...)...))
	}
	report(b, len(files), median(baseline), median(ours))
}

// BenchmarkCheckReleased has the two releases take turns at the whole corpus.
func BenchmarkCheckReleased(b *testing.B) {
	var released, ours []cost
	check := append([]string{"check"}, passing(b, 1, 200)...)
	for b.Loop() {
		released = append(released, measure(b, append([]string{testkit.NeedPath(b, "RELEASED", "lazaret")}, check...)...))
		ours = append(ours, measure(b, append([]string{lazaret}, check...)...))
	}
	report(b, len(check)-1, median(released), median(ours))
}

// The two take turns in the current gVisor, with its default flags, in a restricted container.
// Each figure includes the container's start, which is reported too.
func BenchmarkGVisorCheck(b *testing.B) {
	var files []string
	for i, file := range passing(b, 1, 200) { // Copies, which the container's user can read.
		files = append(files, fmt.Sprintf("%s/%d.pdf", filepath.Dir(lazaret), i))
		testkit.Must(b, os.WriteFile(files[i], []byte(read(b, file)), 0o644))
	}
	check := append([]string{lazaret, "check"}, files...)
	loop := append([]string{"sh", "-c", "for file; do " + strings.Join(baselineCommands, ` "$file"; `) + ` "$file"; done >/dev/null 2>&1`, "sh"}, files...)
	took := map[string][]cost{}
	for b.Loop() {
		took["host"] = append(took["host"], measure(b, check...))
		for name, words := range map[string][]string{"lazaret": check, "landlock": check, "baseline": loop, "selftest": {lazaret, "selftest"}, "start": {"true"}} {
			runtime, started := gVisor(b, "RUNSC"), time.Now()
			if name == "landlock" { // This shows what the broker adds.
				runtime.Flags = []string{"--landlock=enabled"}
			}
			if got := runInPod(b, runtime, words...); got.code != 0 {
				b.Fatalf("%s: %+v", name, got)
			}
			took[name] = append(took[name], cost{wall: time.Since(started)})
		}
	}
	b.ReportMetric(0, "ns/op")
	for name, costs := range took {
		b.ReportMetric(median(costs).wall.Seconds(), name+"-s")
	}
	b.ReportMetric(float64(median(took["lazaret"]).wall)/float64(median(took["baseline"]).wall), "wall/baseline")
}

// BenchmarkGVisorReady times a checker from the start of its container until the API says that checking is available.
func BenchmarkGVisorReady(b *testing.B) {
	var took []time.Duration
	for b.Loop() {
		s := serve(b, newStack(b))
		started := time.Now()
		pod := startInPod(b, gVisor(b, "RUNSC"), s.SupervisorEnv("checker", s.api), lazaret, "supervise")
		awaitReason(b, s.api, "")
		took = append(took, time.Since(started))
		pod.Kill()
		s.Stop()
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(medianMilliseconds(took)/1000, "ready-s")
}

func writePDF(b *testing.B, content []byte) string {
	b.Helper()
	path := b.TempDir() + "/file.pdf"
	testkit.Must(b, os.WriteFile(path, content, 0o600))
	return path
}

func BenchmarkCheckGrowth(b *testing.B) {
	page := testpdf.Stream("", "BT /F1 10 Tf 12 TL 40 760 Td "+strings.Repeat("(The quick brown fox jumps over the lazy dog, and does so again to fill the line.) ' ", 60)+"ET")
	lengths := []int{20, 50, 100, 200}
	files, took := map[int]string{}, map[int][]cost{}
	for _, pages := range lengths {
		files[pages] = writePDF(b, testpdf.PDF{Content: page, ExtraPages: pages - 1}.Bytes())
	}
	for b.Loop() {
		for _, pages := range lengths {
			took[pages] = append(took[pages], measure(b, lazaret, "check", files[pages]))
		}
	}
	b.ReportMetric(0, "ns/op")
	for _, pages := range lengths[1:] {
		b.ReportMetric(float64(median(took[pages]).wall)/float64(median(took[20]).wall), fmt.Sprint(pages, "/20-pages"))
	}
}

// ownPeak gives lazaret's peak resident memory in MiB, the tools aside. The second input keeps it alive to be asked.
func ownPeak(b *testing.B, file string) (mib float64, verdict string) {
	b.Helper()
	check := exec.CommandContext(b.Context(), lazaret, "check", file, "-")
	stdin, stdinErr := check.StdinPipe()
	stdout, stdoutErr := check.StdoutPipe()
	testkit.Must(b, errors.Join(stdinErr, stdoutErr, check.Start()))
	defer func() { _, _ = stdin.Close(), check.Wait() }()
	verdict, err := bufio.NewReader(stdout).ReadString('\n')
	testkit.Must(b, err)
	_, peak, _ := strings.Cut(read(b, fmt.Sprintf("/proc/%d/status", check.Process.Pid)), "VmHWM:")
	kib, err := strconv.Atoi(strings.Fields(peak)[0])
	testkit.Must(b, err)
	return float64(kib) / 1024, verdict
}

func BenchmarkCheckMemory(b *testing.B) {
	var largest float64
	var where string
	for b.Loop() {
		for _, file := range passing(b, 1, 200) {
			if peak, _ := ownPeak(b, file); peak > largest {
				largest, where = peak, file
			}
		}
	}
	small, _ := ownPeak(b, "../samples/report.pdf")
	expanding, verdict := ownPeak(b, writePDF(b, testpdf.Expanding()))
	b.Log("the largest is for ", where, "; ", verdict)
	b.ReportMetric(expanding, "expanding-MiB")
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(small, "sample-MiB")
	b.ReportMetric(largest, "largest-MiB")
}
