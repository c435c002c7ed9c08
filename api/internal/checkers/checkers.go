// Package checkers is the API's side of the checking contract: sessions, leases, heartbeats
// and the switch. A feature gives a role its jobs with [Service.Employ], and takes the
// reports on them through [Service.Report].
package checkers

import (
	"context"
	"regexp"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lazaret-sandbox/lazaret/api/internal/jobs"
	"github.com/lazaret-sandbox/lazaret/api/internal/server"
	"github.com/lazaret-sandbox/lazaret/api/internal/store"
)

const (
	// heartbeatLife is how long a poll counts as a sign that a checker is alive.
	heartbeatLife = 2 * time.Minute
	// replayLife is how long a report is remembered: far longer than any checker retries one.
	replayLife    = 24 * time.Hour
	maxAttempts   = 2
	maxMapEntries = 16
)

// Settings must be the same on every replica, except for Off during a rollout.
type Settings struct {
	Off bool
	// Roles holds only the roles that are enabled.
	Roles              map[jobs.Kind]Role
	MaxBytes, MaxPages int
	// SessionLife is how long a session lasts after its last renewal.
	SessionLife time.Duration
}

// A Role describes the checkers that lease one kind of job.
type Role struct {
	// Secrets are all accepted, so that they can be rotated.
	Secrets  []string
	Replicas int
	// LeaseLife covers the time limit of the work, plus time to report.
	LeaseLife       time.Duration
	LeasesPerSecond int
}

// capacity is the most sessions that the role can have. The extra one is for a rollout's new pod, or a lost node's replacement.
func (r Role) capacity() int { return r.Replicas + 1 }

// A Service manages the checkers' sessions and leases. It is safe for concurrent use.
type Service struct {
	Settings
	db      *store.DB
	engine  *jobs.Engine
	staff   map[jobs.Kind]*staff
	metrics metrics
}

// staff is what one replica keeps for a role.
type staff struct {
	describe func(*store.Tx, *jobs.Job) Task
	// leasing serialises lease calls, so that those woken by one announcement do not all wait for the role's row lock.
	leasing sync.Mutex
	heardAt atomic.Int64
}

// New returns a Service, and connects the engine to the checking switch.
func New(engine *jobs.Engine, settings Settings) *Service {
	s := &Service{Settings: settings, db: engine.DB, engine: engine, staff: map[jobs.Kind]*staff{}, metrics: newMetrics(settings)}
	engine.Switch = s.Switch
	return s
}

// Employ registers a kind of job that checkers do. describe returns what a checker is told about a job.
func (s *Service) Employ(role jobs.Kind, rules jobs.Rules, describe func(*store.Tx, *jobs.Job) Task) {
	rules.Lease, rules.Attempts, rules.Switched = s.Roles[role].LeaseLife, maxAttempts, true
	s.engine.Rules[role], s.staff[role] = &rules, &staff{describe: describe}
}

// Has reports whether a role is on.
func (s *Service) Has(role jobs.Kind) bool { return len(s.Roles[role].Secrets) > 0 }

// Routes are the private listener's calls that are the same for every role.
func (s *Service) Routes() []server.Route {
	return []server.Route{
		server.On("POST /checking/v1/session", s.recordAndRefuseIfOff, s.openSession),
		server.On("POST /checking/v1/session/renew", s.As(), s.renewSession),
		server.On("DELETE /checking/v1/session", s.As(), s.endSession, server.NoContent),
		server.On("POST /checking/v1/lease", s.lease),
		server.On("POST /checking/v1/jobs/{id}/give-back", s.As(jobs.Inspect, jobs.Source), s.giveBack, server.NoContent),
	}
}

// Upkeep deletes the receipts of old reports. While checking is off, it only records the switch.
func (s *Service) Upkeep(ctx context.Context) error {
	if s.Off {
		return s.RecordSwitch(ctx) // The last replica that was on may have recorded "on", and no checker may call to correct that.
	}
	_, err := s.db.Exec(ctx, "DELETE FROM receipts WHERE taken_at < $1", store.At(s.db.Now()).Add(-replayLife))
	return err
}

// Every string in the contract must match a pattern: there is no free text.
var (
	SHA256Syntax        = regexp.MustCompile(`^[0-9a-f]{64}$`)
	VersionSyntax       = regexp.MustCompile(`^[0-9A-Za-z][0-9A-Za-z.+~_-]{0,63}$`)
	ProfileDigestSyntax = regexp.MustCompile(`^sha256:[0-9a-f]{64}$`)
	LeaseIDSyntax       = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)
	checkerIDSyntax     = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,252}$`)
	nameSyntax          = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_-]{0,31}$`)

	ErrLeaseID   = server.Invalid("leaseId must be the one that came with the lease.")
	errCheckerID = server.Invalid("checkerId must be 1 to 253 letters, digits, dots, hyphens or underscores.")
)

// WellFormed reports whether a map of the contract has few entries, with plain names and valid values.
func WellFormed[V string | int64](entries map[string]V, valid func(V) bool) bool {
	for name, value := range entries {
		if !nameSyntax.MatchString(name) || !valid(value) {
			return false
		}
	}
	return len(entries) <= maxMapEntries
}
