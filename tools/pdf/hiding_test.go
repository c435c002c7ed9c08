package pdf

import (
	"bytes"
	"compress/zlib"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// A hider writes a file that holds active content, and damages the way to it at random.
type hider struct {
	*rand.Rand
	file bytes.Buffer
	// entries are the cross-reference entries that each object could have: a kind and two fields.
	entries map[int][][3]int
}

// Each payload has entries for the catalog and for the page, and objects 5 and 6. Tokens have spaces between them.
var payloads = [][4]string{
	{"/OpenAction 5 0 R", "", "<< /S /JavaScript /JS 6 0 R >>", "(app.alert)"},
	{"/OpenAction << /S /JavaScript /JS (app.alert) >>", "", "null", "null"},
	{"/Names << /JavaScript 5 0 R >>", "", "<< /Names [ (a) 6 0 R ] >>", "<< /S /JavaScript /JS (app.alert) >>"},
	{"/Names << /EmbeddedFiles << /Names [ (a) 5 0 R ] >> >>", "", "<< /Type /Filespec /F (a) /EF << /F 6 0 R >> >>", "stream"},
	{"", "/Annots [ << /Subtype /FileAttachment /Rect [ 0 0 9 9 ] /FS 5 0 R >> ]", "<< /F (a) /EF << /F 6 0 R >> >>", "stream"},
	{"", "/Annots [ 5 0 R ]", "<< /Subtype /Link /Rect [ 0 0 9 9 ] /A << /S /URI /URI 6 0 R >> >>", "(javascript:1)"},
	{"", "/Annots 5 0 R", "[ << /Subtype /Link /Rect [ 0 0 9 9 ] /A 6 0 R >> ]", "<< /S /URI /URI (javascript:1) >>"},
}

var junk = strings.Fields(`>> << [ ] ( ) < > { } / % R 0 -1 1.5 null true x obj endobj stream endstream /X <4z> \ # ` + "\x00 \xff \x80 \x0b %c\r /X<<>> /X[")

func oneOf[T int | string | [3]int | [4]string](h *hider, choices ...T) T {
	return choices[h.IntN(len(choices))]
}

// spoil changes one token, in a way that some viewer may see through.
func (h *hider) spoil(tokens []string) []string {
	i := h.IntN(len(tokens))
	word := tokens[i]
	switch choice := h.IntN(8); {
	case choice == 0:
		return slices.Delete(tokens, i, i+1)
	case choice <= 2:
		return slices.Insert(tokens, i, oneOf(h, junk...))
	case choice == 3 && i > 0:
		tokens[i-1] += oneOf(h, "", "%c\n", "\x00", "\xff", "\x0b", "\xa0", "\x85", "+", "-", ".") + word
		return slices.Delete(tokens, i, i+1)
	case word[0] == '/' && len(word) > 1 && choice == 4:
		return slices.Insert(tokens, i, word, oneOf(h, "null", "7 0 R", "<< >>", "(a)"))
	case word[0] == '/' && len(word) > 1:
		at := 1 + h.IntN(len(word)-1)
		escape := oneOf(h, fmt.Sprintf("#%02x", word[at]), fmt.Sprintf("#%xz", word[at]>>4), fmt.Sprintf("#%x%c", word[at]>>4-1, 'G'+word[at]&15),
			"#"+word[at:at+1], word[at:at+1]+"#00", word[at:at+1]+"#", strings.ToLower(word[at:at+1]), word[at:at+1]+"\x00")
		tokens[i] = oneOf(h, word[:at]+escape+word[at+1:], word[:at]+escape+word[at+1:], "("+word[1:]+")", word[1:], "/"+word)
	case word[0] == '(' && len(word) > 3:
		text := word[1 : len(word)-1]
		tokens[i] = oneOf(h, fmt.Sprintf("<%x>", text), fmt.Sprintf("<%xz%x>", text[:1], text[1:]), fmt.Sprintf("(\\%o%s)", int(text[0])+256, text[1:]),
			"/"+text, "("+text[:1]+"\\\n"+text[1:]+")", "(\\"+text+")", "("+text, "( "+text+")", "(\xfe\xff\x00"+strings.Join(strings.Split(text, ""), "\x00")+")",
			"(\xfe\xff\x00\x1b\x00x\x00\x1b\x00"+strings.Join(strings.Split(text, ""), "\x00")+")", "[ "+word+" ]", "(\xef\xbb\xbf"+text+")")
	case word[0] >= '0' && word[0] <= '9':
		tokens[i] = oneOf(h, "+", "0", "-", "--", "", "1", "429496730", "0.", "+-") + word + oneOf(h, "", "", ".0", ".", "e0", "-", "x", ".5")
	default:
		tokens[i] = oneOf(h, strings.ToLower(word), word+word, word+"x", oneOf(h, junk...))
	}
	return tokens
}

func (h *hider) text(tokens string, odds int) string {
	words := strings.Fields(tokens)
	for len(words) > 1 && h.IntN(odds) == 0 {
		words = h.spoil(words)
	}
	return strings.Join(words, " ")
}

func (h *hider) write(number int, body string, odds int) {
	if h.IntN(12) == 0 && number > 4 { // The header is hidden in something else, or is part of a longer number.
		h.file.WriteString(oneOf(h, "% ", "1", "x", "8 0 obj (", "8 0 obj <</Length 0>> stream\n", "endobj"))
	}
	h.entries[number] = append(h.entries[number], [3]int{1, h.file.Len(), 0})
	header := h.text(fmt.Sprint(number, " ", oneOf(h, 0, 0, 0, 0, 0, 0, 0, 0, max(number-4, 0)), " obj"), odds)
	fmt.Fprintf(&h.file, "%s%s%s\nendobj\n", header, oneOf(h, "\n", " "), body)
}

func (h *hider) stream(entries string, data []byte, odds int) string {
	if h.IntN(2) == 0 {
		var packed bytes.Buffer
		packer := zlib.NewWriter(&packed)
		_, _ = packer.Write(data)
		_ = packer.Close()
		entries, data = entries+oneOf(h, " /Filter /FlateDecode", " /Filter [ /FlateDecode ]", " /Filter /Fl", " /Filter /Fl /DecodeParms << /Predictor 1 >>"), packed.Bytes()
		if h.IntN(10) == 0 {
			entries += oneOf(h, " /F /AHx", " /DP << /Predictor 12 /Columns 3 >>", " /DecodeParms [ null << /Predictor 12 /Columns 3 >> ]")
		}
	}
	length := len(data) + oneOf(h, 0, 0, 0, 0, 0, 0, -h.IntN(len(data)), h.IntN(40))
	return h.text(fmt.Sprintf("<< %s /Length %d >> stream", entries, length), odds) + oneOf(h, "\n", "\n", "\r\n", "\n", "\r", " \n") +
		string(data) + oneOf(h, "\n", "\n", "") + "endstream"
}

func (h *hider) pack(number int, bodies map[int]string) {
	index, data, shift := "", "", oneOf(h, 0, 0, 0, 2)
	for i, inside := range slices.Sorted(maps.Keys(bodies)) {
		index += fmt.Sprintf("%d %d ", oneOf(h, inside, inside, inside, inside+20), len(data)+shift)
		h.entries[inside], data = append(h.entries[inside], [3]int{2, number, i}), data+bodies[inside]+"\n"
	}
	index = h.text(index, 10) + " "
	entries := fmt.Sprintf("%s /N %d /First %d", oneOf(h, "/Type /ObjStm", "/Type /ObjStm", ""), len(bodies), len(index))
	h.write(number, h.stream(entries, []byte(index+strings.TrimRight(data, oneOf(h, "", "\n> "))), 5), 20)
}

func (h *hider) table(previous int) (offset int) {
	trailer := "/Size 40 /Root 1 0 R" + oneOf(h, "", fmt.Sprint(" /Prev ", previous), fmt.Sprint(" /Prev ", previous), fmt.Sprint(" /XRefStm ", previous))
	var lines, ranges string
	var rows []byte
	for _, number := range slices.Sorted(maps.Keys(h.entries)) {
		entry := oneOf(h, h.entries[number]...)
		if number > 4 && h.IntN(5) == 0 {
			entry = oneOf(h, [3]int{}, [3]int{entry[0], entry[1] + 1, entry[2]}, [3]int{entry[0], entry[1], 1}, oneOf(h, h.entries[1]...))
		}
		if entry[0] == 1 {
			lines += fmt.Sprintf("%d 1\n%010d %05d n \n", number, entry[1], entry[2])
		}
		ranges, rows = ranges+fmt.Sprint(number, " 1 "), append(rows, byte(entry[0]), byte(entry[1]>>8), byte(entry[1]), byte(entry[2]))
	}
	offset = h.file.Len()
	if h.IntN(2) == 0 {
		fmt.Fprintf(&h.file, "xref\n0 1\n0000000000 65535 f \n%s%s\n", lines, h.text("trailer << "+trailer+" >>", 8))
	} else {
		fmt.Fprintf(&h.file, "%d 0 obj\n%s\nendobj\n", 30+h.IntN(9), h.stream("/Type /XRef /W [ 1 2 1 ] /Index [ "+ranges+"] "+trailer, rows, 8))
	}
	fmt.Fprintf(&h.file, "startxref\n%d\n%%%%EOF\n", oneOf(h, offset, offset, offset, offset, previous, 7))
	return offset
}

func hide(seed uint64) []byte {
	h := &hider{Rand: rand.New(rand.NewPCG(seed, 13)), entries: map[int][][3]int{}}
	payload, previous := oneOf(h, payloads...), 0
	objects := func(p [4]string) map[int]string {
		return map[int]string{
			1: "<< /Type /Catalog /Pages 2 0 R " + p[0] + " >>", 2: "<< /Type /Pages /Kids [ 3 0 R ] /Count 1 >>",
			3: "<< /Type /Page /Parent 2 0 R /MediaBox [ 0 0 99 99 ] " + p[1] + " >>", 5: p[2], 6: p[3],
		}
	}
	harmful, harmless := objects(payload), objects([4]string{"", "", "<< >>", "(https://example.org/)"})
	h.file.WriteString("%PDF-1.7\n")
	revisions := 1 + h.IntN(3)
	with := max(h.IntN(revisions), h.IntN(revisions))
	for revision := range revisions {
		packed := map[int]string{}
		for _, number := range []int{1, 2, 3, 5, 6} {
			body := harmless[number]
			if revision == with {
				body = harmful[number]
			} else if revision > 0 && h.IntN(2) == 0 {
				continue
			}
			odds := 50
			if body != harmless[number] {
				odds = 4
			}
			switch {
			case body == "stream":
				h.write(number, h.stream("/Type /EmbeddedFile", []byte("hello"), 2), 3)
			case h.IntN(4) == 0:
				packed[number] = h.text(body, odds)
			default:
				h.write(number, h.text(body, odds), 2*odds)
			}
		}
		if len(packed) > 0 {
			h.pack(10+h.IntN(2), packed)
		}
		if revision == revisions-1 || h.IntN(2) == 0 {
			previous = h.table(previous)
		}
	}
	return h.file.Bytes()
}

// clearedByTheCensus is needed for a pass. It takes no tool, and so is quick.
func clearedByTheCensus(file []byte) bool {
	surveyed := takeSurvey(context.Background(), file, nil, nil)
	return surveyed.active == 0 && !surveyed.unclear && !surveyed.encrypted
}

// The viewers found content in the first two, and Poppler does in the third, where a table's entry points into a string.
func TestTheCensusSeesWhatOnlyOneViewerDoes(t *testing.T) {
	inString := "%PDF-1.7\n1 0 obj<</Type/Catalog/X(" + strings.Repeat(" ", 200) + "/Y/OpenAction<</S/JavaScript/JS(1)>>)>>endobj\nxref\n1 2\n9 0 n\n"
	for i, file := range [][]byte{hide(10697), hide(38443), []byte(inString + "99 0 n\n")} {
		if clearedByTheCensus(file) {
			t.Error("it cleared file ", i)
		}
	}
	if !clearedByTheCensus([]byte(inString + "0 0 f\n")) {
		t.Error("control: a mere string counts")
	}
}

func FuzzCensus(f *testing.F) {
	for seed := range uint64(50) {
		f.Add(hide(seed))
	}
	const active = "\n1 0 obj<</Type/Catalog/OpenAction 2 0 R>>endobj\n2 0 obj<</S/JavaScript/JS(1)>>endobj\n"
	f.Fuzz(func(t *testing.T, around []byte) {
		counted := takeCensus(t.Context(), around, nil) // Unlike a survey, these do not recover from a panic.
		_, _ = findActiveContent(counted.document, rules{}), counted.weighImages()
		if counted.isCutShort(); bytes.Count(counted.repair(), []byte("startxref")) != 1 {
			t.Errorf("%q", counted.repair())
		}
		if clearedByTheCensus(slices.Concat(around, []byte(active), around)) {
			t.Error("other bytes hid a script")
		}
	})
}

func TestTheCensusGivesUpOnAFileThatIsMadeToBeCostly(t *testing.T) {
	for name, file := range map[string]string{
		"strings that overlap":       strings.Repeat("1 0 obj(", 200_000),
		"arrays that overlap":        strings.Repeat("1 0 obj[1 2 3 x ", 200_000),
		"comments that overlap":      strings.Repeat("1 0 obj 1 %", 200_000),
		"names that overlap":         "1 0 obj<</Type/Catalog x" + strings.Repeat("/a%", 3000) + "\n" + strings.Repeat("[", 400) + strings.Repeat("()", 300_000),
		"one long list of filters":   "2 0 obj[" + strings.Repeat("/a", 100_000) + "]" + strings.Repeat("1 0 obj<</Width 1/Filter 2 0 R>>stream\n", 5000),
		"many missing filters":       "2 0 obj[" + strings.Repeat("9 0 R ", 100_000) + "]" + strings.Repeat("1 0 obj<</Width 1/Filter 2 0 R>>stream\n", 5000),
		"streams at one place":       strings.Repeat("8 0obj%", 5000) + "\n<</First 1/Width 1>>stream" + strings.Repeat(" ", 1<<20),
		"many ways to many meanings": "1 0 obj<</Type/Catalog/X[" + strings.Repeat("2 0 R ", 100_000) + "]>>" + strings.Repeat("2 0 obj/a ", 100_000),
	} {
		if clearedByTheCensus([]byte(file)) {
			t.Error("it read all of ", name)
		}
	}
	// These are harmless, and must not take a time that grows with their square.
	for _, file := range []string{strings.Repeat("1%", 2<<20), strings.Repeat("1%", 1<<20) + "\n" + strings.Repeat(" ", 1<<20), strings.Repeat("%1\n", 1<<20)} {
		if !clearedByTheCensus([]byte(file)) {
			t.Errorf("it gave up on %.9q", file)
		}
	}
}
