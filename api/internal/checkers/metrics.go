package checkers

import (
	"context"

	"github.com/lazaret-sandbox/lazaret/api/internal/server"
	"github.com/lazaret-sandbox/lazaret/api/internal/store"
	"github.com/lazaret-sandbox/lazaret/api/internal/verdict"
	"github.com/prometheus/client_golang/prometheus"
)

// The values of the labels "event" and "kind".
const (
	sessionOpened   = "opened"
	sessionReplaced = "replaced"
	sessionRefused  = "refused"

	secondLease       = "second_lease"
	bytesWithoutLease = "bytes_without_lease"
)

type metrics struct {
	abnormal, leases, sessions, misuse, givenBack *prometheus.CounterVec
}

func newMetrics(settings Settings) metrics {
	m := metrics{
		abnormal:  server.NewCounter("abnormal_jobs", "Attempts in which a tool was killed or crashed.", "code"),
		leases:    server.NewCounter("leases", "Leases given.", "role"),
		givenBack: server.NewCounter("jobs_given_back", "Leases that a checker ended because its host could not do the job.", "role"),
		sessions:  server.NewCounter("sessions", "Requests for a session.", "role", "event"),
		misuse:    server.NewCounter("lease_misuse", "Calls that a healthy checker does not make.", "role", "kind"),
	}
	// An alert cannot see the first increase of a series that did not exist.
	for _, code := range verdict.AbnormalCodes {
		m.abnormal.WithLabelValues(string(code))
	}
	for role := range settings.Roles {
		m.leases.WithLabelValues(string(role))
		m.givenBack.WithLabelValues(string(role))
		for _, event := range []string{sessionOpened, sessionReplaced, sessionRefused} {
			m.sessions.WithLabelValues(string(role), event)
		}
		for _, kind := range []string{secondLease, bytesWithoutLease} {
			m.misuse.WithLabelValues(string(role), kind)
		}
	}
	return m
}

// Collect emits this replica's counters, and the heartbeats that all replicas share.
func (s *Service) Collect(out chan<- prometheus.Metric) {
	m, on := s.metrics, 1.0
	for _, counter := range []*prometheus.CounterVec{m.abnormal, m.leases, m.sessions, m.misuse, m.givenBack} {
		counter.Collect(out)
	}
	if s.Off {
		on = 0
	}
	out <- server.Gauge("checking_on", "1 if this replica has checking on.", on, nil)
	for role := range s.Roles { // If the database fails, these gauges are missing, which is better than wrong.
		if heard, err := store.Ask(context.Background(), s.db, func(tx *store.Tx) store.Time { return lastHeard(tx, role) }); err == nil {
			out <- server.Gauge("heartbeat_age_seconds", "Time since a checker polled; infinite if none has.", heard.Age(s.db.Now()), prometheus.Labels{"role": string(role)})
		}
	}
}
