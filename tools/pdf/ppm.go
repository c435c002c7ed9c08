package pdf

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"image"
	"io"
	"slices"
	"strconv"
)

// pageSide is the longer side of a rendered page, in pixels.
const pageSide = 512

// A pageStyle is a way to draw pages.
type pageStyle struct {
	options []string
	// fits reports whether an image has the size that was asked for. Poppler draws a page that it cannot scale as one pixel.
	fits func(width, height int) bool
	// mostPages is how many pages one process can draw.
	mostPages int
}

// forCheck is the style of an inspection. It accepts one extra pixel, since Poppler may round up.
var forCheck = pageStyle{
	options: []string{"-scale-to", strconv.Itoa(pageSide)}, mostPages: maxPagesPerShare,
	fits: func(width, height int) bool {
		return max(width, height) == pageSide || max(width, height) == pageSide+1
	},
}

// forRaster returns the style of a raster copy. It draws what viewers show of each page, up to the given number of pixels.
func forRaster(pixels int) pageStyle {
	return pageStyle{
		options: []string{"-r", strconv.Itoa(rasterDPI), "-cropbox"}, mostPages: max(1, min(rasterOutput/(3*pixels), 8)),
		fits: func(width, height int) bool {
			return max(width, height) > 1 && max(width, height) <= maxRasterSide && width*height <= pixels+width+height
		},
	}
}

// A pageImage is one rendered page.
type pageImage struct {
	width, height int
	// edges counts the changes of colour from top to bottom or within one row, whichever are more.
	// The count stops once it is above boxEdges.
	edges int
	// rgb has three bytes a pixel, if they were asked for. They are valid until the next page is read.
	rgb []byte
}

const (
	// boxEdges is the most edges that a plain rectangle can have, since its sides are anti-aliased.
	boxEdges = 4
	// sameShade is the difference that still counts as one colour. Poppler scales a white image to 254 and 255.
	sameShade = 2
	// pixelBuffer is as large as a pipe, and small enough to stay in the processor's cache.
	pixelBuffer = 64 << 10
)

// readPages calls use for each PPM image, and reports whether there were exactly as many as wanted, each of the size
// that was asked for.
func readPages(untrusted io.Reader, wanted int, style pageStyle, keepPixels bool, use func(pageImage)) (complete bool) {
	const header = "P6\n%d %d\n255\n"
	input := bufio.NewReaderSize(untrusted, pixelBuffer)
	var page pageImage
	for range wanted {
		start, _ := input.Peek(len("P6\n20000 20000\n255\n")) // A short header fails to parse below.
		if _, err := fmt.Sscanf(string(start), header, &page.width, &page.height); err != nil {
			return false
		}
		exact := fmt.Appendf(nil, header, page.width, page.height)
		if min(page.width, page.height) < 1 || !style.fits(page.width, page.height) || !bytes.HasPrefix(start, exact) {
			return false
		}
		_, _ = input.Discard(len(exact)) // They are buffered.
		if page.read(input, keepPixels) != nil {
			return false
		}
		use(page)
	}
	_, err := input.ReadByte()
	return errors.Is(err, io.EOF)
}

func (p *pageImage) read(input *bufio.Reader, keepPixels bool) error {
	if p.edges, p.rgb = 0, p.rgb[:0]; keepPixels {
		p.rgb = slices.Grow(p.rgb, 3*p.width*p.height)
	}
	var above []byte // The row below the last edge.
	downwards := 0
	for range p.height {
		row, err := input.Peek(3 * p.width)
		if err != nil {
			return err
		}
		if p.edges <= boxEdges && (above == nil || !looksSame(row, above)) {
			p.edges, above = max(p.edges, downwards, edgesIn(row)), append(above[:0], row...)
			downwards++
		}
		if keepPixels {
			p.rgb = append(p.rgb, row...)
		}
		_, _ = input.Discard(len(row)) // They are buffered.
	}
	return nil
}

func edgesIn(row []byte) (edges int) {
	colour := row[:3]
	for ; len(row) > 0 && edges <= boxEdges; row = row[3:] {
		if !looksSame(row[:3], colour) {
			colour, edges = row[:3], edges+1
		}
	}
	return edges
}

func looksSame(a, b []byte) bool {
	if bytes.Equal(a, b) {
		return true
	}
	for i := range a {
		if max(a[i], b[i])-min(a[i], b[i]) > sameShade {
			return false
		}
	}
	return true
}

func (p pageImage) rgba() *image.RGBA {
	converted := image.NewRGBA(image.Rect(0, 0, p.width, p.height))
	for i := range p.width * p.height {
		copy(converted.Pix[4*i:], p.rgb[3*i:3*i+3])
		converted.Pix[4*i+3] = 0xff
	}
	return converted
}

// grey converts the page to a grey image. It reports false if any pixel has a colour.
func (p pageImage) grey() (*image.Gray, bool) {
	converted := image.NewGray(image.Rect(0, 0, p.width, p.height))
	for i := range converted.Pix {
		if converted.Pix[i] = p.rgb[3*i]; p.rgb[3*i] != p.rgb[3*i+1] || p.rgb[3*i] != p.rgb[3*i+2] {
			return nil, false
		}
	}
	return converted, true
}
