// Package inventory defines the types of source scans: references, outcomes and snapshots.
// It reads no clock and no database; package sources has the rules for the jobs.
package inventory

import (
	"bytes"
	"encoding/json"
	"regexp"
	"strings"
	"time"
)

const kind = "forgejo-archive-v1"

var (
	nameSyntax     = regexp.MustCompile(`^[A-Za-z0-9._-]{1,100}$`)
	revisionSyntax = regexp.MustCompile(`^[0-9a-f]{40}$`)
	refSyntax      = regexp.MustCompile(`^refs/[^\x00-\x20\x7f]{1,500}$`)
)

// IsName reports whether text can be an organisation or a slug.
func IsName(text string) bool { return nameSyntax.MatchString(text) && strings.Trim(text, ".") != "" }

// A Reference pins a repository to a commit. It cannot hold a URL.
type Reference struct {
	Kind        string `json:"kind"`
	Repository  string `json:"repository"`
	Revision    string `json:"revision"`
	ObservedRef string `json:"observed_ref"`
	ObservedAt  string `json:"observed_at"`
}

// A Fault is why a reference cannot be scanned.
type Fault struct {
	Code Code
	// Sentence is for the app's developer.
	Sentence string
}

// ParseReference validates the value of source_ref, which may be missing.
func ParseReference(raw json.RawMessage, organisation, slug string) (Reference, *Fault) {
	var r Reference
	if len(raw) == 0 || string(raw) == "null" {
		return r, &Fault{NoReference, Message(NoReference)}
	}
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.DisallowUnknownFields()
	unreadable := decoder.Decode(&r)
	_, noTime := time.Parse(time.RFC3339, r.ObservedAt)
	var rule string
	switch {
	case unreadable != nil:
		rule = " must be an object of five strings: kind, repository, revision, observed_ref and observed_at"
	case r.Kind != kind:
		rule = ".kind must be " + kind
	case !revisionSyntax.MatchString(r.Revision):
		rule = ".revision must be 40 lowercase hex digits"
	case !refSyntax.MatchString(r.ObservedRef):
		rule = ".observed_ref must look like refs/heads/main"
	case noTime != nil || len(r.ObservedAt) > 40:
		rule = ".observed_at must look like 2026-08-22T21:38:58Z"
	case r.Repository != organisation+"/"+slug:
		return Reference{}, &Fault{SlugMismatch, "source_ref.repository must be " + organisation + ", a slash and the slug."}
	default:
		return r, nil
	}
	return Reference{}, &Fault{MalformedReference, "source_ref" + rule + "."}
}

// Canonical returns the same text for a source_ref, valid or not, however it is spaced, escaped and ordered.
func Canonical(raw json.RawMessage) string {
	var fields map[string]string
	if len(raw) > 0 && json.Unmarshal(raw, &fields) != nil {
		return string(raw)
	}
	text, _ := json.Marshal(fields) // Encoding strings cannot fail.
	return string(text)
}
