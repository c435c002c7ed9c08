package client

import "time"

// A ProposalState is where a proposal stands.
type ProposalState string

// The states of a proposal.
const (
	ProposalChecking ProposalState = "checking"
	// ProposalChecked says that the file has passed every check, and waits for a decision.
	ProposalChecked ProposalState = "checked"
	// ProposalFailed says that the file itself was refused.
	ProposalFailed ProposalState = "failed"
	// ProposalBlocked says that the file could not be checked. Send it again later, with a new key.
	ProposalBlocked  ProposalState = "blocked"
	ProposalApproved ProposalState = "approved"
	ProposalRejected ProposalState = "rejected"
)

// The values of these types are stable, and docs/apps.md lists them. Later releases may add more.
type (
	// A Code says why a proposal failed or is blocked, such as active_content.
	Code string
	// A Reason tells apart the causes of a [Code], such as xfa_only.
	Reason string
	// An Exception is something that a policy accepts in a file, such as invoice-xml.
	Exception string
	// Content is something that was found in a file or removed from it, such as JavaScript.
	Content string
	// An Outcome is the result of a scan or an inspection, such as clean or passed. Only a [ProposalState] is the verdict.
	Outcome string
)

// A Proposal is a PDF on its way to publication. If two notices describe the same proposal, the one with the later
// UpdatedAt counts.
type Proposal struct {
	ID    string        `json:"id"`
	State ProposalState `json:"state"`
	Code  Code          `json:"code"`
	// Message is for people.
	Message  string `json:"message"`
	Subject  string `json:"subject"`
	Proposer string `json:"proposer"`
	Origin   string `json:"origin"`
	// URL, FinalURL and Redirects are set only for a file that was proposed as a link.
	URL       string `json:"url"`
	FinalURL  string `json:"finalUrl"`
	Redirects int    `json:"redirects"`
	// SHA256, Size, Scan and Facts are those of the disarmed copy, if Original is set.
	SHA256   string    `json:"sha256"`
	Size     int       `json:"size"`
	Scan     *Scan     `json:"scan"`
	Facts    *Facts    `json:"facts"`
	Original *Original `json:"original"`
	// Pictures has the size of each picture that [Proposals.Picture] can return, starting at page 1.
	Pictures  []PictureSize `json:"pictures"`
	Policy    Policy        `json:"policy"`
	CreatedAt time.Time     `json:"createdAtUtc"`
	UpdatedAt time.Time     `json:"updatedAtUtc"`
	// DecidedAt is zero unless the proposal is approved or rejected.
	DecidedAt      time.Time `json:"decidedAtUtc"`
	DecisionReason string    `json:"decisionReason"`
	ChecksPaused   bool      `json:"checksPaused"`
}

// A Scan is the record of a virus scan.
type Scan struct {
	Outcome          Outcome   `json:"outcome"`
	Threat           string    `json:"threat"`
	Engine           string    `json:"engine"`
	SignatureVersion int64     `json:"signatureVersion"`
	SignatureDate    time.Time `json:"signatureDateUtc"`
	ScannedAt        time.Time `json:"scannedAtUtc"`
}

// Facts are what a checker has reported.
type Facts struct {
	Outcome       Outcome     `json:"outcome"`
	FailureCode   Code        `json:"failureCode"`
	Reason        Reason      `json:"reason"`
	Pages         int         `json:"pages"`
	RenderedPages int         `json:"renderedPages"`
	Encrypted     bool        `json:"encrypted"`
	ActiveContent []Content   `json:"activeContent"`
	Exceptions    []Exception `json:"exceptions"`
	PDFVersion    string      `json:"pdfVersion"`
}

// An Original is the file that was sent, once a disarmed copy has replaced it. Its bytes are not kept.
type Original struct {
	SHA256  string    `json:"sha256"`
	Size    int       `json:"size"`
	Scan    *Scan     `json:"scan"`
	Removed []Content `json:"removed"`
	// SignatureVoided says that the file was signed, and that the signature does not hold for the copy.
	SignatureVoided bool `json:"signatureVoided"`
	// ChangedPages are the pages that look different in the copy, and only where something visible was removed.
	ChangedPages []int `json:"changedPages"`
}

// A PictureSize is in pixels.
type PictureSize struct {
	Width  int `json:"width"`
	Height int `json:"height"`
}

// A Policy holds the app's limits and options, as they were when the proposal was made.
type Policy struct {
	MaxBytes    int         `json:"maxBytes"`
	MaxPages    int         `json:"maxPages"`
	Allow       []Exception `json:"allow"`
	Disarm      bool        `json:"disarm"`
	AutoApprove bool        `json:"autoApprove"`
}
