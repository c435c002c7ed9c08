package tools

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"strconv"
	"time"
)

// maxPagesPerRun keeps a long scan within one process's CPU limit.
const maxPagesPerRun = 32

// A pageRange is the share of one pdftoppm, and how it went.
type pageRange struct {
	first, last int
	rendered    int
	// blank is the first page of one colour, or 0.
	blank int
	// undecodable says that a stream failed to decode, on whichever page.
	undecodable bool
	failed      bool
}

func splitPages(pages, processes int) []*pageRange {
	count := max(min(pages, processes), (pages+maxPagesPerRun-1)/maxPagesPerRun)
	ranges := make([]*pageRange, count)
	for i := range ranges {
		ranges[i] = &pageRange{first: i*pages/count + 1, last: (i + 1) * pages / count}
	}
	return ranges
}

// render draws every page. pdftoppm's exit code says little, so it judges the
// images, and in a way that does not depend on how the pages were shared out.
func (j *inspection) render(ctx context.Context) error {
	defer func(started time.Time) { j.report.Durations.Render = millisecondsSince(started) }(time.Now())
	var sheet *contactSheet
	if j.options.Preview {
		sheet = newContactSheet(j.report.Pages)
	}
	ranges := splitPages(j.report.Pages, j.processes)
	var tasks []func(context.Context) error
	for _, pages := range ranges {
		tasks = append(tasks, func(ctx context.Context) error { return j.renderRange(ctx, pages, sheet) })
	}
	if err := together(ctx, tasks...); err != nil {
		return err
	}

	missing, blank, undecodable := 0, 0, false
	for _, pages := range ranges {
		j.report.RenderedPages += pages.rendered
		blank, undecodable = cmp.Or(blank, pages.blank), undecodable || pages.undecodable
		if pages.failed {
			missing = cmp.Or(missing, min(pages.first+pages.rendered, pages.last))
		}
	}
	switch {
	case missing != 0:
		return &failure{RenderFailed, fmt.Sprintf("page %d does not render: export it again", missing)}
	case blank != 0 && undecodable:
		return &failure{RenderFailed, fmt.Sprintf("page %d is blank, and some content cannot be decoded: export it again", blank)}
	}
	if sheet != nil {
		j.report.Preview = sheet.RGBA
	}
	return nil
}

func (j *inspection) renderRange(ctx context.Context, pages *pageRange, sheet *contactSheet) error {
	wanted, complete := pages.last-pages.first+1, false
	code, err := j.pdftoppm.run(ctx, invocation{
		input: j.input,
		args: []string{
			"-scale-to", strconv.Itoa(pageSide), "-f", strconv.Itoa(pages.first), "-l", strconv.Itoa(pages.last), inputName,
		},
		codes: popplerCodes,
		stdout: func(untrusted io.Reader) {
			complete = readPages(untrusted, wanted, func(image pageImage) {
				number := pages.first + pages.rendered
				pages.rendered++
				if pages.blank == 0 && image.isBlank() {
					pages.blank = number
				}
				if sheet != nil {
					sheet.draw(number, image)
				}
			})
		},
		stderr: func(line []byte) { pages.undecodable = pages.undecodable || reportsFailedDecoding(line) },
	})
	pages.failed = code != 0 || !complete
	return err
}

func reportsFailedDecoding(line []byte) bool {
	return containsAny(bytes.ToLower(line), "flate stream", "lzw stream", "asciihex", "ascii85", "ccittfax", "jbig2",
		"jpeg", "opening jpx stream.", "unknown filter", "bad filter name", "bad 'filter' attribute")
}
