package pdf

import (
	"image"
	"math"
	"slices"
)

// A box is a rectangle on a page, in points, with y upwards.
type box struct{ left, bottom, right, top float64 }

func (b box) width() float64  { return b.right - b.left }
func (b box) height() float64 { return b.top - b.bottom }

// A pageLayout is what disarming needs to know of a page.
type pageLayout struct {
	media, crop box
	// quarterTurns are clockwise, from 0 to 3.
	quarterTurns int
	// unit is the page's /UserUnit, or nil. Poppler ignores it.
	unit []float64
	// touched has the rectangles of the annotations that were removed or changed in the copy.
	touched []box
}

// box returns the rectangle under a key, or the fallback otherwise if there is no valid rectangle.
func (f *normalFile) box(dict value, key string, otherwise box) box {
	n := f.numbers(dict, key)
	if len(n) < 4 || n[0] == n[2] || n[1] == n[3] {
		return otherwise
	}
	return box{min(n[0], n[2]), min(n[1], n[3]), max(n[0], n[2]), max(n[1], n[3])}
}

// layouts gives the pages in order, and at most one more than the limit.
func (f *normalFile) layouts(touched map[uint32]bool, limit int) (pages []pageLayout) {
	var descend func(node value, page pageLayout, ancestors []uint32)
	descend = func(node value, page pageLayout, ancestors []uint32) {
		if !node.hasKeys() || len(pages) > limit || len(ancestors) > maxNesting || slices.Contains(ancestors, node.at) || f.exhausted() {
			return
		}
		page.media, page.crop = f.box(node, "MediaBox", page.media), f.box(node, "CropBox", page.crop)
		if degrees := f.numbers(node, "Rotate"); len(degrees) == 1 {
			page.quarterTurns = int(math.Mod(degrees[0], 360)/90+4) % 4
		}
		if kids := f.get(node, "Kids"); len(kids) > 0 {
			for _, kid := range f.document.entries(kids[0]) {
				descend(kid, page, append(ancestors, node.at))
			}
			return
		}
		for _, annotations := range f.get(node, "Annots") {
			for _, annotation := range f.document.entries(annotations) {
				if annotation.count > 0 && touched[annotation.at] {
					page.touched = append(page.touched, f.box(annotation, "Rect", box{}))
				}
			}
		}
		page.unit = f.numbers(node, "UserUnit")
		pages = append(pages, page)
	}
	letter := box{0, 0, 612, 792} // Poppler's default.
	for _, catalog := range f.objects[f.root] {
		for _, tree := range f.get(catalog, "Pages") {
			descend(tree, pageLayout{media: letter}, nil)
		}
	}
	return pages
}

// pixelsOf gives the place of a box in a picture of the page's media box, with a margin for smoothed edges.
func (p pageLayout) pixelsOf(b box, picture image.Point) image.Rectangle {
	const margin = 2
	if p.quarterTurns != 0 { // An icon can stay upright, and then turns about one of its corners.
		side := max(b.width(), b.height())
		b = box{b.left - side, b.bottom - side, b.right + side, b.top + side}
	}
	place := func(x, y float64) image.Point {
		across, down := (x-p.media.left)/p.media.width(), (p.media.top-y)/p.media.height()
		for range p.quarterTurns {
			across, down = 1-down, across
		}
		return image.Pt(int(min(max(across, 0), 1)*float64(picture.X)), int(min(max(down, 0), 1)*float64(picture.Y)))
	}
	return image.Rectangle{place(b.left, b.top), place(b.right, b.bottom)}.Canon().Inset(-margin).Intersect(image.Rectangle{Max: picture})
}

// shown gives the size, in points, of the part that viewers show.
func (p pageLayout) shown() (width, height float64) {
	if p.crop == (box{}) {
		return p.media.width(), p.media.height()
	}
	return min(p.media.width(), p.crop.width()), min(p.media.height(), p.crop.height())
}
