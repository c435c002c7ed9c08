package pdf

import (
	"bufio"
	"errors"
	"io"
	"strconv"
	"strings"
	"unicode/utf8"
)

const (
	// maxDepth leaves room above the 500 levels at which qpdf itself stops.
	maxDepth = 600
	// maxText is how much of a string is kept; the rest is read past.
	maxText = 2048
)

var errSyntax = errors.New("not qpdf's JSON")

// A jsonReader streams the JSON that qpdf really writes, which a strict parser
// refuses: strings may hold any bytes, and numbers keep the PDF's spelling
// ("4.", "+1.5"). After the first error every method does nothing.
type jsonReader struct {
	input *bufio.Reader
	err   error
	depth int
	// buffer holds the last string or word, until the next is read.
	buffer []byte
}

func newJSONReader(input io.Reader) *jsonReader {
	return &jsonReader{input: bufio.NewReaderSize(input, 64<<10)}
}

func (r *jsonReader) fail(err error) {
	if r.err == nil {
		r.err = err
	}
}

func (r *jsonReader) next() byte {
	if r.err != nil {
		return 0
	}
	b, err := r.input.ReadByte()
	r.err = err
	return b
}

func (r *jsonReader) back() {
	if r.err == nil {
		r.err = r.input.UnreadByte()
	}
}

// peek gives the first byte of the next token.
func (r *jsonReader) peek() byte {
	for {
		if b := r.next(); b != ' ' && b != '\n' && b != '\r' && b != '\t' {
			r.back()
			return b
		}
	}
}

func (r *jsonReader) expect(want byte) {
	if r.peek() != want {
		r.fail(errSyntax)
	}
	r.next()
}

// end returns the first error, or a syntax error if anything follows the last value.
func (r *jsonReader) end() error {
	if r.err != nil {
		return r.err
	}
	if r.peek(); !errors.Is(r.err, io.EOF) {
		return errSyntax
	}
	return nil
}

// object reads an object, and calls member for each key. member must read the value, and the key is valid only until then.
func (r *jsonReader) object(member func(key []byte)) {
	r.list('{', '}', func() {
		key := r.text()
		r.expect(':')
		member(key)
	})
}

// array reads an array, and calls element for each value. element must read exactly that value.
func (r *jsonReader) array(element func()) { r.list('[', ']', element) }

func (r *jsonReader) list(opening, closing byte, item func()) {
	r.expect(opening)
	if r.depth++; r.depth > maxDepth {
		r.fail(errSyntax)
	}
	for first := true; r.peek() != closing && r.err == nil; first = false {
		if !first {
			r.expect(',')
		}
		item()
	}
	r.depth--
	r.next()
}

func (r *jsonReader) skip() {
	switch r.peek() {
	case '{':
		r.object(func([]byte) { r.skip() })
	case '[':
		r.array(r.skip)
	case '"':
		r.text()
	default:
		r.word()
	}
}

// word reads a number, true, false or null.
func (r *jsonReader) word() []byte {
	r.buffer = r.buffer[:0]
	r.peek()
	for b := r.next(); ('0' <= b && b <= '9') || ('a' <= b && b <= 'z') || strings.IndexByte("+-.E", b) >= 0; b = r.next() {
		r.keep(b)
	}
	r.back()
	if len(r.buffer) == 0 {
		r.fail(errSyntax)
	}
	return r.buffer
}

// text reads a string.
func (r *jsonReader) text() []byte {
	r.buffer = r.buffer[:0]
	r.expect('"')
	for b := r.next(); b != '"' && r.err == nil; b = r.next() {
		if b == '\\' {
			r.escape()
		} else {
			r.keep(b)
		}
	}
	return r.buffer
}

func (r *jsonReader) escape() {
	b := r.next()
	if i := strings.IndexByte(`"\/bfnrt`, b); i >= 0 {
		r.keep("\"\\/\b\f\n\r\t"[i])
		return
	}
	code, err := strconv.ParseUint(string([]byte{r.next(), r.next(), r.next(), r.next()}), 16, 16)
	if b != 'u' || err != nil {
		r.fail(errSyntax)
	}
	for _, b := range utf8.AppendRune(nil, rune(code)) {
		r.keep(b)
	}
}

func (r *jsonReader) keep(b byte) {
	if len(r.buffer) < maxText {
		r.buffer = append(r.buffer, b)
	}
}
