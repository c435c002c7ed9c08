package tests

import (
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/lazaret-sandbox/lazaret/internal/testkit"
	"github.com/lazaret-sandbox/lazaret/internal/testpdf"
	"golang.org/x/sync/errgroup"
)

func medianMilliseconds(times []time.Duration) float64 {
	slices.Sort(times)
	return times[len(times)/2].Seconds() * 1000
}

// residentMiB takes a field of the process's status.
func residentMiB(b *testing.B, pid int, field string) float64 {
	status := read(b, fmt.Sprintf("/proc/%d/status", pid))
	kibibytes, err := strconv.Atoi(regexp.MustCompile(field + `:\s+(\d+)`).FindStringSubmatch(status)[1])
	testkit.Must(b, err)
	return float64(kibibytes) / 1024
}

// BenchmarkService takes one file to its verdict through an idle service, and
// through lazaret check, in turn. Then it looks at the supervisor's memory.
func BenchmarkService(b *testing.B) {
	const sample = "../samples/report.pdf"
	s, file := serve(b, newStack(b)), []byte(read(b, sample))
	supervisor := s.once(b, "supervisor", nil, lazaret, "supervise")
	awaitReason(b, s.api, "")

	var alone, served []time.Duration
	for round := 0; b.Loop(); round++ {
		started := time.Now()
		testkit.Must(b, exec.CommandContext(b.Context(), lazaret, "check", sample).Run())
		alone, started = append(alone, time.Since(started)), time.Now()
		s.expect(b, s.propose(b, fmt.Sprint(round), file), "30s", "checked")
		served = append(served, time.Since(started))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(medianMilliseconds(alone), "check-ms")
	b.ReportMetric(medianMilliseconds(served), "service-ms")
	b.ReportMetric(medianMilliseconds(served)-medianMilliseconds(alone), "added-ms")
	b.ReportMetric(residentMiB(b, supervisor.PID(), "VmRSS"), "supervisor-MiB")

	largest := testpdf.PDF{Objects: []string{testpdf.Stream("", strings.Repeat("x", 8<<20-1000))}}.Bytes()
	s.expect(b, s.propose(b, "largest", largest), "30s", "checked")
	b.ReportMetric(residentMiB(b, supervisor.PID(), "VmHWM"), "peak-MiB-with-8MiB-file")
}

// BenchmarkThroughput keeps the queue full with the corpus's passing files, from upload to verdict.
func BenchmarkThroughput(b *testing.B) {
	const uploaders = 6
	var files [][]byte
	for _, path := range passing(b, 1, 200) {
		files = append(files, []byte(read(b, path)))
	}
	for workers := 1; workers <= 2; workers++ {
		b.Run(fmt.Sprint(workers, " workers"), func(b *testing.B) {
			s := serve(b, newStack(b))
			for worker := range workers {
				_, err := s.StartSupervisor(fmt.Sprint("worker-", worker), s.api)
				testkit.Must(b, err)
			}
			testkit.Eventually(b, "each has a session", func() bool { return strings.Count(read(b, s.api.Log), "POST /checking/v1/session\"") >= workers })
			awaitReason(b, s.api, "")
			sent := 0
			for b.Loop() {
				var uploads errgroup.Group
				uploads.SetLimit(uploaders)
				for _, file := range files {
					sent++
					key := fmt.Sprint(sent)
					uploads.Go(func() error {
						proposal, err := s.api.Propose(b.Context(), key, key, file)
						if err == nil {
							proposal, err = s.api.Get(b.Context(), proposal.ID, "30s")
						}
						if err == nil && proposal.State != "checked" {
							err = fmt.Errorf("%+v", proposal)
						}
						return err
					})
				}
				testkit.Must(b, uploads.Wait())
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(sent)/b.Elapsed().Seconds(), "files/s")
		})
	}
}
