package pdf

import (
	"bytes"
	"context"
	"iter"
	"strconv"
)

// A normalFile is a PDF as qpdf writes it with no encryption and no object streams: it has one table, one
// definition of each object, and each key once. So it can be edited exactly. It is as untrusted as qpdf, and
// a mistake in reading it can only spoil the copy, which is inspected like any other file.
type normalFile struct {
	*census
	// bodies has the offset at which each object's value starts.
	bodies map[uint32]int
}

// An extent says where a container that is not empty is written.
type extent struct {
	container value
	// inside is the offset after its opening bracket.
	inside int
}

// readNormal parses a [normalFile], and reports false for any other file. Each object is a root, as in qpdf's listing.
func readNormal(ctx context.Context, content []byte) (*normalFile, bool) {
	f := &normalFile{census: newCensus(ctx, content, nil), bodies: map[uint32]int{}}
	f.extents = map[uint32]extent{}
	table := lexer{data: content, at: max(bytes.LastIndex(content, []byte("startxref")), 0)}
	table.next()
	start, _ := plainNumber(table.next().text)
	table.at = min(int(start), len(content))
	if !table.next().is("xref") || table.next().kind != numberToken || table.next().kind != numberToken {
		return nil, false
	}
	for number := uint32(0); !f.exhausted(); number++ {
		first := table.next()
		if first.is("trailer") {
			f.addTrailer(table.at)
			return f, f.root != 0 && !f.exhausted()
		}
		offset, isPlain := plainNumber(first.text)
		if table.next(); !isPlain || int(offset) > len(content) {
			break
		} else if !table.next().is("n") {
			continue
		}
		header := lexer{data: content, at: int(offset)}
		header.number()
		header.generationAnd("obj")
		f.allowance, f.bodies[number] = f.allowance-header.work, header.at
		f.addObject(place{offset: int(offset), number: number}, header.at)
		f.roots = append(f.roots, f.objects[number]...)
	}
	return nil, false
}

// A writtenMember is one entry of a dictionary or one element of an array.
type writtenMember struct {
	key string
	// first is the first token of its value, and valueAt the offset of that.
	first   token
	valueAt int
	// from and to span the member with its key.
	from, to int
}

// text gives a container's members as they are written, with those that the skeleton leaves out.
func (f *normalFile) text(container value) iter.Seq[writtenMember] {
	return func(yield func(writtenMember) bool) {
		where, isKnown := f.extents[container.at]
		if !isKnown || container.count == 0 {
			return
		}
		l := lexer{data: f.content, at: where.inside}
		defer func() { f.allowance -= l.work }()
		for !f.exhausted() {
			l.skipSpace()
			member := writtenMember{from: l.at}
			if container.kind != array {
				key := l.next()
				if member.key = string(key.text); key.kind != nameToken {
					return
				}
			}
			l.skipSpace()
			member.valueAt = l.at
			member.first = l.next()
			isWhole := skipContainer(&l, member.first)
			if member.to = l.at; !isWhole || !yield(member) {
				return
			}
		}
	}
}

// skipContainer moves past the value that begins with t, and reports whether there is one.
func skipContainer(l *lexer, t token) bool {
	for depth := 0; ; t = l.next() {
		switch t.kind {
		case openDictionary, openArray:
			depth++
		case closeDictionary, closeArray:
			depth--
		default:
		}
		if depth <= 0 || t.kind == endOfData {
			return depth == 0 && t.kind != endOfData
		}
	}
}

// leadsTo reports whether a member is, or refers to, a container for which targets is true.
func (f *normalFile) leadsTo(member writtenMember, targets func(at uint32) bool, byOffset map[int]uint32) bool {
	if number, isPlain := plainNumber(member.first.text); member.first.kind == referenceToken && isPlain {
		found := f.resolve([]value{{kind: reference, at: number}})
		return len(found) > 0 && found[0].count > 0 && targets(found[0].at)
	}
	inside := member.valueAt + len("[")
	if member.first.kind == openDictionary {
		inside++
	}
	at, isContainer := byOffset[inside]
	return isContainer && member.first.kind != nameToken && targets(at)
}

// numbers gives the number under a key, or the first four of the array there.
func (f *normalFile) numbers(dict value, key string) (numbers []float64) {
	for member := range f.text(dict) {
		if member.key != key {
			continue
		}
		l := f.lexerAt(member.valueAt)
		if !l.has("[") {
			return f.appendNumber(nil, l)
		}
		for l.at++; len(numbers) < 4; l.next() {
			before := len(numbers)
			if numbers = f.appendNumber(numbers, f.lexerAt(l.at)); len(numbers) == before {
				break
			}
		}
	}
	return numbers
}

// lexerAt starts at the value that is written at an offset, or that a reference there leads to.
func (f *normalFile) lexerAt(offset int) lexer {
	l := lexer{data: f.content, at: offset}
	if t := l.next(); t.kind == referenceToken {
		number, _ := plainNumber(t.text)
		offset = f.bodies[number]
	}
	l.at = offset
	l.skipSpace()
	f.allowance -= l.work
	return l
}

func (f *normalFile) appendNumber(numbers []float64, l lexer) []float64 {
	t := l.next()
	f.allowance -= len(t.text)
	if number, err := strconv.ParseFloat(string(t.text), 64); t.kind == numberToken && err == nil {
		return append(numbers, number)
	}
	return numbers
}
