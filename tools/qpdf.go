package tools

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/lazaret-sandbox/lazaret/sandbox"
)

// structure is what qpdf shows of a file.
type structure struct {
	unreadable, encrypted bool
	pages                 int
	version               string
	active                activeSet
	doubt                 doubt
	rebuilt, hasNull      bool
}

// A doubt is a reason to think that a viewer may see what qpdf did not.
type doubt string

const (
	lostObjects  doubt = "is damaged, and parts of it cannot be checked"
	duplicateKey doubt = "defines an entry twice, which can hide an action"
)

// readStructure lists the file's objects. Viewers differ in when they give up
// on the cross-reference table and search the file instead, so where that can
// matter it looks both ways.
func (j *inspection) readStructure(ctx context.Context) (structure, error) {
	seen, err := j.askQpdf(ctx, j.input, "--json-key=pages", "--json-key=encrypt")
	if err != nil || seen.unreadable || seen.encrypted {
		return seen, err
	}
	var other structure
	switch {
	case seen.rebuilt && seen.hasNull:
		seen.doubt = lostObjects
	case seen.rebuilt:
		other, err = j.askQpdf(ctx, j.input, "--suppress-recovery")
		if other.doubt == duplicateKey { // Other damage is what the rebuild mended.
			seen.doubt = cmp.Or(seen.doubt, other.doubt)
		}
	case seen.hasNull:
		other, err = j.askQpdfToRebuild(ctx)
	}
	seen.active |= other.active
	return seen, err
}

func (j *inspection) askQpdfToRebuild(ctx context.Context) (_ structure, err error) {
	const noTable = "\nstartxref\n0\n%%EOF\n"
	broken, err := j.box.NewInput(inputName, io.MultiReader(bytes.NewReader(j.content), strings.NewReader(noTable)))
	if err != nil {
		return structure{}, err
	}
	defer func() { err = worst(err, broken.Close()) }()
	return j.askQpdf(ctx, broken)
}

func (j *inspection) askQpdf(ctx context.Context, input *sandbox.Input, options ...string) (structure, error) {
	const succeeded, failed, warned = 0, 2, 3
	var (
		document *document
		readErr  error
		warnings warnings
	)
	code, err := j.qpdf.run(ctx, invocation{
		input:  input,
		args:   append(append([]string{"--json=2", "--json-key=qpdf"}, options...), inputName),
		codes:  []int{succeeded, failed, warned},
		stdout: func(untrusted io.Reader) { document, readErr = readDocument(untrusted) },
		stderr: warnings.read,
	})
	switch {
	case err != nil:
		return structure{}, err
	case errors.Is(readErr, errTooManyValues):
		return structure{}, &failure{LimitExceeded, fmt.Sprintf("expands to more than %d values", maxValues)}
	case readErr != nil && code != failed:
		return structure{}, j.qpdf.garbled()
	}

	// Also of a listing that broke off: what it did show still counts.
	found := findActiveContent(document)
	seen := structure{
		unreadable: code == failed,
		encrypted:  document.encrypted || warnings.needsPassword,
		pages:      document.pages,
		version:    document.version,
		active:     found.active,
		rebuilt:    warnings.rebuilt,
		hasNull:    document.hasNull,
	}
	switch {
	case warnings.duplicateActionKey || (warnings.duplicateShortKey && found.usesShortKeys):
		seen.doubt = duplicateKey
	case warnings.unknown || found.unclear || (code == warned && warnings.count == 0):
		seen.doubt = lostObjects
	}
	return seen, nil
}
