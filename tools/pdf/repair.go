package pdf

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

// repair gives an update to append to the file, with a table that lists the last definition of each
// object, as a viewer's search would. qpdf's own search skips object streams, and gives up on some files.
func (c *census) repair() []byte {
	const atOffset, inStream = 1, 2
	var ranges, entries []byte
	numbers := slices.DeleteFunc(slices.Sorted(maps.Keys(c.latest)), func(number uint32) bool { return number == 0 || int(number) > len(c.content) })
	for _, number := range numbers {
		ranges = fmt.Appendf(ranges, "%d 1 ", number)
		if where := c.latest[number]; where.stream != 0 {
			entries = fmt.Appendf(entries, "%02x%08x%08x\n", inStream, where.stream, where.index)
		} else {
			entries = fmt.Appendf(entries, "%02x%08x%08x\n", atOffset, where.offset, where.generation)
		}
	}
	own, root := slices.Max(append(numbers, 0))+1, cmp.Or(c.root, c.catalog)
	for _, v := range c.values { // A dangling reference must not lead to the table.
		if v.kind == reference && int(v.at) <= len(c.content) {
			own = max(own, v.at+1)
		}
	}
	info := ""
	if c.info != 0 {
		info = fmt.Sprintf("/Info %d %d R", c.info, c.latest[c.info].generation)
	}
	return fmt.Appendf(nil, "\n%d 0 obj\n<</Type/XRef/Size %d/Root %d %d R%s/W[1 4 4]/Index[%s]/Filter/ASCIIHexDecode/Length %d>>\n"+
		"stream\n%s>\nendstream\nendobj\nstartxref\n%d\n%%%%EOF\n",
		own, own+1, root, c.latest[root].generation, info, ranges, len(entries)+1, entries, len(c.content)+1)
}
