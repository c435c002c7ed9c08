package pdf

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/lazaret-sandbox/lazaret/sandbox"
	"github.com/lazaret-sandbox/lazaret/tools"
)

// structure is what qpdf and the census show of a file.
type structure struct {
	unreadable, encrypted bool
	// cutShort, alsoZIP and unclear come from the census. unclear says that a viewer may see something that the census could not.
	cutShort, alsoZIP, unclear bool
	pages                      int
	version                    string
	active                     activeSet
}

// readStructure judges the objects that qpdf lists, and all that the census reaches.
func (j *inspection) readStructure(ctx context.Context) (structure, error) {
	answer, err := j.askQpdf(ctx, j.input)
	if err != nil {
		return structure{}, err
	}
	surveyed := j.survey()
	byListing := surveyed.rulesForListing(j.options.Allow)
	seen := structure{
		encrypted: answer.encrypted || answer.needsPassword || surveyed.encrypted,
		cutShort:  surveyed.cutShort, alsoZIP: surveyed.alsoZIP, unclear: surveyed.unclear,
		active: findActiveContent(answer.document, byListing).active | surveyed.active,
	}
	if (answer.failed || answer.rebuilt || answer.pages == 0) && !seen.encrypted && !seen.cutShort {
		repaired, err := j.askQpdfAfterRepair(ctx)
		if err != nil {
			return structure{}, err
		}
		if seen.active |= findActiveContent(repaired.document, byListing).active; !repaired.failed && repaired.pages > 0 {
			answer = repaired
		}
	}
	seen.unreadable, seen.pages, seen.version = answer.failed, answer.pages, answer.version
	return seen, nil
}

func (j *inspection) askQpdfAfterRepair(ctx context.Context) (answer *qpdfAnswer, err error) {
	err = j.withInput(j.repairedContent(), func(repaired *sandbox.Input) (err error) {
		answer, err = j.askQpdf(ctx, repaired)
		return err
	})
	return answer, err
}

const qpdfSucceeded, qpdfFailed, qpdfWarned = 0, 2, 3

var qpdfCodes = []int{qpdfSucceeded, qpdfFailed, qpdfWarned}

// A qpdfAnswer is the result of one run of qpdf. If the listing broke off, what it did show still counts.
type qpdfAnswer struct {
	listing
	failed bool
	qpdfWarnings
}

// qpdfWarnings records the only warnings that matter, since the census reads whatever qpdf drops.
type qpdfWarnings struct{ warned, namedFile, needsPassword, rebuilt bool }

func (a *qpdfWarnings) readWarning(line []byte) {
	a.warned, a.namedFile = true, a.namedFile || containsAny(line, inputName)
	a.needsPassword = a.needsPassword || bytes.HasSuffix(line, []byte(": invalid password"))
	a.rebuilt = a.rebuilt || bytes.HasSuffix(line, []byte(": Attempting to reconstruct cross-reference table"))
}

func (j *inspection) askQpdf(ctx context.Context, input *sandbox.Input) (*qpdfAnswer, error) {
	var answer qpdfAnswer
	var readErr error
	code, err := j.qpdf.run(ctx, invocation{
		inputs: []*sandbox.Input{input},
		args:   []string{"--json=2", "--json-key=qpdf", "--json-key=pages", "--json-key=encrypt", inputName},
		codes:  qpdfCodes,
		stdout: func(untrusted io.Reader) { answer.listing, readErr = readListing(untrusted) },
		stderr: answer.readWarning,
	})
	switch {
	case err != nil:
		return nil, err
	case code == qpdfFailed && !answer.namedFile && j.qpdf.tooOld() != nil: // A usage error has the same exit code as a damaged file.
		return nil, j.qpdf.tooOld()
	case errors.Is(readErr, errTooManyValues):
		return nil, tools.Fail(tools.LimitExceeded, fmt.Sprintf("expands to more than %d values", maxValues))
	case (readErr != nil && code != qpdfFailed) || (code == qpdfWarned && !answer.warned):
		return nil, j.qpdf.garbled()
	}
	answer.failed = code == qpdfFailed
	return &answer, nil
}
