package pdf

import (
	"bytes"
	"cmp"
	"slices"
)

// maxNesting is the depth at which qpdf and Poppler stop too.
const maxNesting = 500

// numberKeys are the keys whose numbers say how to decrypt or decode a stream, how large an image is, or how many
// pages there are. No other number is kept.
var numberKeys = []string{"Count", "Length", "First", "N", "Size", "W", "Index", "Predictor", "Columns", "Colors", "BitsPerComponent", "Width", "Height", "V"}

// A parser reads one object from the file's own bytes, in every way in which a viewer might.
type parser struct {
	*builder
	lexer
	depth int
	// lost says that a viewer may read the object in a way that none of our readings covers.
	lost bool
	// decrypt is nil unless the object's strings are encrypted.
	decrypt func([]byte) ([]byte, bool)
}

// A parsed object has a reading for each way in which a viewer may interpret it. The first is the usual reading.
type parsed struct {
	readings []value
	// end is where its syntax ends. For a stream, that is after the keyword.
	end int
	// work is how many bytes were looked at.
	work int
	// longTo is where its last long string ends, or 0.
	longTo int
}

// parse reads the object at start. It gives up once it has looked at more bytes than allowed.
func (b *builder) parse(data []byte, start, allowed int, decrypt func([]byte) ([]byte, bool)) (object parsed) {
	p := &parser{builder: b, decrypt: decrypt, lexer: lexer{data: data, at: start}}
	defer func() { object.work = p.work }()
	first, opening := len(b.pending), p.next()
	p.add(nil, opening)
	object.readings, object.end, object.longTo = slices.Clone(b.pending[first:]), p.at, p.longTo
	b.pending = b.pending[:first]
	if opening.kind != openDictionary && opening.kind != openArray {
		return object
	}
	if p.odd {
		object.readings = append(object.readings, p.flatten(start, cmp.Or(p.unclosed, p.at), allowed))
		p.at = object.end
	}
	if p.skipSpace(); opening.kind == openDictionary && p.has("stream") {
		for i := range object.readings {
			object.readings[i].kind = stream
		}
		object.end = p.at + len("stream")
	}
	if p.lost {
		object.readings = append(object.readings, value{kind: unknowable})
	}
	return object
}

// add reads the value that begins with t, and adds it under each reading of its key.
// An element of an array has its array's key, and an object has none.
func (p *parser) add(keys []uint32, t token) {
	keyIsIn := func(list []string) bool {
		return keys == nil || slices.ContainsFunc(keys, func(key uint32) bool { return slices.Contains(list, p.names[key]) })
	}
	keep := func(v value) {
		if keys == nil {
			p.addMember(0, v)
		}
		for _, key := range keys {
			p.addMember(key, v)
		}
	}
	switch t.kind {
	case openDictionary, openArray:
		inside := p.at
		container := p.container(keys, t.kind)
		if keep(container); p.extents != nil && container.count > 0 {
			p.extents[container.at] = extent{container, inside}
		}
	case nameToken:
		for _, reading := range readingsOfName(t.text) {
			keep(value{kind: name, at: p.intern(reading)})
			// PDFium takes a name for an address too.
			if bytes.ContainsAny(reading, `:\/`) && keyIsIn([]string{"URI", "Base"}) {
				keep(p.wordyText(reading[:min(len(reading), maxText)], len(reading) > maxText))
			}
		}
	case stringToken, hexToken:
		switch {
		case !keyIsIn(wordyKeys) && keyIsIn([]string{"UE"}): // It holds a file's key, which must be the same to every viewer.
			if _, isExact := exactBytes(t); !isExact {
				keep(value{kind: scalar})
			}
			keep(value{kind: text})
		case !keyIsIn(wordyKeys):
			keep(value{kind: text})
		case p.decrypt != nil:
			keep(p.encryptedText(t))
		case t.kind == stringToken:
			content := unescape(t.text)
			keep(p.wordyText(content, len(content) >= maxText))
		default:
			for _, badIsZero := range []bool{false, true} {
				keep(p.wordyText(unhex(t.text[:min(len(t.text), 4*maxText)], badIsZero), len(t.text) > 4*maxText))
			}
		}
	case numberToken:
		if number, isPlain := plainNumber(t.text); keyIsIn(numberKeys) && isPlain {
			keep(value{kind: scalar, at: number})
		} else if keyIsIn(numberKeys) {
			keep(value{kind: scalar, at: oddNumber})
		}
	case referenceToken:
		if number, isPlain := plainNumber(t.text); isPlain {
			keep(value{kind: reference, at: number})
		} else if _, isNegative := plainNumber(bytes.TrimPrefix(t.text, []byte("-"))); !isNegative {
			keep(value{kind: unknowable})
		}
	default:
		if p.noteJunk(t); t.is("true") && keyIsIn([]string{"NeedsRendering"}) {
			keep(value{kind: scalar})
		}
	}
}

func (p *parser) noteJunk(t token) {
	p.odd = p.odd || !slices.Contains([]string{"true", "false", "null"}, string(t.text))
	// Poppler reads a stream inside another object, and where its data ends is anybody's guess.
	p.lost = p.lost || (p.depth > 0 && t.is("stream"))
}

// container reads an array or a dictionary as Poppler and pdf.js do, which give up last: they skip anything but a name
// where a key belongs, and take any token for a value, even ">>".
func (p *parser) container(keys []uint32, opening tokenKind) value {
	if p.depth++; p.depth > maxNesting {
		p.lost = true
	}
	defer func() { p.depth-- }()
	first, kind, closing := len(p.pending), dictionary, closeDictionary
	if opening == openArray {
		kind, closing = array, closeArray
	}
	for t := p.next(); t.kind != closing && !p.lost && !p.full(); t = p.next() {
		switch {
		case t.kind == endOfData:
			p.odd = true
			return p.closeContainer(kind, first)
		case kind == array && keys == nil:
			p.add([]uint32{0}, t)
		case kind == array:
			p.add(keys[:1], t)
		case t.kind == nameToken:
			p.add(p.keysOf(t), p.next())
		default:
			p.noteJunk(t)
			p.odd = true
		}
	}
	return p.closeContainer(kind, first)
}

func (p *parser) keysOf(name token) (keys []uint32) {
	for _, reading := range readingsOfName(name.text) {
		keys = append(keys, p.intern(reading))
	}
	return keys
}

// flatten makes the reading for an object with odd syntax, from which each viewer recovers in its own way: PDFium even
// reads on inside a string. The reading is one dictionary. In it, each slash begins a key for everything up to the
// next name, and each nested container is that same dictionary. So it has every key and value pair that any viewer
// could make of the bytes. It extends to the first endobj, stream or startxref after end.
func (p *parser) flatten(start, end, allowed int) value {
	for p.at = end; p.at < len(p.data) && !p.has("endobj") && !p.has("stream") && !p.has("startxref"); p.at++ {
		p.work++
	}
	first, end, kind := len(p.pending), p.at, dictionary
	if p.has("stream") || bytes.Contains(p.data[start:end], []byte("stream")) {
		kind = stream
	}
	for at := start; at < end && !p.full() && p.work <= allowed; at++ {
		keys := []uint32{0}
		if p.at = at; p.has("/") {
			keys = p.keysOf(p.next())
		} else if at > start {
			continue
		}
		for t := (token{kind: wordToken}); t.kind != nameToken && t.kind != endOfData && p.at < end && !p.full() && p.work <= allowed; {
			if t = p.next(); t.kind != openDictionary && t.kind != openArray {
				p.add(keys, t)
				continue
			}
			for _, key := range keys {
				p.addMember(key, value{kind: dictionary})
			}
		}
	}
	flat := p.closeContainer(kind, first)
	for i, member := range p.members(flat) {
		if member.kind == dictionary {
			flat.key = member.key
			p.members(flat)[i] = flat
		}
	}
	return flat
}
