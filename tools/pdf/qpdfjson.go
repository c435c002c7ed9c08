package pdf

import (
	"bytes"
	"io"
	"regexp"
	"slices"
	"sync"
)

var versionSyntax = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[0-9]\.[0-9]{1,2}$`) })

// A listing is what qpdf printed of a file. Each of its objects is a root, whether or not anything refers to it.
type listing struct {
	*document
	pages     int
	encrypted bool
	version   string
}

type documentReader struct {
	*jsonReader
	*builder
	listed listing
}

// readListing reads the output of qpdf --json=2. On an error it also returns what it had read so far.
func readListing(untrusted io.Reader) (listing, error) {
	r := &documentReader{jsonReader: newJSONReader(untrusted), builder: newBuilder()}
	r.listed.document = r.document
	r.object(func(key []byte) {
		switch string(key) {
		case "pages":
			r.array(func() { r.listed.pages++; r.skip() })
		case "encrypt":
			r.only("encrypted", func() { r.listed.encrypted = string(r.word()) != "false" })
		case "qpdf":
			r.readObjects()
		default:
			r.skip()
		}
	})
	if len(r.roots) == 0 { // There is always a trailer.
		r.fail(errSyntax)
	}
	return r.listed, r.end()
}

// only reads the member of an object that has the wanted key, and skips the others.
func (r *documentReader) only(wanted string, read func()) {
	r.object(func(key []byte) {
		if string(key) == wanted {
			read()
		} else {
			r.skip()
		}
	})
}

// readObjects reads [{"pdfversion": …}, {"obj:1 0 R": {…}, …, "trailer": {…}}].
func (r *documentReader) readObjects() {
	r.expect('[')
	r.only("pdfversion", func() {
		if version := r.text(); versionSyntax().Match(version) {
			r.listed.version = string(version)
		}
	})
	r.expect(',')
	r.object(func(key []byte) {
		number, numbered := parseReference(bytes.TrimPrefix(key, []byte("obj:")))
		object := r.readObject()
		if r.roots = append(r.roots, object); numbered {
			r.define(number, object)
		}
		if r.spent++; r.full() {
			r.fail(errTooManyValues)
		}
	})
	r.expect(']')
}

// readObject reads {"value": …} or {"stream": {"dict": {…}}}.
func (r *documentReader) readObject() (object value) {
	r.object(func(key []byte) {
		switch string(key) {
		case "value":
			object = r.readValue(true)
		case "stream":
			r.only("dict", func() { object = r.readDictionary(stream) })
		default:
			r.fail(errSyntax)
		}
	})
	return object
}

func (r *documentReader) readValue(wordy bool) value {
	switch r.peek() {
	case '{':
		return r.readDictionary(dictionary)
	case '[':
		first := len(r.pending)
		r.array(func() { r.keep(0, r.readValue(false)) })
		return r.closeContainer(array, first)
	case '"':
		return r.readString(wordy)
	}
	if string(r.word()) == "null" {
		return value{}
	}
	return value{kind: scalar}
}

func (r *documentReader) readDictionary(kind kind) value {
	first := len(r.pending)
	r.object(func(raw []byte) {
		key := r.intern(bytes.TrimPrefix(raw, []byte("/")))
		r.keep(key, r.readValue(slices.Contains(wordyKeys, r.names[key])))
	})
	return r.closeContainer(kind, first)
}

// readString tells apart the things that qpdf writes as JSON strings.
func (r *documentReader) readString(wordy bool) value {
	raw := r.text()
	if number, isReference := parseReference(raw); isReference {
		return value{kind: reference, at: number}
	}
	content, isUnicode := bytes.CutPrefix(raw, []byte("u:"))
	if digits, isBinary := bytes.CutPrefix(raw, []byte("b:")); isBinary {
		content = unhex(digits, false)
	} else if !isUnicode {
		return value{kind: name, at: r.intern(bytes.TrimPrefix(raw, []byte("/")))}
	}
	if !wordy {
		return value{kind: text}
	}
	return r.wordyText(content, len(raw) >= maxText)
}

func (r *documentReader) keep(key uint32, member value) {
	if member.kind != absent && member.kind != scalar {
		r.addMember(key, member)
	}
	if r.full() {
		r.fail(errTooManyValues)
	}
}

// parseReference gives the 12 of "12 0 R".
func parseReference(raw []byte) (uint32, bool) {
	numbers, found := bytes.CutSuffix(raw, []byte(" R"))
	if !found {
		return 0, false
	}
	number, _, _ := bytes.Cut(numbers, []byte(" "))
	return plainNumber(number)
}
