package pdf

import (
	"bytes"
	"cmp"
	"context"
	_ "embed" // For the trial file.
	"errors"
	"fmt"
	"sync"

	"github.com/lazaret-sandbox/lazaret/profiles"
	"github.com/lazaret-sandbox/lazaret/sandbox"
	"github.com/lazaret-sandbox/lazaret/tools"
)

// Provenance asks each tool for its version, and inspects a trial file. It fails if a tool is missing, too old, or
// does not work under its profile here. A tool that prints no version is listed as "unknown".
func (i *Inspector) Provenance(ctx context.Context) (tools.Provenance, error) {
	found := tools.Provenance{Wall: string(i.box.Wall()), Versions: map[string]string{}, ProfileDigests: map[string]string{}}
	all := []*tool{i.qpdf, i.pdfinfo, i.pdftoppm}
	var asking sync.WaitGroup
	for _, tool := range all {
		asking.Go(func() { tool.version() })
	}
	trialErr := i.try(ctx)
	asking.Wait()
	for _, tool := range all {
		profile, loadErr := profiles.Load(tool.name)
		_, missing := tool.program()
		if err := cmp.Or(loadErr, missing, tool.tooOld()); err != nil {
			return found, err
		}
		found.Versions[tool.name], found.ProfileDigests[tool.name] = tool.version(), profile.Digest()
	}
	return found, trialErr
}

// trialFile has only text, in two fonts that it does not embed. So pdftoppm has to go through
// fontconfig, which is the library that differs most from host to host.
//
//go:embed trial.pdf
var trialFile []byte

// try inspects the trial file, to find a mismatch between the tools and their profiles before an upload is blamed for it.
func (i *Inspector) try(ctx context.Context) error {
	job := i.newInspection(Options{})
	switch err := job.run(ctx, bytes.NewReader(trialFile), (*inspection).inspect); {
	case errors.Is(err, context.Canceled):
		return err
	case err != nil:
		return &sandbox.HostError{
			Err:  fmt.Errorf("the tools fail on a harmless trial file: %w", err),
			Hint: "their builds or libraries may need more than their profiles allow: use lazaret's checker image, or a newer lazaret",
		}
	case len(job.rendering.blank) > 0:
		return &sandbox.HostError{
			Err:  errors.New("pdftoppm drew none of a trial file's text"),
			Hint: "install fonts, such as fonts-urw-base35, in a directory that lazaret profile show pdftoppm lists",
		}
	}
	return nil
}
