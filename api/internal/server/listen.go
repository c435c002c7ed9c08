package server

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/net/netutil"
)

const (
	maxConnections = 4096
	maxHeaderBytes = 16 << 10
	// handlerTime covers the longest wait, or a scan with its wait for a turn.
	handlerTime = 90 * time.Second
	// shutdownTime lets a scan finish.
	shutdownTime = 25 * time.Second
)

// Operations serves the probes and the metrics. Neither probe depends on the
// scanner, the checkers or the switch: history stays readable without them.
func (s *Server) Operations(ping func(context.Context) error, more ...prometheus.Collector) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(more...)
	registry.MustRegister(s.pipeline, s.objects, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		if ping(r.Context()) != nil {
			http.Error(w, "the database does not answer", http.StatusServiceUnavailable)
		}
	})
	return mux
}

// Serve serves until ctx ends, and then lets the calls under way finish. A client
// has clientTime to send its request, and a sixth of that for the headers.
func Serve(ctx context.Context, listener net.Listener, handler http.Handler, clientTime time.Duration, log *slog.Logger) error {
	server := &http.Server{
		Handler: handler, MaxHeaderBytes: maxHeaderBytes, ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn),
		ReadHeaderTimeout: clientTime / 6, ReadTimeout: clientTime, WriteTimeout: clientTime + handlerTime, IdleTimeout: 2 * clientTime,
	}
	stopped := make(chan error, 1)
	go func() { stopped <- server.Serve(netutil.LimitListener(listener, maxConnections)) }()
	select {
	case err := <-stopped:
		return err
	case <-ctx.Done():
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownTime)
	defer cancel()
	if err := server.Shutdown(ctx); !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return server.Close()
}
