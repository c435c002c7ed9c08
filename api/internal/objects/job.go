package objects

import (
	"context"
	"errors"
	"time"

	"github.com/lazaret-sandbox/lazaret/api/internal/bucket"
	"github.com/lazaret-sandbox/lazaret/api/internal/callbacks"
	"github.com/lazaret-sandbox/lazaret/api/internal/jobs"
	"github.com/lazaret-sandbox/lazaret/api/internal/store"
)

const (
	// maxAttempts, with the waits between them, take about an hour.
	maxAttempts = 20
	longestWait = 5 * time.Minute
	// settleTime is how soon an unsettled object is tried again. An object stays unsettled for up to a second.
	settleTime = 250 * time.Millisecond

	resultLife = 7 * 24 * time.Hour
	// deniedLife is how long a denied result is kept. It is short, since permissions can change while the bytes do not.
	deniedLife = time.Minute
)

// A job is the scan of one key.
type job struct {
	*jobs.Job `db:"-"`
	ObjectKey bucket.Key
	// Requests is how many requests had arrived when the job began. The job answers only those.
	Requests int64
	// scanned is the identity of the bytes that the job has read.
	scanned string
}

type notice struct {
	callbacks.Addressee
	Key       bucket.Key `json:"key"`
	ETag      string     `json:"etag"`
	Verdict   State      `json:"verdict"`
	Recorded  bool       `json:"recorded"`
	Engine    string     `json:"engine"`
	Signature string     `json:"signature"`
}

func load(tx *store.Tx, leased *jobs.Job) *job {
	j := store.Value[job](tx, "SELECT object_key, requests FROM object_requests WHERE id = $1", leased.ID)
	j.Job = leased
	return &j
}

func (s *Service) do(ctx context.Context, leased *jobs.Job) error {
	j, err := store.Ask(ctx, s.db, func(tx *store.Tx) *job { return load(tx, leased) })
	if err != nil || j.ObjectKey == "" {
		return err
	}
	status, failure := s.judge(ctx, j)
	return s.engine.Settle(ctx, leased, func(tx *store.Tx, current *jobs.Job) {
		switch {
		case failure == nil:
			s.engine.Remove(tx, current)
			s.finish(tx, j, status)
		case errors.Is(failure, errUnsettled) || ctx.Err() != nil:
			s.engine.Postpone(tx, current, settleTime)
		case errors.Is(failure, errNoScan):
			s.engine.Postpone(tx, current, time.Second)
		default:
			s.engine.Log.Warn("an object was not scanned", "app", j.App, "job", j.ID, "error", failure)
			s.engine.Fail(tx, current, "", min(time.Second<<j.Attempts, longestWait))
		}
	})
}

func (s *Service) giveUp(tx *store.Tx, given *jobs.Job, _ jobs.Cause) {
	s.finish(tx, load(tx, given), Status{State: Unavailable})
}

// finish stores the result and its callbacks, after the job has been removed. A request that came meanwhile gets a new job.
func (s *Service) finish(tx *store.Tx, j *job, status Status) {
	if life := resultLife; j.scanned != "" && !status.recorded() && status.State != Unavailable {
		if status.State == Denied {
			life = deniedLife
		}
		tx.Exec(`INSERT INTO object_results (id, identity, state, engine, signature, expires_at, reason) VALUES ($1, $2, $3, $4, $5, $6, $7)
			ON CONFLICT (id) DO UPDATE SET identity = $2, state = $3, engine = $4, signature = $5, expires_at = $6, reason = $7`,
			j.ID, binding(j.scanned, status.State), status.State, status.Engine, status.Signature, tx.Now.Add(life), status.Reason)
	}
	for _, path := range store.All[callbacks.Path](tx, "DELETE FROM object_callbacks WHERE job_id = $1 AND request <= $2 RETURNING path", j.ID, j.Requests) {
		s.outbox.Add(tx, path, notice{callbacks.To(j.App), j.ObjectKey, status.ETag, status.State, status.recorded(), status.Engine, status.Signature})
	}
	if !tx.Changes("DELETE FROM object_requests WHERE id = $1 AND requests = $2", j.ID, j.Requests) {
		s.engine.Add(tx, &jobs.Job{ID: j.ID, Kind: jobs.Object, App: j.App}, 0)
	}
	tx.Announce(store.Topic(j.ID))
	tx.OnCommit(func() {
		s.ended.WithLabelValues(string(status.State)).Inc()
		s.engine.Log.Info("object", "app", j.App, "job", j.ID, "key", j.ObjectKey, "etag", status.ETag, "state", status.State, "recorded", status.recorded())
	})
}
