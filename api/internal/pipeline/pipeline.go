// Package pipeline holds the rules that take a proposal from upload to
// publication, and those for the checkers' sessions and leases. It keeps nothing
// in memory, so any replica can serve any call.
package pipeline

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"log/slog"
	"time"

	"github.com/lazaret-sandbox/lazaret/api/internal/scanner"
	"github.com/lazaret-sandbox/lazaret/api/internal/store"
)

// Settings must be the same on every replica, but for Off during a rollout.
type Settings struct {
	Off bool
	// Apps names the apps, so that each keeps a share of MaxChecking.
	Apps  []string
	Roles map[Role]RoleSettings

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

// Inspect is the role that parses PDFs.
const Inspect Role = "inspect"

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
	log     *slog.Logger
	clock   func() time.Time
	metrics *metrics
	// draining is closed when held calls should return.
	draining chan struct{}
}

// New gives a pipeline that uses the scanner's clock and log.
func New(db *store.DB, scanner *scanner.Scanner, settings Settings) *Pipeline {
	return &Pipeline{
		Settings: settings, db: db, scanner: scanner, log: scanner.Log, clock: scanner.Now,
		metrics: newMetrics(settings), draining: make(chan struct{}),
	}
}

// Now is the time by which leases end.
func (p *Pipeline) Now() time.Time { return p.clock() }

// Drain ends the calls that are being held. Call it once.
func (p *Pipeline) Drain() { close(p.draining) }

// A Refusal is an answer, not a fault. Its text is a stable code.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// Why a proposal is not admitted.
const (
	CheckingOff     Refusal = "checking_off"
	SchemaBehind    Refusal = "schema_behind"
	ScannerNotReady Refusal = "scanner_not_ready"
	NoChecker       Refusal = "no_checker"
	QueueFull       Refusal = "queue_full"
	ProposerBusy    Refusal = "proposer_busy"
	ProposerPaused  Refusal = "proposer_paused"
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

// hold calls look until it is done or wait is over: at once, whenever topic is
// announced, and each second for what happens by the clock.
func (p *Pipeline) hold(ctx context.Context, topic store.Topic, wait time.Duration, look func() (done bool, err error)) error {
	changed, stop := p.db.Watch(topic)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	for {
		if done, err := look(); done || err != nil {
			return err
		}
		select {
		case <-changed:
		case <-time.After(time.Second):
		case <-ctx.Done():
		case <-p.draining:
			return nil
		}
		if ctx.Err() != nil {
			return nil // The last look stands.
		}
	}
}

func digest(content []byte) string {
	sum := sha256.Sum256(content)
	return hex.EncodeToString(sum[:])
}

// digestOf gives each part its length, so that no two lists give the same text.
// Stored ids come from it, so it must never change.
func digestOf(parts ...string) string {
	var text []byte
	for _, part := range parts {
		text = fmt.Appendf(text, "%d:%s", len(part), part)
	}
	return digest(text)
}
