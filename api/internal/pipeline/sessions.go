package pipeline

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"time"

	"github.com/lazaret-sandbox/lazaret/api/internal/store"
)

// tokenLife is what a checker is told. Its session ends sooner unless it is renewed.
const tokenLife = 15 * time.Minute

// A Session is one checker's.
type Session struct {
	// ID is the hash of its token.
	ID        string
	Role      Role
	CheckerID string
}

// RoleOf gives the role of a bootstrap secret.
func (p *Pipeline) RoleOf(secret string) (Role, error) { return p.roleOfHash(store.Digest(secret)) }

func (p *Pipeline) roleOfHash(hash string) (found Role, err error) {
	err = Unauthorized
	for role, settings := range p.Roles {
		for _, secret := range settings.Secrets {
			if subtle.ConstantTimeCompare([]byte(store.Digest(secret)), []byte(hash)) == 1 {
				found, err = role, nil
			}
		}
	}
	return found, err
}

// OpenSession trades a bootstrap secret for a token, in place of the checker's last one.
func (p *Pipeline) OpenSession(ctx context.Context, secret, checkerID string) (session Session, token string, expires time.Time, err error) {
	role, err := p.RoleOf(secret)
	if err != nil {
		return session, "", expires, err
	}
	token = rand.Text() + rand.Text()
	session = Session{store.Digest(token), role, checkerID}
	err = p.update(ctx, func(s step) error {
		s.Exec("DELETE FROM sessions WHERE renewed_at < $1", s.now.Add(-s.SessionLife))
		event := sessionOpened
		var others int
		if s.Exec("DELETE FROM sessions WHERE role = $1 AND checker_id = $2", role, checkerID) {
			event = sessionReplaced
		} else if s.Query("SELECT COUNT(*) FROM sessions WHERE role = $1", role).Scan(&others); others >= s.Roles[role].capacity() {
			s.OnCommit(s.metrics.sessions.WithLabelValues(string(role), sessionRefused).Inc)
			return SessionsFull
		}
		s.Exec("INSERT INTO sessions VALUES ($1, $2, $3, $4, $5)", session.ID, store.Digest(secret), role, checkerID, s.now)
		s.OnCommit(s.metrics.sessions.WithLabelValues(string(role), event).Inc)
		expires = s.now.Add(tokenLife).UTC()
		return nil
	})
	return session, token, expires, err
}

// Authenticate gives the live session of a token. One that was opened with a
// secret that is no longer accepted is not live.
func (p *Pipeline) Authenticate(ctx context.Context, token string) (Session, error) {
	session, lapsed := Session{ID: store.Digest(token)}, false
	err := p.view(ctx, func(s step) error {
		var secretHash string
		var renewed store.Time
		if !s.Query("SELECT role, checker_id, secret_hash, renewed_at FROM sessions WHERE token_hash = $1", session.ID).
			Scan(&session.Role, &session.CheckerID, &secretHash, &renewed) {
			return Unauthorized
		}
		lapsed = s.now.Sub(renewed) > s.SessionLife
		if role, _ := s.roleOfHash(secretHash); lapsed || role != session.Role {
			return Unauthorized
		}
		return nil
	})
	if lapsed { // For good, even if a clock goes back.
		if err := p.EndSession(ctx, session); err != nil {
			return Session{}, err
		}
	}
	if err != nil {
		return Session{}, err
	}
	return session, nil
}

// RenewSession keeps a session live.
func (p *Pipeline) RenewSession(ctx context.Context, session Session) (expires time.Time, err error) {
	err = p.update(ctx, func(s step) error {
		if !s.isLive(session) {
			return Unauthorized
		}
		s.Exec("UPDATE sessions SET renewed_at = $1 WHERE token_hash = $2", s.now, session.ID)
		expires = s.now.Add(tokenLife).UTC()
		return nil
	})
	return expires, err
}

// EndSession frees the slot. A lease that the session holds runs to its end.
func (p *Pipeline) EndSession(ctx context.Context, session Session) error {
	return p.update(ctx, func(s step) error {
		s.Exec("DELETE FROM sessions WHERE token_hash = $1", session.ID)
		return nil
	})
}

func (s step) isLive(session Session) bool {
	return s.Query("SELECT 1 FROM sessions WHERE token_hash = $1 AND renewed_at >= $2", session.ID, s.now.Add(-s.SessionLife)).Scan(new(int))
}
