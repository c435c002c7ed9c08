package proposals

import (
	"context"

	"github.com/lazaret-sandbox/lazaret/api/internal/server"
	"github.com/lazaret-sandbox/lazaret/api/internal/store"
	"github.com/lazaret-sandbox/lazaret/api/internal/verdict"
	"github.com/prometheus/client_golang/prometheus"
)

type metrics struct {
	scans, jobs *prometheus.CounterVec
	duration    prometheus.Histogram

	copies, picturesLost prometheus.Counter
}

func newMetrics() metrics {
	m := metrics{
		scans:        server.NewCounter("scans", "Virus scans.", "outcome"),
		jobs:         server.NewCounter("jobs", "Proposals that left checking.", "state", "code"),
		copies:       prometheus.NewCounter(prometheus.CounterOpts{Name: "lazaret_copies_total", Help: "Disarmed copies that have replaced a file."}),
		picturesLost: prometheus.NewCounter(prometheus.CounterOpts{Name: "lazaret_pictures_lost_total", Help: "Checked files whose pictures could not be stored."}),
		duration: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "lazaret_check_duration_seconds", Help: "From the submission to the verdict.",
			Buckets: prometheus.ExponentialBuckets(0.025, 2, 16),
		}),
	}
	// An alert cannot see the first increase of a series that did not exist.
	m.jobs.WithLabelValues(string(verdict.Checked), "")
	for _, code := range verdict.BlockedCodes {
		m.jobs.WithLabelValues(string(verdict.Blocked), string(code))
	}
	return m
}

// Collect emits this replica's counters, and the backlog that all replicas share.
func (s *Service) Collect(out chan<- prometheus.Metric) {
	for _, collector := range []prometheus.Collector{s.metrics.scans, s.metrics.jobs, s.metrics.duration, s.metrics.copies, s.metrics.picturesLost} {
		collector.Collect(out)
	}
	var backlog, oldest float64
	err := s.db.Read(context.Background(), func(tx *store.Tx) error {
		for _, tally := range s.engine.Count(tx, "", stages...) {
			backlog, oldest = backlog+float64(tally.Total), max(oldest, tx.Now.Sub(tally.Oldest).Seconds())
		}
		return nil
	})
	if err == nil { // A missing gauge is better than a wrong one.
		out <- server.Gauge("backlog", "Proposals that are checking.", backlog, nil)
		out <- server.Gauge("backlog_age_seconds", "Age of the oldest of them.", oldest, nil)
	}
}
