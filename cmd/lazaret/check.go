package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/lazaret-sandbox/lazaret/tools/pdf"
)

type checkCommand struct {
	Preview fileName `placeholder:"DIR" help:"Write a contact sheet of each file's pages there, as PNG."`
	JUnit   fileName `name:"junit" placeholder:"FILE" help:"Also write the results there, as JUnit XML."`
	SARIF   fileName `name:"sarif" placeholder:"FILE" help:"Also write the files that did not pass there, as SARIF 2.1.0."`
	batchFlags
}

// A checked file is one line of the output.
type checked struct {
	File string `json:"file"`
	pdf.Report
	PreviewFile string `json:"preview,omitempty"`
	previewErr  error
}

func (c *checked) summary() (pdf.Outcome, string) {
	if c.PreviewFile != "" {
		return c.Outcome, fmt.Sprintf("%s: %s (preview: %s)", c.File, c.Message, c.PreviewFile)
	}
	return c.Outcome, c.File + ": " + c.Message
}

func (c *checked) trouble() error {
	if c.previewErr != nil {
		return fmt.Errorf("no preview of %s: %w", c.File, c.previewErr)
	}
	return nil
}

func (c *checkCommand) Run(ctx context.Context) error {
	files, err := c.findFiles()
	if err != nil {
		return err
	}
	reports, err := createReports(files, &report{flag: "--junit", path: c.JUnit, encode: findings.junit}, &report{flag: "--sarif", path: c.SARIF, encode: findings.sarif})
	if err != nil {
		return err
	}
	found := findings{results: make([]*checked, len(files))}
	err = c.checkAll(ctx, files, found.results)
	if ctx.Err() != nil {
		found.failure = "lazaret was stopped by a signal"
	} else if _, finished := errors.AsType[exitCode](err); err != nil && !finished {
		found.failure = err.Error()
	}
	for i, file := range files {
		if found.results[i] == nil {
			found.results[i] = &checked{File: file.path, Report: pdf.Failure(notChecked, "was not checked: "+found.failure)}
		}
	}
	for _, each := range reports {
		if writeErr := each.write(found); writeErr != nil {
			complain(fmt.Errorf("%s: %w", each.flag, writeErr), "")
			if found.failure == "" {
				err = exitTrouble
			}
		}
	}
	return err
}

// checkAll leaves a nil result for each file that it did not finish.
func (c *checkCommand) checkAll(ctx context.Context, files []candidate, results []*checked) error {
	if c.Preview != "" {
		if err := os.MkdirAll(string(c.Preview), 0o777); err != nil {
			return fmt.Errorf("--preview: %w", err)
		}
	}
	check := func(ctx context.Context, inspector *pdf.Inspector, index int, options pdf.Options) (line, error) {
		result, err := c.check(ctx, inspector, files[index], options)
		if ctx.Err() == nil { // A cancelled read would otherwise be blamed on the file.
			results[index] = result
		}
		return result, err
	}
	return batch{&c.batchFlags, files, []pdf.Outcome{pdf.Passed, pdf.Refused, pdf.Incomplete}, check}.run(ctx)
}

func (c *checkCommand) check(ctx context.Context, inspector *pdf.Inspector, file candidate, options pdf.Options) (*checked, error) {
	result := &checked{File: file.path}
	content, err := file.open(ctx)
	if err != nil {
		result.Report = pdf.Failure(pdf.Unreadable, whyUnreadable(err))
		return result, nil
	}
	defer content.Close()
	options.Preview = c.Preview != ""
	if result.Report, err = inspector.Inspect(ctx, content, options); err != nil {
		return nil, err
	}
	if result.Preview != nil {
		result.PreviewFile, result.previewErr = writePreview(string(c.Preview), result)
		result.Preview = nil
	}
	return result, nil
}
