package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/lazaret-sandbox/lazaret/internal/printable"
	"github.com/lazaret-sandbox/lazaret/profiles"
	"github.com/lazaret-sandbox/lazaret/sandbox"
	"github.com/lazaret-sandbox/lazaret/sandbox/learn"
)

type profileLearnCommand struct {
	Extend fileName `placeholder:"NAME|FILE" help:"Print this profile with the sample's needs added. Write the result to another file."`
	programFlags
}

func (c *profileLearnCommand) Run(ctx context.Context) error {
	words, err := c.words()
	if err != nil {
		return err
	}
	name, text := string(c.Extend), []byte(nil)
	if slices.Contains(profiles.Names(), name) {
		text = fmt.Appendf(nil, "extends = %q", name)
	} else if name != "" {
		if _, err := profiles.Load(name); err != nil {
			return fmt.Errorf("--extend: %w", err)
		} else if text, err = os.ReadFile(name); err != nil {
			return fmt.Errorf("--extend: %w", err)
		}
	}
	sample := learn.Sample{Program: words[0], Args: words[1:], Locale: map[string]string{}}
	for _, variable := range os.Environ() {
		if name, value, _ := strings.Cut(variable, "="); value != "" && (name == "LANG" || strings.HasPrefix(name, "LC_")) {
			sample.Locale[name] = value
		}
	}
	if stdin := passedStdin(); stdin != nil {
		sample.Stdin = (&recording{source: stdin}).replay
	}
	return c.withInputs(func(box *sandbox.Sandbox, inputs []*sandbox.Input) error {
		sample.Box, sample.Inputs = box, inputs
		draft, err := learn.Learn(ctx, sample, name, text)
		if err != nil {
			return err
		} else if _, err := os.Stdout.Write(draft.Text); err != nil {
			return err
		}
		for _, refusal := range draft.Refused {
			if draft.Failure == "" {
				note("the sample works without " + refusal)
			} else {
				note("the profile does not grant " + refusal)
			}
		}
		if draft.Failure == "" {
			return nil
		}
		_ = printable.Copy(os.Stderr, bytes.NewReader(draft.Complaints)) // The error that follows matters more.
		complain(fmt.Errorf("under the learned profile, %s %s", words[0], draft.Failure),
			"check that the sample works by itself, that --input names each file, and that it writes only to its working directory")
		return exitRefused
	})
}

// A recording lets each run of a sample read the same standard input. It reads only as far as a run does.
type recording struct {
	mutex  sync.Mutex
	source io.Reader
	read   []byte
	err    error
}

// readAt gives fewer bytes than were asked for where the source does.
func (r *recording) readAt(buffer []byte, offset int) (int, error) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if offset == len(r.read) && r.err == nil {
		var count int
		count, r.err = r.source.Read(buffer)
		r.read = append(r.read, buffer[:count]...)
	}
	if count := copy(buffer, r.read[offset:]); count > 0 {
		return count, nil
	}
	return 0, r.err
}

func (r *recording) replay() io.Reader { return &replay{recording: r} }

type replay struct {
	*recording
	offset int
}

func (r *replay) Read(buffer []byte) (int, error) {
	count, err := r.readAt(buffer, r.offset)
	r.offset += count
	return count, err
}
