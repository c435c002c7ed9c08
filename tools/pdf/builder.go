package pdf

import (
	"bytes"
	"errors"
	"slices"
	"strings"
)

const (
	// maxValues bounds the memory for one document; a value takes 16 bytes.
	maxValues = 4_000_000
	// tableEntryCost is what an object or a new name counts for, in values.
	tableEntryCost = 4
	// maxName is longer than any name that the rules look for.
	maxName = 24
)

var errTooManyValues = errors.New("too many values")

// wordyKeys are the keys whose string values the rules look into.
var wordyKeys = []string{"S", "Subtype", "URI", "Base", "FS", "F", "UF", "DOS", "Mac", "Unix"}

// A builder puts a document together, from qpdf's listing or from the file's own bytes.
type builder struct {
	*document
	nameIndex map[string]uint32
	// pending holds the members of the containers that are still open.
	pending []value
	spent   int
	// extents, unless it is nil, collects where the containers are written, by their first member.
	extents map[uint32]extent
}

func newBuilder() *builder {
	return &builder{document: &document{objects: map[uint32][]value{}, names: []string{""}}, nameIndex: map[string]uint32{"": 0}}
}

func (b *builder) full() bool { return b.spent > maxValues || b.interrupted.Load() }

func (b *builder) addMember(key uint32, member value) {
	if b.spent++; !b.full() { // A document that is full is never trusted.
		member.key = key
		b.pending = append(b.pending, member)
	}
}

// closeContainer turns the pending members, from index first on, into a container.
func (b *builder) closeContainer(kind kind, first int) value {
	members := b.pending[first:]
	if kind != array {
		slices.SortFunc(members, func(x, y value) int { return strings.Compare(b.names[x.key], b.names[y.key]) })
	}
	container := value{kind: kind, at: uint32(len(b.values)), count: uint32(len(members))}
	b.values, b.pending = append(b.values, members...), b.pending[:first]
	return container
}

func (b *builder) define(number uint32, definition value) {
	b.objects[number] = append(b.objects[number], definition)
	b.spent += tableEntryCost
}

func (b *builder) intern(word []byte) uint32 {
	index, known := b.nameIndex[string(word)]
	if !known && len(word) <= maxName {
		index, b.names = uint32(len(b.names)), append(b.names, string(word))
		b.nameIndex[b.names[index]] = index
		b.spent += tableEntryCost
	}
	return index
}

// wordyText keeps what the rules need of a string. cut says that it is only the start of a longer one.
func (b *builder) wordyText(content []byte, cut bool) value {
	b.spent += tableEntryCost + len(content)/8 // Judging it takes as long as adding that many values.
	switch {
	case isUnsafeLink(content, cut):
		return value{kind: unsafeText}
	case namesProgram(content):
		return value{kind: programText, at: b.intern(normalName(content))}
	}
	return value{kind: text, at: b.intern(normalName(content))}
}

// normalName lets a file's name be compared with ASCII ones, also if it is written in UTF-16, or in UTF-8 with a byte-order mark.
func normalName(content []byte) []byte {
	pairs, isUTF16 := bytes.CutPrefix(content, []byte("\xfe\xff"))
	if !isUTF16 {
		return bytes.TrimPrefix(content, []byte("\uFEFF"))
	}
	var name []byte
	for pair := range slices.Chunk(pairs, 2) {
		if len(pair) < 2 || pair[0] != 0 {
			return content
		}
		name = append(name, pair[1])
	}
	return name
}
