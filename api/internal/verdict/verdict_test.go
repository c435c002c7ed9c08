package verdict

import (
	"slices"
	"testing"
	"time"
)

func TestEachConditionOfTheVerdict(t *testing.T) {
	now := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	refuse := func(code Code) func(*Case) {
		return func(c *Case) { c.Facts.Outcome, c.Facts.FailureCode = Refused, code }
	}
	using := func(used Exception, encrypted bool, allowed ...Exception) func(*Case) {
		return func(c *Case) {
			c.Facts.Exceptions, c.Facts.Encrypted, c.Policy.Allow = []Exception{used}, encrypted, allowed
		}
	}
	for name, test := range map[string]struct {
		change func(*Case)
		state  State
		code   Code
	}{
		"all is well":              {func(*Case) {}, Checked, ""},
		"at the page limit":        {func(c *Case) { c.Policy.MaxPages = 2 }, Checked, ""},
		"signatures 72 h old":      {func(c *Case) { c.Scan.SignatureDate = now.Add(-72 * time.Hour) }, Checked, ""},
		"signatures 5 min ahead":   {func(c *Case) { c.Scan.SignatureDate = now.Add(5 * time.Minute) }, Checked, ""},
		"signatures older":         {func(c *Case) { c.Scan.SignatureDate = now.Add(-72*time.Hour - time.Second) }, Blocked, NotScanned},
		"signatures further ahead": {func(c *Case) { c.Scan.SignatureDate = now.Add(301 * time.Second) }, Blocked, NotScanned},
		"no scan":                  {func(c *Case) { c.Scan = Scan{} }, Blocked, NotScanned},
		"a scan without dates":     {func(c *Case) { c.Scan = Scan{Outcome: ScanClean} }, Blocked, NotScanned},
		"scanner unavailable":      {func(c *Case) { c.Scan.Outcome = ScanUnavailable }, Blocked, NotScanned},
		"infected":                 {func(c *Case) { c.Scan.Outcome = ScanInfected }, Failed, Infected},
		"scan limit":               {func(c *Case) { c.Scan.Outcome = ScanLimitExceeded }, Failed, ScanLimit},
		"passed, but not opened":   {func(c *Case) { c.Scan.Outcome = ScanUnsupported }, Failed, ScanIncomplete},
		"not opened, and refused":  {func(c *Case) { c.Scan.Outcome = ScanEncrypted; refuse(Malformed)(c) }, Failed, Malformed},
		"not opened, and stale":    {func(c *Case) { c.Scan = Scan{Outcome: ScanEncrypted} }, Blocked, NotScanned},
		"other bytes":              {func(c *Case) { c.Facts.SHA256 = "b" }, Blocked, DigestMismatch},
		"no pages":                 {func(c *Case) { c.Facts.Pages, c.Facts.RenderedPages = 0, 0 }, Blocked, Inconclusive},
		"too many pages":           {func(c *Case) { c.Policy.MaxPages = 1 }, Blocked, Inconclusive},
		"a page not rendered":      {func(c *Case) { c.Facts.RenderedPages = 1 }, Blocked, Inconclusive},
		"passed but encrypted":     {func(c *Case) { c.Facts.Encrypted = true }, Blocked, Inconclusive},
		"passed but active":        {func(c *Case) { c.Facts.ActiveContent = ActiveKinds[:1] }, Blocked, Inconclusive},
		"passed with a code":       {func(c *Case) { c.Facts.FailureCode = Malformed }, Blocked, Inconclusive},
		"an allowed exception":     {using("invoice-xml", false, Exceptions...), Checked, ""},
		"no exception allowed":     {using("invoice-xml", false), Blocked, Inconclusive},
		"another one allowed":      {using("invoice-xml", false, "content-credentials"), Blocked, Inconclusive},
		"an allowed password":      {using(PermissionsPassword, true, PermissionsPassword), Checked, ""},
		"a password not allowed":   {using(PermissionsPassword, true, "invoice-xml"), Blocked, Inconclusive},
		"a password, unencrypted":  {using(PermissionsPassword, false, Exceptions...), Blocked, Inconclusive},
		"encrypted under another":  {using("invoice-xml", true, Exceptions...), Blocked, Inconclusive},
		"active under a policy": {func(c *Case) {
			c.Policy.Allow, c.Policy.Disarm, c.Facts.ActiveContent = Exceptions, true, ActiveKinds[2:3]
		}, Blocked, Inconclusive},
		"an unknown outcome":     {func(c *Case) { c.Facts.Outcome = "fine" }, Blocked, Inconclusive},
		"incomplete":             {func(c *Case) { c.Facts.Outcome, c.Facts.FailureCode = Incomplete, ToolUnavailable }, Blocked, ToolUnavailable},
		"refused":                {refuse(Malformed), Failed, Malformed},
		"refused without a code": {refuse(""), Blocked, Inconclusive},
		"refused as infected":    {refuse(Infected), Blocked, Inconclusive},
		"encrypted, yet not":     {refuse(Encrypted), Blocked, Inconclusive},
		"active, yet nothing":    {refuse(HasActiveContent), Blocked, Inconclusive},
	} {
		c := Case{
			SHA256: "a", Policy: Policy{MaxPages: 200}, Scan: Scan{Outcome: ScanClean, SignatureDate: now, ScannedAt: now},
			Facts: Facts{SHA256: "a", Outcome: Passed, Pages: 2, RenderedPages: 2},
		}
		test.change(&c)
		if state, code := Decide(c); state != test.state || code != test.code || Message(state, code, &c.Facts) == "" {
			t.Errorf("%s: %s %s", name, state, code)
		}
	}
	for _, kind := range ActiveKinds {
		if plainWords[kind] == "" {
			t.Errorf("%s has no plain words", kind)
		}
	}
	for _, code := range slices.Concat(ReportedCodes, BlockedCodes) {
		if Message(Failed, code, nil) == "" {
			t.Errorf("%s has no message", code)
		}
	}
}
