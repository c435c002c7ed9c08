// Command lazaret-clamd is the clamd image's entrypoint. See docs/operating.md.
package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"

	"github.com/alecthomas/kong"
	"github.com/lazaret-sandbox/lazaret/images/internal/clamd"
	"golang.org/x/sys/unix"
)

type commandLine struct {
	Listen      netip.AddrPort `default:"127.0.0.1:3310" help:"clamd's address."`
	Socket      string         `placeholder:"PATH" help:"A Unix socket for clamd, in place of --listen. Only its user and group can connect."`
	ProbeListen string         `default:"127.0.0.1:8084" help:"For /healthz and /readyz."`
	Signatures  string         `default:"/var/lib/clamav" type:"existingdir" help:"The directory of the signatures."`
	Update      bool           `default:"true" negatable:"" help:"Run freshclam before clamd, and then from time to time."`
	Mirror      string         `placeholder:"URL" help:"A private mirror, in place of ClamAV's."`
	UpdateEvery time.Duration  `default:"2h" help:"How often freshclam runs."`
	Life        time.Duration  `default:"6h" help:"How long clamd runs, at most."`
	ReloadTime  time.Duration  `default:"3m" help:"How long clamd may answer nothing, as in a reload, before it is killed."`
	StallTime   time.Duration  `default:"15s" help:"How long clamd may neither answer nor use the CPU before it is killed."`
	Scratch     string         `default:"/tmp" type:"existingdir" help:"Where it keeps its own directory."`
}

var mirrorSyntax = regexp.MustCompile(`^https?://[!#-~]{1,500}$`)

// socketSyntax keeps a path within the kernel's limit for a socket's address.
var socketSyntax = regexp.MustCompile(`^/[ !#-~]{1,100}$`)

// Validate keeps text from becoming a line of ClamAV's configuration.
func (c *commandLine) Validate() error {
	switch {
	case c.Mirror != "" && (!c.Update || !mirrorSyntax.MatchString(c.Mirror)):
		return errors.New("--mirror must be an http or https URL of at most 500 characters, and needs --update")
	case strings.ContainsAny(c.Signatures+c.Scratch, "\"\r\n") || len(c.Signatures) > 500 || len(c.Scratch) > 500:
		return errors.New("--signatures and --scratch must be at most 500 characters, with no quote or line break")
	case c.Socket != "" && !socketSyntax.MatchString(c.Socket):
		return errors.New("--socket must be an absolute path of at most 101 ASCII characters, with no quote")
	case c.Socket != "" && !hasRoomForASocket(c.Socket):
		return errors.New("--socket must be in a directory that exists, and must not name anything but a socket")
	case c.Life < time.Second || c.Life > 6*time.Hour:
		return errors.New("--life must be from 1s to 6h")
	case c.UpdateEvery < time.Second || c.UpdateEvery > 6*time.Hour:
		return errors.New("--update-every must be from 1s to 6h")
	case c.ReloadTime < time.Second || c.ReloadTime > time.Hour:
		return errors.New("--reload-time must be from 1s to 1h")
	case c.StallTime < 3*time.Second || c.StallTime > time.Hour:
		return errors.New("--stall-time must be from 3s to 1h")
	case c.Listen.Port() == 0:
		return errors.New("--listen needs a port")
	}
	return nil
}

// hasRoomForASocket is needed because clamd deletes whatever it finds at the path.
func hasRoomForASocket(path string) bool {
	if found, err := os.Lstat(path); !errors.Is(err, os.ErrNotExist) {
		return err == nil && found.Mode().Type() == os.ModeSocket
	}
	_, err := os.Stat(filepath.Dir(path))
	return err == nil
}

// workDirectory is named after the address, so that two keepers never share one.
func (c *commandLine) workDirectory() string {
	name := fmt.Sprint(c.Listen.Port())
	if c.Socket != "" {
		name = fmt.Sprintf("%.8x", sha256.Sum256([]byte(c.Socket)))
	}
	return filepath.Join(c.Scratch, "lazaret-clamd-"+name)
}

func main() {
	var line commandLine
	parser := kong.Must(&line, kong.Name("lazaret-clamd"), kong.DefaultEnvars("LAZARET"),
		kong.Description("Runs clamd for lazaret-api, keeps its signatures fresh, and exits when it ends."))
	if _, err := parser.Parse(os.Args[1:]); err != nil {
		fmt.Fprintf(os.Stderr, "error: %v\nhint: see lazaret-clamd --help\n", err)
		os.Exit(2)
	}
	log := slog.New(slog.NewJSONHandler(os.Stderr, nil))
	if err := line.keep(log); err != nil {
		log.Error("exiting", "error", err)
		os.Exit(1)
	}
}

func (c *commandLine) keep(log *slog.Logger) error {
	// clamd has the same user, and could otherwise trace the process that is to end it.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	keeper := &clamd.Keeper{
		Listen: c.Listen, Socket: c.Socket, Signatures: c.Signatures, Update: c.Update, Mirror: c.Mirror, UpdateEvery: c.UpdateEvery,
		Work: c.workDirectory(),
		Life: c.Life, ReloadTime: c.ReloadTime, StallTime: c.StallTime, Log: log,
	}

	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", c.ProbeListen)
	if err != nil {
		return fmt.Errorf("--probe-listen: %w", err)
	}
	probes := http.NewServeMux()
	probes.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		if keeper.Stalled() {
			http.Error(w, "clamd has stalled", http.StatusServiceUnavailable)
		}
	})
	probes.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !keeper.Listening() || keeper.Stalled() {
			http.Error(w, "clamd is not listening, or has stalled", http.StatusServiceUnavailable)
		}
	})
	server := &http.Server{Handler: probes, ReadTimeout: 10 * time.Second, WriteTimeout: 10 * time.Second, MaxHeaderBytes: 16 << 10}
	go server.Serve(listener) //nolint:errcheck // Its end shows in the probes.
	return keeper.Run(ctx)
}
