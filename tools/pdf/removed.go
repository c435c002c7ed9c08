package pdf

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/lazaret-sandbox/lazaret/tools"
)

// Disarmed is the outcome of a file of which a copy was made.
const Disarmed Outcome = "disarmed"

// The reasons for which a file cannot be disarmed. They go with the code that refuses the file itself.
const (
	XFAOnly      tools.Reason = "xfa_only"
	Portfolio    tools.Reason = "portfolio"
	PagesChanged tools.Reason = "pages_changed"
	NotRemoved   tools.Reason = "not_removed"
)

// Removed is something that a copy lacks: a kind of [ActiveContent], or one of those below.
type Removed string

// What else a copy can lack.
const (
	RemovedPassword Removed = "PermissionsPassword"
	LeadingBytes    Removed = "LeadingBytes"
	TrailingBytes   Removed = "TrailingBytes"
	ZIPArchive      Removed = "ZIPArchive"
	Damage          Removed = "Damage"
)

var removedWords = map[Removed]string{
	RemovedPassword: "a permissions password",
	LeadingBytes:    "the bytes before %PDF-",
	TrailingBytes:   "the bytes after its end",
	ZIPArchive:      "a ZIP archive",
	Damage:          "damaged parts that could not be checked",
}

// A Disarming is the report on a file that was to be disarmed. Its outcome is [Passed] if the file is its own
// copy, and [Disarmed] if a copy was made. The facts are the original's, and the exceptions are those that the copy needs.
type Disarming struct {
	Report
	Removed []Removed `json:"removed"`
	// SignatureVoided says that the file was signed, and that the signature does not hold for the copy.
	SignatureVoided bool `json:"signatureVoided"`
	// ChangedPages are the pages that look different, and only where something visible was removed, such as an attachment's icon.
	ChangedPages []int  `json:"changedPages"`
	CopySHA256   string `json:"copySha256,omitempty"`
	// Copy is nil unless the outcome is [Passed] or [Disarmed].
	Copy []byte `json:"-"`
	// Refusal is the code for which the original is refused, if the file was disarmed.
	Refusal tools.FailureCode `json:"-"`

	ofCopy Report
	// lost are the kinds of attachment that an exception would have kept. impostors are the kinds for which an attachment
	// had only the name.
	lost, impostors []*attachmentKind
}

// mendableCodes are the refusals whose cause disarming may remove.
var mendableCodes = []tools.FailureCode{NotPDF, Malformed, Encrypted, HasActiveContent}

var obstacleWords = map[tools.Reason]string{
	XFAOnly:   "is a form whose content exists only as XFA, so a copy would lose it: open it in a viewer that shows XFA, and print it to a new PDF",
	Portfolio: "is a portfolio, whose content is its attachments: save each of them as a file of its own",
}

// obstacle returns the reason why the file's content is not in its pages, so that a copy would lose it, or "".
func (c *census) obstacle(active activeSet) tools.Reason {
	for _, catalog := range c.objects[c.root] {
		hasFields := c.has(catalog, func(form value) bool {
			return c.has(form, func(fields value) bool { return fields.count > 0 }, "Fields")
		}, "AcroForm")
		if active.has(XFA) && (c.hasAny(catalog, "NeedsRendering") || !hasFields) {
			return XFAOnly
		} else if active.has(EmbeddedFile) && c.hasAny(catalog, "Collection") {
			return Portfolio
		}
	}
	return ""
}

// cannot returns the refusal of a file that cannot be disarmed. why is ignored for an obstacle, which has its own message.
func (d *disarming) cannot(reason tools.Reason, why string) error {
	code := Malformed
	if d.mendable != nil {
		code = d.mendable.Code
	}
	return refuse(code, reason, cmp.Or(obstacleWords[reason], "cannot be disarmed, because "+why+": print it to a new PDF, which keeps only the pages"))
}

// noteRemovals lists what the copy lacks: the findings in qpdf's rewriting, and those of the census, which also sees
// what only some viewers would.
func (d *disarming) noteRemovals(inFile findings, isSigned bool) {
	surveyed := d.survey()
	active := inFile.active | surveyed.active
	for _, kind := range d.report.ActiveContent {
		active.addIf(true, kind)
	}
	d.report.ActiveContent, d.report.Encrypted = active.list(), d.report.Encrypted || surveyed.encrypted
	for _, kind := range d.report.ActiveContent {
		d.result.Removed = append(d.result.Removed, Removed(kind))
	}
	add := func(isRemoved bool, what Removed) {
		if isRemoved {
			d.result.Removed = append(d.result.Removed, what)
		}
	}
	end := bytes.LastIndex(d.content, []byte("%%EOF"))
	add(d.report.Encrypted, RemovedPassword)
	add(!bytes.HasPrefix(d.content, []byte("%PDF-")), LeadingBytes)
	add(end >= 0 && !surveyed.alsoZIP && len(bytes.Trim(d.content[end+len("%%EOF"):], "\x00\t\n\f\r ")) > 0, TrailingBytes)
	add(surveyed.alsoZIP && !active.has(EmbeddedFile), ZIPArchive) // An attached archive is listed already.
	add(surveyed.unclear, Damage)
	d.result.SignatureVoided, d.result.lost, d.result.impostors = isSigned, inFile.refusedKinds, inFile.impostors
}

// describe completes the result of a file that has a copy.
func (d *disarming) describe(report Report) Disarming {
	result := d.result
	result.Report, result.CopySHA256 = report, cmp.Or(result.ofCopy.SHA256, report.SHA256)
	result.Removed, result.ChangedPages = append([]Removed{}, result.Removed...), append([]int{}, result.ChangedPages...)
	if result.ofCopy.SHA256 == "" {
		result.Message += ", copied unchanged"
		return result
	}
	if result.Outcome, result.Exceptions = Disarmed, result.ofCopy.Exceptions; d.mendable != nil {
		result.Refusal = d.mendable.Code
	}
	result.PDFVersion = cmp.Or(result.PDFVersion, result.ofCopy.PDFVersion)

	said := []string{passMessage(result.Report)}
	if d.inPixels {
		said[0] += fmt.Sprintf(" as pixels at %d dpi, without text or links", rasterDPI)
	}
	var removed []string
	for _, what := range result.Removed {
		removed = append(removed, cmp.Or(removedWords[what], plainWords[ActiveContent(what)]))
	}
	if len(removed) > 0 {
		said = append(said, "removed "+strings.Join(removed, " and "))
	}
	for _, kind := range result.lost {
		if !d.inPixels {
			said = append(said, fmt.Sprintf("that includes %s, which --allow %s keeps", kind.inWords, kind.exception))
		}
	}
	for _, kind := range result.impostors {
		said = append(said, "an attachment was named like "+kind.inWords+", but did not meet the rules for --allow "+string(kind.exception))
	}
	if pages := result.ChangedPages; len(pages) == 1 {
		said = append(said, fmt.Sprintf("page %d differs only where an icon or a picture of that was", pages[0]))
	} else if len(pages) > 1 {
		said = append(said, fmt.Sprintf("%d pages, from page %d, differ only where icons or pictures of that were", len(pages), slices.Min(pages)))
	}
	if result.SignatureVoided {
		said = append(said, "its signature no longer holds")
	}
	result.Message = strings.Join(said, "; ")
	return result
}
