package selftest

import (
	"slices"

	"github.com/lazaret-sandbox/lazaret/profiles"
	"github.com/lazaret-sandbox/lazaret/sandbox"
	"golang.org/x/sys/unix"
)

// A Status is how an attempt went.
type Status string

// The statuses.
const (
	// Stopped means that a wall stopped the attempt, and that its control succeeded.
	Stopped Status = "stopped"
	// AlreadyForbidden means that the attempt failed, but so did its control.
	AlreadyForbidden Status = "already_forbidden"
	// Failed means that the attempt could not be made, so that nothing was shown.
	Failed Status = "failed"
	// Breach means that a wall did not hold.
	Breach Status = "breach"
)

var bestToWorst = []Status{Stopped, AlreadyForbidden, Failed, Breach}

// A Report is the outcome of a self-test.
type Report struct {
	Kernel      string       `json:"kernel"`
	Wall        sandbox.Wall `json:"wall"`
	LandlockABI int          `json:"landlockAbi,omitempty"`
	Profiles    []Tested     `json:"profiles"`
	Rows        []Row        `json:"attempts"`
}

// Tested identifies a profile.
type Tested struct {
	Name   string `json:"name"`
	Digest string `json:"digest"`
}

// A Row is one attempt. Its status is the worst among its findings.
type Row struct {
	Guarantee Guarantee `json:"guarantee"`
	Attempt   string    `json:"attempt"`
	Status    Status    `json:"status"`
	Findings  []Finding `json:"findings"`
}

// A Finding is how an attempt went under one profile.
type Finding struct {
	Profile string `json:"profile"`
	Status  Status `json:"status"`
	// Detail names the wall that stopped the attempt, or says what happened instead.
	Detail string `json:"detail"`
}

func newReport(box *sandbox.Sandbox, under []*profiles.Profile) (*Report, error) {
	var system unix.Utsname
	if err := unix.Uname(&system); err != nil {
		return nil, err
	}
	report := &Report{Kernel: unix.ByteSliceToString(system.Release[:]), Wall: box.Wall(), LandlockABI: box.LandlockABI()}
	for _, profile := range under {
		report.Profiles = append(report.Profiles, Tested{profile.Name, profile.Digest()})
	}
	return report, nil
}

func (r *Report) add(attempt attempt, finding Finding) {
	i := slices.IndexFunc(r.Rows, func(row Row) bool { return row.Attempt == attempt.what })
	if i < 0 {
		i, r.Rows = len(r.Rows), append(r.Rows, Row{Guarantee: attempt.guarantee, Attempt: attempt.what})
	}
	row := &r.Rows[i]
	row.Findings = append(row.Findings, finding)
	if slices.Index(bestToWorst, finding.Status) > slices.Index(bestToWorst, row.Status) {
		row.Status = finding.Status
	}
}

// Count gives the number of attempts that have a status.
func (r *Report) Count(status Status) (count int) {
	for _, row := range r.Rows {
		if row.Status == status {
			count++
		}
	}
	return count
}

// Passed reports whether every attempt was made, and failed.
func (r *Report) Passed() bool {
	return r.Count(Stopped) > 0 && r.Count(Stopped)+r.Count(AlreadyForbidden) == len(r.Rows)
}
