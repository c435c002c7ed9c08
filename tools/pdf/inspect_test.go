package pdf

import (
	"bytes"
	"fmt"
	"image/color"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/lazaret-sandbox/lazaret/internal/testkit"
	"github.com/lazaret-sandbox/lazaret/internal/testpdf"
	"github.com/lazaret-sandbox/lazaret/sandbox"
	"github.com/rogpeppe/go-internal/txtar"
)

// build makes the file that the lines of a case describe.
func build(t *testing.T, lines string) []byte {
	t.Helper()
	var pdf testpdf.PDF
	var damage []func([]byte) []byte
	for line := range strings.Lines(lines) {
		verb, rest, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		entries, data, _ := strings.Cut(rest, "|")
		digits, _, _ := strings.Cut(rest, " ")
		number, _ := strconv.Atoi(digits)
		switch verb {
		case "catalog":
			pdf.Catalog += rest
		case "tree":
			pdf.Tree = rest
		case "page":
			pdf.Page += rest
		case "link":
			pdf.Page += "/Annots[<</Subtype/Link/Rect[0 0 9 9]" + rest + ">>]"
		case "resources":
			pdf.Resources = rest
		case "content":
			pdf.Content = testpdf.Stream(entries, data)
		case "object":
			pdf.Objects = append(pdf.Objects, rest)
		case "stream":
			pdf.Objects = append(pdf.Objects, testpdf.Stream(entries, data))
		case "pages":
			pdf.ExtraPages = number - 1
		case "cut":
			damage = append(damage, func(file []byte) []byte { return file[:number] })
		case "entry": // Overwrites an entry of the cross-reference table.
			damage = append(damage, func(file []byte) []byte {
				copy(file[bytes.Index(file, []byte("0000000000 65535 f"))+20*number:], rest[len(digits)+1:])
				return file
			})
		case "replace":
			damage = append(damage, func(file []byte) []byte {
				old, replacement, _ := strings.Cut(rest, " => ")
				if !bytes.Contains(file, []byte(old)) {
					t.Fatalf("no %q to replace", old)
				}
				return bytes.Replace(file, []byte(old), []byte(replacement), 1)
			})
		default:
			t.Fatalf("unknown line %q", line)
		}
	}
	file := pdf.Bytes()
	for _, apply := range damage {
		file = apply(file)
	}
	return file
}

func inspect(t *testing.T, inspector *Inspector, file []byte, options Options) Report {
	t.Helper()
	report, err := inspector.Inspect(t.Context(), bytes.NewReader(file), options)
	testkit.Must(t, err)
	return report
}

func summary(report Report) string {
	words := fmt.Sprint(report.Outcome, " ", report.FailureCode, " ", report.ActiveContent)
	return strings.Join(strings.Fields(strings.NewReplacer("[", "", "]", "").Replace(words)), " ")
}

func expect(t *testing.T, report Report, want string) {
	t.Helper()
	if got := summary(report); got != want {
		t.Errorf("got %s (%s), want %s", got, report.Message, want)
	}
	if report.Outcome == Passed && (report.Pages == 0 || report.RenderedPages != report.Pages) {
		t.Errorf("passed with %d of %d pages", report.RenderedPages, report.Pages)
	}
}

func eachCase(t *testing.T, use func(name, want string, file []byte)) {
	t.Helper()
	archives, _ := filepath.Glob("testdata/*.txtar")
	if len(archives) == 0 {
		t.Fatal("no cases")
	}
	for _, path := range archives {
		archive, err := txtar.ParseFile(path)
		testkit.Must(t, err)
		for _, c := range archive.Files {
			want, name, _ := strings.Cut(c.Name, ": ")
			use(name, want, build(t, string(c.Data)))
		}
	}
}

func TestCases(t *testing.T) {
	t.Parallel()
	testkit.EachWall(t, func(t *testing.T, box *sandbox.Sandbox) {
		// The answer must not depend on how the pages are shared out.
		inspector := NewInspector(box, map[sandbox.Wall]int{sandbox.Landlock: 1, sandbox.Namespaces: 3}[box.Wall()])
		eachCase(t, func(name, want string, file []byte) {
			t.Run(name, func(t *testing.T) { expect(t, inspect(t, inspector, file, Options{}), want) })
		})
	})
}

func TestSavedCases(t *testing.T) {
	inspector := NewInspector(testkit.Open(t, ""), 2)
	for name, want := range map[string]string{
		"cairo-link": "passed 1 page", "hybrid-stale-offsets": "passed 1 page", "padded-xref-stream": "passed 1 page", "update-prev-zero": "passed 1 page",
		"attachment-in-unlisted-object-stream": "refused contains an attached file",
		"also-a-zip":                           "refused is also a ZIP archive", "linearized-cut-short": "refused is cut short",
		"zip-reordered": "refused is also a ZIP archive", "stray-parenthesis-in-object-stream": "passed 1 page",
		"glued-header": "refused", "glued-reference": "refused", "late-first": "refused", "linearized-first-page": "refused contains",
	} {
		file, err := os.ReadFile("testdata/" + name + ".pdf")
		testkit.Must(t, err)
		if report := inspect(t, inspector, file, Options{}); !strings.HasPrefix(string(report.Outcome)+" "+report.Message, want) {
			t.Errorf("%s: %s: %s", name, report.Outcome, report.Message)
		}
	}
}

// rewrite has the real qpdf save a file of ours another way.
func rewrite(t *testing.T, file []byte, options ...string) []byte {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file.pdf")
	testkit.Must(t, os.WriteFile(path, file, 0o600))
	rewritten, err := exec.CommandContext(t.Context(), testkit.NeedProgram(t, "qpdf"), append(options, path, "-")...).Output()
	testkit.Must(t, err)
	return rewritten
}

func TestFilesAsOtherProgramsSaveThem(t *testing.T) {
	inspector := NewInspector(testkit.Open(t, ""), 2)
	plain, script := build(t, "pages 2"), build(t, "catalog /OpenAction 6 0 R\nobject <</S/JavaScript/JS(1)>>")
	for _, option := range []string{"--object-streams=generate", "--linearize", "--qdf"} {
		expect(t, inspect(t, inspector, rewrite(t, plain, option), Options{}), "passed")
		expect(t, inspect(t, inspector, rewrite(t, script, option), Options{}), "refused active_content JavaScript")
	}
	expect(t, inspect(t, inspector, bytes.ReplaceAll(plain, []byte("\n"), []byte("\r\n")), Options{}), "passed")

	for _, bits := range []string{"40", "128", "256"} {
		for password, want := range map[string]string{"": "a permissions password", "user": "with a password"} {
			file := rewrite(t, plain, "--allow-weak-crypto", "--encrypt", password, "owner", bits, "--")
			report := inspect(t, inspector, file, Options{})
			if expect(t, report, "refused encrypted"); !report.Encrypted || !strings.Contains(report.Message, want) {
				t.Errorf("%s bits, password %q: %+v", bits, password, report)
			}
		}
	}
}

func TestLimitsAreExactAndCanBeSet(t *testing.T) {
	inspector := NewInspector(testkit.Open(t, ""), 2)
	padded := func(size int) []byte {
		withPadding := func(size int) []byte {
			return testpdf.PDF{Objects: []string{testpdf.Stream("", strings.Repeat("x", size))}}.Bytes()
		}
		return withPadding(size - (len(withPadding(size)) - size))
	}
	if len(padded(8<<20)) != 8<<20 {
		t.Fatal("the padded file has the wrong size")
	}
	expect(t, inspect(t, inspector, padded(8<<20), Options{}), "passed")
	expect(t, inspect(t, inspector, padded(8<<20+1), Options{}), "refused too_large")
	expect(t, inspect(t, inspector, padded(8<<20+1), Options{MaxBytes: 9 << 20}), "passed")
	expect(t, inspect(t, inspector, build(t, "pages 3"), Options{MaxPages: 2}), "refused page_count")
	expect(t, inspect(t, inspector, build(t, "pages 201"), Options{MaxPages: 201}), "passed")
}

func TestDeepAndNoisyFiles(t *testing.T) {
	inspector := NewInspector(testkit.Open(t, ""), 2)
	nested := func(depth int) string {
		return "page /X" + strings.Repeat("[", depth) + "<</S/Launch/F(a)>>" + strings.Repeat("]", depth)
	}
	expect(t, inspect(t, inspector, build(t, nested(450)), Options{}), "refused active_content Launch")
	expect(t, inspect(t, inspector, build(t, "page /Y 6 0 R\nobject <<"+strings.TrimPrefix(nested(600), "page ")+">>"), Options{}), "refused malformed")

	noise := strings.Repeat("object <</Rotate 0/Rotate 0>>\n", 5000)
	expect(t, inspect(t, inspector, build(t, noise), Options{}), "passed")
	expect(t, inspect(t, inspector, build(t, noise+"link /A<</S/Launch>>/A null"), Options{}), "refused active_content Launch")
}

func TestPreviewShowsEachPage(t *testing.T) {
	inspector := NewInspector(testkit.Open(t, ""), 2)
	const redPages = "pages 3\ncontent |1 0 0 rg 0 0 612 792 re f\n"
	for lines, want := range map[string]string{
		redPages: "passed", redPages + "link /A<</S/Launch/F(a)>>": "refused active_content Launch",
	} {
		if report := inspect(t, inspector, build(t, lines), Options{}); report.Preview != nil {
			t.Error("a preview that was not asked for")
		}
		report := inspect(t, inspector, build(t, lines), Options{Preview: true})
		expect(t, report, want)
		side := report.Preview.Bounds().Dx()
		for cell, isPage := range []bool{true, true, true, false} {
			got := report.Preview.At((1+cell%2*2)*side/4, (1+cell/2*2)*side/4)
			if (got == color.RGBA{R: 0xff, A: 0xff}) != isPage {
				t.Errorf("cell %d is %v", cell, got)
			}
		}
	}
}

func TestPicturesAreThoseOfTheFirstPagesOfAFileThatPasses(t *testing.T) {
	inspector := NewInspector(testkit.Open(t, ""), 2)
	const redPages = "pages 3\ncontent |1 0 0 rg 0 0 612 792 re f\n"
	for asked, want := range map[int]int{0: 0, 2: 2, 20: 3} {
		pictures := inspect(t, inspector, build(t, redPages), Options{Pictures: asked}).Pictures
		for _, picture := range pictures {
			if picture.Height != pageSide || len(picture.RGB) != 3*picture.Width*picture.Height || !bytes.HasPrefix(picture.RGB, []byte{0xff, 0, 0}) {
				t.Errorf("a picture is %d by %d, and begins with %.3x", picture.Width, picture.Height, picture.RGB)
			}
		}
		if len(pictures) != want {
			t.Errorf("%d pictures where %d were asked for", len(pictures), asked)
		}
	}
	if report := inspect(t, inspector, build(t, redPages+"link /A<</S/Launch/F(a)>>"), Options{Pictures: 2, Preview: true}); report.Pictures != nil {
		t.Error("pictures of a refused file")
	}
}
