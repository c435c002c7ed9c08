package pdf

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/lazaret-sandbox/lazaret/internal/testkit"
	"github.com/lazaret-sandbox/lazaret/internal/testpdf"
	"github.com/lazaret-sandbox/lazaret/sandbox"
)

func disarm(t *testing.T, inspector *Inspector, file []byte, options Options) Disarming {
	t.Helper()
	result, err := inspector.Disarm(t.Context(), bytes.NewReader(file), options)
	testkit.Must(t, err)
	if hasCopy := result.Outcome == Passed || result.Outcome == Disarmed; hasCopy != (result.Copy != nil) ||
		(hasCopy && result.CopySHA256 != fmt.Sprintf("%x", sha256.Sum256(result.Copy))) {
		t.Errorf("%s, with a copy of %d bytes and the digest %q", result.Outcome, len(result.Copy), result.CopySHA256)
	}
	return result
}

// printed gives what a Poppler tool, unconfined, prints of a file of ours.
func printed(t *testing.T, file []byte, words ...string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file.pdf")
	testkit.Must(t, os.WriteFile(path, file, 0o600))
	words = slices.Clone(words)
	words[slices.Index(words, "FILE")] = path
	output, err := exec.CommandContext(t.Context(), testkit.NeedProgram(t, words[0]), words[1:]...).Output()
	testkit.Must(t, err)
	return string(output)
}

func TestEachCaseWithActiveContentIsDisarmedOrSaysWhy(t *testing.T) {
	t.Parallel()
	inspector, refused := NewInspector(testkit.Open(t, ""), 2), map[string]string{}
	eachCase(t, func(name, want string, file []byte) {
		if !strings.HasPrefix(want, "refused active_content") {
			return
		}
		result := disarm(t, inspector, file, Options{})
		if result.Outcome != Disarmed {
			refused[name] = string(result.Outcome) + " " + string(result.Reason)
		} else if surveyed := takeSurvey(t.Context(), result.Copy, nil, nil); surveyed.active != 0 || len(result.Removed) == 0 {
			t.Errorf("%s: %v is left, and %v was removed", name, surveyed.active.list(), result.Removed)
		}
	})
	for name, why := range refused {
		if why != "refused xfa_only" {
			t.Errorf("%s: %s", name, why)
		}
	}
}

const harmlessParts = `content |BT/F1 20 Tf 72 700 Td(Kept words)Tj ET
catalog /Outlines<</First 7 0 R/Last 7 0 R/Count 1>>/StructTreeRoot<</K<</S/P/Alt(kept tag)>>>>/OpenAction<</S/GoTo/D[3 0 R/Fit]/Next[8 0 R]>>
catalog /AcroForm<</Fields[6 0 R]/XFA 9 0 R>>/Names<</JavaScript<</Names[(a)8 0 R]>>/Dests<</Names[<feff006b00650070> [3 0 R/Fit]]>>>>
page /Annots[6 0 R<</Subtype/Link/Rect[0 0 9 9]/A 10 0 R/AA<</E 10 0 R>>>><</Subtype/Link/Rect[0 0 9 9]/A<</S/URI/URI(javascript:secret)>>>>]
object <</Subtype/Widget/FT/Tx/T(kept field)/V(kept value)/Rect[72 600 300 620]/AA<</F 8 0 R>>/A#20name#ff[4. +1.5]>>
object <</Title(kept outline)/A<</S/Launch/F(secret.exe)>>>>
object <</S/JavaScript/JS(secret)>>
stream |<xdp>secret</xdp>
object <</S/URI/URI(https://example.org/kept)>>
object (a secret that nothing refers to)
`

func TestACopyKeepsAllThatIsHarmless(t *testing.T) {
	file := append([]byte("\xef\xbb\xbf"), append(build(t, harmlessParts), "a trailing secret"...)...)
	testkit.EachWall(t, func(t *testing.T, box *sandbox.Sandbox) {
		inspector := NewInspector(box, 2)
		result := disarm(t, inspector, file, Options{})
		if got := fmt.Sprint(result.Outcome, result.Removed, result.ChangedPages, result.SignatureVoided); got != "disarmed[JavaScript Launch XFA AutoOpen UnsafeLink LeadingBytes TrailingBytes] [] false" {
			t.Fatalf("%s: %s", got, result.Message)
		}
		expect(t, inspect(t, inspector, result.Copy, Options{}), "passed")
		plain := string(rewrite(t, result.Copy, "--stream-data=uncompress"))
		for _, kept := range []string{"Kept words", "kept tag", "kept field", "kept value", "kept outline", "example.org/kept", "/GoTo", "/A#20name#ff", "<feff006b00650070>"} {
			if !strings.Contains(plain, kept) {
				t.Errorf("the copy lacks %q", kept)
			}
		}
		if strings.Contains(plain, "secret") {
			t.Errorf("the copy has more:\n%s", plain)
		}
		if again := disarm(t, inspector, file, Options{}); again.CopySHA256 != result.CopySHA256 {
			t.Error("a second copy is another one")
		}
		if again := disarm(t, inspector, result.Copy, Options{}); again.Outcome != Passed || !bytes.Equal(again.Copy, result.Copy) {
			t.Errorf("a file that passes was not copied unchanged: %s", again.Message)
		}
	})
}

func TestWhatDisarmingSaysOfEachKindOfFile(t *testing.T) {
	t.Parallel()
	const script, attached = "link /A<</S/JavaScript/JS(1)>>\n", "stream |attached\n"
	const icon = "/Annots[7 0 R<</Subtype/Popup/Rect[0 0 9 9]/Parent 7 0 R>>]\n" + attached + "object <</Subtype/FileAttachment/Rect[300 500 324 524]/FS<</F(a)/EF<</F 6 0 R>>>>>>\n"
	const picture = "/Rect[300 300 500 500]/AP<</N 6 0 R>>>>]\nstream /Subtype/Form/BBox[0 0 9 9]|1 0 0 rg 0 0 9 9 re f\n"
	inspector := NewInspector(testkit.Open(t, ""), 2)
	encrypted := func(password string) []byte {
		return rewrite(t, build(t, script), "--object-streams=generate", "--encrypt", password, "owner", "256", "--")
	}
	zip, err := os.ReadFile("testdata/also-a-zip.pdf")
	testkit.Must(t, err)
	for _, c := range []struct {
		file []byte
		want string
	}{
		{build(t, "page "+icon), "disarmed  1 page; removed an attached file; page 1 differs only where"},
		{build(t, "page /Rotate 90/MediaBox[100 50 712 842]"+icon), "disarmed  1 page; removed an attached file; page 1 differs only where"},
		{build(t, "page /Rotate -90"+icon), "disarmed  1 page; removed an attached file; page 1 differs only where"},
		{build(t, "page /Annots[<</Subtype/3D/3DD 4 0 R"+picture), "disarmed  1 page; removed video, sound or 3D content$"},
		{build(t, "page /Annots[<</Subtype/RichMedia/RichMediaContent<</A 1>>"+picture), "disarmed  1 page; removed video, sound or 3D content$"},
		{build(t, script+"catalog /AcroForm<</Fields[<</FT/Sig/V<</ByteRange[0 1 2 3]/Contents<00>>>>>]>>"), "disarmed  1 page; removed JavaScript; its signature no longer holds"},
		{build(t, script+"catalog /Perms<</UR3<</ByteRange[0 1 2 3]/Contents<00>>>>>"), "disarmed  1 page; removed JavaScript$"},
		{encrypted(""), "disarmed  1 page; removed JavaScript and a permissions password$"},
		{zip, "disarmed  1 page; removed a ZIP archive$"},
		{encrypted("user"), "refused password saved with a password"},
		{build(t, attached+"catalog /AcroForm<</Fields[]/XFA 6 0 R>>"), "refused xfa_only is a form whose content exists only as XFA"},
		{build(t, attached+"catalog /NeedsRendering true/AcroForm<</Fields[<</T(a)>>]/XFA 6 0 R>>"), "refused xfa_only "},
		{build(t, attached+"object true\ncatalog /NeedsRendering 7 0 R/AcroForm<</Fields[<</T(a)>>]/XFA 6 0 R>>"), "refused xfa_only "},
		{build(t, script+"catalog /Perms<</DocMDP<</ByteRange[0 1 2 3]/Contents<00>>>>>"), "disarmed  1 page; removed JavaScript; its signature no longer holds"},
		{build(t, attached+"catalog /AF[<</F(factur-x.xml)/EF<</F 6 0 R>>>>]"), "disarmed  1 page; removed an attached file; an attachment was named like an e-invoice's XML"},
		{build(t, attached+"catalog /NeedsRendering false/AcroForm<</Fields[<</T(a)>>]/XFA 6 0 R>>"), "disarmed  1 page; removed an XFA form$"},
		{build(t, attached+"catalog /Collection<<>>/AF[<</F(a)/EF<</F 6 0 R>>>>]"), "refused portfolio "},
		{build(t, script+"pages 201"), "refused too_many_pages "},
		{build(t, script+"pages 3\nreplace /Count 3 => /Count 2"), "refused wrong_page_count "},
		{build(t, "catalog /OpenAction<</S/JavaScript/JS(1)>>\ncontent /Filter/FlateDecode|junk"), "refused  page 1 is blank"},
		{build(t, script+"cut 400"), "refused cut_short "},
		{[]byte("no PDF"), "refused  is not a PDF"},
	} {
		result := disarm(t, inspector, c.file, Options{})
		if got := fmt.Sprint(result.Outcome, " ", result.Reason, " ", result.Message, "$"); !strings.HasPrefix(got, c.want) {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}

func TestAQpdfThatWritesAHostileCopyGetsNoneAccepted(t *testing.T) {
	const script = "link /A<</S/JavaScript/JS(1)>>\n"
	const icon = "page /Annots[<</Subtype/FileAttachment/Rect[500 700 524 724]/FS<</F(a)/EF<</F 4 0 R>>>>>>]\n"
	for name, c := range map[string]struct{ original, forged, want string }{
		"the control, which is the honest copy": {script, "link /Border[0 0 1]", "disarmed "},
		"a script":                              {script, script, "refused not_removed"},
		"a link that pdfinfo misses":            {script, "link /A<</S/URI/URI(javascript:1)>>", "refused not_removed"},
		"another page":                          {script, "link /Border[0 0 1]\ncontent |72 72 200 204 re f", "refused pages_changed"},
		"another page beside an icon":           {icon, "content |72 72 200 204 re f", "refused pages_changed"},
		"a second page":                         {script, "pages 2", "refused wrong_page_count"},
		"no PDF":                                {script, "replace startxref => lost", "refused not_removed"},
	} {
		t.Run(name, func(t *testing.T) {
			result := disarm(t, withStandIn(t, "qpdf", "forge", string(build(t, c.forged))), build(t, c.original), Options{})
			if got := fmt.Sprint(result.Outcome, " ", result.Reason); got != c.want {
				t.Errorf("got %s (%s), want %s", got, result.Message, c.want)
			}
		})
	}
	for _, tool := range Profiles() {
		t.Run("a "+tool+" that makes a forbidden call", func(t *testing.T) {
			if result := disarm(t, withStandIn(t, tool, "socket"), build(t, script), Options{}); result.FailureCode != "sandbox_violation" {
				t.Errorf("%s: %s", result.Outcome, result.Message)
			}
		})
	}
}

func TestACopyInPixelsHasNothingElse(t *testing.T) {
	t.Parallel()
	inspector := NewInspector(testkit.Open(t, ""), 2)
	rasterise := func(file []byte, options Options) Disarming {
		result, err := inspector.Rasterise(t.Context(), bytes.NewReader(file), options)
		testkit.Must(t, err)
		return result
	}
	for _, lines := range []string{harmlessParts + "pages 2", "content |1 0 0 rg 72 72 200 200 re f\npage /Rotate 90/CropBox[0 0 360 480]"} {
		file := build(t, lines)
		result := rasterise(file, Options{})
		if result.Outcome != Disarmed || bytes.Contains(result.Copy, []byte("kept")) || strings.Trim(printed(t, result.Copy, "pdftotext", "FILE", "-"), "\f") != "" {
			t.Fatalf("%s: %s", result.Outcome, result.Message)
		}
		expect(t, inspect(t, inspector, result.Copy, Options{}), "passed")
		dir := t.TempDir()
		printed(t, result.Copy, "pdfimages", "-l", "1", "FILE", dir+"/page")
		image, err := os.ReadFile(dir + "/page-000.ppm")
		if err != nil || string(image) != printed(t, file, "pdftoppm", "-r", "150", "-cropbox", "-l", "1", "FILE") {
			t.Errorf("the image is not the page at 150 dpi: %v", err)
		}
	}

	if result := rasterise(build(t, "page /UserUnit 4"), Options{}); !bytes.Contains(result.Copy, []byte("/UserUnit 4.0")) {
		t.Error("a page has lost its scale")
	}
	dense := build(t, "pages 2\ncontent |BT/F1 9 Tf 11 TL 20 780 Td"+strings.Repeat("(The quick brown fox jumps over the lazy dog, 0123456789 times and more)'", 70)+"ET")
	whole := rasterise(dense, Options{})
	if small := rasterise(dense, Options{MaxBytes: len(whole.Copy) / 3}); small.Outcome != Disarmed {
		t.Errorf("text does not shrink to a third: %s", small.Message)
	}

	noise := make([]byte, 3*300*300)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	photograph := testpdf.PDF{
		Page: "/MediaBox[0 0 288 288]", Resources: "/XObject<</I 6 0 R>>", Content: testpdf.Stream("", "288 0 0 288 0 0 cm/I Do"),
		Objects: []string{testpdf.Stream("/Subtype/Image/Width 300/Height 300/ColorSpace/DeviceRGB/BitsPerComponent 8", string(noise))},
	}.Bytes()
	if result := rasterise(photograph, Options{MaxBytes: len(photograph)}); result.Outcome != Disarmed || !bytes.Contains(result.Copy, []byte("DCTDecode")) {
		t.Errorf("a photograph: %s: %s", result.Outcome, result.Message)
	}
	for lines, want := range map[string]string{
		"page /MediaBox[0 0 9000 9000]":                       "page 1 is too large to draw at 150 dpi",
		"stream |x\ncatalog /AcroForm<</Fields[]/XFA 6 0 R>>": "exists only as XFA",
		"content |0 0 1 1 re f":                               "its copy would be larger than 1000 bytes",
	} {
		if result := rasterise(build(t, lines), Options{MaxBytes: 1000}); result.Outcome != Refused || !strings.Contains(result.Message, want) {
			t.Errorf("%s: %s: %s", lines, result.Outcome, result.Message)
		}
	}
}

// FuzzCut gives the editor whatever a qpdf that is taken over might write.
func FuzzCut(f *testing.F) {
	f.Add(testpdf.PDF{
		Catalog: "/Names<</EmbeddedFiles<</Names[(a)6 0 R]>>>>/OpenAction<</S/URI/URI(a)>>",
		Page:    "/Rotate 90/Annots[<< /Subtype /3D /Rect[0 0 9 9]/AP 4 0 R>><</Rect 7 0 R/FS 6 0 R>>]",
		Objects: []string{"<</F(factur-x.xml)/EF<</F 4 0 R>>>>", "[1 2 3 4]"},
	}.Bytes())
	f.Fuzz(func(t *testing.T, content []byte) {
		file, isNormal := readNormal(t.Context(), content)
		if !isNormal {
			return
		}
		found := newCulprits()
		findActiveContent(file.document, rules{holds: file.judgeOfContent(map[contentOfObject]bool{}), culprits: found})
		edited, touched := file.cut(found)
		layouts := file.layouts(touched, 3)
		if len(edited) != len(content) || len(layouts) > 4 {
			t.Errorf("%d bytes of %d, and %d pages", len(edited), len(content), len(layouts))
		}
		newLikenesses(layouts).add(1, pageImage{width: 4, height: 3, rgb: make([]byte, 36)})
	})
}

func TestACopyHasNoDanglingTagAndAnIdentityOfItsOwn(t *testing.T) {
	inspector, identities := NewInspector(testkit.Open(t, ""), 2), map[string]bool{}
	for _, words := range []string{"one", "two"} {
		result := disarm(t, inspector, build(t, "page /Annots[6 0 R]\ncatalog /Lang("+words+")/StructTreeRoot<</K[<</S/Annot/K<</Type/OBJR/Obj 6 0 R>>>>]>>\n"+
			"object <</Subtype/FileAttachment/Rect[0 0 9 9]/FS<</F(a)/EF<</F 4 0 R>>>>>>"), Options{})
		_, identity, _ := bytes.Cut(result.Copy, []byte("/ID [<"))
		if identities[fmt.Sprintf("%.32s", identity)] = true; bytes.Contains(result.Copy, []byte("OBJR")) {
			t.Error("a tag points to nothing")
		}
	}
	if len(identities) != 2 {
		t.Errorf("two files have the identities %v", identities)
	}
}
