package server

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"syscall"
	"time"

	"golang.org/x/net/netutil"
	"golang.org/x/sys/unix"
)

const (
	maxConnections = 4096
	maxHeaderBytes = 16 << 10
	// HandlerTime covers the longest wait, or a scan with its wait for a turn.
	HandlerTime = 90 * time.Second
	// shutdownTime lets a scan finish.
	shutdownTime = 25 * time.Second
)

// Listen opens a TCP listener. It limits the unsent bytes that the kernel buffers for a slow reader, which would
// otherwise be megabytes of the container's memory.
func Listen(ctx context.Context, address string) (net.Listener, error) {
	const unsentBytes = 128 << 10
	config := net.ListenConfig{Control: func(_, _ string, socket syscall.RawConn) error {
		return socket.Control(func(fd uintptr) {
			_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, unsentBytes) // The option only saves memory.
		})
	}}
	config.SetMultipathTCP(false) // Multipath sockets would not inherit the option.
	return config.Listen(ctx, "tcp", address)
}

// Serve serves until ctx ends, and then lets the calls under way finish. A client
// has clientTime to send its request, and a sixth of that for the headers.
func Serve(ctx context.Context, listener net.Listener, handler http.Handler, clientTime time.Duration, log *slog.Logger) error {
	server := &http.Server{
		Handler: handler, MaxHeaderBytes: maxHeaderBytes, ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn),
		ReadHeaderTimeout: clientTime / 6, ReadTimeout: clientTime, WriteTimeout: clientTime + HandlerTime, IdleTimeout: 2 * clientTime,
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
