// Package imagetest shows that a checker image still isolates. It runs the image
// under a runtime, against the real API and clamd, with and without hostile
// stand-ins for qpdf. See docs/images.md.
//
// It needs root, gcc, and network and mount namespaces of its own.
package imagetest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/lazaret-sandbox/lazaret/internal/container"
	"github.com/lazaret-sandbox/lazaret/sandbox"
)

// A Check is a group of rows that can be chosen.
type Check string

// The checks.
const (
	Process  Check = "process"
	SelfTest Check = "selftest"
	Secret   Check = "secret"
	Abnormal Check = "abnormal"
	Files    Check = "files"
	Corpus   Check = "corpus"
)

// A Plan says what to test.
type Plan struct {
	Checker, API, Clamd *container.Image
	// Only, if it is not empty, lists the checks to run. Without a CorpusDir there is no [Corpus] check.
	Only      []Check
	CorpusDir string
	// Work is an empty directory.
	Work string
}

// A Row is the result of one claim under one runtime. Its Detail may hold untrusted text from the image.
type Row struct {
	Runtime string
	Check   Check
	Claim   string
	Passed  bool
	Detail  string
}

// A claim is a statement about the image. show tests it, and returns the evidence, or an error if it does not hold.
type claim struct {
	check Check
	text  string
	show  func(*trial, context.Context) (string, error)
}

func claims() []claim {
	all := []claim{
		{Process, "the image has no shell or setuid file, and is not root's", (*trial).plainImage},
		{Process, "PID 1 is the supervisor, alone, and ends on SIGTERM", (*trial).supervisorIsPID1},
		{SelfTest, "the self-test passes, with the expected wall and profiles", (*trial).selfTest},
		{Secret, "a hostile qpdf finds the secret nowhere", (*trial).secretIsHidden},
	}
	for _, fault := range faults {
		show := func(t *trial, ctx context.Context) (string, error) { return t.endsTheSupervisor(ctx, fault) }
		all = append(all, claim{Abnormal, "a qpdf that " + fault.does + " ends the supervisor", show})
	}
	return append(all,
		claim{Abnormal, "what a killed supervisor left is gone at the next start", (*trial).nextStartIsClean},
		claim{Files, "good PDFs are checked and active ones fail, end to end", (*trial).filesGetTheirVerdicts},
		claim{Corpus, "the corpus gets its right answers", (*trial).scoreCorpus},
	)
}

// Run tests each claim, and reports its row at once. An empty wall accepts any wall. Run fails only if the test itself
// could not be set up.
func (p Plan) Run(ctx context.Context, runtime container.Runtime, wall sandbox.Wall, report func(Row)) error {
	// If the supervisor cannot start with the image's own tools, skip the later claims, which would each wait for it.
	var unfit error
	for _, claim := range claims() {
		if (len(p.Only) > 0 && !slices.Contains(p.Only, claim.check)) || (claim.check == Corpus && p.CorpusDir == "") {
			continue
		}
		row := Row{Runtime: runtime.Name(), Check: claim.check, Claim: claim.text}
		detail, err := "", unfit
		if unfit == nil || claim.check == SelfTest {
			detail, err = (&trial{Plan: p, runtime: runtime, wall: wall}).try(ctx, claim)
		}
		if _, ours := errors.AsType[setupError](err); ours || ctx.Err() != nil {
			return fmt.Errorf("%s: %w", claim.text, cmp.Or(context.Cause(ctx), err))
		}
		if errors.Is(err, errNoStart) {
			unfit = errors.New("not tried, since the supervisor does not start")
		}
		if row.Passed, row.Detail = err == nil, detail; err != nil {
			row.Detail = err.Error()
		}
		report(row)
	}
	return nil
}

// A setupError is a failure of the test itself, and says nothing about the checker's image.
type setupError struct{ error }

func setup(err error) error {
	if err != nil {
		return setupError{err}
	}
	return nil
}
