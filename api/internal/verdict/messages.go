package verdict

import (
	"fmt"
	"strings"
)

const tryAgain = " It was not checked: send it again later, with a new key."

var codeMessages = map[Code]string{
	NotPDF:           "The file is not a PDF.",
	TooLarge:         "The file is too large. Compress its images, or split it.",
	Malformed:        "The file is damaged or cut short. Export or download it again.",
	Encrypted:        "The file was saved with a password, or with a permissions password. Export it without one.",
	PageCount:        "The file has no pages, too many, or claims a wrong number of them.",
	HasActiveContent: "The file holds active content, such as a script or an attachment. Print it to a new PDF, which keeps only the pages.",
	RenderFailed:     "A page of the file cannot be drawn. Export it again.",
	Timeout:          "The file took too long to check, twice.",
	Crashed:          "The file could not be checked: it made a parser crash.",
	LimitExceeded:    "The file needs more memory or time to check than is allowed.",
	SandboxViolation: "The file made a parser do something that is forbidden.",
	LeaseExpired:     "Two attempts to check the file did not finish.",
	KnownAbnormal:    "The same file recently made two checks end abnormally.",
	Infected:         "The virus scanner found malware. The file was deleted.",
	ScanLimit:        "The file is too complex for the virus scanner to scan whole. It was deleted.",
	ScanIncomplete:   "The file holds encrypted or packed data that the virus scanner cannot open. Print it to a new PDF, which keeps only the pages.",
	AddressRefused:   "The link, or a redirect from it, does not lead to a public web address. Upload the file instead.",
	TooManyRedirects: "The link redirects more than 3 times. Give the address of the file itself.",

	FetchFailed:     "The link could not be downloaded: its server did not answer, was too slow, or did not give the plain file." + tryAgain,
	NotScanned:      "The virus scanner was unavailable." + tryAgain,
	NotStored:       "The file's disarmed copy could not be stored." + tryAgain,
	ToolUnavailable: "The checkers could not run their tools." + tryAgain,
	DownloadFailed:  "A checker did not receive the whole file." + tryAgain,
	DigestMismatch:  "A checker reported on other bytes than the file's." + tryAgain,
	Inconclusive:    "A checker's report was incomplete or contradicted itself." + tryAgain,
	NotPickedUp:     "No checker took the file in time." + tryAgain,
	NotReviewed:     "Nobody reviewed the file in time, and it was deleted. Send it again, with a new key.",
	ProposerPaused:  "The checks of two of this proposer's files ended abnormally." + tryAgain,
}

var stateMessages = map[State]string{
	Checking: "The file is being checked.",
	Checked:  "The file passed every check, and waits for review.",
	Approved: "The file was approved and is published.",
	Rejected: "A reviewer rejected the file.",
}

var plainWords = map[ActiveContent]string{
	"JavaScript":   "JavaScript",
	"Launch":       "an action that starts a program",
	"EmbeddedFile": "an attached file",
	"XFA":          "an XFA form",
	"Multimedia":   "video, sound or 3D content",
	"FormData":     "a form that sends or imports data",
	"AutoOpen":     "a web address or file that opens without a click",
	"UnsafeLink":   "a link to a script, a program, a network share or an unknown kind of address",
}

// ActiveInWords names the active content for a person.
func (f Facts) ActiveInWords() string {
	var words []string
	for _, kind := range f.ActiveContent {
		words = append(words, plainWords[kind])
	}
	return strings.Join(words, " and ")
}

// Message returns the text that explains a state and a code to a person. None of it comes from a checker. facts may be nil.
func Message(state State, code Code, facts *Facts) string {
	switch {
	case facts == nil:
	case code == PageCount && facts.MaxPages > 0:
		return fmt.Sprintf("The file has %d pages, and the limit is %d. Split it.", facts.Pages, facts.MaxPages)
	case facts.Reason.Explains(code):
		return facts.Reason.message(code)
	case code == HasActiveContent && len(facts.ActiveContent) > 0:
		return "The file contains " + facts.ActiveInWords() + ". Print it to a new PDF, which keeps only the pages."
	}
	if message, found := codeMessages[code]; found {
		return message
	}
	return stateMessages[state]
}
