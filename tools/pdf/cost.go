package pdf

import (
	"fmt"
	"time"

	"github.com/lazaret-sandbox/lazaret/profiles"
)

// ownMemory is reserved for pdftoppm's libraries and fonts. Debian's build maps 18 MiB, and conda-forge's 71.
const ownMemory = 96 << 20

// refusal returns an error if pdftoppm cannot draw the images within its limits. pdftoppm must not even try: libjpeg
// runs out of memory silently, and running out of CPU time counts as an abnormal end.
func (c imageCosts) refusal(pages int, limits profiles.Limits) error {
	const advice = ": export it with images of a lower resolution"
	// The estimates are rough, and some machines are slower.
	memory, patience := float64(limits.MemoryBytes())-ownMemory, time.Duration(limits.CPUSeconds.Max)*time.Second*2/3
	var total time.Duration
	for _, image := range c.all {
		if image.memory > memory || image.time > patience {
			need := "time"
			if image.memory > memory {
				need = "memory"
			}
			return refuse(RenderFailed, ImageTooLarge,
				fmt.Sprintf("has an image of %d by %d pixels, which takes too much %s to draw"+advice, image.width, image.height, need))
		}
		total += image.time
	}
	if total/time.Duration(pages) > patience {
		return refuse(RenderFailed, TooSlow, "has so many large images that a page takes too long to draw"+advice)
	}
	return nil
}

// slowest is the time of the costliest image.
func (c imageCosts) slowest() time.Duration {
	if len(c.all) == 0 {
		return 0
	}
	return c.all[0].time
}

// pagesWithin gives how many pages can be drawn in a time, even if the costliest images are all on them.
func (c imageCosts) pagesWithin(limit time.Duration, pages int) int {
	for count, image := range c.all {
		if limit -= image.time; limit < 0 {
			return min(count, count*pages/len(c.all))
		}
	}
	return pages
}
