package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"runtime"
	"runtime/debug"
	"time"

	"github.com/lazaret-sandbox/lazaret/api/internal/blobs"
	"github.com/lazaret-sandbox/lazaret/api/internal/checkers"
	"github.com/lazaret-sandbox/lazaret/api/internal/clamd"
	"github.com/lazaret-sandbox/lazaret/api/internal/inventory"
	"github.com/lazaret-sandbox/lazaret/api/internal/jobs"
	"github.com/lazaret-sandbox/lazaret/api/internal/objects"
	"github.com/lazaret-sandbox/lazaret/api/internal/pictures"
	"github.com/lazaret-sandbox/lazaret/api/internal/proposals"
	"github.com/lazaret-sandbox/lazaret/api/internal/scanner"
	"github.com/lazaret-sandbox/lazaret/api/internal/server"
	"github.com/lazaret-sandbox/lazaret/api/internal/service"
	"github.com/lazaret-sandbox/lazaret/api/internal/sources"
	"github.com/lazaret-sandbox/lazaret/api/internal/store"
	"github.com/lazaret-sandbox/lazaret/api/internal/verdict"
	"golang.org/x/sync/errgroup"
)

type serveCommand struct {
	databaseFlag
	bucketFlags
	Migrate  bool          `default:"true" negatable:"" help:"Migrate the schema at start. Without, nothing is admitted until lazaret-api migrate has run."`
	Clamd    clamd.Address `default:"127.0.0.1:3310" placeholder:"ADDRESS" help:"host:port or socket path of a clamd that nothing else uses (default: ${default})."`
	Checking string        `enum:"on,off" default:"on" help:"The switch: on or off."`
	Spool    blobs.Spool   `placeholder:"DIR" help:"Where uploads and objects wait while they are in transit (default: the temporary directory)."`
	ForgeOrg string        `placeholder:"NAME" help:"The organisation whose repositories can be ingested."`
	appFlags

	ObjectScans    string `group:"Stored objects" enum:"on,off" default:"on" help:"Their own switch: on or off."`
	ObjectMaxBytes int64  `group:"Stored objects" default:"26214400" help:"The largest that is scanned."`
	ObjectRate     int    `group:"Stored objects" default:"120" help:"Requests a minute, for each app."`

	Listen         string `default:"127.0.0.1:8080" group:"Listeners" help:"For apps."`
	CheckingListen string `default:"127.0.0.1:8081" group:"Listeners" help:"For checkers only."`
	MetricsListen  string `default:"127.0.0.1:8082" group:"Listeners" help:"For /metrics, /healthz and /readyz."`

	InspectReplicas int `default:"2" group:"Limits" help:"How many inspect checkers there are. One more session is allowed."`
	FetchReplicas   int `default:"1" group:"Limits" help:"The same, for fetchers."`
	SourceReplicas  int `default:"1" group:"Limits" help:"The same, for source workers."`
	LeasesPerSecond int `default:"100" group:"Limits" help:"The lease rate, for each replica of a role."`
	MaxBytes        int `default:"8388608" group:"Limits" help:"The largest upload, unless an app's policy says otherwise."`
	MaxPages        int `default:"200" group:"Limits" help:"The most pages, unless an app's policy says otherwise."`
	MaxPolicyBytes  int `default:"67108864" group:"Limits" help:"The largest max_bytes that an app's policy can have: what the checkers have room for."`
	Pictures        int `default:"20" group:"Limits" help:"How many of a checked file's pages get a picture."`
	MaxChecking     int `default:"50" group:"Limits" help:"How many proposals can be checking."`
	MaxPerProposer  int `default:"3" group:"Limits" help:"How many of them one proposer can have."`

	InspectLease time.Duration `default:"55s" group:"Times" help:"How long an inspect lease lasts."`
	FetchLease   time.Duration `default:"45s" group:"Times" help:"How long a fetch lease lasts."`
	SourceLease  time.Duration `default:"255s" group:"Times" help:"How long a source lease lasts."`
	OfferLife    time.Duration `default:"10m" group:"Times" help:"How long a job waits for a checker."`
	SessionLife  time.Duration `default:"2m" group:"Times" help:"How long a session lasts after its last renewal."`
	ScanTimeout  time.Duration `default:"15s" group:"Times" help:"How long clamd has for a scan."`
	Retention    time.Duration `default:"168h" group:"Times" help:"How long failed, blocked and rejected bytes are kept."`
	ClientTime   time.Duration `default:"60s" group:"Times" help:"How long a client has to send a request."`

	UndecidedRetention time.Duration `group:"Times" placeholder:"DURATION" help:"How long a checked file waits for a decision before it is deleted (default: for ever)."`
	SnapshotRetention  time.Duration `group:"Times" placeholder:"DURATION" help:"How long a snapshot is kept (default: for ever)."`
}

// Validate checks that each flag is in range. The command-line parser calls it.
func (c *serveCommand) Validate() error {
	return errors.Join(
		within("inspect-replicas", c.InspectReplicas, 1, 1000),
		within("fetch-replicas", c.FetchReplicas, 1, 1000),
		within("fetch-lease", c.FetchLease, 3*time.Second, 10*time.Minute),
		within("source-replicas", c.SourceReplicas, 1, 1000),
		within("source-lease", c.SourceLease, 3*time.Second, 10*time.Minute),
		within("object-max-bytes", c.ObjectMaxBytes, 1, 96<<20), // Below clamd's StreamMaxLength.
		within("object-rate", c.ObjectRate, 1, 1_000_000),
		within("leases-per-second", c.LeasesPerSecond, 1, 1000),
		within("max-bytes", c.MaxBytes, 1, verdict.MostBytes),
		within("max-pages", c.MaxPages, 1, verdict.MostPages),
		within("max-policy-bytes", c.MaxPolicyBytes, 1, verdict.MostBytes),
		within("pictures", c.Pictures, 0, pictures.Most),
		within("max-checking", c.MaxChecking, 1, 10_000),
		within("max-per-proposer", c.MaxPerProposer, 1, 10_000),
		within("inspect-lease", c.InspectLease, 3*time.Second, 10*time.Minute),
		within("offer-life", c.OfferLife, time.Second, 24*time.Hour),
		within("session-life", c.SessionLife, time.Second, 15*time.Minute),
		within("scan-timeout", c.ScanTimeout, 100*time.Millisecond, 20*time.Second),
		within("retention", c.Retention, time.Second, 3650*24*time.Hour),
		within("undecided-retention", c.UndecidedRetention, 0, 3650*24*time.Hour),
		within("snapshot-retention", c.SnapshotRetention, 0, 3650*24*time.Hour),
		within("client-time", c.ClientTime, time.Second, 10*time.Minute),
	)
}

func within[T int | int64 | time.Duration](flag string, value, least, most T) error {
	if value < least || value > most {
		return fmt.Errorf("--%s must be from %v to %v", flag, least, most)
	}
	return nil
}

func (c *serveCommand) config(credentials credentials) service.Config {
	off := c.Checking == "off"
	config := service.Config{
		Apps: credentials.apps, Spool: c.Spool, Scanner: scanner.Config{Clamd: c.Clamd, Timeout: c.ScanTimeout},
		Checkers: checkers.Settings{Off: off, Roles: map[jobs.Kind]checkers.Role{}, MaxBytes: c.MaxBytes, MaxPages: c.MaxPages, SessionLife: c.SessionLife},
		Proposals: proposals.Settings{
			MaxChecking: c.MaxChecking, MaxPerProposer: c.MaxPerProposer, OfferLife: c.OfferLife, Retention: c.Retention, UndecidedRetention: c.UndecidedRetention,
			Pictures: c.Pictures,
		},
		Objects: objects.Settings{Off: off || c.ObjectScans == "off", TagSecrets: credentials.tagSecrets, MaxBytes: c.ObjectMaxBytes, RequestsPerMinute: c.ObjectRate},
		Sources: sources.Settings{Organisation: c.ForgeOrg, Retention: c.SnapshotRetention},
	}
	for role, its := range map[jobs.Kind]checkers.Role{
		jobs.Inspect: {Secrets: credentials.inspectSecrets, Replicas: c.InspectReplicas, LeaseLife: c.InspectLease},
		jobs.Fetch:   {Secrets: credentials.fetchSecrets, Replicas: c.FetchReplicas, LeaseLife: c.FetchLease},
		jobs.Source:  {Secrets: credentials.sourceSecrets, Replicas: c.SourceReplicas, LeaseLife: c.SourceLease},
	} {
		if its.LeasesPerSecond = c.LeasesPerSecond * its.Replicas; len(its.Secrets) > 0 {
			config.Checkers.Roles[role] = its
		}
	}
	for _, app := range credentials.apps {
		if app.Proposes() {
			config.Proposals.Apps = append(config.Proposals.Apps, app.ID())
		}
	}
	return config
}

func (c *serveCommand) Run(ctx context.Context, log *slog.Logger) (err error) {
	// The live heap is tiny, so without this ballast each upload would cause a garbage collection. The ballast is never
	// touched, so it takes no physical memory.
	defer runtime.KeepAlive(make([]byte, 40<<20))
	debug.SetGCPercent(50)
	credentials, err := c.loadCredentials()
	if err != nil {
		return err
	}
	if (len(credentials.sourceSecrets) > 0 || c.ForgeOrg != "") && !inventory.IsName(c.ForgeOrg) {
		return errors.New("source scans need --forge-org, of 1 to 100 letters, digits, dots, hyphens or underscores")
	}
	for _, app := range credentials.apps {
		if maxBytes := cmp.Or(app.Policy.MaxBytes, c.MaxBytes); maxBytes > c.MaxPolicyBytes {
			return hinted{
				fmt.Errorf("the app %q has a max_bytes of %d, and --max-policy-bytes is %d", app.ID(), maxBytes, c.MaxPolicyBytes),
				"lower it, or give the checkers more room and raise the flag; in the chart, limits.maxPolicyMiB does both",
			}
		}
	}
	config := c.config(credentials)
	if len(config.Proposals.Apps) > c.MaxChecking {
		return fmt.Errorf("--max-checking must leave each of the %d apps that propose a place", len(config.Proposals.Apps))
	}
	if config.Bucket, err = c.openBucket(); err != nil {
		return err
	}
	// Listen before opening the database, so that a replica that cannot start does not change the recorded switch.
	var listeners []net.Listener
	for _, address := range []string{c.Listen, c.CheckingListen, c.MetricsListen} {
		listener, err := server.Listen(ctx, address)
		if err != nil {
			return hinted{err, "set --listen, --checking-listen and --metrics-listen to three free addresses"}
		}
		listeners = append(listeners, listener)
	}

	db, err := store.Open(c.Database)
	if err != nil {
		return fmt.Errorf("--database: %w", err)
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	if c.Migrate {
		if err := db.Migrate(ctx); err != nil {
			return err
		}
	}
	api, err := service.New(ctx, db, log, config)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	for i, handler := range []http.Handler{api.Public, api.Checking, api.Operations} {
		group.Go(func() error { return server.Serve(ctx, listeners[i], handler, c.ClientTime, log) })
	}
	group.Go(func() error { api.Run(ctx); return nil })
	context.AfterFunc(ctx, db.Drain)
	log.Info("serving", "checking", c.Checking, "public", listeners[0].Addr().String(),
		"private", listeners[1].Addr().String(), "metrics", listeners[2].Addr().String())
	return group.Wait()
}
