package proposals

import (
	"context"
	"net/http"
	"time"

	"github.com/lazaret-sandbox/lazaret/api/internal/blobs"
	"github.com/lazaret-sandbox/lazaret/api/internal/callbacks"
	"github.com/lazaret-sandbox/lazaret/api/internal/pictures"
	"github.com/lazaret-sandbox/lazaret/api/internal/server"
	"github.com/lazaret-sandbox/lazaret/api/internal/store"
	"github.com/lazaret-sandbox/lazaret/api/internal/verdict"
)

// A Proposal is a row of the proposals table. Its JSON is what an app sees.
type Proposal struct {
	ID       string        `json:"id"`
	State    verdict.State `json:"state"`
	Code     verdict.Code  `json:"code,omitempty"`
	Message  string        `json:"message"`
	Subject  string        `json:"subject"`
	Proposer string        `json:"proposer"`
	Origin   string        `json:"origin,omitempty"`
	// URL is set for a link. SHA256 is empty until the link has been fetched.
	URL       string         `json:"url,omitempty"`
	FinalURL  string         `json:"finalUrl,omitempty"`
	Redirects int            `json:"redirects,omitempty"`
	SHA256    string         `json:"sha256,omitempty"`
	Size      int            `json:"size"`
	CreatedAt store.Time     `json:"createdAtUtc"`
	UpdatedAt store.Time     `json:"updatedAtUtc"`
	Scan      *verdict.Scan  `json:"scan,omitempty" db:"-"`
	Facts     *verdict.Facts `json:"facts,omitempty" db:"-"`
	// Original is set once a disarmed copy has replaced the file that was sent. SHA256, Size, Scan and Facts are then the copy's.
	Original *Original `json:"original,omitempty" db:"-"`
	// Pictures has the sizes of the first pages' pictures, while the file is checked or approved.
	Pictures []pictures.Size `json:"pictures,omitempty" db:"-"`
	Policy   verdict.Policy  `json:"policy" db:"-"`
	// DecidedAt is set while the proposal is approved or rejected.
	DecidedAt      store.Time `json:"decidedAtUtc,omitempty"`
	DecisionReason string     `json:"decisionReason,omitempty"`
	// ChecksPaused says that checking is switched off.
	ChecksPaused bool `json:"checksPaused,omitempty"`

	App string `json:"-"`
	// Replaces is the id of the subject's approved proposal at the time when this one was submitted.
	Replaces     string         `json:"-"`
	Blob         blobs.ID       `json:"-"`
	CallbackPath callbacks.Path `json:"-"`
	Album        album          `json:"-" db:"-"`
	// ExpiresAt is when the proposal's job expires.
	ExpiresAt store.Time `json:"-"`
}

// Viewable reports whether the file and its pictures can be shown.
func (p Proposal) Viewable() bool { return p.State == verdict.Checked || p.State == verdict.Approved }

// decide gives the verdict that the proposal's file would get with those facts.
func (p Proposal) decide(facts verdict.Facts) (verdict.State, verdict.Code) {
	known := verdict.Case{SHA256: p.SHA256, Policy: p.Policy, Facts: facts}
	if p.Scan != nil { // Without a scan, the verdict is blocked.
		known.Scan = *p.Scan
	}
	return verdict.Decide(known)
}

type row struct {
	Proposal
	StoredFacts              store.JSON[*verdict.Facts]
	StoredPolicy             store.JSON[verdict.Policy]
	StoredOriginal           store.JSON[*Original]
	StoredAlbum              store.JSON[album]
	Outcome                  verdict.ScanOutcome
	Threat, Engine           string
	SignatureVersion         int64
	SignatureDate, ScannedAt store.Time
}

// query selects proposals. rest is the SQL from WHERE onwards.
func (s *Service) query(tx *store.Tx, rest string, args ...any) []Proposal {
	found := []Proposal{}
	for _, row := range store.All[row](tx, `SELECT id, app, state, code, subject, proposer, origin, url, final_url, redirects, sha256, size,
			replaces, blob, callback_path, created_at, updated_at, decision_reason,
			facts AS stored_facts, policy AS stored_policy, original AS stored_original, pictures AS stored_album,
			COALESCE((SELECT expires_at FROM jobs WHERE jobs.id = proposals.id), 0) AS expires_at,
			COALESCE(outcome, '') AS outcome, COALESCE(threat, '') AS threat, COALESCE(engine, '') AS engine,
			COALESCE(signature_version, 0) AS signature_version, COALESCE(signature_date, 0) AS signature_date, COALESCE(scanned_at, 0) AS scanned_at
		FROM proposals LEFT JOIN scans ON proposal_id = id `+rest, args...) {
		p := row.Proposal
		if p.Facts = row.StoredFacts.V; row.Outcome != "" {
			p.Scan = &verdict.Scan{
				Outcome: row.Outcome, Threat: row.Threat, Engine: row.Engine,
				SignatureVersion: row.SignatureVersion, SignatureDate: row.SignatureDate.UTC(), ScannedAt: row.ScannedAt.UTC(),
			}
		}
		p.Policy, p.Original, p.Album = s.withLimits(row.StoredPolicy.V), row.StoredOriginal.V, row.StoredAlbum.V
		if p.Viewable() {
			p.Pictures = p.Album.shown(tx.Now)
		}
		if p.State == verdict.Approved || p.State == verdict.Rejected {
			p.DecidedAt = p.UpdatedAt
		}
		p.Message, p.ChecksPaused = verdict.Message(p.State, p.Code, p.Facts), s.checkers.Off
		if p.Original != nil {
			p.Message += " " + p.Original.Message()
		}
		if p.ChecksPaused && (p.State == verdict.Checking || p.State == verdict.Checked) {
			p.Message = "Checks paused. The file is kept, and goes on when they resume."
		}
		found = append(found, p)
	}
	return found
}

func (s *Service) find(tx *store.Tx, app, id string) (Proposal, error) {
	if found := s.query(tx, "WHERE id = $1", id); len(found) > 0 && found[0].App == app {
		return found[0], nil
	}
	return Proposal{}, server.ErrNotFound
}

func (s *Service) read(ctx context.Context, app, id string) (proposal Proposal, err error) {
	err = s.db.Read(ctx, func(tx *store.Tx) (err error) { proposal, err = s.find(tx, app, id); return err })
	return proposal, err
}

// Get gives one of an app's proposals, waiting while it is checking.
func (s *Service) Get(ctx context.Context, app, id string, wait time.Duration) (proposal Proposal, err error) {
	err = s.db.Hold(ctx, store.Topic(id), wait, time.Second, func() (_ bool, err error) {
		if proposal, err = s.read(ctx, app, id); proposal.State == verdict.Checking && proposal.ExpiresAt <= store.At(s.db.Now()) {
			if err = s.engine.Expire(ctx); err == nil {
				proposal, err = s.read(ctx, app, id)
			}
		}
		return proposal.State != verdict.Checking, err
	})
	return proposal, err
}

func (s *Service) get(c *server.Call) error {
	query := c.Query()
	wait := query.Wait()
	if query.Err != nil {
		return query.Err
	}
	proposal, err := s.Get(c.Ctx, c.App, c.Job, wait)
	c.SHA256 = proposal.SHA256
	return server.WriteJSON(c, http.StatusOK, proposal, err)
}
