package pdf

import (
	"sync"
	"time"
)

const (
	// shareTime is how long a share should take. It is far below a process's CPU limit, since later pages can be slower.
	shareTime = 3 * time.Second
	// These bound a share whose pages turn out slower than those before them.
	maxPagesPerShare = 64
	maxBytesPerShare = 2 << 20
	// A file of more than shortFilePages needs several processes anyway, and begins with trialPages to learn its pace.
	shortFilePages = 32
	trialPages     = 4
	// tinyFileBytes is the size below which a second process mostly takes longer to start than it saves.
	tinyFileBytes = 32 << 10
)

// A share is a range of pages that one pdftoppm process draws.
type share struct{ first, count int }

// A pageQueue hands out a file's pages in shares that fit the time that is left, so
// that a slow file is given up between two processes, and none has to be killed.
type pageQueue struct {
	mutex   sync.Mutex
	waiting []share
	// opening is the size of a share while the pace is unknown, and most is its size at best.
	opening, most int
	// expected is the time of the costliest image, and slowest the time for a page in the slowest share so far.
	expected, slowest time.Duration
	// spent is the time for the pages that are drawn, and toDraw counts the others.
	spent         time.Duration
	drawn, toDraw int
}

// newPageQueue returns the queue of a file's pages. It spreads even a short file over the given cores.
func newPageQueue(pages, fileSize, cores int, images imageCosts, timeLeft time.Duration) *pageQueue {
	q := &pageQueue{waiting: []share{{1, pages}}, expected: images.slowest(), toDraw: pages}
	if fileSize < tinyFileBytes {
		cores = 1
	}
	q.most = max(1, min(maxPagesPerShare, divideUp(pages, max(cores, divideUp(fileSize, maxBytesPerShare))), images.pagesWithin(shareTime, pages)))
	q.opening = q.most
	if timeLeft < DefaultTimeout*3/4 { // There is no time to recover from a share that meets the CPU limit.
		q.opening, q.most = 1, min(q.most, max(trialPages, int(timeLeft/time.Second)))
	} else if pages > shortFilePages {
		q.opening = min(q.most, trialPages)
	}
	if q.expected > 0 { // Every page may show the same image.
		q.opening = max(1, min(q.opening, int(shareTime/q.expected)))
	}
	return q
}

func divideUp(a, b int) int { return (a + b - 1) / b }

// take returns the next share for one of the lanes. It reports false if no share is left, or no time to draw it.
func (q *pageQueue) take(allowed, left time.Duration, lanes int) (next share, ok bool) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	count, needed := q.opening, 2*q.expected
	if q.drawn > 0 {
		count, needed = min(q.most, int(min(shareTime, left/4)/q.slowest)), max(needed, 2*q.slowest)+allowed/20
		// The first pages may be the slowest, so a file is given up early only when it is far behind.
		if left < allowed*3/4 && q.spent/time.Duration(q.drawn)*time.Duration(q.toDraw/lanes) > 3*left {
			return share{}, false
		}
	}
	if len(q.waiting) == 0 || left <= needed {
		return share{}, false
	}
	rest := &q.waiting[0]
	next = share{rest.first, max(1, min(count, rest.count))}
	if rest.first, rest.count = rest.first+next.count, rest.count-next.count; rest.count == 0 {
		q.waiting = q.waiting[1:]
	}
	return next, true
}

// record notes the time that some pages took.
func (q *pageQueue) record(pages int, took time.Duration) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	q.slowest = max(q.slowest, took/time.Duration(pages), 1)
	q.spent, q.drawn, q.toDraw = q.spent+took, q.drawn+pages, q.toDraw-pages
}

// putBack requeues pages that one process could not draw together. From then on each page gets a process of its own.
func (q *pageQueue) putBack(pages share) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	if q.opening, q.most = 1, 1; pages.count > 0 {
		q.waiting = append([]share{pages}, q.waiting...)
	}
}

func (q *pageQueue) isEmpty() bool {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	return len(q.waiting) == 0
}
