// Package supervisor is a checker's PID 1. It holds the one secret, keeps a
// session, leases one job at a time, and ends after any abnormal job, so that
// whatever a hostile file left behind dies with the container. It never ends
// because the API refused it or could not be reached.
//
// Call [TakeSecret] first of all, and then [Supervisor.Run]. The package knows nothing of what a job does.
package supervisor

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lazaret-sandbox/lazaret/apiclient"
)

const (
	leaseWait = 25 * time.Second
	// wasHeld is the duration that separates a call that the API held from one that it answered at once.
	wasHeld = time.Second
	// reportTime is the last part of a lease, which is reserved for the report.
	reportTime = 15 * time.Second
	// farewellTime is the timeout of the call that ends the session, which is only a courtesy.
	farewellTime = 3 * time.Second
)

// The errors of [Supervisor.Run]. After either, the process must exit.
var (
	ErrAbnormalJob = errors.New("a job ended abnormally")
	ErrUnfit       = errors.New("this host could not do a job")
)

// Config is all that a [Supervisor] needs.
type Config struct {
	Client       *apiclient.Client
	Secret       apiclient.Secret
	ToolVersions map[string]string
	// Do does one job and reports it. Its context ends with the lease.
	Do  func(context.Context, apiclient.Job) apiclient.Ending
	Log *slog.Logger
}

// A Supervisor leases jobs and hands them to a role. It can be run only once.
type Supervisor struct {
	Config
	metrics *metrics
	// opening is held while a session is being opened.
	opening chan struct{}
	session atomic.Pointer[apiclient.Session]
	// working is held during a job, so that the job's children are not reaped as orphans.
	working sync.Mutex
}

// New gives a supervisor that has not yet called the API.
func New(config Config) *Supervisor {
	return &Supervisor{Config: config, metrics: newMetrics(), opening: make(chan struct{}, 1)}
}

// Run leases jobs until stop ends, and then finishes the current job and returns nil. It returns an error as soon as a
// job ends abnormally, or shows that this host is unfit.
func (s *Supervisor) Run(stop context.Context) error {
	alive, die := context.WithCancel(context.WithoutCancel(stop))
	var renewing sync.WaitGroup
	renewing.Go(func() { s.keepRenewing(alive) })
	defer func() {
		die()
		renewing.Wait()
		s.endSession(context.WithoutCancel(stop))
	}()

	idle := backoff{most: 30 * time.Second}
	for stop.Err() == nil {
		var lease *apiclient.Lease
		var asked time.Time
		_ = s.call(stop, "lease", func(ctx context.Context, session *apiclient.Session) (err error) { // Ends only with stop.
			asked = time.Now()
			lease, err = session.Lease(ctx, s.ToolVersions, leaseWait)
			return err
		})
		if lease == nil && time.Since(asked) < wasHeld {
			_ = idle.wait(stop)
			continue
		}
		idle.reset()
		if lease == nil {
			continue
		}
		if ending := s.work(alive, lease); ending.Abnormal {
			return ErrAbnormalJob
		} else if ending.Unfit {
			return ErrUnfit
		}
	}
	return nil
}

func (s *Supervisor) work(ctx context.Context, lease *apiclient.Lease) apiclient.Ending {
	s.working.Lock()
	defer s.working.Unlock()
	started := time.Now()
	ctx, cancel := context.WithTimeout(ctx, lease.Life)
	defer cancel()

	// A short lease is split between work and report in the same proportion as the usual 55 s.
	deadline := started.Add(lease.Life - min(reportTime, lease.Life*15/55))
	ending := s.Do(ctx, apiclient.Job{Lease: lease, WorkDeadline: deadline, Call: s.callForJob})
	if ending.Unfit {
		ending.Undelivered = s.giveBack(ctx, lease)
	}

	s.metrics.record(ending, time.Since(started))
	log := s.Log.With("job", lease.JobID, "attempt", lease.Attempt, "sha256", lease.SHA256,
		"outcome", ending.Outcome, "code", ending.Code, "detail", ending.Detail, "ms", time.Since(started).Milliseconds())
	switch {
	case ending.Undelivered != nil:
		log.Warn("dropped a job", "error", ending.Undelivered)
	case ending.Unfit:
		log.Warn("gave a job back")
	default:
		log.Info("reported a job")
	}
	if ending.Abnormal {
		log.Error("exiting after an abnormal job")
	} else if ending.Unfit {
		log.Error("exiting, since this host cannot do jobs")
	}
	return ending
}

// giveBack returns a job to the API. If the API lacks that call, it does not retry: the lease expires, and another
// checker gets the job.
func (s *Supervisor) giveBack(ctx context.Context, lease *apiclient.Lease) error {
	var missing error
	err := s.callForJob(ctx, "give-back", func(ctx context.Context, session *apiclient.Session) error {
		err := session.GiveBack(ctx, lease)
		if errors.Is(err, apiclient.NotFound) {
			missing, err = err, nil
		}
		return err
	})
	return errors.Join(err, missing)
}
