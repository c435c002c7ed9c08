package pipeline

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"time"

	"github.com/lazaret-sandbox/lazaret/api/internal/apps"
	"github.com/lazaret-sandbox/lazaret/api/internal/store"
)

// ReviewerLife is how long a sign-in to the review page lasts.
const ReviewerLife = 12 * time.Hour

// SignIn gives a cookie that stands for a review token, so that no browser keeps the token.
func (p *Pipeline) SignIn(ctx context.Context, token apps.TokenHash) (cookie string, err error) {
	cookie = rand.Text() + rand.Text()
	return cookie, p.update(ctx, func(s step) error {
		s.Exec("DELETE FROM reviewers WHERE expires_at <= $1", s.now)
		s.Exec("INSERT INTO reviewers VALUES ($1, $2, $3)", store.Digest(cookie), hex.EncodeToString(token[:]), s.now.Add(ReviewerLife))
		return nil
	})
}

// SignedIn gives the token that a cookie stands for, which may no longer be accepted.
func (p *Pipeline) SignedIn(ctx context.Context, cookie string) (token apps.TokenHash, err error) {
	err = p.view(ctx, func(s step) error {
		var stored []byte
		if !s.Query("SELECT token_hash FROM reviewers WHERE cookie_hash = $1 AND expires_at > $2", store.Digest(cookie), s.now).Scan(&stored) {
			return Unauthorized
		}
		_, err := hex.Decode(token[:], stored)
		return err
	})
	return token, err
}

// SignOut ends a sign-in, on every replica.
func (p *Pipeline) SignOut(ctx context.Context, cookie string) error {
	return p.update(ctx, func(s step) error {
		s.Exec("DELETE FROM reviewers WHERE cookie_hash = $1", store.Digest(cookie))
		return nil
	})
}
