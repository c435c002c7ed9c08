package verdict

import (
	"slices"
	"time"
)

// A State is where a proposal stands.
type State string

// The states. Checking leads to one of the next three, and Checked to one of the last two, or to Blocked if nobody decides.
const (
	Checking State = "checking"
	Checked  State = "checked"
	// Failed means that the file itself was refused.
	Failed State = "failed"
	// Blocked means that the file could not be checked.
	Blocked  State = "blocked"
	Approved State = "approved"
	Rejected State = "rejected"
)

// States lists every state.
var States = []State{Checking, Checked, Failed, Blocked, Approved, Rejected}

// A Code says why a proposal failed or is blocked.
type Code string

// The codes that a checker can report.
const (
	NotPDF           Code = "not_pdf"
	TooLarge         Code = "too_large"
	Malformed        Code = "malformed"
	Encrypted        Code = "encrypted"
	PageCount        Code = "page_count"
	HasActiveContent Code = "active_content"
	RenderFailed     Code = "render_failed"

	Timeout          Code = "timeout"
	Crashed          Code = "crashed"
	LimitExceeded    Code = "limit_exceeded"
	SandboxViolation Code = "sandbox_violation"

	ToolUnavailable Code = "tool_unavailable"
	DownloadFailed  Code = "download_failed"
	DigestMismatch  Code = "digest_mismatch"
)

// The codes that a fetcher can report, beside NotPDF and TooLarge.
const (
	AddressRefused   Code = "address_refused"
	TooManyRedirects Code = "too_many_redirects"
	FetchFailed      Code = "fetch_failed"
)

// The codes that only the API gives.
const (
	Infected       Code = "infected"
	ScanLimit      Code = "scan_limit"
	ScanIncomplete Code = "scan_incomplete"
	NotScanned     Code = "scan_unavailable"
	NotStored      Code = "copy_not_stored"
	Inconclusive   Code = "inconclusive"
	LeaseExpired   Code = "lease_expired"
	NotPickedUp    Code = "not_picked_up"
	ProposerPaused Code = "proposer_paused"
	KnownAbnormal  Code = "known_abnormal"
	NotReviewed    Code = "not_reviewed"
)

var (
	refusalCodes    = []Code{NotPDF, TooLarge, Malformed, Encrypted, PageCount, HasActiveContent, RenderFailed}
	incompleteCodes = []Code{ToolUnavailable, DownloadFailed, DigestMismatch}
	// LinkRefusalCodes are the codes that blame the link itself.
	LinkRefusalCodes = []Code{AddressRefused, TooManyRedirects, TooLarge, NotPDF}
	// AbnormalCodes are the codes after which a checker exits.
	AbnormalCodes = []Code{Timeout, Crashed, LimitExceeded, SandboxViolation}
	// BlockedCodes are the codes of a blocked proposal.
	BlockedCodes = slices.Concat(incompleteCodes, []Code{NotScanned, NotStored, Inconclusive, NotPickedUp, ProposerPaused, FetchFailed})
	// ReportedCodes are all the codes that a checker can report.
	ReportedCodes = slices.Concat(refusalCodes, AbnormalCodes, incompleteCodes)
)

// An Outcome is a checker's answer.
type Outcome string

// The outcomes.
const (
	Passed     Outcome = "passed"
	Refused    Outcome = "refused"
	Incomplete Outcome = "incomplete"
)

// ActiveContent is a way in which a PDF does more than show pages.
type ActiveContent string

// ActiveKinds lists every kind of active content that the contract has.
var ActiveKinds = []ActiveContent{"JavaScript", "Launch", "EmbeddedFile", "XFA", "Multimedia", "FormData", "AutoOpen", "UnsafeLink"}

// Facts are a checker's report, in words from the fixed lists only.
type Facts struct {
	SHA256      string  `json:"-"`
	Outcome     Outcome `json:"outcome"`
	FailureCode Code    `json:"failureCode,omitempty"`
	Reason      Reason  `json:"reason,omitempty"`
	// MaxPages is set by the API, for a file with too many pages. It is the limit that applied at the time.
	MaxPages      int             `json:"maxPages,omitempty"`
	Pages         int             `json:"pages"`
	RenderedPages int             `json:"renderedPages"`
	Encrypted     bool            `json:"encrypted"`
	ActiveContent []ActiveContent `json:"activeContent"`
	// Exceptions are the exceptions that the checker applied. What they cover is not in ActiveContent.
	Exceptions     []Exception       `json:"exceptions,omitempty"`
	PDFVersion     string            `json:"pdfVersion,omitempty"`
	Wall           string            `json:"wall,omitempty"`
	ProfileDigests map[string]string `json:"profileDigests,omitempty"`
}

// Abnormal reports whether a tool ended in a way that could mean that it was compromised.
func (f Facts) Abnormal() bool { return slices.Contains(AbnormalCodes, f.FailureCode) }

// A ScanOutcome is what the virus scan gave.
type ScanOutcome string

// The outcomes of a scan.
const (
	ScanClean    ScanOutcome = "clean"
	ScanInfected ScanOutcome = "infected"
	// ScanLimitExceeded is no sign of malware, but the file was not scanned whole.
	ScanLimitExceeded ScanOutcome = "limit_exceeded"
	// ScanEncrypted and ScanUnsupported say that nothing was found, but that a part could not be opened.
	ScanEncrypted   ScanOutcome = "encrypted"
	ScanUnsupported ScanOutcome = "unsupported"
	ScanUnavailable ScanOutcome = "unavailable"
)

// A Scan is the record of one virus scan.
type Scan struct {
	Outcome          ScanOutcome `json:"outcome"`
	Threat           string      `json:"threat,omitempty"`
	Engine           string      `json:"engine,omitempty"`
	SignatureVersion int64       `json:"signatureVersion,omitempty"`
	SignatureDate    time.Time   `json:"signatureDateUtc,omitzero"`
	ScannedAt        time.Time   `json:"scannedAtUtc"`
}

// Unopened reports whether the scanner met a part that it could not open.
func (s Scan) Unopened() bool { return s.Outcome == ScanEncrypted || s.Outcome == ScanUnsupported }
