package apiclient

import (
	"context"
	"time"
)

// A Job is what a supervisor hands to a role.
type Job struct {
	*Lease
	// WorkDeadline leaves time to report within the lease. It is on the monotonic clock.
	WorkDeadline time.Time
	// Call makes a call, and repeats it by the supervisor's rules until it
	// succeeds, the lease is lost ([Conflict]), or ctx ends.
	Call func(ctx context.Context, name string, call func(context.Context, *Session) error) error
}

// An Ending tells the supervisor how a role's job ended.
type Ending struct {
	// Outcome and Code come from fixed lists. Outcome is empty if no work was done.
	Outcome, Code string
	// Detail is for the log. It holds nothing of the file.
	Detail string
	// Abnormal means that this process must take no other job.
	Abnormal bool
	// Unfit means that this host could not do the job. The role has reported nothing: the supervisor gives the job back, and exits.
	Unfit bool
	// Undelivered is why the API got no result.
	Undelivered error
}
