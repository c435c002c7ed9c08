package pdf

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/lazaret-sandbox/lazaret/internal/testkit"
	"github.com/lazaret-sandbox/lazaret/internal/testpdf"
	"github.com/lazaret-sandbox/lazaret/profiles"
	"github.com/lazaret-sandbox/lazaret/sandbox"
)

// eachSchedule gives the one report that a file gets, however many cores there are and whichever tool is late.
func eachSchedule(t *testing.T, file []byte) Report {
	t.Helper()
	box := testkit.Open(t, "")
	// So that its pages are shared out. Repeating the end keeps it a sound file.
	file = slices.Concat(file, bytes.Repeat([]byte("%\n"), tinyFileBytes), file[bytes.LastIndex(file, []byte("startxref")):])
	var first *Report
	for _, cores := range []int{1, 2, 5} {
		for _, late := range append(Profiles(), "") {
			inspector := NewInspector(box, cores)
			for _, tool := range []*tool{inspector.qpdf, inspector.pdfinfo, inspector.pdftoppm} {
				if prepare := tool.program; tool.name == late {
					tool.program = sync.OnceValues(func() (*sandbox.Program, error) { time.Sleep(60 * time.Millisecond); return prepare() })
				}
			}
			report := inspect(t, inspector, file, Options{Crowded: late == ""})
			if report.Durations = (Durations{}); first == nil {
				first = &report
			} else if fmt.Sprint(report) != fmt.Sprint(*first) {
				t.Fatalf("%d cores, %q late: %+v, and before %+v", cores, late, report, *first)
			}
		}
	}
	return *first
}

const script = "/Names<</JavaScript<</Names[(a)<</S/JavaScript/JS(1)>>]>>>>"

func TestTheOutcomeDependsNeitherOnTimingNorOnTheCores(t *testing.T) {
	t.Run("a long file", func(t *testing.T) { expect(t, eachSchedule(t, testpdf.PDF{ExtraPages: 66}.Bytes()), "passed") })

	t.Run("the first of two pages that fail is named", func(t *testing.T) {
		pdf := testpdf.PDF{ExtraPages: 8, Objects: []string{testpdf.Stream("/Filter/FlateDecode", "x^garbage")}}
		pages := strings.Split(string(pdf.Bytes()), "/Contents 4")
		file := pages[0]
		for i, rest := range pages[1:] {
			contents := "/Contents 4"
			if i+1 == 4 || i+1 == 7 {
				contents = "/Contents 6"
			}
			file += contents + rest
		}
		if report := eachSchedule(t, []byte(file)); !strings.HasPrefix(report.Message, "page 4 is blank") {
			t.Errorf("%+v", report)
		}
	})

	t.Run("a file whose pages were guessed wrongly is drawn whole", func(t *testing.T) {
		// The census guesses from the last definition, which no table lists.
		pdf := testpdf.PDF{ExtraPages: 2, Objects: []string{"null endobj 2 0 obj <</Type/Pages/Count 1>>"}}
		if report := eachSchedule(t, pdf.Bytes()); report.Outcome != Passed || report.RenderedPages != 3 {
			t.Errorf("%+v", report)
		}
	})

	// If page 3 were waited for, the outcome would be limit_exceeded.
	t.Run("a file that the census refuses is not drawn", func(t *testing.T) {
		pdf := testpdf.Endless(3)
		pdf.Catalog = script
		expect(t, eachSchedule(t, pdf.Bytes()), "refused active_content JavaScript")
	})

	t.Run("a crash in drawing is never hidden by what qpdf finds", func(t *testing.T) {
		dir := t.TempDir()
		testkit.StandIn(t, dir, "pdftoppm", "segfault")
		t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
		expect(t, eachSchedule(t, testpdf.PDF{Objects: []string{"<</S/Launch/F(a)>>"}, ExtraPages: 3}.Bytes()), "incomplete crashed")
	})
}

func TestTheCPULimitIsForAPageAndNotForAShare(t *testing.T) {
	box := testkit.Open(t, "")
	profile, err := profiles.Parse("hurried", []byte("extends = 'pdftoppm'\n[limits]\ncpu_seconds = { max = 1 }"))
	testkit.Must(t, err)
	program, err := box.Prepare(profile, "pdftoppm")
	testkit.Must(t, err)
	inspector := NewInspector(box, 1)
	inspector.pdftoppm.program = func() (*sandbox.Program, error) { return program, nil }

	slow := testpdf.PDF{Content: testpdf.Stream("", strings.Repeat("0 0 600 700 re f ", 300)), ExtraPages: 31}.Bytes()
	control, err := program.Run(t.Context(), sandbox.Command{Args: []string{"-scale-to", "512", "-"}, Stdin: bytes.NewReader(slow)})
	if err != nil || control.Limit != sandbox.CPULimit {
		t.Fatal("the control failed: one process ", control, err)
	}
	expect(t, inspect(t, inspector, slow, Options{Timeout: 5 * time.Minute}), "passed")
	expect(t, inspect(t, inspector, testpdf.Endless(3).Bytes(), Options{Timeout: 5 * time.Minute}), "incomplete limit_exceeded")
}

func TestManyFilesAtOnceDoNotWaitForEachOther(t *testing.T) {
	inspector := NewInspector(testkit.Open(t, ""), 2)
	var inspections sync.WaitGroup
	for i := range 24 {
		inspections.Go(func() {
			report, err := inspector.Inspect(t.Context(), strings.NewReader(string(twoPages)), Options{Crowded: i%3 == 0})
			if err != nil || report.Outcome != Passed {
				t.Error(report, err)
			}
		})
	}
	inspections.Wait()
}

func TestASmallFileThatExpandsIsStoppedAtALimit(t *testing.T) {
	limits := []string{"qpdf exceeded its memory limit", "expands to more than 4000000 values"}
	file := testpdf.Expanding()
	report := inspect(t, NewInspector(testkit.Open(t, ""), 2), file, Options{})
	if expect(t, report, "incomplete limit_exceeded"); len(file) > 100<<10 || !slices.Contains(limits, report.Message) {
		t.Errorf("%d bytes: %s", len(file), report.Message)
	}
}
