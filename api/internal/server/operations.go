package server

import (
	"context"
	"errors"
	"net/http"

	"github.com/lazaret-sandbox/lazaret/api/internal/store"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// Operations serves the probes and the metrics. Neither probe depends on the
// scanner, the checkers or the switch: history stays readable without them.
func Operations(ping func(context.Context) error, registry *prometheus.Registry) http.Handler {
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		if err := ping(r.Context()); errors.Is(err, store.ErrFull) {
			http.Error(w, "the database's volume is too full even to delete files", http.StatusServiceUnavailable)
		} else if err != nil {
			http.Error(w, "the database does not answer", http.StatusServiceUnavailable)
		}
	})
	return mux
}

// NewCounter returns a counter called lazaret_<name>_total.
func NewCounter(name, help string, labels ...string) *prometheus.CounterVec {
	return prometheus.NewCounterVec(prometheus.CounterOpts{Name: "lazaret_" + name + "_total", Help: help}, labels)
}

// Gauge returns one reading of the gauge called lazaret_<name>.
func Gauge(name, help string, value float64, labels prometheus.Labels) prometheus.Metric {
	return prometheus.MustNewConstMetric(prometheus.NewDesc("lazaret_"+name, help, nil, labels), prometheus.GaugeValue, value)
}

// Metrics adapts a function to [prometheus.Collector]. The function runs at each scrape.
type Metrics func(chan<- prometheus.Metric)

// Describe sends no descriptions, since the set of metrics varies.
func (Metrics) Describe(chan<- *prometheus.Desc) {}

// Collect calls the function.
func (m Metrics) Collect(out chan<- prometheus.Metric) { m(out) }
