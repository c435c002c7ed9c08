package tools

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"
)

// A run's share is bounded so that a long or a fine scan stays within one
// process's CPU limit, whatever the number of cores.
const (
	maxPagesPerRun = 32
	maxBytesPerRun = 1 << 20
)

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

// append adds how the next pages went. As in one process, nothing counts after a failure.
func (r *pageRange) append(next *pageRange) {
	if !r.failed {
		r.rendered += next.rendered
		r.blank, r.undecodable, r.failed = cmp.Or(r.blank, next.blank), r.undecodable || next.undecodable, next.failed
	}
}

func splitPages(pages, fileSize, processes int) []*pageRange {
	count := min(pages, max(processes, (pages+maxPagesPerRun-1)/maxPagesPerRun, fileSize/maxBytesPerRun+1))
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
	ranges := splitPages(j.report.Pages, j.size, j.processes)
	var tasks []func(context.Context) error
	for _, pages := range ranges {
		tasks = append(tasks, func(ctx context.Context) error { return j.renderRange(ctx, pages, sheet) })
	}
	if err := together(ctx, tasks...); err != nil {
		return err
	}

	var all pageRange
	for _, pages := range ranges {
		all.append(pages)
	}
	j.report.RenderedPages = all.rendered
	switch {
	case all.failed:
		return &failure{RenderFailed, fmt.Sprintf("page %d does not render: export it again", min(all.rendered+1, j.report.Pages))}
	case all.blank != 0 && all.undecodable:
		return &failure{RenderFailed, fmt.Sprintf("page %d is blank, and some content cannot be decoded: export it again", all.blank)}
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
	if errors.Is(err, errCarriedOn) && wanted > 1 {
		return j.renderSingly(ctx, pages, sheet)
	}
	return err
}

// renderSingly starts over with a process for each page. Poppler keeps its glyph
// caches from page to page, and on a few tiny pages they fill the address space.
func (j *inspection) renderSingly(ctx context.Context, pages *pageRange, sheet *contactSheet) error {
	*pages = pageRange{first: pages.first, last: pages.last}
	for number := pages.first; number <= pages.last && !pages.failed; number++ {
		page := pageRange{first: number, last: number}
		if err := j.renderRange(ctx, &page, sheet); err != nil {
			return err
		}
		pages.append(&page)
	}
	return nil
}

func reportsFailedDecoding(line []byte) bool {
	return containsAny(bytes.ToLower(line), "flate stream", "lzw stream", "asciihex", "ascii85", "ccittfax", "jbig2",
		"jpeg", "opening jpx stream.", "unknown filter", "bad filter name", "bad 'filter' attribute")
}
