//go:build deep

package tests

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lazaret-sandbox/lazaret/internal/testkit"
	"github.com/lazaret-sandbox/lazaret/internal/testpdf"
	"github.com/lazaret-sandbox/lazaret/sandbox"
)

// A conversion is a line for the shell, and the one file that it reads.
type conversion struct{ input, line string }

// converters are learned from their sample alone. The others differ from it in format, or in what they make the tool load.
var converters = []struct {
	name       string
	hasExample bool
	sample     conversion
	others     []conversion
}{
	{"pdftotext", true, conversion{"blank.pdf", "pdftotext blank.pdf out.txt"}, []conversion{{"fonts.pdf", "pdftotext -layout fonts.pdf out.txt"}}},
	{"imagemagick", true, conversion{"photo.jpg", "convert photo.jpg -resize 50% out.png"}, []conversion{
		{"words.png", "convert words.png -resize 50% -strip out.webp"}, {"words.tif", "convert words.tif -rotate 90 out.gif"},
	}},
	{"ffmpeg", true, conversion{"clip.mp4", "ffmpeg -i clip.mp4 -frames:v 1 out.png"}, []conversion{{"clip.webm", "ffmpeg -i clip.webm -bitexact out.mp4"}}},
	{"tesseract", true, conversion{"words.png", "tesseract words.png out"}, []conversion{{"words.tif", "tesseract words.tif out txt tsv"}}},
	{"ghostscript", true, conversion{"blank.pdf", "gs -q -sDEVICE=png16m -r30 -o page%d.png blank.pdf"}, []conversion{
		{"fonts.pdf", "gs -q -sDEVICE=png16m -r50 -o page%d.png fonts.pdf"}, {"fonts.ps", "gs -q -sDEVICE=jpeg -r50 -dMaxBitmap=0 -o page%d.jpg fonts.ps"},
	}},
	{"exiftool", true, conversion{"photo.jpg", "exiftool -all= -o out.jpg photo.jpg"}, []conversion{
		{"words.png", "exiftool -z -Comment=" + strings.Repeat("compressed", 20) + " -o out.png words.png"},
	}},
	{"unzip", true, conversion{"flat.zip", "unzip -q flat.zip"}, []conversion{{"nested.zip", "unzip nested.zip"}}},
	{"pipeline", false, conversion{"fonts.ps", "sh -c 'sort fonts.ps | uniq -c >out'"}, []conversion{{"fonts.pdf", "sh -c 'sort fonts.pdf | uniq -c >out'"}}},
}

// shellIn runs a line with Debian's programs, and with no settings of the user's.
func shellIn(t *testing.T, dir, line string, args ...string) *exec.Cmd {
	t.Helper()
	shell := command(t, append([]string{"sh", "-ec", line, "sh"}, args...)...)
	// OpenMP's threads would spin while they wait for a busy core.
	shell.Dir, shell.Env = dir, []string{"PATH=" + filepath.Dir(lazaret) + ":/usr/bin:/bin", "LANG=C.UTF-8", "HOME=/nonexistent", "OMP_WAIT_POLICY=passive"}
	return shell
}

func mustSucceed(t *testing.T, shell *exec.Cmd) {
	t.Helper()
	if got := run(t, shell); got.code != 0 {
		t.Fatalf("%s: %+v", shell, got)
	}
}

func zipOf(t *testing.T, names ...string) []byte {
	t.Helper()
	var archive bytes.Buffer
	writer := zip.NewWriter(&archive)
	for _, name := range names {
		header := &zip.FileHeader{Name: name, Method: zip.Deflate}
		header.SetMode(0o755)
		file, err := writer.CreateHeader(header)
		testkit.Must(t, err)
		fmt.Fprint(file, strings.Repeat(name, 1000))
	}
	testkit.Must(t, writer.Close())
	return archive.Bytes()
}

func makeConverterInputs(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	// No host has the second font, so a tool has to look for a stand-in.
	fonts := testpdf.PDF{
		Resources: "/Font<</F1 5 0 R/F2 6 0 R>>", Objects: []string{"<</Type/Font/Subtype/TrueType/BaseFont/Nonesuch>>"}, ExtraPages: 1,
		Content: testpdf.Stream("", "BT /F1 30 Tf 20 740 Td (Quarantine ends) Tj /F2 30 Tf 0 -40 Td (after forty days) Tj ET"),
	}
	for name, content := range map[string][]byte{
		"blank.pdf": testpdf.PDF{}.Bytes(), "fonts.pdf": fonts.Bytes(), "flat.zip": zipOf(t, "a.txt"), "nested.zip": zipOf(t, "a/b/c.txt", "a/café.txt"),
		"fonts.ps": []byte("%!PS\n/Nonesuch 30 selectfont 20 700 moveto (forty) show\n/DejaVuSerif-Bold 30 selectfont ( days) show\nshowpage\n"),
	} {
		testkit.Must(t, os.WriteFile(filepath.Join(dir, name), content, 0o644))
	}
	mustSucceed(t, shellIn(t, dir, `pdftoppm -png -singlefile -r 72 -W 300 -H 110 fonts.pdf words
		convert words.png words.tif; convert rose: -set comment private photo.jpg
		ffmpeg -f lavfi -i testsrc=d=0.4:s=64x48 -f lavfi -i sine=d=0.4 clip.mp4 clip.webm`))
	return dir
}

// digestsIn gives the regular files beneath dir, but for the input.
func digestsIn(t *testing.T, dir, input string) map[string][sha256.Size]byte {
	t.Helper()
	digests := map[string][sha256.Size]byte{}
	testkit.Must(t, fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && path != input {
			content := read(t, filepath.Join(dir, path))
			if digests[path] = sha256.Sum256([]byte(content)); content == "" {
				t.Errorf("%s is empty", path)
			}
		}
		return err
	}))
	return digests
}

func TestDeepLearnedAndExampleProfilesGiveTheSameFilesAsNoSandbox(t *testing.T) {
	for _, converter := range converters {
		testkit.NeedProgram(t, "/usr/bin/"+strings.Fields(converter.sample.line)[0])
	}
	inputs := makeConverterInputs(t)
	for _, converter := range converters {
		t.Run(converter.name, func(t *testing.T) {
			t.Parallel()
			want := map[conversion]map[string][sha256.Size]byte{}
			for _, other := range converter.others {
				dir := t.TempDir()
				mustSucceed(t, shellIn(t, dir, `cp "$1" .; `+other.line, filepath.Join(inputs, other.input)))
				if want[other] = digestsIn(t, dir, other.input); len(want[other]) == 0 {
					t.Fatalf("%s writes no file", other.line)
				}
			}
			files := map[string]string{"learned": filepath.Join(t.TempDir(), "learned.toml")}
			mustSucceed(t, shellIn(t, inputs, `lazaret profile learn --input "$1" >"$2" -- `+converter.sample.line, converter.sample.input, files["learned"]))
			if converter.hasExample {
				files["example"] = exampleProfile(t, converter.name)
			}
			for kind, file := range files {
				mustSucceed(t, command(t, lazaret, "profile", "lint", file))
				for _, wall := range testkit.Walls {
					t.Run(kind+"/"+string(wall), func(t *testing.T) { expectSameFiles(t, wall, file, inputs, want) })
				}
			}
		})
	}
}

func expectSameFiles(t *testing.T, wall sandbox.Wall, profile, inputs string, want map[conversion]map[string][sha256.Size]byte) {
	t.Helper()
	text := read(t, profile)
	isRefused := wall == sandbox.Broker && (strings.Contains(text, "[threads]") || strings.Contains(text, "[processes]"))
	for job, files := range want {
		output := t.TempDir()
		got := run(t, shellIn(t, inputs, `lazaret run --wall "$1" --profile "$2" --input "$3" --output "$4" -- `+job.line, string(wall), profile, job.input, output))
		if isRefused {
			if got.code != 125 || !strings.Contains(got.stderr, "the broker wall cannot hold") {
				t.Errorf("%s: %+v", job.line, got)
			}
		} else if made := digestsIn(t, output, ""); got.code != 0 || !maps.Equal(made, files) {
			t.Errorf("%s: %+v\ngot  %x\nwant %x", job.line, got, made, files)
		}
	}
	if !isRefused {
		expectGreen(t, selfTest(t, command(t, lazaret, "selftest", "--json", "--wall", string(wall), "--profile", profile)), wall)
	}
}
