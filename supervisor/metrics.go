package supervisor

import (
	"cmp"
	"net/http"
	"time"

	"github.com/lazaret-sandbox/lazaret/apiclient"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

type metrics struct {
	jobs, failedCalls *prometheus.CounterVec
	duration          prometheus.Histogram
}

func newMetrics() *metrics {
	return &metrics{
		jobs: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "lazaret_checker_jobs_total", Help: "Jobs that this checker took.",
		}, []string{"outcome", "code"}),
		failedCalls: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "lazaret_checker_failed_calls_total", Help: "Calls that the API refused or did not answer.",
		}, []string{"call"}),
		duration: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "lazaret_checker_job_duration_seconds", Help: "From the lease to the report.",
			Buckets: prometheus.ExponentialBuckets(0.025, 2, 13),
		}),
	}
}

func (m *metrics) record(ending apiclient.Ending, took time.Duration) {
	m.jobs.WithLabelValues(cmp.Or(ending.Outcome, "dropped"), ending.Code).Inc()
	m.duration.Observe(took.Seconds())
}

// Handler serves /metrics, /healthz and /readyz. Neither probe depends on the API:
// a refusal must not restart a checker, nor hold up a rollout while checking is off.
func (s *Supervisor) Handler() http.Handler {
	registry := prometheus.NewRegistry()
	// In gVisor, the process collector's start time does not change with a restart.
	started := prometheus.NewGauge(prometheus.GaugeOpts{Name: "lazaret_checker_start_time_seconds", Help: "When it passed its self-test."})
	started.SetToCurrentTime()
	registry.MustRegister(started, s.metrics.jobs, s.metrics.failedCalls, s.metrics.duration,
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "lazaret_checker_has_session", Help: "1 while it holds a session's token."},
			func() float64 {
				if s.session.Load() == nil {
					return 0
				}
				return 1
			}))
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{DisableCompression: true, MaxRequestsInFlight: 4}))
	mux.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("GET /readyz", func(http.ResponseWriter, *http.Request) {})
	return mux
}
