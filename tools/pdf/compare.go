package pdf

import (
	"hash/maphash"
	"image"
	"sync"
)

// A likeness is the hash of a rendered page, so that no pixels have to be kept.
type likeness struct {
	size image.Point
	// whole hashes all pixels. elsewhere leaves out the places where an annotation was removed.
	whole, elsewhere uint64
}

// likenesses holds the likeness of each page of one file.
type likenesses struct {
	layouts []pageLayout
	mutex   sync.Mutex
	byPage  map[int]likeness
}

// likenessSeed is random, so no file can be made to collide with its copy.
var likenessSeed = maphash.MakeSeed()

// mostMaskedPixels bounds the work on a page with very many removed annotations. Those beyond it are not masked, and
// so are compared.
const mostMaskedPixels = 64 * pageSide * pageSide

func newLikenesses(layouts []pageLayout) *likenesses {
	return &likenesses{layouts: layouts, byPage: map[int]likeness{}}
}

// add records a page's likeness. It overwrites the page's pixels.
func (l *likenesses) add(number int, page pageImage) {
	seen := likeness{size: image.Pt(page.width, page.height), whole: maphash.Bytes(likenessSeed, page.rgb)}
	if seen.elsewhere = seen.whole; number <= len(l.layouts) && len(l.layouts[number-1].touched) > 0 {
		layout, masked := l.layouts[number-1], 0
		for i := 0; i < len(layout.touched) && masked < mostMaskedPixels; i++ {
			place := layout.pixelsOf(layout.touched[i], seen.size)
			for y := place.Min.Y; y < place.Max.Y; y++ {
				clear(page.rgb[3*(y*page.width+place.Min.X) : 3*(y*page.width+place.Max.X)])
			}
			masked += max(place.Dx()*place.Dy(), pageSide)
		}
		seen.elsewhere = maphash.Bytes(likenessSeed, page.rgb)
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.byPage[number] = seen
}

// compare gives the pages that differ only where an annotation was removed, and the first that differs elsewhere, or 0.
func (l *likenesses) compare(other *likenesses, pages int) (changed []int, spoilt int) {
	for number := 1; number <= pages; number++ {
		before, isDrawn := l.byPage[number]
		switch after := other.byPage[number]; {
		case !isDrawn || before.size != after.size || before.elsewhere != after.elsewhere:
			return nil, number
		case before.whole != after.whole:
			changed = append(changed, number)
		}
	}
	return changed, 0
}
