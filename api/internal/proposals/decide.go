package proposals

import (
	"net/http"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/lazaret-sandbox/lazaret/api/internal/checkers"
	"github.com/lazaret-sandbox/lazaret/api/internal/server"
	"github.com/lazaret-sandbox/lazaret/api/internal/store"
	"github.com/lazaret-sandbox/lazaret/api/internal/verdict"
)

var (
	errNotChecked     = server.NewProblem(http.StatusConflict, "not_checked", "The proposal is not in the state checked.")
	errAlreadyDecided = server.NewProblem(http.StatusConflict, "already_decided", "The proposal has already been approved or rejected.")
	errWrongDigest    = server.NewProblem(http.StatusConflict, "wrong_digest", "That is not the SHA-256 of this proposal's file.")
	errSubjectChanged = server.NewProblem(http.StatusConflict, "subject_changed",
		"Another PDF was approved for this subject after this one was proposed. Reject it, or propose it again.")
)

// Preview serves a reviewer the file of a checked or approved proposal.
func (s *Service) Preview(c *server.Call) error {
	proposal, err := s.read(c.Ctx, c.App, c.Job)
	if err != nil {
		return err
	} else if !proposal.Viewable() {
		return errNotChecked
	}
	return s.serve(c, proposal, "no-store")
}

// accepted gives anybody the bytes of an approved proposal. A cache must ask again each time, so that an erasure takes effect.
func (s *Service) accepted(c *server.Call) error {
	proposal, err := store.Ask(c.Ctx, s.db, func(tx *store.Tx) *Proposal {
		return store.Value[*Proposal](tx, "SELECT blob, sha256 FROM proposals WHERE id = $1 AND state = $2", c.Job, verdict.Approved)
	})
	if err != nil {
		return err
	} else if proposal == nil {
		return server.ErrNotFound
	}
	return s.serve(c, *proposal, "no-cache")
}

func (s *Service) serve(c *server.Call, proposal Proposal, caching string) error {
	file, err := s.blobs.Open(c.Ctx, proposal.Blob, proposal.SHA256)
	if err != nil {
		return err
	}
	return c.WritePDF(file, proposal.SHA256, http.Header{"Content-Disposition": {`inline; filename="` + c.Job + `.pdf"`}, "Cache-Control": {caching}})
}

// A Decision is a reviewer's request to approve or reject a proposal.
type Decision struct {
	// Decision is approve or reject.
	Decision string `json:"decision"`
	SHA256   string `json:"sha256"`
	Reason   string `json:"reason"`
}

// MaxReasonCharacters bounds a decision's reason.
const MaxReasonCharacters = 1000

func (s *Service) decide(c *server.Call) error {
	var request Decision
	if _, err := server.ReadJSON(c, &request); err != nil {
		return err
	}
	proposal, err := s.Decide(c, request)
	return server.WriteJSON(c, http.StatusOK, proposal, err)
}

// Decide approves or rejects exactly the bytes that the reviewer saw.
func (s *Service) Decide(c *server.Call, request Decision) (proposal Proposal, err error) {
	decision, digest := request.Decision, strings.ToLower(request.SHA256) // Windows prints digests in capitals.
	reason := strings.TrimSpace(strings.ReplaceAll(request.Reason, "\r\n", "\n"))
	isOdd := func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' }
	switch {
	case decision != "approve" && decision != "reject":
		return proposal, server.Invalid("decision must be approve or reject.")
	case !checkers.SHA256Syntax.MatchString(digest):
		return proposal, server.Invalid("sha256 must be the 64 hex digits of the file that was reviewed.")
	case utf8.RuneCountInString(reason) > MaxReasonCharacters || !utf8.ValidString(reason) || strings.ContainsFunc(reason, isOdd):
		return proposal, server.Invalid("reason must be at most 1,000 characters of UTF-8, with no control characters but line breaks and tabs.")
	}
	c.Decision, c.SHA256 = decision, digest
	err = s.db.Update(c.Ctx, func(tx *store.Tx) (err error) {
		switch proposal, err = s.lock(tx, c.App, c.Job); {
		case err != nil:
			return err
		case proposal.State == verdict.Approved || proposal.State == verdict.Rejected:
			return errAlreadyDecided
		case proposal.State != verdict.Checked:
			return errNotChecked
		case proposal.SHA256 != digest:
			return errWrongDigest
		case decision == "approve" && proposal.Replaces != publishedFor(tx, proposal):
			return errSubjectChanged
		}
		if tx.Exec("UPDATE proposals SET decision_reason = $1 WHERE id = $2", reason, c.Job); decision == "approve" {
			publish(tx, proposal)
			s.setState(tx, c.Job, verdict.Approved, "")
		} else {
			s.setState(tx, c.Job, verdict.Rejected, "")
		}
		proposal, err = s.find(tx, c.App, c.Job)
		return err
	})
	return proposal, err
}

// publishedFor gives the id of the latest approval for the proposal's subject, or "".
func publishedFor(tx *store.Tx, p Proposal) string {
	return store.Value[string](tx, "SELECT proposal_id FROM approvals WHERE app = $1 AND subject = $2", p.App, p.Subject)
}

// publish makes the proposal its subject's latest approval. The caller has locked the subject.
func publish(tx *store.Tx, p Proposal) {
	tx.Exec("INSERT INTO approvals (app, subject, proposal_id) VALUES ($1, $2, $3) ON CONFLICT (app, subject) DO UPDATE SET proposal_id = $3", p.App, p.Subject, p.ID)
}

// publishUnreviewed is [publish] for auto-approval, where no reviewer can settle a race between two files of one
// subject. Both files are approved, and the subject's approvals are ordered by upload.
func publishUnreviewed(tx *store.Tx, p Proposal) {
	const next = `SELECT id, replaces FROM proposals WHERE app = $1 AND subject = $2 AND state = 'approved'
		AND seq > (SELECT seq FROM proposals WHERE id = $3) ORDER BY seq LIMIT 1`
	later, isOvertaken := store.One[Proposal](tx, next, p.App, p.Subject, p.ID)
	if isOvertaken {
		tx.Exec("UPDATE proposals SET replaces = $1 WHERE id = $2", later.Replaces, p.ID)
		tx.Exec("UPDATE proposals SET replaces = $1 WHERE id = $2", p.ID, later.ID)
		return
	}
	tx.Exec("UPDATE proposals SET replaces = $1 WHERE id = $2", publishedFor(tx, p), p.ID)
	publish(tx, p)
}

// lock locks a proposal's subject, its job and its row, in that order, and then returns the proposal.
func (s *Service) lock(tx *store.Tx, app, id string) (Proposal, error) {
	proposal, err := s.find(tx, app, id)
	if err != nil {
		return proposal, err
	}
	tx.Lock("subject", app, proposal.Subject)
	s.engine.Lock(tx, id)
	tx.Exec("SELECT 1 FROM proposals WHERE id = $1 FOR UPDATE", id)
	return s.find(tx, app, id)
}
