package objects

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"

	"github.com/lazaret-sandbox/lazaret/api/internal/bucket"
	"github.com/lazaret-sandbox/lazaret/api/internal/store"
)

// The verdict has a tag to itself, since a bucket policy can only compare whole values.
const (
	verdictTag = "lazaret-verdict"
	macTag     = "lazaret-mac"
	// maxTags is S3's limit.
	maxTags = 10
)

// binding returns the value that a stored result is tied to. The first release also called an object clean if clamd
// could not open it. So a clean result is tied to more than the identity, which voids that release's clean results.
func binding(identity string, state State) string {
	if state == Clean {
		return store.Digest("opened whole", identity)
	}
	return identity
}

// mac authenticates a verdict. MACs are stored in users' buckets, so changing this function voids their verdicts.
func mac(secret, app string, object bucket.Object, verdict State) string {
	sum := hmac.New(sha256.New, []byte(secret))
	fmt.Fprint(sum, store.Digest("object verdict 1", app, string(object.Key), binding(object.Identity, verdict), string(verdict)))
	return fmt.Sprintf("%x", sum.Sum(nil))
}

// verdictIn returns the verdict in the tags, or "" unless this API wrote it for these bytes. An uploader can set tags too.
func (s *Service) verdictIn(tags bucket.Tags, app string, object bucket.Object) State {
	verdict := State(tags[verdictTag])
	for _, secret := range s.TagSecrets {
		if verdict.isVerdict() && hmac.Equal([]byte(tags[macTag]), []byte(mac(secret, app, object, verdict))) {
			return verdict
		}
	}
	return ""
}

// tag makes the object's tags hold the verdict, or none if the state is no verdict.
// It gives [bucket.ErrChanged] if other bytes are at the key by the time that it is done.
func (s *Service) tag(ctx context.Context, app string, object bucket.Object, state State) error {
	ctx, cancel := context.WithTimeout(ctx, lookTime)
	defer cancel()
	written := s.writeTags(ctx, app, object, state)
	now, err := s.buckets[app].Look(ctx, object.Key, max(object.Size, s.MaxBytes))
	switch {
	case errors.Is(err, bucket.ErrGone) || errors.Is(err, bucket.ErrDenied):
		return bucket.ErrChanged
	case err != nil:
		return fmt.Errorf("%w: %w", errStoreUnreachable, err)
	case now.Identity == object.Identity:
		return written
	case state.isVerdict():
		// S3 has no conditional tagging, so the new bytes may have got the verdict. Its MAC is wrong, but a bucket policy
		// cannot see that.
		_ = s.writeTags(ctx, app, now, Pending) // If this fails, the scan of the new bytes fixes the tags.
	}
	return bucket.ErrChanged
}

// writeTags sets or removes the verdict's tags. It returns [bucket.ErrDenied] if a verdict cannot be read back.
func (s *Service) writeTags(ctx context.Context, app string, object bucket.Object, state State) error {
	has, err := s.buckets[app].Tags(ctx, object)
	if err != nil {
		return err
	}
	wanted := maps.Clone(has)
	delete(wanted, verdictTag)
	delete(wanted, macTag)
	if state.isVerdict() {
		wanted[verdictTag], wanted[macTag] = string(state), mac(s.TagSecrets[0], app, object, state)
	}
	if len(wanted) > maxTags { // There is no room for the MAC. A bucket policy needs only "infected", and must not keep seeing a forged verdict.
		if delete(wanted, macTag); state != Infected || len(wanted) > maxTags {
			delete(wanted, verdictTag)
		}
	}
	// A scan that reached no verdict is no reason to let an object be read again.
	keepsInfected := State(has[verdictTag]) == Infected && !state.isVerdict() && state != Pending
	if !keepsInfected && !maps.Equal(has, wanted) {
		if now, err := s.buckets[app].Look(ctx, object.Key, s.MaxBytes); err != nil {
			return err
		} else if now.Identity != object.Identity {
			return bucket.ErrChanged
		}
		if err := s.buckets[app].SetTags(ctx, object, wanted); err != nil {
			return err
		}
		if has, err = s.buckets[app].Tags(ctx, object); err != nil {
			return err
		}
	}
	if state.isVerdict() && s.verdictIn(has, app, object) != state {
		return bucket.ErrDenied
	}
	return nil
}
