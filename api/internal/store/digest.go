package store

import (
	"crypto/sha256"
	"fmt"
)

// Digest names a list of texts. It gives each its length, so that no two lists have
// one name. Stored ids come from it, so it must never change.
func Digest(parts ...string) string {
	hash := sha256.New()
	for _, part := range parts {
		fmt.Fprintf(hash, "%d:%s", len(part), part)
	}
	return fmt.Sprintf("%x", hash.Sum(nil))
}
