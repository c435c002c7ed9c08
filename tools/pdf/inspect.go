// Package pdf inspects untrusted PDFs with qpdf, pdfinfo and pdftoppm, each
// run in a sandbox of its own. Use [NewInspector], and [Inspector.Inspect] or [Inspector.Disarm].
//
// All that a tool prints is treated as hostile: it is bounded, read as it comes,
// and never copied into a message. A tool that is taken over can still lie about
// its own file. Nothing here scans for viruses.
package pdf

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/lazaret-sandbox/lazaret/sandbox"
	"github.com/lazaret-sandbox/lazaret/tools"
	"golang.org/x/sync/semaphore"
)

// The limits of an inspection.
const (
	DefaultMaxBytes = 8 << 20
	DefaultMaxPages = 200
	DefaultTimeout  = 40 * time.Second
)

// Options adjust one inspection. The zero value has the default limits.
type Options struct {
	MaxBytes, MaxPages int
	// Timeout is for all the tools together. Waiting for other files does not count
	// towards it. An earlier deadline of the context shortens it.
	Timeout time.Duration
	// Preview asks for a contact sheet. The pages of a file that is refused
	// only for active content are then rendered too.
	Preview bool
	// Pictures asks for the pixels of the first that many pages, if the file passes.
	Pictures int
	// Allow lists the exceptions to accept. Everything else in a file that needs an exception is judged as usual.
	Allow []Exception
	// Crowded says that other files keep the cores busy, so that spreading this file's pages over several cores would only
	// add work. It changes no outcome.
	Crowded bool
}

// An Inspector inspects files, any number at once.
type Inspector struct {
	box                     *sandbox.Sandbox
	processes               int
	qpdf, pdfinfo, pdftoppm *tool
	// scratch lets a file wait until the others have left the scratch volume.
	scratch *semaphore.Weighted
}

// NewInspector gives an inspector that runs that many tools at a time.
// It looks for each tool on PATH when it first needs it.
func NewInspector(box *sandbox.Sandbox, processes int) *Inspector {
	processes = max(processes, 1)
	slots := semaphore.NewWeighted(int64(processes))
	return &Inspector{
		box: box, processes: processes, scratch: semaphore.NewWeighted(wholeScratch),
		qpdf:     newTool(box, slots, "qpdf", qpdfRelease),
		pdfinfo:  newTool(box, slots, "pdfinfo", popplerRelease),
		pdftoppm: newTool(box, slots, "pdftoppm", popplerRelease),
	}
}

// Profiles names the built-in profiles that an inspection runs under.
func Profiles() []string { return []string{"qpdf", "pdfinfo", "pdftoppm"} }

// Inspect reads a file and reports on it. The only error is that of a cancelled ctx.
func (i *Inspector) Inspect(ctx context.Context, file io.Reader, options Options) (Report, error) {
	return i.reportOn(ctx, file, options, (*inspection).inspect)
}

// work is what is done with a file once the tools can read it. It returns nil on success.
type work func(*inspection, context.Context) error

func (i *Inspector) reportOn(ctx context.Context, file io.Reader, options Options, do work) (Report, error) {
	started := time.Now()
	job, err := i.inTurn(ctx, file, options, do)

	report := job.report
	report.Durations.Total = millisecondsSince(started)
	if errors.Is(err, context.Canceled) {
		return Report{}, err
	}
	if err == nil {
		report.Outcome, report.Message = Passed, passMessage(report)
		return report, nil
	}
	cause := asFailure(err)
	report.Outcome, report.FailureCode, report.Reason, report.Message = OutcomeOf(cause.Code), cause.Code, cause.Reason, cause.Message
	report.Pictures = nil
	_, report.HostFault = errors.AsType[*tools.HostFault](err)
	return report, nil
}

// An inspection is the work on one file.
type inspection struct {
	*Inspector
	options Options
	size    int
	input   *sandbox.Input
	// allowed is the time that the tools have.
	allowed time.Duration
	// content is the input, mapped into memory. The survey is taken from it when it is first needed.
	content   []byte
	survey    func() *survey
	report    Report
	rendering *rendering
	// eachPage, unless it is nil, is called with each rendered page. Calls can be concurrent, and a page can come more than once.
	eachPage func(number int, page pageImage)
	// hurried skips the tools if the census alone refuses the file.
	hurried bool
	// mendable is the refusal, if disarming may remove its cause.
	mendable *tools.Failure
}

func (i *Inspector) newInspection(options Options) *inspection {
	options.MaxBytes, options.MaxPages = cmp.Or(options.MaxBytes, DefaultMaxBytes), cmp.Or(options.MaxPages, DefaultMaxPages)
	options.Timeout = cmp.Or(options.Timeout, DefaultTimeout)
	job := &inspection{Inspector: i, options: options, report: Report{ActiveContent: []ActiveContent{}}}
	job.rendering = job.newRendering()
	return job
}

// inputName is all that a tool learns of the file's name.
const inputName = "input.pdf"

func (j *inspection) run(ctx context.Context, file io.Reader, do work) error {
	go j.pdftoppm.program() //nolint:errcheck // The tool's run gets the same error. Preparing it early only saves that run a wait.
	if err := j.takeIn(file); err != nil {
		return err
	}
	return worst(do(j, ctx), blameHost(j.input.Close()))
}

// unlock takes the survey again with the file's key, if the permissions password is allowed.
func (j *inspection) unlock(ctx context.Context) error {
	if !slices.Contains(j.options.Allow, AllowPermissionsPassword) || j.survey().method == "" {
		return nil
	}
	key, err := j.askForKey(ctx, j.survey().method)
	if key != nil {
		unlocked := takeSurvey(ctx, j.content, j.options.Allow, key)
		j.survey = func() *survey { return unlocked }
	}
	return err
}

func (j *inspection) inspect(outer context.Context) error {
	j.survey = sync.OnceValue(func() *survey { return takeSurvey(outer, j.content, j.options.Allow, nil) })
	if err := j.open(); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(outer)
	defer stop()
	started, full := time.Now(), newClock(ctx, j.options.Timeout)
	j.allowed = full.allowed
	if err := j.unlock(full.timing(ctx)); err != nil {
		return err
	} else if j.hurried && (j.survey().isLocked() || j.survey().active != 0) {
		_, refusal := j.judge(structure{encrypted: j.survey().encrypted, active: j.survey().active}, opinion{readable: true, encrypted: j.survey().encrypted})
		return refusal
	}

	var first structure
	var second opinion
	var byQpdf, byPdfinfo int64
	err := together(stop,
		func() error {
			return j.countAndRender(ctx, stop, full, func(ctx context.Context) (_ opinion, err error) {
				second, err = j.askPdfinfo(ctx)
				byPdfinfo = millisecondsSince(started)
				return second, err
			})
		},
		func() (err error) {
			own := full
			first, err = j.readStructure(own.timing(ctx))
			byQpdf = millisecondsSince(started)
			return err
		},
	)
	if err == nil && !second.readable && !second.encrypted && !first.encrypted && !first.unreadable && !first.cutShort {
		second, err = j.countAndRenderAfterRepair(ctx, stop)
	}
	j.report.Durations.Structure = max(byQpdf, byPdfinfo)
	j.report.Durations.Render = millisecondsSince(started) - j.report.Durations.Structure
	if err != nil {
		return err
	}
	renderable, refusal := j.judge(first, second)
	if !renderable {
		return refusal
	}
	return worst(refusal, j.rendering.judge())
}

// countAndRender draws as many pages as the file says it has, while pdfinfo counts them, and draws again if the number
// was wrong. It never cancels the first drawing, so what is drawn does not depend on timing.
func (j *inspection) countAndRender(ctx context.Context, stop func(), full clock, count func(context.Context) (opinion, error)) error {
	var said opinion
	var countErr error
	likely, own := j.worthRendering(opinion{pages: j.survey().likelyPages}), full
	err := together(stop,
		func() error { return j.rendering.run(ctx, stop, likely, full) },
		func() error {
			said, countErr = count(own.timing(ctx))
			return countErr
		},
	)
	err = worst(countErr, err) // If both tools are missing, this names pdfinfo, which is always tried.
	if pages := j.worthRendering(said); err == nil && pages != likely && pages > 0 {
		j.rendering = j.newRendering()
		return j.rendering.run(ctx, stop, pages, own)
	}
	return err
}

// countAndRenderAfterRepair retries with a rebuilt cross-reference table. qpdf copes with some damaged tables that
// some versions of Poppler do not.
func (j *inspection) countAndRenderAfterRepair(ctx context.Context, stop func()) (said opinion, err error) {
	j.rendering = j.newRendering()
	err = j.asRepaired(func() error {
		return j.countAndRender(ctx, stop, newClock(ctx, j.options.Timeout), func(ctx context.Context) (_ opinion, err error) {
			said, err = j.askPdfinfo(ctx)
			return said, err
		})
	})
	return said, err
}

// worthRendering returns the number of pages to draw, or 0 if said or the survey rules out both a pass and a preview.
func (j *inspection) worthRendering(said opinion) int {
	surveyed := j.survey()
	if (said.encrypted && !surveyed.unlocked) || surveyed.isLocked() || said.pages > j.options.MaxPages || (said.active|surveyed.active != 0 && !j.options.Preview) {
		return 0
	}
	return said.pages
}
