package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/lazaret-sandbox/lazaret/internal/printable"
	"github.com/lazaret-sandbox/lazaret/profiles"
	"github.com/lazaret-sandbox/lazaret/sandbox"
	"github.com/lazaret-sandbox/lazaret/sandbox/learn"
)

type runCommand struct {
	Profile fileName `required:"" placeholder:"NAME|FILE" help:"A built-in profile, or a TOML file."`
	Output  fileName `placeholder:"DIR" help:"Copy the files that the program leaves in its working directory there, if it exits by itself. Nothing is overwritten."`
	JSON    fileName `placeholder:"FILE" help:"Write there how the run ended, and what it used."`
	Explain bool     `help:"List the paths, allocations and calls that the profile has denied the program. This slows the run down."`
	programFlags
}

func (c *runCommand) Run(ctx context.Context) error {
	var report *os.File
	if c.JSON != "" { // It is opened first, so that a bad path costs no run, and no earlier report is taken for this one's.
		var err error
		if report, err = os.Create(string(c.JSON)); err != nil {
			return fmt.Errorf("--json: %w", err)
		}
	}
	var ended ending
	err := c.run(ctx, &ended)
	if err != nil {
		ended.Ending, ended.ExitCode, ended.Message = "error", exitNoSandbox, err.Error()
		errors.As(err, &ended.ExitCode)
	}
	if report != nil {
		if writeErr := errors.Join(json.NewEncoder(report).Encode(ended), report.Close()); writeErr != nil && err == nil {
			err = fmt.Errorf("--json: %w", writeErr)
		}
	}
	if err != nil {
		return err
	}
	return ended.ExitCode
}

func (c *runCommand) run(ctx context.Context, ended *ending) error {
	words, err := c.words()
	if err != nil {
		return err
	}
	profile, err := profiles.Load(string(c.Profile))
	if err != nil {
		return err
	} else if c.JSON != "" {
		ended.ProfileDigest = profile.Digest()
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	command := sandbox.Command{Args: words[1:], Stdin: passedStdin(), Stdout: relay(ctx, os.Stdout, fail), Stderr: relay(ctx, os.Stderr, fail)}
	if c.Output != "" {
		if command.Output, err = openOutput(string(c.Output)); err != nil {
			return fmt.Errorf("--output: %w", err)
		}
		defer command.Output.Close()
	}
	explainer := learn.NewExplainer(profile)
	if c.Explain {
		command.Observe = explainer.Observe
	}
	return c.withInputs(func(box *sandbox.Sandbox, inputs []*sandbox.Input) error {
		ended.Wall, command.Inputs = box.Wall(), inputs
		program, err := box.Prepare(profile, words[0])
		if err != nil {
			return err
		}
		result, err := program.Run(ctx, command)
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case errors.Is(err, fs.ErrExist):
			return &sandbox.HostError{Err: err, Hint: "nothing is overwritten, and nothing is added to a directory that exists: give --output an empty directory"}
		case err != nil:
			return err
		}
		ended.fillIn(result)
		if ended.Denied, err = explainer.Denials(); err != nil {
			return fmt.Errorf("--explain: %w", err)
		}
		c.tell(words[0], result, profile, ended.Denied)
		return nil
	})
}

func openOutput(path string) (*os.Root, error) {
	if err := os.MkdirAll(path, 0o777); err != nil {
		return nil, err
	}
	return os.OpenRoot(path)
}

// tell says nothing of a run that exited and lost no file, unless it is to be explained.
func (c *runCommand) tell(program string, result sandbox.Result, profile *profiles.Profile, denials []string) {
	for _, denial := range denials {
		note(program + " " + denial)
	}
	if c.Explain && len(denials) == 0 {
		note("the profile denied " + program + " no path and no allocation")
	}
	if result.Ending != sandbox.Exited {
		complain(fmt.Errorf("%s %s", program, result), hintFor(result, profile))
	} else if result.Files > 0 && c.Output == "" {
		note(fmt.Sprintf("the files that %s wrote were discarded (%d of them): --output DIR keeps them", program, result.Files))
	}
}

// relay passes on a program's output, but never its commands to a terminal. It
// gives up when ctx ends, even on a reader that has stalled.
func relay(ctx context.Context, to *os.File, fail context.CancelCauseFunc) func(io.Reader) {
	return func(untrusted io.Reader) {
		reader, writer := io.Pipe()
		defer context.AfterFunc(ctx, func() { writer.CloseWithError(ctx.Err()) })()
		written := make(chan struct{})
		go func() {
			defer close(written)
			var err error
			if isTerminal(to) {
				err = printable.Copy(to, reader)
			} else {
				_, err = io.Copy(to, reader)
			}
			if err != nil {
				fail(err)
			}
		}()
		_, err := io.Copy(writer, untrusted)
		writer.CloseWithError(err)
		select {
		case <-written:
		case <-ctx.Done():
		}
	}
}
