// Package pipeline holds the rules that take a proposal from upload to
// publication and an ingest to its snapshot, and those for the checkers' sessions and
// leases. It keeps nothing in memory, so any replica can serve any call.
package pipeline

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"log/slog"
	"time"

	"github.com/lazaret-sandbox/lazaret/api/internal/callback"
	"github.com/lazaret-sandbox/lazaret/api/internal/scanner"
	"github.com/lazaret-sandbox/lazaret/api/internal/store"
)

// Settings must be the same on every replica, but for Off during a rollout.
type Settings struct {
	Off bool
	// Apps names the apps, so that each keeps a share of MaxChecking.
	Apps  []string
	Roles map[Role]RoleSettings
	// Organisation is the one on the forge whose repositories can be ingested.
	Organisation string

	MaxBytes, MaxPages          int
	MaxChecking, MaxPerProposer int

	// SessionLife is how long a session lasts after its last renewal.
	SessionLife time.Duration
	// OfferLife is how long a job waits for a checker.
	OfferLife time.Duration
	// Retention is how long the bytes of a failed, blocked or rejected proposal are kept.
	Retention time.Duration
}

// A Role is a kind of checker. It is also the stage of the jobs that it leases.
type Role string

// The roles.
const (
	// Inspect parses PDFs.
	Inspect Role = "inspect"
	// Fetch downloads links.
	Fetch Role = "fetch"
	// Source scans archives from the forge.
	Source Role = "source"
)

// RoleSettings are for the checkers of one role.
type RoleSettings struct {
	// Secrets are all accepted, so that one can replace another.
	Secrets  []string
	Replicas int
	// LeaseLife is the stage's bound, and time to report.
	LeaseLife       time.Duration
	LeasesPerSecond int
}

// capacity leaves room for a rollout's extra pod, or a lost node's replacement.
func (r RoleSettings) capacity() int { return r.Replicas + 1 }

// A Pipeline is safe for concurrent use.
type Pipeline struct {
	Settings
	db      *store.DB
	scanner *scanner.Scanner
	outbox  *callback.Outbox
	log     *slog.Logger
	clock   func() time.Time
	metrics *metrics
}

// New gives a pipeline that uses the scanner's clock and log.
func New(db *store.DB, scanner *scanner.Scanner, outbox *callback.Outbox, settings Settings) *Pipeline {
	return &Pipeline{
		Settings: settings, db: db, scanner: scanner, log: scanner.Log, clock: scanner.Now,
		outbox: outbox, metrics: newMetrics(settings),
	}
}

// Now is the time by which leases end.
func (p *Pipeline) Now() time.Time { return p.clock() }

// A Refusal is an answer, not a fault. Its text is a stable code.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// Why a proposal is not admitted.
const (
	CheckingOff     Refusal = "checking_off"
	SchemaBehind    Refusal = "schema_behind"
	ScannerNotReady Refusal = "scanner_not_ready"
	NoChecker       Refusal = "no_checker"
	LinksOff        Refusal = "links_off"
	NoFetcher       Refusal = "no_fetcher"
	QueueFull       Refusal = "queue_full"
	ProposerBusy    Refusal = "proposer_busy"
	ProposerPaused  Refusal = "proposer_paused"
)

// Why an ingest has no answer yet.
const (
	SourcesOff     Refusal = "sources_off"
	NoSourceWorker Refusal = "no_source_worker"
	StillScanning  Refusal = "still_scanning"
)

// The other refusals.
const (
	NotFound       Refusal = "not_found"
	KeyReused      Refusal = "idempotency_key_reused"
	NotChecked     Refusal = "not_checked"
	AlreadyDecided Refusal = "already_decided"
	WrongDigest    Refusal = "wrong_digest"
	SubjectChanged Refusal = "subject_changed"
	Unauthorized   Refusal = "unauthorized"
	SessionsFull   Refusal = "session_cap_reached"
	StaleLease     Refusal = "stale_lease"
)

// A step is one transaction, at one moment.
type step struct {
	*Pipeline
	*store.Tx
	now store.Time
}

// update commits also beside a refusal, so that what has expired stays expired.
func (p *Pipeline) update(ctx context.Context, change func(step) error) error {
	return p.run(ctx, p.db.Update, change)
}

func (p *Pipeline) view(ctx context.Context, read func(step) error) error {
	return p.run(ctx, p.db.View, read)
}

func (p *Pipeline) run(ctx context.Context, transact func(context.Context, func(*store.Tx)) error, use func(step) error) error {
	var refusal error
	if err := transact(ctx, func(tx *store.Tx) { refusal = use(step{p, tx, store.At(p.clock())}) }); err != nil {
		return err
	}
	return refusal
}

func digest(content []byte) string {
	sum := sha256.Sum256(content)
	return hex.EncodeToString(sum[:])
}
