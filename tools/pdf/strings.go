package pdf

import (
	"maps"
	"slices"
)

// Poppler gives up on a long string once it has run into another object, as the cross-reference
// table places them. It then reads the rest of the string as syntax, and may go on to the file's end.

// longString is the length from which Poppler gives up on a string.
const longString = 128

// A span is an object's syntax, from its start to the end of its last long string.
type span struct {
	header    place
	start, to int
	readings  []value
}

// readPastStrings gives each object with such a string an extra reading, which has everything from its start to the file's end.
func (c *census) readPastStrings() {
	if len(c.spans) == 0 {
		return
	}
	var headers, leadTo []int
	for header := range maps.Keys(c.starts) {
		headers = append(headers, header.offset)
	}
	for _, offset := range c.entries {
		search := lexer{data: c.content, at: min(offset, len(c.content))}
		if search.skipSpace(); !c.exhausted() {
			leadTo, c.allowance = append(leadTo, search.at), c.allowance-search.work
		} else {
			return
		}
	}
	for _, offsets := range [][]int{headers, leadTo, c.entries} {
		slices.Sort(offsets)
	}
	hasWithin := func(offsets []int, from, to int) bool {
		next, _ := slices.BinarySearch(offsets, from)
		return next < len(offsets) && offsets[next] <= to
	}
	for _, s := range c.spans {
		// Poppler builds a table of its own from the headers, unless the file's table leads to this object.
		isListed := hasWithin(leadTo, s.header.offset, s.start)
		if !c.exhausted() && (hasWithin(headers, s.start, s.to) || (isListed && hasWithin(c.entries, s.start, s.to))) {
			c.incomplete = c.incomplete || c.key != nil
			p := &parser{builder: c.builder, lexer: lexer{data: c.content}}
			c.add(s.header, []value{p.flatten(s.start, len(c.content), c.allowance)}, s.readings)
			c.allowance -= p.work
		}
	}
}
