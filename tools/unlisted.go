package tools

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
)

// headers gives, for each object, the offsets at which its "12 0 obj" stands in
// the file. A viewer that gives up on the cross-reference table searches for these.
type headers map[objectID][]int

const (
	pdfSpace = "\x00\t\n\f\r "
	digits   = "0123456789"
)

func findHeaders(content []byte) headers {
	found := headers{}
	for from := 0; ; {
		next := bytes.Index(content[from:], []byte("obj"))
		if next < 0 {
			return found
		}
		generationEnd := bytes.TrimRight(content[from:from+next], pdfSpace)
		generationStart := bytes.TrimRight(generationEnd, digits)
		numberEnd := bytes.TrimRight(generationStart, pdfSpace)
		numberStart := bytes.TrimRight(numberEnd, digits)
		id, isHeader := parseObjectID(numberEnd[len(numberStart):], generationEnd[len(generationStart):])
		if isHeader && id.number > 0 {
			found[id] = append(found[id], from+len(numberStart))
		}
		from += next + len("obj")
	}
}

// unlisted gives the objects that qpdf did not list. qpdf 12 leaves no other
// trace of one: it drops the references to it.
func (h headers) unlisted(d *document) []objectID {
	return slices.DeleteFunc(slices.Collect(maps.Keys(h)), func(id objectID) bool {
		generation, listed := d.generations[id.number]
		return listed && generation == id.generation
	})
}

// asSearched gives an update to append to the file, with a table that picks what
// a search would: the last header of each object. qpdf's own search would not do,
// since it misses a header in mid-line and gives up on some files.
func (h headers) asSearched(content []byte, root objectID) []byte {
	ids := slices.SortedFunc(maps.Keys(h), func(a, b objectID) int {
		return cmp.Or(cmp.Compare(a.number, b.number), cmp.Compare(a.generation, b.generation))
	})
	update, size := []byte("\nxref\n0 1\n0000000000 65535 f \n"), uint64(1)
	for _, id := range ids {
		update = fmt.Appendf(update, "%d 1\n%010d %05d n \n", id.number, slices.Max(h[id]), id.generation)
		size = uint64(id.number) + 1
	}
	const keyword = "startxref"
	previous := bytes.TrimLeft(content[min(bytes.LastIndex(content, []byte(keyword))+len(keyword), len(content)):], pdfSpace)
	previous = previous[:len(previous)-len(bytes.TrimLeft(previous, digits))]
	return fmt.Appendf(update, "trailer\n<</Size %d/Root %d %d R/Prev %.20s>>\nstartxref\n%d\n%%%%EOF\n",
		size, root.number, root.generation, previous, len(content)+1)
}
