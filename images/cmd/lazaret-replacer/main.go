// Command lazaret-replacer gives a checker a new pod after an abnormal job. See docs/deploying.md.
package main

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/alecthomas/kong"
	"github.com/lazaret-sandbox/lazaret/images/internal/replacer"
)

type commandLine struct {
	Pods        []string `required:"" help:"The names of the checkers' pods."`
	Host        string   `required:"" env:"KUBERNETES_SERVICE_HOST" help:"The host of Kubernetes' API server."`
	Port        string   `required:"" env:"KUBERNETES_SERVICE_PORT" help:"Its port."`
	Account     string   `default:"/var/run/secrets/kubernetes.io/serviceaccount" help:"The directory of the service account's token."`
	ProbeListen string   `default:"127.0.0.1:8085" help:"For /healthz and /readyz."`
}

func main() {
	var line commandLine
	parser := kong.Must(&line, kong.Name("lazaret-replacer"), kong.DefaultEnvars("LAZARET"),
		kong.Description("Deletes the pod of a checker that has exited after an abnormal job, so that it gets a new one at once."))
	if _, err := parser.Parse(os.Args[1:]); err != nil {
		fmt.Fprintf(os.Stderr, "error: %v\nhint: see lazaret-replacer --help\n", err)
		os.Exit(2)
	}
	log := slog.New(slog.NewJSONHandler(os.Stderr, nil))
	if err := line.run(log); err != nil {
		log.Error("exiting", "error", err)
		os.Exit(1)
	}
}

func (c *commandLine) run(log *slog.Logger) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	cluster, err := replacer.Connect(net.JoinHostPort(c.Host, c.Port), c.Account)
	if err != nil {
		return err
	}
	r := &replacer.Replacer{Cluster: cluster, Pods: c.Pods, Log: log}

	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", c.ProbeListen)
	if err != nil {
		return fmt.Errorf("--probe-listen: %w", err)
	}
	probes := http.NewServeMux()
	probes.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	probes.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !r.Ready() {
			http.Error(w, "it cannot watch every pod", http.StatusServiceUnavailable)
		}
	})
	server := &http.Server{Handler: probes, ReadTimeout: 10 * time.Second, WriteTimeout: 10 * time.Second, MaxHeaderBytes: 16 << 10}
	go server.Serve(listener) //nolint:errcheck // If the server stops, the probes fail.
	r.Run(ctx)
	return nil
}
