package tools

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
)

// pageSide is the longer side of a rendered page, in pixels.
const pageSide = 512

// A pageImage has three bytes a pixel, which are valid until the next is read.
type pageImage struct {
	width, height int
	rgb           []byte
}

func (p pageImage) isBlank() bool { return bytes.Equal(p.rgb[3:], p.rgb[:len(p.rgb)-3]) }

// readPages passes on PPM images, and reports whether there were exactly as many
// as wanted, each of the size that was asked for.
func readPages(untrusted io.Reader, wanted int, use func(pageImage)) (complete bool) {
	const header = "P6\n%d %d\n255\n"
	input := bufio.NewReader(untrusted)
	var page pageImage
	for range wanted {
		start, _ := input.Peek(len("P6\n512 512\n255\n")) // One that is short does not parse.
		if _, err := fmt.Sscanf(string(start), header, &page.width, &page.height); err != nil {
			return false
		}
		// Poppler may round up, and draws a page that it cannot scale as one pixel.
		longer, exact := max(page.width, page.height), fmt.Appendf(nil, header, page.width, page.height)
		if longer < pageSide || longer > pageSide+1 || min(page.width, page.height) < 1 || !bytes.HasPrefix(start, exact) {
			return false
		}
		_, _ = input.Discard(len(exact)) // They are buffered.
		page.rgb = append(page.rgb[:0], make([]byte, 3*page.width*page.height)...)
		if _, err := io.ReadFull(input, page.rgb); err != nil {
			return false
		}
		use(page)
	}
	_, err := input.ReadByte()
	return errors.Is(err, io.EOF)
}
