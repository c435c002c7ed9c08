package pdf

import (
	"bytes"
	"context"
	"io"
	"regexp"
	"slices"
	"strconv"
	"sync"

	"github.com/lazaret-sandbox/lazaret/sandbox"
)

// A drawing is the result of rendering some pages.
type drawing struct {
	// These are page numbers. A blank page has one colour, and a boxOnly page at most a plain rectangle.
	drawn, missing, blank, boxOnly []int
	// undecodable says that a stream failed to decode, on any page. brokenImage says that an image could not be read at
	// all, which Poppler then paints as a plain rectangle. starved says that there was too little memory for an image.
	undecodable, brokenImage, starved bool
}

// A pdftoppmAnswer is complete if the tool succeeded, and gave exactly the pages that were asked for.
type pdftoppmAnswer struct {
	drawing
	complete bool
}

// askPdftoppm renders a share of pages. The caller must hold a slot. After an error, the answer still has the pages
// that arrived.
func (r *rendering) askPdftoppm(ctx context.Context, pages share) (answer pdftoppmAnswer, err error) {
	code, err := r.pdftoppm.run(ctx, invocation{
		inputs: []*sandbox.Input{r.input}, needsNoSlot: true,
		args:  slices.Concat(r.style.options, []string{"-f", strconv.Itoa(pages.first), "-l", strconv.Itoa(pages.first + pages.count - 1), inputName}),
		codes: popplerCodes,
		stdout: func(untrusted io.Reader) {
			answer.complete = readPages(untrusted, pages.count, r.style, r.wantsPixels(pages.first), func(image pageImage) {
				number := pages.first + len(answer.drawn)
				if answer.drawn = append(answer.drawn, number); image.edges == 0 {
					answer.blank = append(answer.blank, number)
				} else if image.edges <= boxEdges {
					answer.boxOnly = append(answer.boxOnly, number)
				}
				r.usePixels(number, image)
			})
		},
		stderr: answer.readWarning,
	})
	answer.complete = answer.complete && code == 0
	return answer, err
}

// jpxStarved matches OpenJPEG's out-of-memory messages. It is anchored, because other messages quote the input.
var jpxStarved = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^syntax (error|warning): (size of tile data exceeds system limits|not enough memory|cannot decode tile, memory error)`)
})

func (d *drawing) readWarning(line []byte) {
	line = bytes.ToLower(line)
	d.starved = d.starved || (containsAny(line, "memory", "limits") && jpxStarved().Match(line))
	d.brokenImage = d.brokenImage || containsAny(line, "start of jpeg data", "opening jpx stream.", "unknown segment type in jbig2")
	d.undecodable = d.undecodable || containsAny(line, "flate stream", "lzw stream", "asciihex", "ascii85", "ccittfax", "jbig2",
		"jpeg", "unknown filter", "bad filter name", "bad 'filter' attribute", "bad image parameters")
}
