package tools

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/lazaret-sandbox/lazaret/sandbox"
)

// structure is what qpdf shows of a file.
type structure struct {
	unreadable, encrypted bool
	pages                 int
	version               string
	active                activeSet
	doubt                 doubt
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
	first, err := j.askQpdf(ctx, j.input, "--json-key=pages", "--json-key=encrypt")
	if err != nil {
		return structure{}, err
	}
	seen := structure{
		unreadable: first.failed, encrypted: first.encrypted || first.needsPassword,
		pages: first.pages, version: first.version,
	}
	if seen.active, seen.doubt = first.judge(); seen.unreadable || seen.encrypted {
		return seen, nil
	}

	unlisted := findUnlisted(j.content, first.listed)
	switch missing := first.hasNull || len(unlisted) > 0; {
	case first.rebuilt && missing:
		seen.doubt = lostObjects
	case first.rebuilt:
		second, err := j.askQpdf(ctx, j.input, "--suppress-recovery")
		if err != nil {
			return structure{}, err
		}
		active, doubt := second.judge()
		if seen.active |= active; doubt == duplicateKey { // Other damage is what the rebuild mended.
			seen.doubt = doubt
		}
	case missing:
		active, err := j.activeOnceRebuilt(ctx, unlisted)
		seen.active |= active
		return seen, err
	}
	return seen, nil
}

func (j *inspection) activeOnceRebuilt(ctx context.Context, unlisted []int) (activeSet, error) {
	input, err := j.box.NewInput(inputName, bytes.NewReader(forRebuilding(j.content, unlisted)))
	if err != nil {
		return 0, err
	}
	rebuilt, err := j.askQpdf(ctx, input)
	if err := worst(err, input.Close()); err != nil {
		return 0, err
	}
	// Only what is in use: a rebuild also brings back all that was ever deleted.
	return findActiveContent(rebuilt.document, rebuilt.trailer).active, nil
}

// A listing is what one run of qpdf printed. If that broke off, what it did show still counts.
type listing struct {
	*document
	warnings
	failed bool
}

// judge looks at every object, whether or not anything refers to it.
func (l *listing) judge() (activeSet, doubt) {
	found := findActiveContent(l.document, l.roots...)
	switch {
	case l.duplicateActionKey || (l.duplicateShortKey && found.usesShortKeys):
		return found.active, duplicateKey
	case l.unknown || found.unclear:
		return found.active, lostObjects
	}
	return found.active, ""
}

func (j *inspection) askQpdf(ctx context.Context, input *sandbox.Input, options ...string) (*listing, error) {
	const succeeded, failed, warned = 0, 2, 3
	var printed listing
	var readErr error
	code, err := j.qpdf.run(ctx, invocation{
		input:  input,
		args:   append(append([]string{"--json=2", "--json-key=qpdf"}, options...), inputName),
		codes:  []int{succeeded, failed, warned},
		stdout: func(untrusted io.Reader) { printed.document, readErr = readDocument(untrusted) },
		stderr: printed.read,
	})
	switch {
	case err != nil:
		return nil, err
	case errors.Is(readErr, errTooManyValues):
		return nil, &failure{LimitExceeded, fmt.Sprintf("expands to more than %d values", maxValues)}
	case (readErr != nil && code != failed) || (code == warned && printed.lines == 0):
		return nil, j.qpdf.garbled()
	}
	printed.failed = code == failed
	return &printed, nil
}
