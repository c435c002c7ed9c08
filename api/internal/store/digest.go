package store

import (
	"crypto/sha256"
	"fmt"
)

// Digest returns the SHA-256 of a list of strings. Each string is prefixed with its length, so that no two lists
// collide. Stored ids come from it, so it must never change.
func Digest(parts ...string) string {
	hash := sha256.New()
	for _, part := range parts {
		fmt.Fprintf(hash, "%d:%s", len(part), part)
	}
	return fmt.Sprintf("%x", hash.Sum(nil))
}
