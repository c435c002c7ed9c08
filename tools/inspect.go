// Package tools inspects untrusted PDFs with qpdf, pdfinfo and pdftoppm, each
// run in a sandbox of its own. Use [NewInspector] and [Inspector.Inspect].
//
// All that a tool prints is treated as hostile: it is bounded, read as it comes,
// and never copied into a message. A tool that is taken over can still lie about
// its own file. Nothing here scans for viruses.
package tools

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/lazaret-sandbox/lazaret/sandbox"
	"golang.org/x/sync/semaphore"
)

// The limits of an inspection.
const (
	DefaultMaxBytes = 8 << 20
	DefaultMaxPages = 200
	// Deadline is for all the tools together.
	Deadline = 40 * time.Second
)

// Options adjust one inspection. The zero value has the default limits.
type Options struct {
	MaxBytes, MaxPages int
	// Preview asks for a contact sheet. The pages of a file that is refused
	// only for active content are then rendered too.
	Preview bool
}

// An Inspector inspects files, any number at once.
type Inspector struct {
	box                     *sandbox.Sandbox
	processes               int
	qpdf, pdfinfo, pdftoppm *tool
}

// NewInspector gives an inspector that runs at most that many tools at a time.
// It looks for each tool on PATH when it first needs it.
func NewInspector(box *sandbox.Sandbox, processes int) *Inspector {
	processes = max(processes, 1)
	slots := semaphore.NewWeighted(int64(processes))
	return &Inspector{
		box: box, processes: processes,
		qpdf:     newTool(box, slots, "qpdf", "qpdf"),
		pdfinfo:  newTool(box, slots, "pdfinfo", "poppler-utils"),
		pdftoppm: newTool(box, slots, "pdftoppm", "poppler-utils"),
	}
}

// Profiles names the built-in profiles that an inspection runs under.
func Profiles() []string { return []string{"qpdf", "pdfinfo", "pdftoppm"} }

// Inspect reads a file and reports on it. The only error is that of a cancelled ctx.
func (i *Inspector) Inspect(ctx context.Context, file io.Reader, options Options) (Report, error) {
	started := time.Now()
	options.MaxBytes, options.MaxPages = cmp.Or(options.MaxBytes, DefaultMaxBytes), cmp.Or(options.MaxPages, DefaultMaxPages)
	job := &inspection{Inspector: i, options: options, report: Report{ActiveContent: []ActiveContent{}}}
	err := job.run(ctx, file)

	report := job.report
	report.Durations.Total = millisecondsSince(started)
	if errors.Is(err, context.Canceled) {
		return Report{}, err
	}
	if err == nil {
		report.Outcome, report.Message = Passed, counted(report.Pages, "page")
		return report, nil
	}
	cause := asFailure(err)
	report.Outcome, report.FailureCode, report.Message = cause.code.Outcome(), cause.code, cause.message
	return report, nil
}

// An inspection is the work on one file.
type inspection struct {
	*Inspector
	options Options
	size    int
	input   *sandbox.Input
	report  Report
}

// inputName is all that a tool learns of the file's name.
const inputName = "input.pdf"

func (j *inspection) run(ctx context.Context, file io.Reader) (err error) {
	if err := j.takeIn(file); err != nil {
		return err
	}
	defer func() { err = worst(err, j.input.Close()) }()
	if err := j.refuseOnSight(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, Deadline)
	defer cancel()

	started := time.Now()
	var first structure
	var second opinion
	err = together(ctx,
		func(ctx context.Context) (err error) { first, err = j.readStructure(ctx); return err },
		func(ctx context.Context) (err error) { second, err = j.askPdfinfo(ctx); return err },
	)
	j.report.Durations.Structure = millisecondsSince(started)
	if err != nil {
		return err
	}

	j.report.Pages, j.report.PDFVersion = first.pages, first.version
	j.report.Encrypted = first.encrypted || second.encrypted
	j.report.ActiveContent = (first.active | second.active).list()
	var active error
	if len(j.report.ActiveContent) > 0 {
		active = activeContentFailure(j.report.ActiveContent)
	}
	switch unsound := j.unsound(first, second); {
	case j.report.Encrypted && first.unreadable:
		return &failure{Encrypted, "saved with a password: export it without one"}
	case j.report.Encrypted:
		return &failure{Encrypted, "saved with a permissions password: export it without one"}
	case unsound != nil || (active != nil && !j.options.Preview):
		return cmp.Or(active, unsound)
	}
	return worst(active, j.render(ctx))
}

// unsound refuses a file that is damaged, of the wrong length, or not the same
// document to both parsers.
func (j *inspection) unsound(first structure, second opinion) error {
	switch {
	case first.unreadable:
		return &failure{Malformed, "is damaged or cut short: export or download it again"}
	case first.pages == 0:
		return &failure{PageCount, "has no pages"}
	case first.pages > j.options.MaxPages:
		return &failure{PageCount, fmt.Sprintf("has %d pages, and the limit is %d: split it", first.pages, j.options.MaxPages)}
	case first.doubt != "":
		return &failure{Malformed, string(first.doubt) + ": export or download it again"}
	case !second.readable:
		return &failure{Malformed, "is too damaged for one of the two parsers: export or download it again"}
	case second.pages != first.pages:
		return &failure{PageCount, fmt.Sprintf("has %s but claims %d: export it again", counted(first.pages, "page"), second.pages)}
	}
	return nil
}
