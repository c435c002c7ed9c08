package supervisor

import (
	"context"
	"errors"
	"time"

	"github.com/lazaret-sandbox/lazaret/apiclient"
)

const (
	renewEvery = 60 * time.Second
	firstDelay = 15 * time.Second
	lastDelay  = 60 * time.Second
)

// A backoff doubles from firstDelay up to most.
type backoff struct{ last, most time.Duration }

func (b *backoff) reset() { b.last = 0 }

func (b *backoff) wait(ctx context.Context) error {
	b.last = min(max(2*b.last, firstDelay), b.most)
	return sleep(ctx, b.last)
}

func sleep(ctx context.Context, duration time.Duration) error {
	select {
	case <-ctx.Done():
	case <-time.After(duration):
	}
	return ctx.Err()
}

type apiCall = func(context.Context, *apiclient.Session) error

// call repeats a call until it succeeds or ctx ends. Only a 401 makes it drop the session.
func (s *Supervisor) call(ctx context.Context, name string, attempt apiCall) error {
	delay, reopened := backoff{most: lastDelay}, false
	for {
		session, err := s.currentSession(ctx)
		if err != nil {
			return err
		}
		if err = attempt(ctx, session); err == nil || ctx.Err() != nil {
			return err
		}
		s.failed(name, err)
		if errors.Is(err, apiclient.Unauthorized) {
			s.session.CompareAndSwap(session, nil)
			if !reopened { // One new session at once. If that is refused too, wait.
				reopened = true
				continue
			}
		}
		if delay.wait(ctx) != nil {
			return err
		}
	}
}

// callForJob is [Supervisor.call] for a call about a job: it also gives up when the lease is lost.
func (s *Supervisor) callForJob(ctx context.Context, name string, attempt apiCall) error {
	var lost error
	err := s.call(ctx, name, func(ctx context.Context, session *apiclient.Session) error {
		err := attempt(ctx, session)
		if errors.Is(err, apiclient.Conflict) {
			lost, err = err, nil
		}
		return err
	})
	return errors.Join(err, lost)
}

// currentSession returns the session, and opens a new one if there is none, however long that takes.
func (s *Supervisor) currentSession(ctx context.Context) (*apiclient.Session, error) {
	select {
	case s.opening <- struct{}{}:
		defer func() { <-s.opening }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if session := s.session.Load(); session != nil {
		return session, nil
	}
	for delay := (backoff{most: lastDelay}); ; {
		session, err := s.Client.OpenSession(ctx, s.Secret)
		if err == nil {
			s.session.Store(session)
			s.Log.Info("opened a session")
			return session, nil
		}
		if errors.Is(err, apiclient.Unauthorized) {
			s.Log.Error("the API refuses the bootstrap secret")
		}
		if ctx.Err() == nil {
			s.failed("session", err)
		}
		if delay.wait(ctx) != nil {
			return nil, err
		}
	}
}

func (s *Supervisor) failed(call string, err error) {
	s.metrics.failedCalls.WithLabelValues(call).Inc()
	s.Log.Warn("a call failed", "call", call, "error", err)
}

// keepRenewing renews the session on its own timer, so that neither a long job nor a backoff lets the session lapse.
func (s *Supervisor) keepRenewing(ctx context.Context) {
	for sleep(ctx, renewEvery) == nil {
		_ = s.call(ctx, "renew", func(ctx context.Context, session *apiclient.Session) error { return session.Renew(ctx) })
	}
}

func (s *Supervisor) endSession(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, farewellTime)
	defer cancel()
	if session := s.session.Swap(nil); session != nil {
		if err := session.End(ctx); err != nil {
			s.failed("end", err)
		}
	}
}
