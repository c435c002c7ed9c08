package pdf

import (
	"context"
	"time"
)

// A clock holds the time that is left for a sequence of runs. Only the runs use it up, so waiting for other files
// costs nothing. Runs that go side by side each have their own copy.
type clock struct {
	// allowed is the time that the file had at first.
	allowed, left time.Duration
}

// newClock returns a clock with the timeout on it, or less if ctx ends earlier.
func newClock(ctx context.Context, timeout time.Duration) clock {
	allowed := clock{left: timeout}.remaining(ctx)
	return clock{allowed, allowed}
}

// remaining returns the time left, capped by the deadline of ctx, which keeps running during waits.
func (c clock) remaining(ctx context.Context) time.Duration {
	if deadline, has := ctx.Deadline(); has {
		return max(0, min(c.left, time.Until(deadline)))
	}
	return c.left
}

type clockKey struct{}

// timing gives a context in which each run of a tool is limited by the clock, and charged to it.
func (c *clock) timing(ctx context.Context) context.Context {
	return context.WithValue(ctx, clockKey{}, c)
}

// clockOf returns the context's clock, or a new clock with the default timeout if it has none.
func clockOf(ctx context.Context) *clock {
	if own, has := ctx.Value(clockKey{}).(*clock); has {
		return own
	}
	return new(newClock(ctx, DefaultTimeout))
}

// rounded keeps about two digits of a time, for a message.
func rounded(d time.Duration) time.Duration {
	switch {
	case d >= 10*time.Second:
		return d.Round(time.Second)
	case d >= time.Second:
		return d.Round(100 * time.Millisecond)
	}
	return d.Round(time.Millisecond)
}
