package verdict

import (
	"errors"
	"slices"
)

// An Exception is something that an app accepts in a file, and for which the file would otherwise be refused.
type Exception string

// PermissionsPassword is the only exception under which an encrypted file can be checked.
const PermissionsPassword Exception = "permissions-password"

// Exceptions lists every exception that the contract has.
var Exceptions = []Exception{"invoice-xml", "content-credentials", PermissionsPassword}

// No limit can be set above these, which are also the most that a checker accepts.
const (
	MostBytes = 64 << 20
	MostPages = 10_000
)

// A Policy is how an app wants its files judged. A proposal keeps the policy that its app had when it was made.
type Policy struct {
	// MaxBytes and MaxPages can be 0 in an app's configuration, which means the server's limits.
	MaxBytes int         `toml:"max_bytes" json:"maxBytes"`
	MaxPages int         `toml:"max_pages" json:"maxPages"`
	Allow    []Exception `toml:"allow"     json:"allow,omitempty"`
	// Disarm replaces a refused file by a copy without the cause, where a checker can make one.
	Disarm bool `toml:"disarm" json:"disarm,omitempty"`
	// AutoApprove publishes a checked file without a person's decision.
	AutoApprove bool `toml:"auto_approve" json:"autoApprove,omitempty"`
}

// Validate checks a policy from the configuration.
func (p Policy) Validate() error {
	switch {
	case p.MaxBytes < 0 || p.MaxBytes > MostBytes:
		return errors.New("its policy's max_bytes must be from 1 to 67108864")
	case p.MaxPages < 0 || p.MaxPages > MostPages:
		return errors.New("its policy's max_pages must be from 1 to 10000")
	case !containsAll(Exceptions, p.Allow):
		return errors.New("its policy can allow only invoice-xml, content-credentials and permissions-password")
	}
	return nil
}

func containsAll(list, wanted []Exception) bool {
	return !slices.ContainsFunc(wanted, func(each Exception) bool { return !slices.Contains(list, each) })
}
