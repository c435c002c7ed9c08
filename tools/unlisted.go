package tools

import "bytes"

// findUnlisted gives the offset of each "12 0 obj" in the file that qpdf
// did not list. A viewer that searches the file may still find that object.
// qpdf 12 leaves no other trace of one: it drops the references to it.
func findUnlisted(content []byte, listed map[objectID]bool) (offsets []int) {
	const space, digits = "\x00\t\n\f\r ", "0123456789"
	for from := 0; ; {
		next := bytes.Index(content[from:], []byte("obj"))
		if next < 0 {
			return offsets
		}
		generationEnd := bytes.TrimRight(content[from:from+next], space)
		generationStart := bytes.TrimRight(generationEnd, digits)
		numberEnd := bytes.TrimRight(generationStart, space)
		numberStart := bytes.TrimRight(numberEnd, digits)
		id, isHeader := parseObjectID(numberEnd[len(numberStart):], generationEnd[len(generationStart):])
		if isHeader && id.number > 0 && !listed[id] {
			offsets = append(offsets, from+len(numberStart))
		}
		from += next + len("obj")
	}
}

// forRebuilding gives a copy of the file that qpdf must search for objects, with
// each unlisted one at the start of a line, which is where qpdf looks.
func forRebuilding(content []byte, unlisted []int) []byte {
	var changed []byte
	from := 0
	for _, offset := range unlisted {
		changed, from = append(append(changed, content[from:offset]...), '\n'), offset
	}
	return append(append(changed, content[from:]...), "\nstartxref\n0\n%%EOF\n"...)
}
