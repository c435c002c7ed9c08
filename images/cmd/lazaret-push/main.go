// Command lazaret-push puts a release's images and chart in a registry. It uploads and tags in separate steps, so
// that they can be signed in between, and it never moves a tag. make release runs it; see docs/releases.md.
package main

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/alecthomas/kong"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
)

var credentials = remote.WithAuthFromKeychain(authn.DefaultKeychain)

type commandLine struct {
	Check  checkCommand  `cmd:"" help:"Fail unless the registry answers and allows a push."`
	Upload uploadCommand `cmd:"" help:"Upload each artefact by its digest, with no tag."`
	Tag    tagCommand    `cmd:"" help:"Tag the uploaded artefacts."`
}

func main() {
	if err := kong.Parse(&commandLine{}, kong.Description("Pushes a release, with Docker's stored credentials.")).Run(); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(2)
	}
}

// An artefact is an image index or a chart, written as REPOSITORY:TAG@DIGEST.
type artefact struct {
	tag    name.Tag
	digest v1.Hash
}

func (a *artefact) UnmarshalText(text []byte) (err error) {
	tag, digest, _ := strings.Cut(string(text), "@")
	// Strictly, so that a name without a registry is not pushed to a public one.
	if a.tag, err = name.NewTag(tag, name.StrictValidation); err != nil {
		return err
	}
	a.digest, err = v1.NewHash(digest)
	return err
}

func (a artefact) pinned() name.Digest { return a.tag.Digest(a.digest.String()) }

// read takes the artefact from the OCI layout that has its repository's last name.
func (a artefact) read(layouts string) (remote.Taggable, error) {
	index, err := layout.ImageIndexFromPath(filepath.Join(layouts, path.Base(a.tag.RepositoryStr())))
	if err != nil {
		return nil, err
	}
	if inner, err := index.ImageIndex(a.digest); err == nil {
		return inner, nil
	}
	return index.Image(a.digest)
}

// requireFreeTags allows a tag that already has the right digest, so that an interrupted release can be run again.
func requireFreeTags(artefacts []artefact) error {
	for _, a := range artefacts {
		existing, err := remote.Head(a.tag, credentials)
		if refusal, ok := errors.AsType[*transport.Error](err); ok && refusal.StatusCode == http.StatusNotFound {
			continue
		}
		if err != nil {
			return err
		}
		if existing.Digest != a.digest {
			return fmt.Errorf("%s is already released, as %s: choose a new version", a.tag, existing.Digest)
		}
	}
	return nil
}

type checkCommand struct {
	Tag string `arg:"" help:"REPOSITORY:TAG."`
}

func (c checkCommand) Run() error {
	tag, err := name.NewTag(c.Tag, name.StrictValidation)
	if err != nil {
		return err
	}
	// CheckPushPermission takes no context, and so has no timeout.
	answer := make(chan error, 1)
	go func() { answer <- remote.CheckPushPermission(tag, authn.DefaultKeychain, remote.DefaultTransport) }()
	select {
	case err = <-answer:
	case <-time.After(30 * time.Second):
		err = errors.New("it does not answer")
	}
	if err != nil {
		return fmt.Errorf("cannot push to %s, so check its name and your docker login: %w", tag.Repository, err)
	}
	return nil
}

type uploadCommand struct {
	Layouts   string     `required:"" type:"existingdir" help:"Holds an OCI layout for each artefact."`
	Artefacts []artefact `arg:"" help:"REPOSITORY:TAG@DIGEST."`
}

func (c uploadCommand) Run() error {
	if err := requireFreeTags(c.Artefacts); err != nil {
		return err
	}
	for _, a := range c.Artefacts {
		content, err := a.read(c.Layouts)
		if err == nil {
			err = remote.Push(a.pinned(), content, credentials)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", a.tag, err)
		}
	}
	return nil
}

type tagCommand struct {
	Artefacts []artefact `arg:"" help:"REPOSITORY:TAG@DIGEST."`
}

func (c tagCommand) Run() error {
	if err := requireFreeTags(c.Artefacts); err != nil {
		return err
	}
	for _, a := range c.Artefacts {
		manifest, err := remote.Get(a.pinned(), credentials)
		if err == nil {
			err = remote.Tag(a.tag, manifest, credentials)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", a.tag, err)
		}
	}
	return nil
}
