package pdf

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"
)

func qpdfOutput(objects string) string {
	return `{"pages":[{"object":"3 0 R"}],"encrypt":{"encrypted":false},"qpdf":[{"pdfversion":"1.7"},{` +
		objects + `"trailer":{"value":{"/Root":"1 0 R"}}}]}` + "\n"
}

var scriptListing = qpdfOutput(`"obj:1 0 R":{"value":{"/OpenAction":"2 0 R","/X\u00e9":[4.,+1.5,null,"b:ff"]}},` +
	`"obj:2 0 R":{"stream":{"dict":{"/Next":"2 0 R","/S":"/URI","/URI":"u:javascript:\"\n"}}},`)

func TestNoPrefixOfAListingIsAccepted(t *testing.T) {
	whole := strings.TrimSpace(scriptListing)
	document, err := readListing(strings.NewReader(whole))
	if got := fmt.Sprint(findActiveContent(document.document, rules{}).active.list()); err != nil || got != "[AutoOpen UnsafeLink]" {
		t.Fatalf("control: %s, %v", got, err)
	}
	for size := range len(whole) {
		if _, err := readListing(strings.NewReader(whole[:size])); err == nil {
			t.Errorf("accepted %q", whole[:size])
		}
	}
	if _, err := readListing(strings.NewReader(whole + whole)); err == nil {
		t.Error("accepted two listings")
	}
}

// repeated is an endless stream.
type repeated string

func (r repeated) Read(buffer []byte) (int, error) {
	return copy(buffer, strings.Repeat(string(r), len(buffer)/len(r))), nil
}

func TestEndlessListingsAreStopped(t *testing.T) {
	const start = `{"qpdf":[{},{"obj:1 0 R":{"value":[`
	for filler, want := range map[repeated]error{`[`: errSyntax, `"/a",`: errTooManyValues, `[],`: errTooManyValues} {
		if _, err := readListing(io.MultiReader(strings.NewReader(start), filler)); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", filler, err, want)
		}
	}
}

func TestUnsafeLinks(t *testing.T) {
	safe := []string{
		"https://example.org/a.exe", "HTTP://example.org", "mailto:a@example.org", "tel:+1", "doi:10.1/x",
		"www.example.org", "example.org:8080/a", "../other.pdf", "#top", "", "see also: the appendix",
		"file:///C:/Users/a/report.DOCX#page", `C:\papers\a.pdf`, "file://localhost/home/a.html",
		"URL: http://example.org", "applewebdata://1/#a", "file:///C:/Users/a/_ENREF_1",
	}
	unsafe := []string{
		"javascript:1", " \x01jAvA\nscript:1", "vbscript:1", "data:text/html,x", "ms-msdt:/id", "search-ms:query=a",
		"smb://server/a.pdf", `\\server\share\a.pdf`, "//server/a.pdf", `/\server/a.pdf`, "%5C%5Cserver", "unheard-of:x",
		"file://server/a.pdf", "file:////server/a.pdf", `file:\\server\a.pdf`, "file://localhost//server/a.pdf",
		"file:///C:/Windows/calc.exe", "file:///C:/calc.exe#.pdf", "file:///C:/calc.exe?.pdf", "file:///etc/passwd",
		`\??\UNC\server\a.pdf`, "javascript:80/1", "url:javascript:1", "URL:url:file://server/a.pdf", "C:/a.pdf#/../calc.exe", "C:/a.pdf#.exe",
		"\xfe\xff\x00s\x00m\x00b\x00:",
	}
	for _, address := range slices.Concat(safe, unsafe) {
		if want := slices.Contains(unsafe, address); isUnsafeLink([]byte(address), false) != want {
			t.Errorf("%q: want %v", address, want)
		}
	}
	padded := qpdfOutput(`"obj:1 0 R":{"value":{"/S":"/URI","/URI":"u:` + strings.Repeat(" ", maxText) + `javascript:1"}},`)
	if document, _ := readListing(strings.NewReader(padded)); findActiveContent(document.document, rules{}).active == 0 {
		t.Error("padding hid a scheme")
	}
}

func TestPagesAreSharedOutWhole(t *testing.T) {
	for pages := 1; pages <= 200; pages++ {
		for _, cores := range []int{1, 2, 3, 7, 64} {
			for _, size := range []int{1000, tinyFileBytes, 2<<20 - 1, 8 << 20} {
				queue, following, shares := newPageQueue(pages, size, cores, imageCosts{}, DefaultTimeout), 1, 0
				for ; !queue.isEmpty(); shares++ {
					next, ok := queue.take(DefaultTimeout, DefaultTimeout, cores)
					if !ok || next.first != following || next.count > maxPagesPerShare || (next.count-1)*size/pages > maxBytesPerShare {
						t.Fatalf("%d pages, %d cores, %d bytes: %+v", pages, cores, size, next)
					}
					following += next.count
					queue.record(next.count, time.Millisecond)
				}
				if following != pages+1 || (size >= tinyFileBytes && shares < min(pages, cores, 2)) {
					t.Fatalf("%d pages, %d cores, %d bytes: %d shares end before page %d", pages, cores, size, shares, following)
				}
			}
		}
	}
}

func TestNoShareOutlastsTheTimeOrTheCPULimit(t *testing.T) {
	const pages, cpuLimit = 200, 15 * time.Second
	for _, allowed := range []time.Duration{5 * time.Second, DefaultTimeout, time.Hour} {
		for pace := time.Millisecond; pace < 3*time.Second; pace += pace / 8 {
			queue, left := newPageQueue(pages, 1000, 1, imageCosts{}, allowed), allowed
			for next, ok := queue.take(allowed, left, 1); ok; next, ok = queue.take(allowed, left, 1) {
				took := time.Duration(next.count) * pace
				if left -= took; left <= 0 || took >= cpuLimit {
					t.Fatalf("%v a page in %v: %+v leaves %v", pace, allowed, next, left)
				}
				queue.record(next.count, took)
			}
			if !queue.isEmpty() && pages*pace < allowed*9/10 {
				t.Errorf("%v a page in %v: gave up with %v left", pace, allowed, left)
			}
		}
	}
}

func FuzzReadDocument(f *testing.F) {
	f.Add([]byte(scriptListing))
	f.Add([]byte(qpdfOutput(`"obj:1 0 R":{"value":{"/AA":{"/O":["1 0 R"]},"/EF":{"/F":"1 0 R"},"/Names":{"/JavaScript":"1 0 R"}}},`)))
	f.Fuzz(func(t *testing.T, output []byte) {
		document, err := readListing(bytes.NewReader(output))
		found := findActiveContent(document.document, rules{}) // Also after an error, as the inspection does.
		if len(document.values) > len(output) || (document.version != "" && !versionSyntax().MatchString(document.version)) {
			t.Errorf("%d values, version %q", len(document.values), document.version)
		}
		// Where the standard parser accepts the text, its layout must not matter.
		var indented bytes.Buffer
		if err != nil || json.Indent(&indented, output, "", "\t") != nil {
			return
		}
		again, err := readListing(&indented)
		if err != nil || again.pages != document.pages || !reflect.DeepEqual(findActiveContent(again.document, rules{}), found) {
			t.Errorf("indented, it reads otherwise: %v", err)
		}
	})
}

func FuzzJSONString(f *testing.F) {
	f.Add("a\"\\\n\u2028<é")
	f.Fuzz(func(t *testing.T, text string) {
		text = strings.ToValidUTF8(text, "?")
		encoded, _ := json.Marshal(text)
		reader := newJSONReader(bytes.NewReader(encoded))
		if got := string(reader.text()); got != text[:min(len(text), maxText)] || reader.end() != nil {
			t.Errorf("%s reads as %q", encoded, got)
		}
	})
}

func FuzzReadOpinion(f *testing.F) {
	f.Add([]byte("Title: x\nPages: 999\nEncrypted: no\nJavaScript: no"))
	f.Fuzz(func(t *testing.T, forged []byte) {
		if said := readOpinion(bytes.NewReader(forged)); said.pages < 0 {
			t.Errorf("%+v", said)
		}
		said := readOpinion(strings.NewReader(string(forged) + "\nForm: none\nJavaScript: yes\nPages: 7\nEncrypted: yes (print:no)\n"))
		if !said.readable || said.pages != 7 || !said.encrypted || fmt.Sprint(said.active.list()) != "[JavaScript]" {
			t.Errorf("forged lines decided: %+v", said)
		}
	})
}

func FuzzReadPages(f *testing.F) {
	strip := "P6\n1 512\n255\n" + strings.Repeat("abc", 512)
	f.Add([]byte(strip+strip), uint8(2))
	f.Add([]byte("P6\n1 1\n255\nabc"), uint8(1))
	f.Add([]byte("P6\n512 -1\n255\n"), uint8(1))
	f.Fuzz(func(t *testing.T, output []byte, wanted uint8) {
		var again []byte
		count := 0
		complete := readPages(iotest.HalfReader(bytes.NewReader(output)), int(wanted), forCheck, true, func(page pageImage) {
			count++
			again = append(fmt.Appendf(again, "P6\n%d %d\n255\n", page.width, page.height), page.rgb...)
			if longer := max(page.width, page.height); longer < pageSide || longer > pageSide+1 {
				t.Errorf("accepted %d by %d", page.width, page.height)
			}
			if first := bytes.Repeat(page.rgb[:3], len(page.rgb)/3); (bytes.Equal(page.rgb, first) && page.edges > 0) ||
				(page.edges == 0 && slices.Max(page.rgb) > slices.Max(page.rgb[:3])+2*sameShade) {
				t.Error(page.edges, " edges")
			}
			newContactSheet(1).draw(1, page)
		})
		if !bytes.HasPrefix(output, again) || complete != (count == int(wanted) && len(again) == len(output)) {
			t.Errorf("%d of %d pages from %d bytes; complete: %v", count, wanted, len(output), complete)
		}
	})
}
