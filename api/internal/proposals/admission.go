package proposals

import (
	"context"
	"errors"
	"net/http"

	"github.com/lazaret-sandbox/lazaret/api/internal/checkers"
	"github.com/lazaret-sandbox/lazaret/api/internal/jobs"
	"github.com/lazaret-sandbox/lazaret/api/internal/server"
	"github.com/lazaret-sandbox/lazaret/api/internal/store"
)

// Why a proposal is not admitted.
var (
	errScannerNotReady = server.Unavailable("scanner_not_ready", "The virus scanner is not ready.")
	errNoChecker       = server.Unavailable("no_checker", "No checker has asked for work in the last 2 minutes.")
	errNoFetcher       = server.Unavailable("no_fetcher", "No fetcher has asked for work in the last 2 minutes.")
	errLinksOff        = server.NewProblem(http.StatusUnsupportedMediaType, "links_off",
		"This deployment takes no links. Send the PDF itself, as the body or as a form's file.")
	errProposerBusy = server.NewProblem(http.StatusTooManyRequests, "proposer_busy",
		"This proposer has as many files being checked as are allowed. Try again when one is done.")
	errProposerPaused = server.NewProblem(http.StatusTooManyRequests, "proposer_paused",
		"The checks of two of this proposer's files ended abnormally, so their uploads are paused for 15 minutes from then.")
)

// admission gives nil if a proposal would be admitted now. It needs no subject and no key.
func (s *Service) admission(ctx context.Context, submission submission) error {
	switch {
	case s.checkers.Off:
		return checkers.ErrOff
	case submission.isLink && !s.checkers.Has(jobs.Fetch):
		return errLinksOff
	}
	if err := s.blobs.Room(ctx, int64(submission.policy.MaxBytes)); err != nil {
		return err
	} else if s.scanner.Ready(ctx) != nil {
		return errScannerNotReady
	}
	admit := func(tx *store.Tx) error {
		switch {
		case !s.checkers.HasHeartbeat(tx, jobs.Inspect):
			return errNoChecker
		case submission.isLink && !s.checkers.HasHeartbeat(tx, jobs.Fetch):
			return errNoFetcher
		}
		return s.hasPlace(tx, submission)
	}
	if s.db.Read(ctx, admit) == nil {
		return nil
	} else if err := s.engine.Expire(ctx); err != nil { // Expiring overdue jobs may free a place in the queue.
		return err
	}
	return s.db.Read(ctx, admit)
}

// hasPlace returns nil if the queue and the proposer's limits have room. It is called again once the file has arrived.
func (s *Service) hasPlace(tx *store.Tx, submission submission) error {
	if pause, _ := jobs.Sender.Record(tx, submission.app, submission.proposer); pause > 0 {
		return errProposerPaused.After(pause)
	}
	var taken, ofProposer, links int
	byApp := map[string]int{}
	for _, tally := range s.engine.Count(tx, submission.proposer, stages...) {
		if taken, byApp[tally.App] = taken+tally.Total, byApp[tally.App]+tally.Total; tally.App == submission.app {
			ofProposer += tally.OfSender
		}
		if tally.Kind == jobs.Fetch {
			links += tally.Total
		}
	}
	// Half of the queue is reserved for the apps in equal shares, and the rest goes to whoever comes first.
	for _, other := range s.Apps {
		if other != submission.app {
			taken += max(max(s.MaxChecking/2/len(s.Apps), 1)-byApp[other], 0)
		}
	}
	switch {
	case ofProposer >= s.MaxPerProposer:
		return errProposerBusy
	// Each link can hold a fetcher for 30 s, so a run of them would otherwise shut out uploads.
	case taken >= s.MaxChecking || (submission.isLink && links >= max(s.MaxChecking/3, 1)):
		return server.ErrQueueFull
	}
	return nil
}

func (s *Service) availability(c *server.Call) error {
	query := c.Query()
	proposer, kind := query.Text("proposer"), query.Text("kind")
	if query.Check(kind == "" || kind == "upload" || kind == "link", "kind must be upload or link."); query.Err != nil {
		return query.Err
	}
	err := s.checkers.Ready(c)
	if err == nil {
		err = s.admission(c.Ctx, submission{app: c.App, proposer: proposer, isLink: kind == "link", policy: s.withLimits(c.Owner.Policy)})
	}
	answer := struct {
		Available bool   `json:"available"`
		Reason    string `json:"reason,omitempty"`
		Message   string `json:"message,omitempty"`
	}{Available: err == nil}
	if refusal := server.AsProblem(err); !errors.Is(refusal, server.ErrInternal) {
		answer.Reason, answer.Message, err = refusal.Error(), refusal.Detail, nil
	}
	return server.WriteJSON(c, http.StatusOK, answer, err)
}
