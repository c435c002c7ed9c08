package pdf

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/lazaret-sandbox/lazaret/tools"
)

// Disarm returns a copy of the file that passes the inspection, and whose pages look like the original's. The copy
// lacks the file's active content, its permissions password, and everything that no page or catalog leads to. A file
// that already passes is returned unchanged. The only error is that of a cancelled ctx.
func (i *Inspector) Disarm(ctx context.Context, file io.Reader, options Options) (Disarming, error) {
	return i.disarm(ctx, file, options, false)
}

// Rasterise is [Inspector.Disarm] for a copy that has only the pixels of each page, at 150 dpi.
// It makes such a copy even of a file that passes.
func (i *Inspector) Rasterise(ctx context.Context, file io.Reader, options Options) (Disarming, error) {
	return i.disarm(ctx, file, options, true)
}

// A disarming is the work of disarming one file. The embedded inspection is that of the original.
type disarming struct {
	*inspection
	inPixels bool
	result   Disarming
	own      clock
	// layouts and edited come from qpdf's first rewriting of the file.
	layouts []pageLayout
	edited  []byte
}

func (i *Inspector) disarm(ctx context.Context, file io.Reader, options Options, inPixels bool) (Disarming, error) {
	var d *disarming
	options.Preview = false
	report, err := i.reportOn(ctx, file, options, func(j *inspection, ctx context.Context) error {
		d = &disarming{inspection: j, inPixels: inPixels}
		return d.run(ctx)
	})
	if d == nil || report.Outcome != Passed {
		return Disarming{Report: report, Removed: []Removed{}, ChangedPages: []int{}}, err
	}
	return d.describe(report), nil
}

func (d *disarming) run(ctx context.Context) error {
	d.hurried = true
	refusal := d.inspect(ctx)
	switch {
	case refusal == nil && !d.inPixels:
		d.result.Copy = bytes.Clone(d.content)
		return nil
	case refusal != nil && (d.mendable == nil || !errors.Is(refusal, d.mendable)):
		return refusal
	case d.survey().cutShort: // qpdf may save some of its pages, but a copy must not hide that the rest is missing.
		return errCutShort
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	d.own, d.report.Pictures, d.options.Pictures = newClock(ctx, d.options.Timeout), nil, 0

	var said opinion
	var refusalOfFile error
	forPoppler := d.own
	err := together(stop,
		func() (err error) { refusalOfFile, err = apart(d.prepare(d.own.timing(ctx))); return err },
		func() (err error) { said, err = d.askPdfinfo(forPoppler.timing(ctx)); return err },
	)
	switch {
	case err != nil || refusalOfFile != nil:
		return cmp.Or(err, refusalOfFile)
	case said.readable || d.survey().encrypted:
		return d.makeCopy(ctx, stop, said)
	}
	return d.asRepaired(func() error {
		said, err := d.askPdfinfo(d.own.timing(ctx))
		if err != nil {
			return err
		}
		return d.makeCopy(ctx, stop, said)
	})
}

// apart separates a refusal from any other error, since a task of [together] must not fail with a refusal.
func apart(err error) (refusal, other error) {
	if err != nil && OutcomeOf(asFailure(err).Code) == Refused {
		return err, nil
	}
	return nil, err
}

// prepare has qpdf normalise the file, finds what must be removed, and cuts the links to it.
func (d *disarming) prepare(ctx context.Context) (err error) {
	content, err := d.normalise(ctx)
	if err != nil {
		return err
	}
	defer func() {
		if recover() != nil { // A fault in this code must refuse one file, and not end the process.
			err = d.cannot(NotRemoved, "it could not be rewritten")
		}
	}()
	ctx, cancel := context.WithTimeout(ctx, surveyTime)
	defer cancel()
	file, isNormal := readNormal(ctx, content)
	if !isNormal {
		return d.cannot(NotRemoved, "it could not be rewritten")
	}
	found := newCulprits()
	inFile := findActiveContent(file.document, rules{allowed: d.allowedInCopy(), holds: file.judgeOfContent(map[contentOfObject]bool{}), culprits: found})
	d.noteRemovals(inFile, file.isSigned())
	if obstacle := file.obstacle(inFile.active); obstacle != "" {
		return d.cannot(obstacle, "")
	}
	edited, touched := file.cut(found)
	d.edited, d.layouts = edited, file.layouts(touched, d.options.MaxPages)
	if d.survey().encrypted { // The cost of the encrypted original's images could not be estimated.
		d.survey().images = file.weighImages()
	}
	if file.exhausted() {
		return d.cannot(NotRemoved, "it is too complex")
	}
	return nil
}

// allowedInCopy returns the exceptions that the copy may use. The permissions password is left out, since qpdf cannot
// keep it without knowing it.
func (d *disarming) allowedInCopy() []Exception {
	if d.inPixels {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(d.options.Allow), func(e Exception) bool { return e == AllowPermissionsPassword })
}

// makeCopy writes the copy, inspects it, and compares its pages with the original's. said is pdfinfo's answer on the original.
func (d *disarming) makeCopy(ctx context.Context, stop func(), said opinion) error {
	switch pages := len(d.layouts); {
	case !said.readable:
		return cmp.Or[error](d.pdfinfo.tooOld(), errDamagedForOne)
	case pages == 0:
		return errNoPages
	case max(pages, said.pages) > d.options.MaxPages:
		return d.tooManyPages(max(pages, said.pages))
	case said.pages != pages:
		return wrongPageCount(pages, said.pages)
	case d.inPixels:
		return d.fromPixels(ctx, stop)
	}
	before, after := newLikenesses(d.layouts), newLikenesses(d.layouts)
	var ofOriginal, ofCopy error
	forQpdf := d.own
	err := together(stop,
		func() error {
			written, err := d.writeCopy(forQpdf.timing(ctx), d.edited)
			if d.edited = nil; err == nil {
				ofCopy, err = apart(d.inspectCopy(ctx, written, forQpdf, after.add))
			}
			return err
		},
		func() (err error) {
			ofOriginal, err = apart(d.drawOriginal(ctx, stop, forCheck, before.add))
			return err
		},
	)
	if err := cmp.Or(err, ofOriginal, ofCopy); err != nil {
		return err
	}
	var spoilt int
	if d.result.ChangedPages, spoilt = before.compare(after, len(d.layouts)); spoilt > 0 {
		return d.cannot(PagesChanged, fmt.Sprintf("page %d of the copy would look different", spoilt))
	}
	return nil
}

func (d *disarming) fromPixels(ctx context.Context, stop func()) error {
	largest := 0.0
	for i, page := range d.layouts {
		width, height := page.shown()
		width, height = width*rasterDPI/72+1, height*rasterDPI/72+1
		if largest = max(largest, width*height); !(largest <= maxRasterPixels && max(width, height) <= maxRasterSide) {
			return tools.Fail(RenderFailed, fmt.Sprintf("page %d is too large to draw at %d dpi: the limit is 40 million pixels, which is A0", i+1, rasterDPI))
		}
	}
	const perPage = 600 // The objects around an image.
	pixels := &raster{budget: d.options.MaxBytes/len(d.layouts) - perPage, pages: map[int]rasterPage{}}
	d.edited = nil
	if err := d.drawOriginal(ctx, stop, forRaster(int(largest)), pixels.add); err != nil {
		return err
	}
	content := pixels.bytes(d.layouts)
	return d.inspectCopy(ctx, rewriting{content: content, tooLarge: len(content) > d.options.MaxBytes}, newClock(ctx, d.options.Timeout), nil)
}

func (d *disarming) drawOriginal(ctx context.Context, stop func(), style pageStyle, use func(int, pageImage)) error {
	d.eachPage, d.allowed, d.report.Pages, d.report.RenderedPages = use, d.own.allowed, len(d.layouts), 0
	d.rendering = &rendering{inspection: d.inspection, style: style}
	if err := d.rendering.run(ctx, stop, len(d.layouts), d.own); err != nil {
		return err
	}
	return d.rendering.judge()
}

// inspectCopy gives the copy a full inspection, in sandboxes of its own. It trusts nothing about how the copy was made.
func (d *disarming) inspectCopy(ctx context.Context, written rewriting, own clock, use func(int, pageImage)) error {
	if written.tooLarge {
		return tools.Fail(TooLarge, "its copy would be larger than "+d.sizeLimit()+": split it, or raise the limit")
	} else if written.content == nil {
		return d.cannot(NotRemoved, "it could not be rewritten")
	}
	options := d.options
	options.Allow, options.Timeout, options.Crowded = d.allowedInCopy(), max(own.left, 1), options.Crowded || !d.inPixels
	job := d.newInspection(options)
	job.eachPage = use
	switch err := job.run(ctx, bytes.NewReader(written.content), (*inspection).inspect); {
	case err != nil && slices.Contains(mendableCodes, asFailure(err).Code):
		return d.cannot(NotRemoved, "the copy would be refused too, as "+string(asFailure(err).Code))
	case err != nil:
		return err
	case job.report.Pages != len(d.layouts):
		return d.cannot(PagesChanged, "the copy would have "+counted(job.report.Pages, "page"))
	}
	d.result.Copy, d.result.ofCopy = written.content, job.report
	return nil
}
