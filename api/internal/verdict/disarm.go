package verdict

import (
	"slices"
	"strings"
)

// Removed is something that a disarmed copy lacks: a kind of [ActiveContent], or one of [removedWords].
type Removed string

var removedWords = map[Removed]string{
	"PermissionsPassword": "a permissions password",
	"LeadingBytes":        "bytes before the PDF's start",
	"TrailingBytes":       "bytes after the PDF's end",
	"ZIPArchive":          "a ZIP archive",
	"Damage":              "damaged parts that could not be checked",
}

// inWords describes the removed thing for a person. It returns "" for a value that the contract does not have.
func (r Removed) inWords() string {
	if words, found := removedWords[r]; found {
		return words
	}
	return plainWords[ActiveContent(r)]
}

// Changes are a checker's account of how a copy differs from the file that was sent. They do not affect the copy's verdict.
type Changes struct {
	Removed []Removed `json:"removed"`
	// SignatureVoided says that the file was signed, and that the signature does not hold for the copy.
	SignatureVoided bool `json:"signatureVoided"`
	// ChangedPages are the pages that look different, and only where something visible was removed, such as an attachment's icon.
	ChangedPages []int `json:"changedPages"`
}

// Understood reports whether each removed thing is on the contract's list, and each page number is from 1 to maxPages.
func (c Changes) Understood(maxPages int) bool {
	return len(c.Removed) > 0 && len(c.Removed) <= len(removedWords)+len(plainWords) &&
		!slices.ContainsFunc(c.Removed, func(each Removed) bool { return each.inWords() == "" }) &&
		!slices.ContainsFunc(c.ChangedPages, func(page int) bool { return page < 1 || page > maxPages })
}

// RemovedInWords names what was removed, for a person.
func (c Changes) RemovedInWords() string {
	var words []string
	for _, each := range c.Removed {
		words = append(words, each.inWords())
	}
	return strings.Join(words, " and ")
}

// Message returns the sentences about the copy, which are appended to the proposal's message.
func (c Changes) Message() string {
	message := "This is a disarmed copy, without " + c.RemovedInWords() + "."
	if c.SignatureVoided {
		message += " The original's signature does not hold for it."
	}
	return message
}

// disarmableCodes are the refusals whose cause disarming may remove.
var disarmableCodes = []Code{NotPDF, Malformed, Encrypted, HasActiveContent}

// TakesCopy reports whether a disarmed copy can take the place of a file that has this verdict.
// The copy is then a new case, which needs a scan and an inspection of its own.
func (p Policy) TakesCopy(state State, code Code) bool {
	return p.Disarm && state == Failed && slices.Contains(disarmableCodes, code)
}

// obstacles are the reasons for which a checker made no copy. Each goes with any of the disarmableCodes.
var obstacles = map[Reason]string{
	"xfa_only":      "The file is a form whose content exists only as XFA, so a copy would lose it. Open it in a viewer that shows XFA, and print it to a new PDF.",
	"portfolio":     "The file is a portfolio, whose content is its attachments. Send each of them as a file of its own.",
	"pages_changed": "The file cannot be disarmed, because a page of the copy would look different. Print it to a new PDF, which keeps only the pages.",
	"not_removed":   "The file cannot be disarmed, because the copy would be refused too. Print it to a new PDF, which keeps only the pages.",
}
