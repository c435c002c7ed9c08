package service_test

import (
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/lazaret-sandbox/lazaret/api/internal/testkit"
)

func (w *world) gauge(name string) (value float64, found bool) {
	w.t.Helper()
	_, metrics := w.operation("/metrics")
	_, rest, found := strings.Cut(metrics, "\nlazaret_"+name+" ")
	if !found {
		return 0, false
	}
	text, _, _ := strings.Cut(rest, "\n")
	value, err := strconv.ParseFloat(text, 64)
	testkit.Must(w.t, err)
	return value, true
}

func TestTheDatabaseReportsItsSizeAndOnlySQLiteItsRoom(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		before, _ := w.gauge("database_size_bytes")
		w.publish(w.polling("a"), noise(2<<20))
		if after, _ := w.gauge("database_size_bytes"); before == 0 || after < before+1<<20 {
			t.Errorf("a file of 2 MiB took the size from %v to %v", before, after)
		}
		_, err := os.Stat(w.location)
		if room, known := w.gauge("upload_room_bytes"); known != (err == nil) || known != (room > 0) {
			t.Errorf("the room is %v, and known: %t", room, known)
		}
	})
}

func TestAWaitingObjectAgesOnlyWhileScansAreOn(t *testing.T) {
	eachStore(t, func(t *testing.T, w *world, d directory, _ *receiver) {
		d.put(t, "key", "content")
		w.scanObject("key", "").is("202 pending")
		w.Advance(20 * time.Minute)
		if age, _ := w.gauge("object_backlog_age_seconds"); age < 1200 || age > 1300 {
			t.Errorf("its age is %v s", age)
		}
		w.start(d.store, func(s *setup) { s.Objects.Off = true }).expectMetrics("object_backlog 1", "object_backlog_age_seconds 0")
		w.work()
		w.expectMetrics("object_backlog_age_seconds 0", `objects_total{state="clean"} 1`, `objects_total{state="denied"} 0`)
	})
}
