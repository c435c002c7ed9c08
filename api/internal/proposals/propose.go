package proposals

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/lazaret-sandbox/lazaret/api/internal/blobs"
	"github.com/lazaret-sandbox/lazaret/api/internal/callbacks"
	"github.com/lazaret-sandbox/lazaret/api/internal/jobs"
	"github.com/lazaret-sandbox/lazaret/api/internal/server"
	"github.com/lazaret-sandbox/lazaret/api/internal/store"
	"github.com/lazaret-sandbox/lazaret/api/internal/verdict"
)

// maxInTransit is how many uploads one app can have in the spool of one replica.
const maxInTransit = 256

var (
	errErased     = server.NewProblem(http.StatusGone, "erased", "The proposal with this Idempotency-Key has been erased.")
	errNoReviewer = server.NewProblem(http.StatusForbidden, "forbidden", "This app has no review token, so nobody could approve or erase a proposal.")
	// errExists rolls back the storing of a file whose proposal another call has just made.
	errExists = errors.New("the proposal exists")
)

// A submission is what an app says of a proposal, and what it has sent.
type submission struct {
	id, app, subject, proposer, origin string
	callbackPath                       callbacks.Path
	isLink                             bool
	url, sha256                        string
	size                               int64
	policy                             verdict.Policy
}

func readSubmission(c *server.Call, query *server.Query) (sent submission, err error) {
	sent = submission{app: c.App, subject: query.Required("subject"), proposer: query.Required("proposer"), origin: query.Text("origin")}
	key, path := query.Header("Idempotency-Key"), query.Raw("callback_path")
	if query.Err != nil {
		return sent, query.Err
	}
	mediaType, _ := contentType(c)
	// The id is the same for a retry.
	sent.id, sent.isLink = store.Digest(c.App, sent.subject, sent.proposer, key)[:32], mediaType == "application/json"
	if sent.callbackPath, err = callbacks.PathFor(c.Owner, path); sent.callbackPath != "" && len(c.Owner.CallbackKeys) == 0 {
		return sent, callbacks.ErrNoKey
	}
	return sent, err
}

// propose handles an upload or a link. It reads the body only after admission. A retry skips admission, and finds its proposal.
func (s *Service) propose(c *server.Call) error {
	if !c.Owner.Proposes() {
		return errNoReviewer
	}
	query := c.Query()
	wait := query.Wait()
	submission, err := readSubmission(c, query)
	if err != nil {
		return err
	}
	c.Job, submission.policy = submission.id, s.withLimits(c.Owner.Policy)
	err = s.db.Read(c.Ctx, func(tx *store.Tx) error { return refuseIfKnown(tx, submission.id) })
	isRetry := errors.Is(err, errExists)
	if err == nil {
		err = s.admission(c.Ctx, submission)
	}
	if err != nil && !isRetry {
		return err
	}
	if submission.isLink {
		err = s.proposeLink(c, &submission)
	} else {
		err = s.proposeUpload(c, &submission, isRetry)
	}
	if err != nil && !errors.Is(err, errExists) {
		return err
	}
	proposal, err := s.read(c.Ctx, c.App, submission.id)
	if err == nil && (proposal.URL != submission.url || (!submission.isLink && proposal.sentDigest() != submission.sha256)) {
		return server.ErrKeyReused
	} else if err == nil && wait > 0 {
		proposal, err = s.Get(c.Ctx, c.App, submission.id, wait)
	}
	if errors.Is(err, server.ErrNotFound) {
		return errErased
	}
	c.SHA256 = proposal.SHA256
	c.W.Header().Set("Location", "/v1/proposals/"+submission.id)
	return server.WriteJSON(c, http.StatusAccepted, proposal, err)
}

// refuseIfKnown fails if the id exists or was erased. It reads both tables in one statement, so that it cannot miss a
// proposal that is being erased.
func refuseIfKnown(tx *store.Tx, id string) error {
	switch store.Value[string](tx, "SELECT 'exists' FROM proposals WHERE id = $1 UNION ALL SELECT 'erased' FROM erasures WHERE id = $1", id) {
	case "exists":
		return errExists
	case "erased":
		return errErased
	}
	return nil
}

func (s *Service) proposeUpload(c *server.Call, submission *submission, isRetry bool) error {
	// A proposer's stalled uploads wait for each other, and take only a few of their app's places.
	leaveProposers, err := s.transit.Take(c.Ctx, store.Digest(c.App, submission.proposer), min(s.MaxPerProposer+1, maxInTransit/2))
	if err != nil {
		return err
	}
	defer leaveProposers()
	leaveApps, err := s.transit.Take(c.Ctx, c.App, maxInTransit)
	if err != nil {
		return err
	}
	defer leaveApps()
	limit := submission.policy.MaxBytes
	if isRetry { // The app's limit may have been lowered since.
		if known, err := s.read(c.Ctx, c.App, submission.id); err == nil {
			limit = max(limit, known.Policy.MaxBytes)
		}
	}
	file, err := s.receive(c, int64(limit))
	if err != nil {
		return err
	}
	defer file.Close()
	if submission.sha256, submission.size = file.SHA256, file.Size; isRetry {
		return nil
	}
	return s.quarantine(c.Ctx, file, blobs.PutTime, func(tx *store.Tx, blob blobs.ID) (*jobs.Job, error) { return s.insert(tx, *submission, blob) })
}

// insert adds the proposal's row, and returns its job, which is not yet queued.
func (s *Service) insert(tx *store.Tx, submission submission, blob blobs.ID) (*jobs.Job, error) {
	tx.Lock("subject", submission.app, submission.subject)
	tx.Lock("admission") // The limits hold for all replicas together. No bytes are written under this lock.
	if err := refuseIfKnown(tx, submission.id); err != nil {
		return nil, err
	} else if err := s.hasPlace(tx, submission); err != nil {
		return nil, err
	}
	// seq follows the clock, since the review page shows it, and a plain counter would reveal how much other apps upload.
	tx.Exec(`INSERT INTO proposals (id, seq, app, subject, proposer, origin, sha256, size, blob, url, callback_path, policy, created_at, updated_at, state, replaces)
		VALUES ($1, COALESCE((SELECT MAX(seq) + 1 FROM proposals WHERE seq >= $12), $12), $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $12, 'checking',
			COALESCE((SELECT proposal_id FROM approvals WHERE app = $2 AND subject = $3), ''))`,
		submission.id, submission.app, submission.subject, submission.proposer, submission.origin, submission.sha256, submission.size, blob, submission.url, submission.callbackPath,
		store.JSON[verdict.Policy]{V: submission.policy}, tx.Now)
	return &jobs.Job{ID: submission.id, App: submission.app, Sender: submission.proposer, CreatedAt: tx.Now}, nil
}

// quarantine stores a file and scans it, unless its bytes are barred for ending checks abnormally. adopt attaches the
// blob to a proposal, and returns that proposal's job.
func (s *Service) quarantine(ctx context.Context, file *blobs.Spooled, patience time.Duration, adopt func(*store.Tx, blobs.ID) (*jobs.Job, error)) error {
	var job *jobs.Job
	var unwanted []*jobs.Job
	err := s.blobs.Put(ctx, file, patience, func(tx *store.Tx, blob blobs.ID) (err error) {
		if job, err = adopt(tx, blob); err != nil {
			return err
		}
		job.SHA256 = file.SHA256
		if bar, _ := jobs.Bytes.Record(tx, job.App, job.SHA256); bar > 0 {
			s.finish(tx, job, verdict.Failed, verdict.KnownAbnormal)
			unwanted = s.dropBytes(tx, job.ID)
		} else {
			s.engine.Begin(tx, job, jobs.Scan)
		}
		return nil
	})
	if err != nil {
		return err
	} else if unwanted != nil {
		s.blobs.Finish(ctx, unwanted...)
		return nil
	}
	return s.engine.Do(ctx, job, func(ctx context.Context, job *jobs.Job) error { return s.scan(ctx, job, file.Reader()) })
}
