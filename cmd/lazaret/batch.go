package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lazaret-sandbox/lazaret/internal/printable"
	"github.com/lazaret-sandbox/lazaret/sandbox"
	"github.com/lazaret-sandbox/lazaret/tools/pdf"
)

const (
	maxJobs      = 256
	maxPageLimit = 10_000
	maxByteLimit = 128 << 20
)

// batchFlags belong to the commands that take PDFs.
type batchFlags struct {
	Paths    []fileName      `arg:"" name:"path" help:"Files, directories (every .pdf beneath them), or - for standard input."`
	Exclude  []fileName      `sep:"none" placeholder:"GLOB" help:"Skip the paths that match this pattern, which is written as in .gitignore. Repeat it for more."`
	JSON     bool            `help:"Print one JSON object for each file."`
	Allow    []pdf.Exception `placeholder:"KIND" help:"Accept this in a file: invoice-xml, content-credentials or permissions-password."`
	Jobs     int             `default:"${cores}" placeholder:"N" help:"How many tools run at once (default: the cores, ${default})."`
	MaxBytes int             `default:"${max_bytes}" placeholder:"N" help:"Refuse larger files (default: ${default})."`
	MaxPages int             `default:"${max_pages}" placeholder:"N" help:"Refuse longer files (default: ${default})."`
	Timeout  time.Duration   `default:"40s" placeholder:"TIME" help:"How long the tools may take for one file (default: ${default})."`
	sandboxFlags
}

// Validate is called by the parser.
func (f *batchFlags) Validate() error {
	for _, flag := range []struct {
		name        string
		value, most int
	}{{"jobs", f.Jobs, maxJobs}, {"max-bytes", f.MaxBytes, maxByteLimit}, {"max-pages", f.MaxPages, maxPageLimit}} {
		if flag.value < 1 || flag.value > flag.most {
			return fmt.Errorf("--%s must be from 1 to %d", flag.name, flag.most)
		}
	}
	for _, kind := range f.Allow {
		if !slices.Contains(pdf.Exceptions(), kind) {
			return fmt.Errorf("--allow takes invoice-xml, content-credentials or permissions-password, and not %q", kind)
		}
	}
	if f.Timeout < time.Second || f.Timeout > time.Hour {
		return errors.New("--timeout must be from 1s to 1h")
	}
	return nil
}

// A line is what is printed of one file.
type line interface {
	// summary has the outcome, and the text for people.
	summary() (pdf.Outcome, string)
	// trouble is an error that is no fact about the file, or nil.
	trouble() error
}

// A batch does one thing to each of its files.
type batch struct {
	*batchFlags
	files []candidate
	// outcomes are those that the last line counts.
	outcomes []pdf.Outcome
	// do takes the index of a file, and fails only when ctx is cancelled.
	do func(ctx context.Context, inspector *pdf.Inspector, index int, options pdf.Options) (line, error)
}

func (b batch) run(ctx context.Context) error {
	return b.with(func(box *sandbox.Sandbox) error {
		ctx, cancel := context.WithCancel(ctx)
		var workers sync.WaitGroup
		defer workers.Wait()
		defer cancel()

		inspector := pdf.NewInspector(box, b.Jobs)
		queue, results := make(chan int, len(b.files)), make([]chan line, len(b.files))
		for i := range b.files {
			queue <- i
			results[i] = make(chan line, 1)
		}
		close(queue)
		for range b.Jobs {
			workers.Go(func() {
				for i := range queue {
					options := pdf.Options{MaxBytes: b.MaxBytes, MaxPages: b.MaxPages, Timeout: b.Timeout, Allow: b.Allow, Crowded: len(b.files)-i > b.Jobs}
					result, err := b.do(ctx, inspector, i, options)
					if err != nil || ctx.Err() != nil {
						return
					}
					results[i] <- result
				}
			})
		}
		return b.print(ctx, results)
	})
}

// print writes the results in the order of the files, each as soon as it can.
func (b batch) print(ctx context.Context, results []chan line) error {
	bar, counts, code := newProgressBar(len(results)), map[pdf.Outcome]int{}, exitCode(0)
	defer bar.hide()
	for done, pending := range results {
		bar.show(done)
		var result line
		select {
		case result = <-pending:
		case <-ctx.Done():
			return ctx.Err()
		}
		bar.hide()
		if err := b.printOne(result); err != nil {
			return err
		}
		outcome, _ := result.summary()
		if counts[outcome]++; outcome == pdf.Refused {
			code = max(code, exitRefused)
		} else if outcome != pdf.Passed && outcome != pdf.Disarmed {
			code = exitTrouble
		}
		if err := result.trouble(); err != nil {
			complain(err, "")
			code = exitTrouble
		}
	}
	if !b.JSON {
		var tallies []string
		for _, outcome := range b.outcomes {
			tallies = append(tallies, fmt.Sprint(counts[outcome], " ", outcome))
		}
		if _, err := fmt.Printf("\n%s\n", strings.Join(tallies, ", ")); err != nil {
			return err
		}
	}
	return code
}

func (b batch) printOne(result line) error {
	if b.JSON {
		encoded, err := json.Marshal(result)
		if err == nil {
			_, err = fmt.Println(printable.JSON(string(encoded)))
		}
		return err
	}
	outcome, text := result.summary()
	_, err := fmt.Println(printable.Text(fmt.Sprintf("%-10s  %s", outcome, text)))
	return err
}
