package server

import (
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/lazaret-sandbox/lazaret/api/internal/pipeline"
	"github.com/lazaret-sandbox/lazaret/api/internal/verdict"
)

// Public is the public listener's handler. api/openapi.yaml describes it.
func (s *Server) Public() http.Handler {
	return s.handler([]route{
		{"POST", "/v1/proposals", whileOn(token(submit)), (*call).propose},
		{"GET", "/v1/proposals", token(submit | review), (*call).list},
		{"GET", "/v1/proposals/{id}", token(submit | review), (*call).get},
		{"GET", "/v1/proposals/{id}/preview", whileOn(token(review)), (*call).preview},
		{"POST", "/v1/proposals/{id}/decision", whileOn(token(review)), (*call).decide},
		{"GET", "/v1/accepted/{id}", whoever, (*call).accepted},
		{"GET", "/v1/availability", func(c *call) error { return c.identify(submit | review) }, (*call).availability},
	})
}

func (c *call) propose() error {
	query := c.query()
	claim := pipeline.Claim{
		App: c.app, Subject: query.required("subject"), Proposer: query.required("proposer"), Origin: query.text("origin"),
		Key: query.header("Idempotency-Key"),
	}
	if query.err != nil {
		return query.err
	}
	c.job = claim.ID()
	release, err := c.beginTransit()
	if err != nil {
		return err
	}
	defer release()
	proposal, err := c.pipeline.Propose(c.r.Context(), claim, c.upload)
	if err != nil {
		return err
	}
	c.w.Header().Set("Location", "/v1/proposals/"+proposal.ID)
	return c.writeProposal(http.StatusAccepted, proposal)
}

func (c *call) writeProposal(status int, proposal pipeline.Proposal) error {
	c.sha256 = proposal.SHA256
	return writeJSON(c, status, proposal)
}

func (c *call) get() error {
	query := c.query()
	wait := query.wait()
	if query.err != nil {
		return query.err
	}
	proposal, err := c.pipeline.Get(c.r.Context(), c.app, c.job, wait)
	if err != nil {
		return err
	}
	return c.writeProposal(http.StatusOK, proposal)
}

func (c *call) list() error {
	query := c.query()
	filter := pipeline.Filter{
		App: c.app, Subject: query.text("subject"), State: verdict.State(query.text("state")),
		After: query.text("after"), Limit: query.limit(),
	}
	if query.err != nil {
		return query.err
	}
	if filter.State != "" && !slices.Contains(verdict.States, filter.State) {
		return invalid("state must be checking, checked, failed, blocked, approved or rejected.")
	}
	page, err := c.pipeline.List(c.r.Context(), filter)
	if errors.Is(err, pipeline.NotFound) {
		return invalid("after must be the next of an earlier page.")
	} else if err != nil {
		return err
	}
	return writeJSON(c, http.StatusOK, page)
}

func (c *call) availability() error {
	query := c.query()
	proposer := query.text("proposer")
	if query.err != nil {
		return query.err
	}
	err := c.servedWithCheckingOn()
	if err == nil {
		err = c.pipeline.Admission(c.r.Context(), c.app, proposer)
	}
	reason, refused := errors.AsType[pipeline.Refusal](err)
	if err != nil && !refused {
		return err
	}
	return writeJSON(c, http.StatusOK, struct {
		Available bool             `json:"available"`
		Reason    pipeline.Refusal `json:"reason,omitempty"`
		Message   string           `json:"message,omitempty"`
	}{err == nil, reason, refusals[reason].detail})
}

func (c *call) preview() error {
	return c.serveFile(func() (pipeline.File, error) { return c.pipeline.Preview(c.r.Context(), c.app, c.job) })
}

func (c *call) accepted() error {
	return c.serveFile(func() (pipeline.File, error) { return c.pipeline.Accepted(c.r.Context(), c.job) })
}

func (c *call) serveFile(load func() (pipeline.File, error)) error {
	release, err := c.beginTransit()
	if err != nil {
		return err
	}
	defer release()
	file, err := load()
	if err != nil {
		return err
	}
	c.w.Header().Set("Content-Disposition", `inline; filename="`+c.job+`.pdf"`)
	return c.writeFile(file)
}

func (c *call) decide() error {
	var request struct {
		Decision string `json:"decision"`
		SHA256   string `json:"sha256"`
	}
	if _, err := readJSON(c, &request); err != nil {
		return err
	}
	digest := strings.ToLower(request.SHA256) // Windows prints digests in capitals.
	if request.Decision != "approve" && request.Decision != "reject" {
		return invalid("decision must be approve or reject.")
	}
	if !sha256Syntax.MatchString(digest) {
		return invalid("sha256 must be the 64 hex digits of the file that was reviewed.")
	}
	c.decision = request.Decision
	proposal, err := c.pipeline.Decide(c.r.Context(), c.app, c.job, digest, request.Decision == "approve")
	if err != nil {
		return err
	}
	return c.writeProposal(http.StatusOK, proposal)
}
