package pdf

import (
	"bytes"
	"context"
	"slices"
)

// A census holds every definition of every object that a file's bytes contain: listed in
// a cross-reference table or not, superseded or not, inside a comment or a stream or not.
//
// Viewers differ in which table they believe, when they give up on it, and which of two
// definitions or two keys they take. But each can only choose among these. So in a census a
// reference leads to all definitions of its number, and a key to all of its values, and
// what no path through it reaches, no viewer reaches.
type census struct {
	*builder
	content []byte
	streams []rawStream
	// latest says where each object is last defined.
	latest map[uint32]place
	// starts holds the offset of each object header, with the number that is written there.
	starts map[place]bool
	// entries are the offsets in all cross-reference tables, and spans are the objects that have long strings.
	entries []int
	spans   []span
	// withoutFirst holds the streams that have /N and no /First, and so were not opened.
	withoutFirst map[uint32]bool
	// root is the catalog that the last trailer names, or else the last catalog. info has the title and the author.
	root, catalog, info uint32
	trailers            []value
	encrypted           bool
	// laterGenerations says that a header or a table's entry has a generation other than 0.
	laterGenerations bool
	// key is nil unless the file is encrypted and can be read.
	key *fileKey
	// lastHeader is the offset of the last object.
	lastHeader int
	// allowance is how many more bytes may be read or decoded.
	allowance int
	// incomplete says that part of the file could not be read, and may hold anything.
	incomplete bool
}

// A place locates an object: by the offset of its header, or by its object stream and its index there.
type place struct {
	offset             int
	number, generation uint32
	stream, index      uint32
}

// A rawStream is a stream that has not been decoded. start is the offset after its "stream" keyword.
type rawStream struct {
	place
	dictionary value
	start      int
}

// decodedAllowance is how many bytes all the object streams and tables of a file may decode to. It is several times
// what maxValues values take.
const decodedAllowance = 128 << 20

// newCensus returns an empty census. When ctx ends, the census counts as exhausted, and all work on it stops.
func newCensus(ctx context.Context, content []byte, key *fileKey) *census {
	// A byte is read more than once only where objects overlap, as they do in a damaged file.
	c := &census{
		builder: newBuilder(), content: content, key: key,
		latest: map[uint32]place{}, starts: map[place]bool{}, allowance: 8*len(content) + decodedAllowance,
	}
	context.AfterFunc(ctx, func() { c.interrupted.Store(true) })
	return c
}

func takeCensus(ctx context.Context, content []byte, key *fileKey) *census {
	c := newCensus(ctx, content, key)
	c.findHeaders()
	for at := range occurrences(content, "trailer") {
		c.addTrailer(at)
	}
	c.consulted, c.withoutFirst = map[uint32]bool{}, map[uint32]bool{}
	c.followTables(c.openObjectStreams())
	c.readPastStrings()
	c.consulted, c.incomplete = nil, c.incomplete || c.exhausted()
	return c
}

// define adds a definition of an object. If a stream was already decoded with that object, the census is incomplete,
// since a viewer may decode it with the new definition.
func (c *census) define(number uint32, definition value) {
	c.incomplete = c.incomplete || c.consulted[number]
	c.builder.define(number, definition)
}

func (c *census) exhausted() bool { return c.allowance < 0 || c.full() || c.resolved >= maxResolved }

// findHeaders tries each number in the file as the start of "12 0 obj".
func (c *census) findHeaders() {
	search := lexer{data: c.content}
	for at := 0; at < len(c.content) && !c.exhausted(); at++ {
		if classes[c.content[at]] != numeric {
			continue
		}
		c.allowance, search.at, search.work = c.allowance-search.work, at, 0
		written := search.number()
		generation, found := search.generationAnd("obj")
		found = found || search.gluedAnd(written, "obj")
		if number, isPlain := plainNumber(written); found && isPlain {
			header := place{offset: at, number: number}
			c.starts[header], c.lastHeader = true, at
			c.addObject(c.withGeneration(header, generation), search.at)
		} else if found { // Viewers disagree on this object's number.
			c.incomplete = c.incomplete || slices.ContainsFunc(c.read(c.content, search.at).readings, func(v value) bool { return v.kind != scalar })
		}
		at += len(written) - 1
	}
}

// withGeneration returns the header with its generation filled in, and notes a generation other than 0.
func (c *census) withGeneration(header place, written []byte) place {
	header.generation, _ = plainNumber(written)
	c.noteGeneration(written)
	return header
}

func (c *census) noteGeneration(written []byte) {
	generation, isPlain := plainNumber(written)
	c.laterGenerations = c.laterGenerations || generation != 0 || !isPlain
}

// isLocked reports whether the file's strings and streams cannot be read.
func (c *census) isLocked() bool { return c.encrypted && c.key == nil }

// read parses an object that is never encrypted: a trailer, or the content of an object stream.
func (c *census) read(data []byte, start int) parsed { return c.readWith(data, start, nil) }

func (c *census) readWith(data []byte, start int, decrypt func([]byte) ([]byte, bool)) parsed {
	if c.exhausted() {
		return parsed{end: start}
	}
	object := c.parse(data, start, c.allowance, decrypt)
	c.allowance -= object.work
	return object
}

func (c *census) addObject(header place, start int) {
	object := c.readWith(c.content, start, c.key.forObject(header))
	if c.key != nil && len(object.readings) > 0 && len(c.written(object.readings[0], "W")) > 0 && object.readings[0].isStream() {
		for _, reading := range c.read(c.content, start).readings { // Some viewers decrypt no string of a table.
			c.define(header.number, reading)
		}
	}
	c.add(header, object.readings, object.readings)
	if object.longTo > 0 && len(object.readings) > 0 && object.readings[0].kind >= array {
		c.spans = append(c.spans, span{header, start, object.longTo, object.readings})
	}
	for _, reading := range object.readings {
		has := func(key string) bool { return len(c.written(reading, key)) > 0 }
		if reading.isStream() && object.readings[0].isStream() {
			c.streams = append(c.streams, rawStream{header, reading, object.end})
		} else if reading.isStream() && (has("First") && has("N") || has("W") && has("Size")) {
			c.incomplete = true // To some viewer it may be an object stream or a table, and there is no telling where its data is.
		}
	}
}

// add defines an object. own are the readings by which a viewer's search could find it.
func (c *census) add(where place, readings, own []value) {
	if where.offset >= c.latest[where.number].offset {
		c.latest[where.number] = where
	}
	for _, reading := range readings {
		c.define(where.number, reading)
	}
	for _, reading := range own {
		has := func(key string) bool { return len(c.written(reading, key)) > 0 }
		isOfType := func(wanted string) bool {
			return slices.ContainsFunc(c.written(reading, "Type"), func(v value) bool { return c.nameOf(v) == wanted })
		}
		if isOfType("Catalog") {
			c.catalog = where.number
		}
		// A viewer that has lost the trailer or the page tree searches for these. A linearized file can name any object as its first page.
		if c.isTrailer(reading) || isOfType("Catalog") || isOfType("Page") || has("Pages") || has("Annots") || has("AA") ||
			slices.ContainsFunc(c.written(reading, "Type"), isReference) {
			c.roots = append(c.roots, readings...)
		}
	}
}

func (c *census) addTrailer(at int) {
	start := lexer{data: c.content, at: at}
	if start.skipSpace(); start.has("<<") {
		for _, reading := range c.read(c.content, start.at).readings {
			c.isTrailer(reading)
			c.roots = append(c.roots, reading)
		}
	}
	c.allowance -= start.work
}

// isTrailer reports whether a dictionary has a /Root, and if so records what it says.
func (c *census) isTrailer(dict value) bool {
	roots := c.written(dict, "Root")
	for _, root := range roots {
		if root.kind == reference {
			c.root = root.at
		}
	}
	if len(roots) == 0 {
		return false
	}
	for _, info := range c.written(dict, "Info") {
		if info.kind == reference {
			c.info = info.at
		}
	}
	c.trailers, c.encrypted = append(c.trailers, dict), c.encrypted || len(c.written(dict, "Encrypt")) > 0
	return true
}

// occurrences gives the offset after each occurrence of a word.
func occurrences(content []byte, word string) func(yield func(int) bool) {
	return func(yield func(int) bool) {
		for at := 0; ; {
			next := bytes.Index(content[at:], []byte(word))
			if at += next + len(word); next < 0 || !yield(at) {
				return
			}
		}
	}
}

// isCutShort reports whether the file is truncated, and has lost something that it needs.
func (c *census) isCutShort() bool {
	rest := c.content[c.lastHeader:]
	if bytes.Contains(rest, []byte("startxref")) {
		return false
	}
	return !bytes.Contains(rest, []byte("endobj")) || c.root == 0 ||
		slices.ContainsFunc(c.values, func(v value) bool { return v.kind == reference && c.objects[v.at] == nil })
}

// isAlsoZIP looks for a ZIP archive's three kinds of record. Readers differ in how
// far from the end they look, in which offsets they mend, and in the order that they accept.
func isAlsoZIP(content []byte) bool {
	return bytes.Contains(content, []byte("PK\x05\x06")) && bytes.Contains(content, []byte("PK\x01\x02")) && bytes.Contains(content, []byte("PK\x03\x04"))
}
