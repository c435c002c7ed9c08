package main

import (
	"context"
	"fmt"
	"os"

	"github.com/lazaret-sandbox/lazaret/tools/pdf"
)

type checkCommand struct {
	Preview fileName `placeholder:"DIR" help:"Write a contact sheet of each file's pages there, as PNG."`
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
	files, err := findFiles(c.Paths)
	if err != nil {
		return err
	}
	if c.Preview != "" {
		if err := os.MkdirAll(string(c.Preview), 0o777); err != nil {
			return fmt.Errorf("--preview: %w", err)
		}
	}
	check := func(ctx context.Context, inspector *pdf.Inspector, index int, options pdf.Options) (line, error) {
		return c.check(ctx, inspector, files[index], options)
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
