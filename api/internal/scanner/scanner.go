// Package scanner decides what clamd's answers are worth: whether its signatures
// are fresh, whether it can find anything, and when it must be restarted.
package scanner

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lazaret-sandbox/lazaret/api/internal/clamd"
	"github.com/lazaret-sandbox/lazaret/api/internal/server"
	"github.com/lazaret-sandbox/lazaret/api/internal/store"
	"github.com/lazaret-sandbox/lazaret/api/internal/verdict"
	"github.com/prometheus/client_golang/prometheus"
)

const (
	// Turns is how many scans one replica runs at once. More would wait inside
	// clamd, where waiting looks like a timeout.
	Turns = 4

	readyFor    = 60 * time.Second
	notReadyFor = time.Second
	reloadEvery = 5 * time.Minute
	// shutdownTime is how long a SHUTDOWN may take. Until it has passed no probe is trusted, since the old clamd might answer.
	shutdownTime = 2 * time.Second
)

// Config sets up a [Scanner].
type Config struct {
	Clamd clamd.Address
	// Timeout limits VERSION and INSTREAM together. The wait for a turn has a separate limit of the same length.
	Timeout time.Duration
	Now     func() time.Time
	Log     *slog.Logger
}

// A Scanner scans content for viruses, with the clamd that all replicas share. Each replica has one.
type Scanner struct {
	Config
	db    *store.DB
	turns chan struct{}

	probing       sync.Mutex
	probed        atomic.Pointer[probe]
	signatureDate atomic.Int64
	excused       excused
}

// A probe is the last answer to whether clamd is ready.
type probe struct {
	at       time.Time
	incident int64
	err      error
	// namesUnopened is set once this clamd has flagged [emptyRAR], and warned once its failure to do so has been logged.
	namesUnopened, warned atomic.Bool
}

// New gives a scanner that has not yet asked clamd anything.
func New(db *store.DB, config Config) *Scanner {
	return &Scanner{Config: config, db: db, turns: make(chan struct{}, Turns)}
}

// Collect emits metrics from clamd's last answers, without calling clamd.
func (s *Scanner) Collect(out chan<- prometheus.Metric) {
	ready := 0.0
	if last := s.probed.Load(); last != nil && last.err == nil {
		ready = 1
	}
	out <- server.Gauge("scanner_ready", "1 if clamd last had fresh signatures and found the canary.", ready, nil)
	out <- server.Gauge("signature_age_seconds", "Age of clamd's signatures; infinite while unknown.", store.Time(1000*s.signatureDate.Load()).Age(s.Now()), nil)
}

// Ready gives nil if clamd lately had fresh signatures and found the canary.
func (s *Scanner) Ready(ctx context.Context) error {
	_, err := s.ready(context.WithoutCancel(ctx))
	return err
}

func (s *Scanner) ready(ctx context.Context) (incident int64, err error) {
	if !s.probing.TryLock() {
		// A silent clamd keeps the running probe waiting. Other callers get the last failure instead of waiting too.
		if last := s.probed.Load(); last != nil && (errors.Is(last.err, clamd.ErrFault) || errors.Is(last.err, errReloading)) {
			return last.incident, last.err
		}
		s.probing.Lock()
	}
	defer s.probing.Unlock()
	shared, err := s.readShared(ctx)
	if err != nil {
		return 0, err
	}
	if shared.Faulted && s.Now().Sub(shared.FaultedAt.UTC()).Abs() < shutdownTime {
		return 0, errors.New("clamd is being restarted")
	}
	last := s.probed.Load()
	if last != nil && last.incident == shared.Incident {
		if age := s.Now().Sub(last.at); age >= 0 && (age < notReadyFor || (last.err == nil && age < readyFor)) {
			return last.incident, last.err
		}
	}

	_, threat, err := s.ask(ctx, shared.Incident, canary(), func() bool { return true })
	if err == nil && threat == "" {
		err = errors.New("clamd did not find the EICAR canary")
	}
	if err == nil && shared.Faulted {
		err = s.endIncident(ctx, shared.Incident)
	}
	if err != nil && (last == nil || last.err == nil) {
		s.Log.Warn("the scanner is not ready", "error", err)
	} else if err == nil && (last == nil || last.err != nil) {
		s.Log.Info("the scanner is ready")
	}
	s.probed.Store(&probe{at: s.Now(), incident: shared.Incident, err: err})
	return shared.Incident, err
}

// canary returns the EICAR test file. It is assembled at run time, so that no scanner takes this program for a virus.
func canary() io.Reader {
	return strings.NewReader(strings.Join([]string{`X5O!P%@AP[4\PZX54(P^)7CC)7}$EICAR`, "STANDARD", "ANTIVIRUS", "TEST", "FILE!$H+H*"}, "-"))
}

// A Result is a scan, and how clamd fared with it.
type Result struct {
	verdict.Scan
	// Postponed says that clamd was busy with others, or reloading. The content is to be scanned later.
	Postponed bool
	// Stalled says that the content took all of clamd's time, or made it fault.
	Stalled bool
	// Interrupted says that clamd faulted while it had the content, and another scan noticed first.
	Interrupted bool
}

// Scan scans content, to the end even if ctx is cancelled.
func (s *Scanner) Scan(ctx context.Context, content io.ReadSeeker) Result {
	select {
	case s.turns <- struct{}{}:
		defer func() { <-s.turns }()
	case <-time.After(s.Timeout):
		return Result{Scan: verdict.Scan{Outcome: verdict.ScanUnavailable}, Postponed: true}
	}
	version, threat, err := s.scan(context.WithoutCancel(ctx), content)
	if errors.Is(err, errReloading) {
		return Result{Scan: verdict.Scan{Outcome: verdict.ScanUnavailable}, Postponed: true}
	}
	scan := verdict.Scan{
		Outcome: verdict.ScanUnavailable, Threat: threat, ScannedAt: s.Now().UTC(),
		Engine: version.Engine, SignatureVersion: version.Signatures, SignatureDate: version.Date,
	}
	switch {
	case strings.HasPrefix(threat, "Heuristics.Limits.Exceeded"):
		scan.Outcome = verdict.ScanLimitExceeded
	case threat != "" && unopened(threat) == "":
		scan.Outcome = verdict.ScanInfected
	case err != nil:
		s.Log.Warn("a scan gave no answer", "error", err)
	case verdict.Fresh(scan.SignatureDate, scan.ScannedAt):
		scan.Outcome = cmp.Or(unopened(threat), verdict.ScanClean)
	}
	// The date shows that VERSION was answered, so the fault came with the content.
	faulted := errors.Is(err, errBeganIncident) && !version.Date.IsZero()
	return Result{
		Scan: scan, Stalled: faulted || strings.HasPrefix(threat, "Heuristics.Limits.Exceeded.MaxScanTime"),
		Interrupted: !faulted && errors.Is(err, clamd.ErrFault) && !version.Date.IsZero(),
	}
}

func (s *Scanner) scan(ctx context.Context, content io.ReadSeeker) (version clamd.Version, threat string, err error) {
	incident, err := s.ready(ctx)
	if err != nil {
		return version, "", err
	}
	if version, threat, err = s.ask(ctx, incident, content, func() bool { return s.excused.once(content) }); err != nil {
		s.probed.Store(nil)
		return version, "", err
	}
	// Another scan may have had clamd restarted meanwhile.
	shared, err := s.readShared(ctx)
	if err == nil && shared.Incident != incident {
		err = errors.New("clamd faulted during the scan")
	}
	return version, threat, err
}

// ask sends VERSION and, if the signatures are fresh, INSTREAM. If INSTREAM times out and clamd had paused, excuse
// decides whether to treat that as a reload.
func (s *Scanner) ask(ctx context.Context, incident int64, content io.Reader, excuse func() bool) (version clamd.Version, threat string, err error) {
	bounded, cancel := context.WithTimeout(ctx, s.Timeout)
	defer cancel()
	paused := s.watchForPause(bounded)
	if version, err = s.Clamd.Version(bounded); timedOut(err) {
		return version, "", errReloading
	} else if err == nil {
		s.signatureDate.Store(max(version.Date.Unix(), 0))
		switch now := s.Now(); {
		case verdict.Fresh(version.Date, now):
			if threat, err = s.Clamd.Scan(bounded, content); timedOut(err) && paused.Load() && excuse() {
				err = errReloading
			}
		case version.Date.After(now):
			err = errors.New("clamd's signatures are dated in the future: is it running with TZ=UTC?")
		default:
			err = errors.Join(errors.New("clamd's signatures are missing or over 72 hours old"), s.reloadOnce(ctx))
		}
	}
	if errors.Is(err, clamd.ErrFault) {
		err = errors.Join(err, s.beginIncident(ctx, incident))
	}
	return version, threat, err
}
