package checkers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/lazaret-sandbox/lazaret/api/internal/jobs"
	"github.com/lazaret-sandbox/lazaret/api/internal/server"
	"github.com/lazaret-sandbox/lazaret/api/internal/store"
	"github.com/lazaret-sandbox/lazaret/api/internal/verdict"
)

const (
	contractVersion = 1
	maxLeaseWait    = 25
	// severalFor is how long a role still counts as having several checkers after only one is left. It outlasts the
	// kubelet's longest back-off.
	severalFor = 6 * time.Minute
)

// A Task is the part of a lease that depends on the role.
type Task struct {
	// Limits default to the server's own if the feature sets none.
	Limits Limits  `json:"limits"`
	Size   int     `json:"size,omitempty"`
	URL    string  `json:"url,omitempty"`
	Source *Commit `json:"source,omitempty"`
	// Allow, Disarm and Pictures are for inspect jobs. A checker that does not know these fields refuses more files, and
	// sends no pictures.
	Allow    []verdict.Exception `json:"allow,omitempty"`
	Disarm   bool                `json:"disarm,omitempty"`
	Pictures int                 `json:"pictures,omitempty"`
}

// Limits are the largest size and page count of one file.
type Limits struct {
	MaxBytes int `json:"maxBytes"`
	MaxPages int `json:"maxPages"`
}

// A Commit is what a source worker scans.
type Commit struct {
	Repository string `json:"repository"`
	Revision   string `json:"revision"`
}

type lease struct {
	ContractVersion int        `json:"contractVersion"`
	JobID           string     `json:"jobId"`
	Attempt         int        `json:"attempt"`
	LeaseID         string     `json:"leaseId"`
	ExpiresAt       store.Time `json:"leaseExpiresAtUtc"`
	SHA256          string     `json:"sha256,omitempty"`
	BytesPath       string     `json:"bytesPath,omitempty"`
	Task
}

func (s *Service) lease(c *server.Call) error {
	// With the schema behind there may be no sessions to look in, and there is no work.
	if err := s.As()(c); errors.Is(err, ErrSchemaBehind) {
		return server.NoContent(c)
	} else if err != nil {
		return err
	}
	var request struct {
		CheckerID        string            `json:"checkerId"`
		ContractVersions []int             `json:"contractVersions"`
		ToolVersions     map[string]string `json:"toolVersions"`
		WaitSeconds      int               `json:"waitSeconds"`
	}
	switch _, err := server.ReadJSON(c, &request); {
	case err != nil:
		return err
	case !checkerIDSyntax.MatchString(request.CheckerID):
		return errCheckerID
	case request.CheckerID != c.Session.CheckerID:
		return server.ErrForbidden
	case !WellFormed(request.ToolVersions, VersionSyntax.MatchString):
		return server.Invalid("toolVersions must give at most 16 tools a version each.")
	case request.WaitSeconds < 0:
		return server.Invalid("waitSeconds must not be negative.")
	case !slices.Contains(request.ContractVersions, contractVersion):
		return server.NewProblem(http.StatusBadRequest, "unsupported_contract", "contractVersions must include 1.")
	}
	if err := s.HeardFrom(c.Ctx, roleOf(c)); err != nil {
		return err
	}

	var given *lease
	wait, first := time.Duration(min(request.WaitSeconds, maxLeaseWait))*time.Second, true
	err := s.db.Hold(c.Ctx, s.engine.Topic(roleOf(c), ""), wait, time.Second, func() (_ bool, err error) {
		given, err = s.look(c, first)
		first = false
		return given != nil, err
	})
	if err != nil {
		return err
	} else if given == nil {
		return server.NoContent(c)
	}
	c.Job, c.SHA256 = given.JobID, given.SHA256
	// The checker measures the lease against the Date header, so its own clock need not be right.
	c.W.Header().Set("Date", s.db.Now().UTC().Format(http.TimeFormat))
	return server.WriteJSON(c, http.StatusOK, given, nil)
}

// look tries once to lease a job to the session, and returns nil if it cannot. It writes nothing while there is no work.
func (s *Service) look(c *server.Call, first bool) (given *lease, err error) {
	role, staff := roleOf(c), s.staff[roleOf(c)]
	staff.leasing.Lock()
	defer staff.leasing.Unlock()
	outlook, err := s.engine.Outlook(c.Ctx, role, c.Session.ID)
	if outlook.Holding && first {
		s.metrics.misuse.WithLabelValues(string(role), secondLease).Inc()
	}
	// A checker that has hung up would only let the lease run out.
	if err != nil || !outlook.Waiting || outlook.Holding || c.Ctx.Err() != nil {
		return nil, err
	}
	err = s.db.Update(c.Ctx, func(tx *store.Tx) error {
		job, err := s.takeJob(tx, role, c.Session.ID)
		if job == nil {
			return err
		}
		given = &lease{
			ContractVersion: contractVersion, JobID: job.ID, Attempt: job.Attempts + 1, LeaseID: job.LeaseID, ExpiresAt: job.ExpiresAt,
			SHA256: job.SHA256, Task: staff.describe(tx, job),
		}
		if given.Limits = cmp.Or(given.Limits, Limits{s.MaxBytes, s.MaxPages}); role == jobs.Inspect {
			given.BytesPath = fmt.Sprintf("/checking/v1/jobs/%s/bytes?leaseId=%s", job.ID, job.LeaseID)
		}
		tx.OnCommit(s.metrics.leases.WithLabelValues(string(role)).Inc)
		return nil
	})
	return given, err
}

// roleRow is a role's row in the database. Its row lock guards the role's sessions and leases.
type roleRow struct {
	// PaidUntil is the time, in Unix microseconds, by which the rate limit will have covered all leases so far.
	PaidUntil int64
	SeveralAt store.Time
}

func lockRole(tx *store.Tx, role jobs.Kind) roleRow {
	return store.Value[roleRow](tx, "SELECT paid_until, several_at FROM roles WHERE role = $1 FOR UPDATE", role)
}

func (s *Service) takeJob(tx *store.Tx, role jobs.Kind, holder string) (*jobs.Job, error) {
	row, settings := lockRole(tx, role), s.Roles[role]
	live, leased := s.LiveSessions(tx, role), s.engine.Leased(tx, role)
	switch {
	case !slices.ContainsFunc(live, func(own Session) bool { return own.TokenHash == holder }):
		return nil, server.ErrUnauthorized
	// Leases of ended sessions count too, so that new sessions cannot drain the queue.
	case len(leased) >= settings.capacity() || slices.ContainsFunc(leased, func(job jobs.Job) bool { return job.Holder == holder }),
		!row.spend(tx.Now, settings.LeasesPerSecond):
		return nil, nil
	case len(live) > 1:
		row.SeveralAt = tx.Now
	}
	// A retried job is likely to make its checker exit, so it never goes to the last of several checkers.
	staysUp := func(other Session) bool {
		return other.TokenHash != holder && !other.Leaving &&
			!slices.ContainsFunc(leased, func(job jobs.Job) bool { return job.Holder == other.TokenHash && job.Attempts > 0 })
	}
	job := s.engine.Lease(tx, role, holder, tx.Now.Sub(row.SeveralAt) > severalFor || slices.ContainsFunc(live, staysUp))
	if job != nil {
		tx.Exec("UPDATE roles SET paid_until = $1, several_at = $2 WHERE role = $3", row.PaidUntil, row.SeveralAt, role)
	}
	return job, nil
}

// spend charges one lease to the rate limit, which allows a burst of one second's leases.
func (r *roleRow) spend(at store.Time, perSecond int) (withinRate bool) {
	now, second := at.UTC().UnixMicro(), time.Second.Microseconds()
	if r.PaidUntil > now+time.Minute.Microseconds() { // A clock has gone back.
		r.PaidUntil = now
	}
	r.PaidUntil = max(r.PaidUntil, now) + second/int64(perSecond)
	return r.PaidUntil <= now+second
}

// HeardFrom records a heartbeat, at most once a second.
func (s *Service) HeardFrom(ctx context.Context, role jobs.Kind) error {
	now, last := store.At(s.db.Now()), &s.staff[role].heardAt
	if now.Sub(store.Time(last.Load())).Abs() < time.Second {
		return nil
	}
	_, err := s.db.Exec(ctx, "UPDATE roles SET polled_at = $1 WHERE role = $2", now, role)
	if err == nil {
		last.Store(int64(now))
	}
	return err
}

// HasHeartbeat reports whether a checker of the role has polled any replica lately.
func (s *Service) HasHeartbeat(tx *store.Tx, role jobs.Kind) bool {
	return tx.Now.Sub(store.Time(s.staff[role].heardAt.Load())) <= heartbeatLife || tx.Now.Sub(lastHeard(tx, role)) <= heartbeatLife
}

func lastHeard(tx *store.Tx, role jobs.Kind) store.Time {
	return store.Value[store.Time](tx, "SELECT polled_at FROM roles WHERE role = $1", role)
}
