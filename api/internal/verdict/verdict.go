// Package verdict holds the one function that can call a file checked, and the types that it works with. It reads no
// clock and no database.
package verdict

import (
	"slices"
	"time"
)

// A Case is all that a verdict rests on.
type Case struct {
	// SHA256 is the digest of the bytes in quarantine.
	SHA256 string
	// Scan is the virus scan, which the API ran itself.
	Scan   Scan
	Policy Policy
	// Facts are what a checker claims.
	Facts Facts
}

// Decide returns the verdict on a case: Checked, or else Failed or Blocked with a code that says why.
func Decide(c Case) (State, Code) {
	if state, code := c.Scan.Decide(); state != Checking {
		return state, code
	}
	f := c.Facts
	switch {
	case f.SHA256 != c.SHA256:
		return Blocked, DigestMismatch
	case f.Outcome == Incomplete && slices.Contains(incompleteCodes, f.FailureCode):
		return Blocked, f.FailureCode
	case f.Outcome == Refused && f.supportsRefusal():
		return Failed, f.FailureCode
	case f.Outcome == Passed && f.FailureCode == "" &&
		f.Pages >= 1 && f.Pages <= c.Policy.MaxPages && f.RenderedPages == f.Pages &&
		len(f.ActiveContent) == 0 && containsAll(c.Policy.Allow, f.Exceptions) &&
		f.Encrypted == slices.Contains(f.Exceptions, PermissionsPassword):
		if c.Scan.Outcome != ScanClean {
			return Failed, ScanIncomplete
		}
		return Checked, ""
	}
	return Blocked, Inconclusive
}

func (f Facts) supportsRefusal() bool {
	return slices.Contains(refusalCodes, f.FailureCode) &&
		(f.FailureCode != Encrypted || f.Encrypted) &&
		(f.FailureCode != HasActiveContent || len(f.ActiveContent) > 0)
}

// Decide returns Checking if the scanned bytes may go on to a parser. A file that clamd could not open whole may go on
// too, so that an encrypted PDF is refused as encrypted, but it never becomes Checked.
func (s Scan) Decide() (State, Code) {
	switch {
	case s.Outcome == ScanInfected:
		return Failed, Infected
	case s.Outcome == ScanLimitExceeded:
		return Failed, ScanLimit
	case (s.Outcome == ScanClean || s.Unopened()) && Fresh(s.SignatureDate, s.ScannedAt):
		return Checking, ""
	}
	return Blocked, NotScanned
}

// Fresh reports whether signatures of that date are at most 72 hours old, and at
// most 5 minutes ahead.
func Fresh(signatures, now time.Time) bool {
	return !signatures.IsZero() && now.Sub(signatures) <= 72*time.Hour && signatures.Sub(now) <= 5*time.Minute
}
