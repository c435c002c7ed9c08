package pipeline

import (
	"context"
	"errors"

	"github.com/lazaret-sandbox/lazaret/api/internal/store"
	"github.com/lazaret-sandbox/lazaret/api/internal/verdict"
)

// A Claim is what an app says of an upload.
type Claim struct{ App, Subject, Proposer, Origin, Key string }

// ID is the same for a retry.
func (c Claim) ID() string { return digestOf(c.App, c.Subject, c.Proposer, c.Key)[:32] }

// Propose admits, stores and scans an upload. It calls receive for the bytes only
// once it knows that it wants them. A retry finds its proposal whatever the admission.
func (p *Pipeline) Propose(ctx context.Context, claim Claim, receive func() ([]byte, error)) (Proposal, error) {
	id := claim.ID()
	_, err := p.Get(ctx, claim.App, id, 0)
	if errors.Is(err, NotFound) {
		err = p.Admission(ctx, claim.App, claim.Proposer)
	}
	if err != nil {
		return Proposal{}, err
	}
	content, err := receive()
	if err != nil {
		return Proposal{}, err
	}

	sha256, mustScan := digest(content), false
	err = p.update(ctx, func(s step) error {
		var stored string
		if s.Query("SELECT sha256 FROM proposals WHERE id = $1", id).Scan(&stored) {
			if stored != sha256 {
				return KeyReused
			}
			return nil
		}
		if err := s.admit(s.settle(), claim.App, claim.Proposer); err != nil {
			return err
		}
		s.Exec(`INSERT INTO proposals (id, seq, app, subject, proposer, origin, sha256, size, replaces,
				created_at, updated_at, offered_at, rescan_at, state, stage)
			VALUES ($1, (SELECT COALESCE(MAX(seq), 0) + 1 FROM proposals), $2, $3, $4, $5, $6, $7, $8, $9, $9, $9, $10, 'checking', $11)`,
			id, claim.App, claim.Subject, claim.Proposer, claim.Origin, sha256, len(content), s.approvedFor(claim.App, claim.Subject),
			s.now, s.now.Add(s.scanner.Longest()), scanning)
		if mustScan = !s.isBarred(againstBytes, claim.App, sha256); mustScan {
			s.Exec("INSERT INTO files VALUES ($1, $2)", id, content)
		} else {
			s.finish(&job{id: id, app: claim.App, sha256: sha256, createdAt: s.now}, verdict.Failed, verdict.KnownAbnormal)
		}
		return nil
	})
	if err == nil && mustScan {
		err = p.scan(ctx, id, content)
	}
	if err != nil {
		return Proposal{}, err
	}
	return p.Get(ctx, claim.App, id, 0)
}

// scan is the only way from the first stage to a checker.
func (p *Pipeline) scan(ctx context.Context, id string, content []byte) error {
	scan := p.scanner.Scan(ctx, content)
	if scan.NoTurn { // Other people's slow files must not block this one: upkeep comes back to it.
		return p.update(ctx, func(s step) error {
			s.Exec("UPDATE proposals SET rescan_at = $1 WHERE id = $2", s.now.Add(upkeepEvery), id)
			return nil
		})
	}
	p.metrics.scans.WithLabelValues(string(scan.Outcome)).Inc()
	return p.update(ctx, func(s step) error {
		s.Exec("INSERT INTO scans VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT DO NOTHING", id,
			scan.Outcome, scan.Threat, scan.Engine, scan.SignatureVersion, store.At(scan.SignatureDate), store.At(scan.ScannedAt))
		j := findJob(s.jobs(), id)
		switch state, code := scan.Decide(); {
		case state == verdict.Failed: // Also if the job has ended meanwhile, or another scan came first.
			s.Exec("DELETE FROM files WHERE proposal_id = $1", id)
			s.Exec("UPDATE scans SET outcome = $1, threat = $2 WHERE proposal_id = $3", scan.Outcome, scan.Threat, id)
			if j != nil {
				s.finish(j, state, code)
			}
			s.Exec("UPDATE proposals SET state = $1, code = $2 WHERE id = $3", state, code, id)
		case j == nil || j.stage != scanning:
		case state == verdict.Checking:
			s.Exec("UPDATE proposals SET stage = $1, offered_at = $2 WHERE id = $3", Inspect, s.now, id)
			s.Announce(jobsTopic)
		default:
			s.finish(j, state, code)
		}
		if scan.Stalled && j != nil {
			s.blame(j)
		}
		return nil
	})
}

func (s step) scanOf(id string) (scan verdict.Scan, found bool) {
	var date, at store.Time
	found = s.Query("SELECT outcome, threat, engine, signature_version, signature_date, scanned_at FROM scans WHERE proposal_id = $1", id).
		Scan(&scan.Outcome, &scan.Threat, &scan.Engine, &scan.SignatureVersion, &date, &at)
	scan.SignatureDate, scan.ScannedAt = date.UTC(), at.UTC()
	return scan, found
}
