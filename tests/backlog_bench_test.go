package tests

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lazaret-sandbox/lazaret/internal/stack"
	"github.com/lazaret-sandbox/lazaret/internal/testkit"
	"github.com/lazaret-sandbox/lazaret/internal/testpdf"
	"golang.org/x/sys/unix"
)

// BenchmarkBacklog drains 2,000 objects of 1 MiB, with every 200th at the size limit, and
// checks one proposal after another meanwhile. It compares the API's memory early and late.
func BenchmarkBacklog(b *testing.B) {
	const objects = 2000
	services := newStack(b)
	store, err := services.AddStorage("")
	testkit.Must(b, err)
	s := serve(b, services, "--object-rate=100000")
	s.once(b, "supervisor", nil, lazaret, "supervise")
	awaitReason(b, s.api, "")
	proposals := 0
	check := func() time.Duration {
		proposals++
		started := time.Now()
		s.expect(b, s.propose(b, fmt.Sprint(proposals), testpdf.PDF{}.Bytes()), "30s", "checked")
		return time.Since(started)
	}
	var idle, busy []time.Duration
	for range 20 {
		idle = append(idle, check())
	}
	backlog := func() (left int) {
		metrics, err := stack.Client{URL: s.api.MetricsURL}.Call(b.Context(), "", "GET", "/metrics", nil, nil)
		testkit.Must(b, err)
		_, rest, _ := bytes.Cut(metrics, []byte("\nlazaret_object_backlog "))
		_, err = fmt.Sscan(string(rest), &left)
		testkit.Must(b, err)
		return left
	}

	// The first request for an object tries clamd, which must not be standing still then.
	testkit.Must(b, s.api.ScanObject(b.Context(), "missing", ""))
	testkit.Eventually(b, "it is done", func() bool { return backlog() == 0 })

	var early float64
	for round := 0; b.Loop(); round++ {
		b.StopTimer()
		// clamd stands still until all are queued, for less time than a scan has.
		for i := range objects {
			name := fmt.Sprint(store, "/", round, "-", i)
			testkit.Must(b, os.WriteFile(name, fmt.Append(nil, name, strings.Repeat(" text", 1000)), 0o600))
			size := int64(1 << 20)
			if i%200 == 0 {
				size = 25 << 20
			}
			testkit.Must(b, os.Truncate(name, size))
		}
		engine := childrenOf(b, s.clamd.PID())[0]
		testkit.Must(b, unix.Kill(engine, unix.SIGSTOP))
		for i := range objects {
			testkit.Must(b, s.api.ScanObject(b.Context(), fmt.Sprint(round, "-", i), ""))
		}
		if backlog() != objects {
			b.Fatal("the backlog is ", backlog())
		}
		testkit.Must(b, unix.Kill(engine, unix.SIGCONT))
		b.StartTimer()
		for left := objects; left > 0; left = backlog() {
			if busy = append(busy, check()); early == 0 && left < objects*9/10 {
				early = residentMiB(b, s.api.PID(), "VmHWM")
			}
			time.Sleep(200 * time.Millisecond)
		}
	}
	if clean := strings.Count(read(b, s.api.Log), `"state":"clean"`); clean != objects*b.N {
		b.Fatal(clean, " are clean")
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(objects*b.N)/b.Elapsed().Seconds(), "objects/s")
	b.ReportMetric(medianMilliseconds(idle), "idle-proposal-ms")
	b.ReportMetric(medianMilliseconds(busy), "busy-proposal-ms")
	b.ReportMetric(slices.Max(busy).Seconds()*1000, "slowest-proposal-ms")
	b.ReportMetric(early, "peak-MiB-at-a-tenth")
	b.ReportMetric(residentMiB(b, s.api.PID(), "VmHWM")/early, "peak-at-end/at-a-tenth")
}
