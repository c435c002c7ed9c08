package pdf

import (
	"fmt"
	"image"
	"time"

	"github.com/lazaret-sandbox/lazaret/tools"
)

// An Outcome is the answer for one file.
type Outcome string

// The outcomes.
const (
	Passed Outcome = "passed"
	// Refused means that the file itself is unacceptable.
	Refused Outcome = "refused"
	// Incomplete means that the inspection did not reach an answer.
	Incomplete Outcome = "incomplete"
)

// The codes of a refused file.
const (
	NotPDF           tools.FailureCode = "not_pdf"
	TooLarge         tools.FailureCode = "too_large"
	Malformed        tools.FailureCode = "malformed"
	Encrypted        tools.FailureCode = "encrypted"
	PageCount        tools.FailureCode = "page_count"
	HasActiveContent tools.FailureCode = "active_content"
	RenderFailed     tools.FailureCode = "render_failed"
)

// Unreadable is the code for a file that could not be read. Package tools has the other codes of an incomplete inspection.
const Unreadable tools.FailureCode = "unreadable"

// The reasons that a refused file can have beside its code.
const (
	// Password and PermissionsPassword go with [Encrypted].
	Password            tools.Reason = "password"
	PermissionsPassword tools.Reason = "permissions_password"
	// NoPages, TooManyPages and WrongPageCount go with [PageCount].
	NoPages        tools.Reason = "no_pages"
	TooManyPages   tools.Reason = "too_many_pages"
	WrongPageCount tools.Reason = "wrong_page_count"
	// CutShort and AlsoZIP go with [Malformed].
	CutShort tools.Reason = "cut_short"
	AlsoZIP  tools.Reason = "also_zip"
	// ImageTooLarge and TooSlow go with [RenderFailed]: the file may be honest, but costs too much to draw.
	ImageTooLarge tools.Reason = "image_too_large"
	TooSlow       tools.Reason = "too_slow"
)

// OutcomeOf gives the outcome that goes with a code.
func OutcomeOf(code tools.FailureCode) Outcome {
	switch code {
	case NotPDF, TooLarge, Malformed, Encrypted, PageCount, HasActiveContent, RenderFailed:
		return Refused
	default:
		return Incomplete
	}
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
	// Exceptions are the allowed exceptions that the file needed. What they cover is not in ActiveContent.
	Exceptions  []Exception       `json:"exceptions,omitempty"`
	PDFVersion  string            `json:"pdfVersion,omitempty"`
	FailureCode tools.FailureCode `json:"failureCode,omitempty"`
	Reason      tools.Reason      `json:"reason,omitempty"`
	// HostFault says that the inspection is incomplete because of this host, and not because of the file.
	HostFault bool `json:"-"`
	// Message gives the reason in plain words, and what the file's owner can do.
	Message   string    `json:"message"`
	Durations Durations `json:"durations"`
	// Preview shows the rendered pages, if [Options] asked for it.
	Preview image.Image `json:"-"`
	// Pictures are the rendered pages that [Options] asked for.
	Pictures []Picture `json:"-"`
}

// A Picture is a rendered page, 512 pixels on its longer side.
type Picture struct {
	Width, Height int
	// RGB has three bytes a pixel, row by row. The pixels come from pdftoppm, and can show anything.
	RGB []byte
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
func Failure(code tools.FailureCode, message string) Report {
	return Report{Outcome: OutcomeOf(code), FailureCode: code, Message: message, ActiveContent: []ActiveContent{}}
}

func refuse(code tools.FailureCode, reason tools.Reason, message string) *tools.Failure {
	return &tools.Failure{Code: code, Reason: reason, Message: message}
}

func counted(count int, noun string) string {
	if count != 1 {
		noun += "s"
	}
	return fmt.Sprint(count, " ", noun)
}
