package pdf

import (
	"bytes"
	"slices"
)

// A packed object is an object inside an object stream.
type packed struct {
	number   uint32
	readings []value
	// own leaves out the readings that recover from odd syntax by going on into later objects.
	own []value
}

// openObjectStreams adds the objects of every object stream, and gives them by the stream's number.
func (c *census) openObjectStreams() map[uint32][][]packed {
	opened := map[uint32][][]packed{}
	for _, raw := range c.streams {
		// Poppler does not require /Type.
		if len(c.written(raw.dictionary, "First")) == 0 || c.isLocked() {
			if !c.isLocked() && len(c.written(raw.dictionary, "N")) > 0 { // MuPDF does not require /First.
				c.withoutFirst[raw.number], c.incomplete = true, c.incomplete || c.isNamed(raw.dictionary, "Type", "ObjStm")
			}
			continue
		}
		first, isSure := c.onlyNumber(raw.dictionary, "First", 0)
		data, isWhole := c.decode(raw)
		if !isSure || !isWhole {
			c.incomplete = true
			continue
		}
		objects := c.unpack(data, first)
		for index, object := range objects {
			c.add(place{offset: raw.offset, number: object.number, stream: raw.number, index: uint32(index)}, object.readings, object.own)
		}
		opened[raw.number] = append(opened[raw.number], objects)
	}
	return opened
}

// unpack reads the objects of an object stream: as many as its index lists, whatever its /N says.
func (c *census) unpack(data []byte, first int) (objects []packed) {
	var numbers []uint32
	var offsets []int
	index := lexer{data: data}
	defer func() { c.allowance -= index.work }()
	for ; !c.exhausted(); c.spent++ {
		if index.skipSpace(); index.at >= min(first, len(data)) {
			break
		}
		number, isPlain := plainNumber(index.next().text)
		offset, isAlsoPlain := plainNumber(index.next().text)
		if !isPlain || !isAlsoPlain {
			c.incomplete = true
			break
		}
		numbers, offsets = append(numbers, number), append(offsets, int(offset))
	}
	for i, number := range numbers {
		object := packed{number: number}
		// Poppler takes the first object to be at /First, whatever its offset.
		for _, base := range slices.Compact([]int{first, max(first, offsets[0]) - offsets[0]}) {
			start := min(max(base+offsets[i], 0), len(data))
			whole := c.read(data, start)
			own := whole.readings
			// Some viewers end an object where the next one begins.
			if i+1 < len(offsets) && base+offsets[i+1] > start && (base+offsets[i+1] < whole.end || len(own) > 1) {
				bounded := c.read(data[:min(base+offsets[i+1], len(data))], start).readings
				object.readings, own = append(object.readings, bounded...), slices.Concat(bounded, own[:min(len(own), 1)])
			}
			object.readings, object.own = append(object.readings, whole.readings...), append(object.own, own...)
		}
		objects = append(objects, object)
	}
	return objects
}

// followTables adds the definitions that arise when a cross-reference entry gives an object another number.
func (c *census) followTables(opened map[uint32][][]packed) {
	known := len(c.streams)
	defer func() { // An object stream under a second number has not been opened.
		c.incomplete = c.incomplete || slices.ContainsFunc(c.streams[known:], func(raw rawStream) bool { return len(c.written(raw.dictionary, "First")) > 0 })
	}()
	for at := range occurrences(c.content, "xref") {
		if !bytes.HasSuffix(c.content[:at], []byte("startxref")) {
			c.readTable(at)
		}
	}
	for _, raw := range c.streams {
		if len(c.written(raw.dictionary, "W")) > 0 && len(c.written(raw.dictionary, "Size")) > 0 {
			c.readTableStream(raw, opened)
		}
	}
}

// readTable reads the lines "first count" and "offset generation n".
func (c *census) readTable(at int) {
	table := lexer{data: c.content, at: at}
	defer func() { c.allowance -= table.work }()
	for number := uint32(0); !c.exhausted(); {
		first, second := table.next(), table.next()
		if first.kind != numberToken || second.kind != numberToken {
			return
		}
		value, _ := plainNumber(first.text)
		if table.skipSpace(); !table.has("n") && !table.has("f") {
			number = value
			continue
		}
		if table.has("n") {
			c.noteGeneration(second.text)
		}
		table.at++
		c.noteEntry(number, int(value))
		if number > 0 { // Viewers correct a table that starts at 1 instead of 0.
			c.noteEntry(number-1, int(value))
		}
		number++
	}
}

// noteEntry records a cross-reference entry. An entry that points into the middle of a header can turn "19 0 obj" into
// "9 0 obj".
func (c *census) noteEntry(number uint32, offset int) {
	c.entries, c.spent = append(c.entries, offset), c.spent+1
	if offset < 1 || offset >= len(c.content) || classes[c.content[offset-1]] != numeric || c.starts[place{offset: offset, number: number}] {
		return
	}
	header := lexer{data: c.content, at: offset}
	defer func() { c.allowance -= header.work }()
	if written, isPlain := plainNumber(header.number()); isPlain && written == number {
		if generation, found := header.generationAnd("obj"); found {
			c.starts[place{offset: offset, number: number}] = true
			c.addObject(c.withGeneration(place{offset: offset, number: number}, generation), header.at)
		}
	}
}

func (c *census) readTableStream(raw rawStream, opened map[uint32][][]packed) {
	const atOffset, inStream, widestField = 1, 2, 8
	data, isWhole := c.decodeAs(raw, false) // A table is never encrypted.
	widths, areSure := c.onlyNumbers(raw.dictionary, "W")
	ranges, areAlsoSure := c.onlyNumbers(raw.dictionary, "Index")
	if !isWhole || !areSure || !areAlsoSure || len(widths) < 3 || slices.Max(widths) > widestField || widths[0]+widths[1]+widths[2] == 0 {
		c.incomplete = true
		return
	}
	if len(ranges) == 0 {
		size, _ := c.onlyNumber(raw.dictionary, "Size", 0)
		ranges = []int{0, max(size, len(data))}
	}
	for ; len(ranges) >= 2; ranges = ranges[2:] {
		for number := ranges[0]; number < ranges[0]+ranges[1] && len(data) >= widths[0]+widths[1]+widths[2] && !c.exhausted(); number++ {
			var fields [3]uint32
			c.allowance -= widestField
			for i, width := range widths[:3] {
				for _, b := range data[:width] {
					fields[i] = fields[i]<<8 | uint32(b)
				}
				data = data[width:]
			}
			switch {
			case fields[0] == atOffset || widths[0] == 0:
				c.noteEntry(uint32(number), int(fields[1]))
				c.laterGenerations = c.laterGenerations || fields[2] != 0
			case fields[0] == inStream:
				c.incomplete = c.incomplete || c.withoutFirst[fields[1]]
				for _, objects := range opened[fields[1]] { // pdf.js goes by the index alone.
					if c.allowance--; int(fields[2]) < len(objects) && objects[fields[2]].number != uint32(number) {
						for _, reading := range objects[fields[2]].readings {
							c.define(uint32(number), reading)
						}
					}
				}
			}
		}
	}
}
