package pipeline

import (
	"context"
	"fmt"

	"github.com/lazaret-sandbox/lazaret/api/internal/verdict"
)

// A File is a proposal's bytes, which have just been seen to match its digest.
type File struct {
	SHA256  string
	Content []byte
}

func (s step) file(id, sha256 string) File {
	var content []byte
	if s.Query("SELECT content FROM files WHERE proposal_id = $1", id).Scan(&content); digest(content) != sha256 {
		s.Fail(fmt.Errorf("the stored bytes of %s are missing or do not match their digest", id))
		return File{}
	}
	return File{sha256, content}
}

// Preview gives a reviewer the bytes, once they are checked.
func (p *Pipeline) Preview(ctx context.Context, app, id string) (file File, err error) {
	err = p.view(ctx, func(s step) error {
		proposal, err := s.proposal(app, id)
		if err != nil {
			return err
		}
		if proposal.State != verdict.Checked && proposal.State != verdict.Approved {
			return NotChecked
		}
		file = s.file(id, proposal.SHA256)
		return nil
	})
	return file, err
}

// Accepted gives anybody the bytes of an approved proposal.
func (p *Pipeline) Accepted(ctx context.Context, id string) (file File, err error) {
	err = p.view(ctx, func(s step) error {
		var sha256 string
		if !s.Query("SELECT sha256 FROM proposals WHERE id = $1 AND state = $2", id, verdict.Approved).Scan(&sha256) {
			return NotFound
		}
		file = s.file(id, sha256)
		return nil
	})
	return file, err
}

// Decide approves or rejects exactly the bytes that the reviewer saw.
func (p *Pipeline) Decide(ctx context.Context, app, id, sha256 string, approve bool) (proposal Proposal, err error) {
	err = p.update(ctx, func(s step) (err error) {
		switch proposal, err = s.proposal(app, id); {
		case err != nil:
			return err
		case proposal.State == verdict.Approved || proposal.State == verdict.Rejected:
			return AlreadyDecided
		case proposal.State != verdict.Checked:
			return NotChecked
		case proposal.SHA256 != sha256:
			return WrongDigest
		case !approve:
			s.Exec("UPDATE proposals SET state = $1, updated_at = $2, purge_at = $3 WHERE id = $4", verdict.Rejected, s.now, s.now.Add(s.Retention), id)
		case s.Exec("UPDATE proposals SET state = $1, updated_at = $2 WHERE id = $3 AND replaces = $4",
			verdict.Approved, s.now, id, s.approvedFor(app, proposal.Subject)):
			s.Exec("INSERT INTO approvals VALUES ($1, $2, $3) ON CONFLICT (app, subject) DO UPDATE SET proposal_id = $3", app, proposal.Subject, id)
		default:
			return SubjectChanged
		}
		s.changed(id)
		proposal, err = s.proposal(app, id)
		return err
	})
	return proposal, err
}

func (s step) approvedFor(app, subject string) (id string) {
	s.Query("SELECT proposal_id FROM approvals WHERE app = $1 AND subject = $2", app, subject).Scan(&id)
	return id
}
