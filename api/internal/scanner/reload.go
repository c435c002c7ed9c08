package scanner

import (
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// While clamd reloads its signatures it answers no command. While a file stalls one of
// its threads, it still answers VERSION. That tells the two apart.

// errReloading is not a fault, and a reloading clamd would not read SHUTDOWN. If the silence lasts, clamd's keeper kills it.
var errReloading = errors.New("clamd answers no command, as when it reloads its signatures")

const (
	// These two add up to the default timeout minus clamd's MaxScanTime, so a pause that is too short to be noticed cannot
	// make a scan time out.
	checkEvery = time.Second
	answerTime = 2 * time.Second

	maxExcused = 256
)

func timedOut(err error) bool {
	failure, ok := errors.AsType[net.Error](err)
	return ok && failure.Timeout()
}

// watchForPause asks for VERSION until ctx ends, and notes whether clamd ever left it unanswered.
func (s *Scanner) watchForPause(ctx context.Context) *atomic.Bool {
	paused := new(atomic.Bool)
	go func() {
		for !paused.Load() {
			select {
			case <-ctx.Done():
				return
			case <-time.After(checkEvery):
			}
			bounded, cancel := context.WithTimeout(context.WithoutCancel(ctx), answerTime)
			_, err := s.Clamd.Version(bounded)
			cancel()
			paused.Store(timedOut(err))
		}
	}()
	return paused
}

// excused holds the digests of the latest files during whose scan clamd fell silent.
type excused struct {
	mutex   sync.Mutex
	digests []string
}

// once reports true only the first time for the same bytes. A file that itself
// silences clamd would otherwise be sent again after every restart, and never be blamed.
func (e *excused) once(content io.ReadSeeker) bool {
	hash := sha256.New()
	_, err := content.Seek(0, io.SeekStart)
	if err == nil {
		_, err = io.Copy(hash, content)
	}
	digest := string(hash.Sum(nil))
	e.mutex.Lock()
	defer e.mutex.Unlock()
	if err != nil || slices.Contains(e.digests, digest) {
		return false
	}
	e.digests = append(e.digests[max(len(e.digests)+1-maxExcused, 0):], digest)
	return true
}
