package checkers

import (
	"cmp"
	"crypto/rand"
	"crypto/subtle"
	"net/http"
	"slices"
	"time"

	"github.com/lazaret-sandbox/lazaret/api/internal/jobs"
	"github.com/lazaret-sandbox/lazaret/api/internal/server"
	"github.com/lazaret-sandbox/lazaret/api/internal/store"
)

// tokenLife is the lifetime that a checker is told. Its session ends sooner unless it is renewed.
const tokenLife = 15 * time.Minute

var errSessionsFull = server.NewProblem(http.StatusTooManyRequests, "session_cap_reached", "This role has as many live sessions as it may.")

// A Session is a row of the sessions table, with IsOff joined from the switch's record.
type Session struct {
	TokenHash, SecretHash, CheckerID string
	Role                             jobs.Kind
	RenewedAt                        store.Time
	Leaving, IsOff                   bool
}

type sessionAnswer struct {
	Token     string     `json:"token,omitempty"`
	ExpiresAt store.Time `json:"expiresAtUtc"`
}

func roleOf(c *server.Call) jobs.Kind { return jobs.Kind(c.Session.Role) }

// roleOfSecret returns the role that the hash of a bootstrap secret belongs to, or "" if the secret is not accepted.
func (s *Service) roleOfSecret(hash string) (found jobs.Kind) {
	for role, settings := range s.Roles {
		for _, secret := range settings.Secrets {
			if subtle.ConstantTimeCompare([]byte(store.Digest(secret)), []byte(hash)) == 1 {
				found = role
			}
		}
	}
	return found
}

// LiveSessions returns the sessions of a role that have not expired.
func (s *Service) LiveSessions(tx *store.Tx, role jobs.Kind) []Session {
	return store.All[Session](tx, "SELECT * FROM sessions WHERE role = $1 AND renewed_at >= $2", role, tx.Now.Add(-s.SessionLife))
}

// openSession trades a bootstrap secret for a session token. The new session replaces the checker's previous one.
func (s *Service) openSession(c *server.Call) error {
	secretHash := store.Digest(c.Bearer())
	if c.Session.Role = string(s.roleOfSecret(secretHash)); c.Session.Role == "" {
		return server.ErrUnauthorized
	}
	var request struct {
		CheckerID string `json:"checkerId"`
		// Role grants nothing. It only reveals that a checker was given another role's secret.
		Role string `json:"role"`
	}
	if _, err := server.ReadJSON(c, &request); err != nil {
		return err
	} else if !checkerIDSyntax.MatchString(request.CheckerID) {
		return errCheckerID
	}
	if c.Session.CheckerID = request.CheckerID; request.Role != "" && request.Role != c.Session.Role {
		return server.ErrForbidden
	}
	role, answer := roleOf(c), sessionAnswer{Token: rand.Text() + rand.Text()}
	err := s.db.Update(c.Ctx, func(tx *store.Tx) error {
		lockRole(tx, role)
		tx.Exec("DELETE FROM sessions WHERE role = $1 AND renewed_at < $2", role, tx.Now.Add(-s.SessionLife))
		event := sessionOpened
		if tx.Changes("DELETE FROM sessions WHERE role = $1 AND checker_id = $2", role, request.CheckerID) {
			event = sessionReplaced
		} else if len(s.LiveSessions(tx, role)) >= s.Roles[role].capacity() {
			s.metrics.sessions.WithLabelValues(string(role), sessionRefused).Inc()
			return errSessionsFull
		}
		c.Session.ID, answer.ExpiresAt = store.Digest(answer.Token), tx.Now.Add(tokenLife)
		tx.Exec("INSERT INTO sessions (token_hash, secret_hash, role, checker_id, renewed_at) VALUES ($1, $2, $3, $4, $5)",
			c.Session.ID, secretHash, role, request.CheckerID, tx.Now)
		tx.OnCommit(s.metrics.sessions.WithLabelValues(string(role), event).Inc)
		return nil
	})
	return server.WriteJSON(c, http.StatusOK, answer, err)
}

// As returns a step that admits a live session of one of the roles, or of any role if none is given. A session is not
// live if the secret that opened it is no longer accepted.
func (s *Service) As(roles ...jobs.Kind) server.Step {
	return func(c *server.Call) error {
		own, err := s.findSession(c)
		switch {
		case err != nil:
			return err
		case own == nil || s.roleOfSecret(own.SecretHash) != own.Role:
			return server.ErrUnauthorized
		}
		c.Session.ID, c.Session.Role, c.Session.CheckerID = own.TokenHash, string(own.Role), own.CheckerID
		if store.At(s.db.Now()).Sub(own.RenewedAt) > s.SessionLife { // Delete the session, so that it stays ended even if a clock goes back.
			if err := s.endSession(c); err != nil {
				return err
			}
			return server.ErrUnauthorized
		} else if len(roles) > 0 && !slices.Contains(roles, own.Role) {
			return server.ErrForbidden
		}
		return nil
	}
}

// findSession looks up the caller's session. It reads the switch in the same statement, since every call of a checker
// starts here.
func (s *Service) findSession(c *server.Call) (own *Session, err error) {
	if err = s.schemaReady(c.Ctx); err == nil {
		own, err = store.Ask(c.Ctx, s.db, func(tx *store.Tx) *Session {
			return store.Value[*Session](tx, "SELECT sessions.*, is_off FROM sessions, activation WHERE token_hash = $1", store.Digest(c.Bearer()))
		})
	}
	if own == nil || own.IsOff || s.Off {
		err = cmp.Or(s.recordAndRefuseIfOff(c), err)
	}
	return own, err
}

func (s *Service) renewSession(c *server.Call) error {
	now := store.At(s.db.Now())
	renewed, err := s.db.Exec(c.Ctx, "UPDATE sessions SET renewed_at = $1 WHERE token_hash = $2 AND renewed_at >= $3", now, c.Session.ID, now.Add(-s.SessionLife))
	if err == nil && !renewed {
		return server.ErrUnauthorized
	}
	return server.WriteJSON(c, http.StatusOK, sessionAnswer{ExpiresAt: now.Add(tokenLife)}, err)
}

// endSession frees the slot. A lease that the session holds runs to its end.
func (s *Service) endSession(c *server.Call) error {
	_, err := s.db.Exec(c.Ctx, "DELETE FROM sessions WHERE token_hash = $1", c.Session.ID)
	return err
}
