package pdf

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/lazaret-sandbox/lazaret/tools"
)

// A rendering draws every page of a file. pdftoppm's exit code says little, so the rendering judges the images, in a
// way that does not depend on how the pages were shared out. It does not wait for qpdf, so qpdf's answer does not
// affect what is drawn.
type rendering struct {
	*inspection
	pages    int
	queue    *pageQueue
	style    pageStyle
	sheet    *contactSheet
	pictures []Picture
	// tooCostly is the refusal of a file that was not drawn at all.
	tooCostly error

	mutex sync.Mutex
	drawing
}

func (j *inspection) newRendering() *rendering { return &rendering{inspection: j, style: forCheck} }

// wantsPixels reports whether anything uses the pixels of a page.
func (r *rendering) wantsPixels(number int) bool {
	return r.sheet != nil || r.eachPage != nil || number <= len(r.pictures)
}

func (r *rendering) usePixels(number int, page pageImage) {
	if r.sheet != nil {
		r.sheet.draw(number, page)
	}
	if number <= len(r.pictures) {
		r.pictures[number-1] = Picture{page.width, page.height, bytes.Clone(page.rgb)}
	}
	if r.eachPage != nil {
		r.eachPage(number, page)
	}
}

// run draws the pages in parallel lanes, each of which starts with the time on the start clock. As a task of
// [together], it does not fail for a refusal.
func (r *rendering) run(ctx context.Context, stop func(), pages int, start clock) error {
	profile, err := r.pdftoppm.profile()
	if pages == 0 || err != nil {
		return err
	}
	images := r.survey().images
	r.pages, r.brokenImage = pages, images.brokenJPEG
	if r.tooCostly = images.refusal(pages, profile.Limits); r.tooCostly != nil {
		return nil //nolint:nilerr // A refusal must not stop qpdf, whose findings come first.
	}
	if r.options.Preview {
		r.sheet = newContactSheet(pages)
	}
	r.pictures = make([]Picture, min(pages, max(r.options.Pictures, 0)))
	cores := r.processes
	if r.options.Crowded {
		cores = 1
	}
	r.queue = newPageQueue(pages, r.size, cores, images, start.remaining(ctx))
	r.queue.opening, r.queue.most = min(r.queue.opening, r.style.mostPages), min(r.queue.most, r.style.mostPages)
	lanes := min(r.processes, divideUp(pages, r.queue.opening))
	if r.queue.opening < r.queue.most { // One short share is enough to learn the pace.
		if more, err := r.drawNext(ctx, &start, lanes); err != nil || !more {
			return err
		}
	}
	lane := func() error {
		for own := start; ; {
			if more, err := r.drawNext(ctx, &own, lanes); err != nil || !more {
				return err
			}
		}
	}
	return together(stop, slices.Repeat([]func() error{lane}, lanes)...)
}

// drawNext draws the next share. It takes a slot before it takes the share, since the wait can change what there is time for.
func (r *rendering) drawNext(ctx context.Context, own *clock, lanes int) (more bool, err error) {
	if r.queue.isEmpty() {
		return false, nil
	}
	if err := r.pdftoppm.slots.Acquire(ctx, 1); errors.Is(err, context.DeadlineExceeded) {
		return false, nil // No tool was stopped, and the pages that are left refuse the file.
	} else if err != nil {
		return false, err
	}
	defer r.pdftoppm.slots.Release(1)
	pages, ok := r.queue.take(own.allowed, own.remaining(ctx), lanes)
	if !ok {
		return false, nil
	}
	return true, r.draw(own.timing(ctx), pages)
}

// draw draws a share. If the share hits a limit, it goes on page by page, so that only a single page can exceed a limit.
func (r *rendering) draw(ctx context.Context, pages share) error {
	own := clockOf(ctx)
	before := own.left
	result, err := r.askPdftoppm(ctx, pages)
	switch done := len(result.drawn); {
	case pages.count > 1 && (errors.Is(err, errCarriedOn) || (err == nil && result.starved)):
		// Poppler keeps its glyph caches from page to page, and on a few tiny pages they fill the address space.
		r.queue.putBack(pages)
		return nil
	case pages.count > 1 && errors.Is(err, errOutOfCPU) && done < pages.count:
		if done > 0 {
			r.queue.record(done, before-own.left)
		}
		r.add(result.drawing)
		r.queue.putBack(share{pages.first + done + 1, pages.count - done - 1})
		// This page may never finish, so it is drawn however little time is left: a refusal must not hide that.
		return r.draw(ctx, share{pages.first + done, 1})
	case err != nil:
		return err
	case !result.complete:
		result.missing = []int{pages.first + min(done, pages.count-1)}
	}
	r.queue.record(pages.count, before-own.left)
	r.add(result.drawing)
	return nil
}

func (r *rendering) add(part drawing) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.drawn, r.missing = append(r.drawn, part.drawn...), append(r.missing, part.missing...)
	r.blank, r.boxOnly = append(r.blank, part.blank...), append(r.boxOnly, part.boxOnly...)
	r.undecodable, r.brokenImage, r.starved = r.undecodable || part.undecodable, r.brokenImage || part.brokenImage, r.starved || part.starved
}

// judge returns the refusal, if any, that the drawn pages call for. Both parsers must have counted the pages first.
func (r *rendering) judge() error {
	slices.Sort(r.drawn)
	for i, number := range r.drawn {
		if number != i+1 || slices.Contains(r.missing, number) {
			break
		}
		r.report.RenderedPages++
	}
	switch {
	case r.pages != r.report.Pages:
		return errors.New("the pages were not rendered")
	case r.tooCostly != nil:
		return r.tooCostly
	case len(r.missing) > 0:
		return cmp.Or[error](r.pdftoppm.tooOld(), tools.Fail(RenderFailed, fmt.Sprintf("page %d does not render: export it again", slices.Min(r.missing))))
	case r.starved:
		return refuse(RenderFailed, ImageTooLarge, "has an image that takes too much memory to draw: export it with images of a lower resolution")
	case len(r.blank) > 0 && (r.undecodable || r.brokenImage):
		return tools.Fail(RenderFailed, fmt.Sprintf("page %d is blank, and some content cannot be decoded: export it again", slices.Min(r.blank)))
	case len(r.boxOnly) > 0 && r.brokenImage:
		return tools.Fail(RenderFailed, fmt.Sprintf("page %d shows only a plain box, and an image cannot be decoded: export it again", slices.Min(r.boxOnly)))
	case r.report.RenderedPages < r.pages:
		return refuse(RenderFailed, TooSlow, fmt.Sprintf("takes too long to draw: %d of %s were drawn, and the rest would not fit in %v: "+
			"split it, or export it with images of a lower resolution", len(r.drawn), counted(r.pages, "page"), rounded(r.allowed)))
	}
	if r.report.Pictures = r.pictures; r.sheet != nil {
		r.report.Preview = r.sheet.RGBA
	}
	return nil
}
