// Package proposals takes a PDF from its upload or its link, through the scan and the
// inspection, to publication and erasure. It keeps nothing in memory, so any replica can serve any call.
package proposals

import (
	"cmp"
	"time"

	"github.com/lazaret-sandbox/lazaret/api/internal/apps"
	"github.com/lazaret-sandbox/lazaret/api/internal/blobs"
	"github.com/lazaret-sandbox/lazaret/api/internal/callbacks"
	"github.com/lazaret-sandbox/lazaret/api/internal/checkers"
	"github.com/lazaret-sandbox/lazaret/api/internal/jobs"
	"github.com/lazaret-sandbox/lazaret/api/internal/scanner"
	"github.com/lazaret-sandbox/lazaret/api/internal/server"
	"github.com/lazaret-sandbox/lazaret/api/internal/store"
	"github.com/lazaret-sandbox/lazaret/api/internal/verdict"
)

// Settings must be the same on every replica.
type Settings struct {
	// Apps are the ids of the apps that can propose. Each is reserved a share of MaxChecking.
	Apps                        []string
	MaxChecking, MaxPerProposer int
	// Pictures is how many of a file's pages get a picture.
	Pictures int
	// OfferLife is how long a job waits for a checker.
	OfferLife time.Duration
	// Retention is how long the bytes of a failed, blocked or rejected proposal are kept.
	Retention time.Duration
	// UndecidedRetention is how long a checked proposal waits for a decision, or 0 for ever.
	UndecidedRetention time.Duration
}

// A Service handles the calls and the jobs of proposals. It is safe for concurrent use.
type Service struct {
	Settings
	db       *store.DB
	engine   *jobs.Engine
	blobs    *blobs.Service
	checkers *checkers.Service
	scanner  *scanner.Scanner
	outbox   *callbacks.Outbox
	transit  server.Places
	metrics  metrics
}

// stages are the kinds that a proposal's job goes through, in order, while the proposal is checking.
var stages = []jobs.Kind{jobs.Fetch, jobs.Scan, jobs.Inspect}

// New returns a Service, and registers the jobs of the stages.
func New(engine *jobs.Engine, files *blobs.Service, staff *checkers.Service, scans *scanner.Scanner, outbox *callbacks.Outbox, settings Settings) *Service {
	s := &Service{Settings: settings, db: engine.DB, engine: engine, blobs: files, checkers: staff, scanner: scans, outbox: outbox, metrics: newMetrics()}
	rules := jobs.Rules{Patience: settings.OfferLife, Switched: true, GiveUp: s.giveUp}
	staff.Employ(jobs.Fetch, rules, s.describe)
	staff.Employ(jobs.Inspect, rules, s.describe)
	rules.Work, rules.Workers, rules.Open = s.scanStored, 2, s.scannerIsReady
	engine.Rules[jobs.Scan] = &rules
	return s
}

// withLimits gives the policy, with the server's limits where it has none.
func (s *Service) withLimits(policy verdict.Policy) verdict.Policy {
	policy.MaxBytes, policy.MaxPages = cmp.Or(policy.MaxBytes, s.checkers.MaxBytes), cmp.Or(policy.MaxPages, s.checkers.MaxPages)
	return policy
}

// describe gives what a checker is told of a proposal's job.
func (s *Service) describe(tx *store.Tx, job *jobs.Job) checkers.Task {
	proposal, err := s.find(tx, job.App, job.ID)
	tx.Fail(err)
	task := checkers.Task{Limits: checkers.Limits{MaxBytes: proposal.Policy.MaxBytes, MaxPages: proposal.Policy.MaxPages}}
	if job.Kind == jobs.Fetch {
		task.URL = proposal.URL
		return task
	}
	task.Size, task.Allow, task.Pictures = proposal.Size, proposal.Policy.Allow, s.Pictures
	task.Disarm = proposal.Policy.Disarm && proposal.Original == nil
	return task
}

// Routes are the calls for apps.
func (s *Service) Routes() []server.Route {
	on, ready, taking := s.checkers.WhileOn, s.checkers.Ready, server.Taking
	submit, review, either := server.Token(apps.Submit), server.Token(apps.Review), server.Token(apps.Submit|apps.Review)
	return []server.Route{
		server.On("POST /v1/proposals", on, submit, ready, taking("subject", "proposer", "origin", "callback_path", "wait"), s.propose),
		server.On("GET /v1/proposals", either, ready, taking("state", "subject", "proposer", "limit", "after"), s.list),
		server.On("GET /v1/proposals/{id}", either, ready, taking("wait"), s.get),
		server.On("DELETE /v1/proposals/{id}", review, ready, taking(), s.Erase, server.NoContent),
		server.On("GET /v1/proposals/{id}/preview", on, review, ready, taking(), s.Preview),
		server.On("GET /v1/proposals/{id}/pictures/{page}", on, either, ready, taking(), s.Picture),
		server.On("POST /v1/proposals/{id}/decision", on, review, ready, taking(), s.decide),
		server.On("GET /v1/accepted/{id}", ready, taking(), s.accepted),
		server.On("GET /v1/availability", either, taking("proposer", "kind"), s.availability),
	}
}

// CheckingRoutes are the calls for the checkers that fetch and inspect.
func (s *Service) CheckingRoutes() []server.Route {
	return []server.Route{
		server.On("GET /checking/v1/jobs/{id}/bytes", s.checkers.As(jobs.Inspect), s.leasedBytes),
		server.On("POST /checking/v1/jobs/{id}/result", s.checkers.As(jobs.Inspect), s.takeResult, server.NoContent),
		server.On("PUT /checking/v1/jobs/{id}/fetched", s.checkers.As(jobs.Fetch), s.takeFetched, server.NoContent),
	}
}

func (s *Service) giveUp(tx *store.Tx, job *jobs.Job, cause jobs.Cause) {
	state, code := verdict.Blocked, verdict.NotPickedUp
	switch {
	case cause == jobs.NotTaken && job.Kind == jobs.Scan:
		code = verdict.NotScanned
	case cause == jobs.NotTaken:
	case cause == jobs.GivenBack:
		code = verdict.ToolUnavailable
	case cause == jobs.SenderBarred:
		code = verdict.ProposerPaused
	case cause == jobs.BytesBarred:
		state, code = verdict.Failed, verdict.KnownAbnormal
	default: // The cause is how the last attempt ended.
		state, code = verdict.Failed, verdict.Code(cause)
	}
	s.conclude(tx, job, state, code)
}

// finish ends a job that was done.
func (s *Service) finish(tx *store.Tx, job *jobs.Job, state verdict.State, code verdict.Code) {
	s.engine.Remove(tx, job)
	s.conclude(tx, job, state, code)
}

// conclude records a verdict. It is the only way for a proposal to leave the state checking.
func (s *Service) conclude(tx *store.Tx, job *jobs.Job, state verdict.State, code verdict.Code) {
	s.setState(tx, job.ID, state, code)
	counted := state
	if state == verdict.Approved { // The metric counts verdicts, so an auto-approved file counts as checked.
		counted = verdict.Checked
	}
	tx.OnCommit(func() {
		s.metrics.jobs.WithLabelValues(string(counted), string(code)).Inc()
		s.metrics.duration.Observe(tx.Now.Sub(job.CreatedAt).Seconds())
		s.engine.Log.Info("verdict", "app", job.App, "job", job.ID, "sha256", job.SHA256, "state", state, "code", code)
	})
}

type notice struct {
	callbacks.Addressee
	Proposal Proposal `json:"proposal"`
}

// setState changes a proposal's state. It also schedules the deletion of unwanted bytes, wakes waiting calls and
// queues any callback.
func (s *Service) setState(tx *store.Tx, id string, state verdict.State, code verdict.Code) {
	var purgeAt *store.Time
	if state != verdict.Checked && state != verdict.Approved {
		purgeAt = new(tx.Now.Add(s.Retention))
	}
	changed := store.Value[Proposal](tx, "UPDATE proposals SET state = $1, code = $2, updated_at = $3, purge_at = $4 WHERE id = $5 RETURNING app, callback_path",
		state, code, tx.Now, purgeAt, id)
	if tx.Announce(store.Topic(id)); changed.CallbackPath != "" {
		proposal, err := s.find(tx, changed.App, id)
		tx.Fail(err)
		s.outbox.Add(tx, changed.CallbackPath, notice{callbacks.To(changed.App), proposal})
	}
}
