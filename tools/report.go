package tools

import (
	"fmt"
	"image"
	"strings"
	"time"
)

// An Outcome is the answer for one file.
type Outcome string

// The outcomes.
const (
	Passed Outcome = "passed"
	// Refused is the file's fault.
	Refused Outcome = "refused"
	// Incomplete means that the inspection did not reach an answer.
	Incomplete Outcome = "incomplete"
)

// A FailureCode says why a file did not pass.
type FailureCode string

// The codes of a refused file.
const (
	NotPDF           FailureCode = "not_pdf"
	TooLarge         FailureCode = "too_large"
	Malformed        FailureCode = "malformed"
	Encrypted        FailureCode = "encrypted"
	PageCount        FailureCode = "page_count"
	HasActiveContent FailureCode = "active_content"
	RenderFailed     FailureCode = "render_failed"
)

// The codes of an incomplete inspection.
const (
	Timeout          FailureCode = "timeout"
	Crashed          FailureCode = "crashed"
	LimitExceeded    FailureCode = "limit_exceeded"
	SandboxViolation FailureCode = "sandbox_violation"
	ToolUnavailable  FailureCode = "tool_unavailable"
	// Unreadable means that the file's bytes could not be had.
	Unreadable FailureCode = "unreadable"
)

// Outcome gives the outcome that goes with the code.
func (c FailureCode) Outcome() Outcome {
	switch c {
	case NotPDF, TooLarge, Malformed, Encrypted, PageCount, HasActiveContent, RenderFailed:
		return Refused
	default:
		return Incomplete
	}
}

// Abnormal reports whether a tool ended as one that was taken over might.
func (c FailureCode) Abnormal() bool {
	return c == Timeout || c == Crashed || c == LimitExceeded || c == SandboxViolation
}

// ActiveContent is a way in which a PDF does more than show pages.
type ActiveContent string

// The kinds of active content.
const (
	JavaScript   ActiveContent = "JavaScript"
	Launch       ActiveContent = "Launch"
	EmbeddedFile ActiveContent = "EmbeddedFile"
	XFA          ActiveContent = "XFA"
	Multimedia   ActiveContent = "Multimedia"
	FormData     ActiveContent = "FormData"
	AutoOpen     ActiveContent = "AutoOpen"
	UnsafeLink   ActiveContent = "UnsafeLink"
)

var plainWords = map[ActiveContent]string{
	JavaScript:   "JavaScript",
	Launch:       "an action that starts a program",
	EmbeddedFile: "an attached file",
	XFA:          "an XFA form",
	Multimedia:   "video, sound or 3D content",
	FormData:     "a form that sends or imports data",
	AutoOpen:     "a web address or file that opens without a click",
	UnsafeLink:   "a link to a script, a program, a network share or an unknown kind of address",
}

// A Report holds the facts about one file. None of it is text from the file or
// from a tool, except a version number.
type Report struct {
	// SHA256 is missing for a file that was not read to its end.
	SHA256        string          `json:"sha256,omitempty"`
	Outcome       Outcome         `json:"outcome"`
	Pages         int             `json:"pages"`
	RenderedPages int             `json:"renderedPages"`
	Encrypted     bool            `json:"encrypted"`
	ActiveContent []ActiveContent `json:"activeContent"`
	PDFVersion    string          `json:"pdfVersion,omitempty"`
	FailureCode   FailureCode     `json:"failureCode,omitempty"`
	// Message gives the reason in plain words, and what the file's owner can do.
	Message   string    `json:"message"`
	Durations Durations `json:"durations"`
	// Preview shows the rendered pages, if [Options] asked for it.
	Preview image.Image `json:"-"`
}

// Durations are wall times, in milliseconds.
type Durations struct {
	// Structure is the time of qpdf and pdfinfo, which run side by side.
	Structure int64 `json:"structureMs"`
	// Render is what pdftoppm takes after that.
	Render int64 `json:"renderMs"`
	Total  int64 `json:"totalMs"`
}

func millisecondsSince(start time.Time) int64 { return time.Since(start).Milliseconds() }

// Failure gives the report for a file that never reached an [Inspector].
func Failure(code FailureCode, message string) Report {
	return Report{Outcome: code.Outcome(), FailureCode: code, Message: message, ActiveContent: []ActiveContent{}}
}

// A failure ends an inspection.
type failure struct {
	code    FailureCode
	message string
}

func (f *failure) Error() string { return f.message }

func activeContentFailure(kinds []ActiveContent) *failure {
	var words []string
	for _, kind := range kinds {
		words = append(words, plainWords[kind])
	}
	return &failure{HasActiveContent, "contains " + strings.Join(words, " and ") + ": print it to a new PDF, which keeps only the pages"}
}

func counted(count int, noun string) string {
	if count != 1 {
		noun += "s"
	}
	return fmt.Sprint(count, " ", noun)
}
