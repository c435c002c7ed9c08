// Command lazaret-images builds the images, and can push them. make images runs it;
// see docs/images.md.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/alecthomas/kong"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/lazaret-sandbox/lazaret/images"
)

// localRepository names images that are not pushed. No runtime would look for it on a public registry.
const localRepository = "localhost/lazaret"

type commandLine struct {
	Debs string `required:"" type:"existingdir" help:"A directory of the .deb files to take from."`
	Bin  string `required:"" type:"existingdir" help:"The directory that make build filled."`
	Out  string `required:"" type:"path" help:"The directory for NAME.tar and values.yaml."`
	Push string `placeholder:"REPOSITORY" help:"Also push each image to REPOSITORY/NAME, with Docker's stored credentials."`
	Syft string `type:"existingfile" help:"Also build the source image, with this Syft."`
	Tag  string `default:"latest" help:"The images' tag."`
}

func main() {
	var line commandLine
	kong.Parse(&line, kong.Description("Builds lazaret's images from Debian's packages."))
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	err := line.build(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(2)
	}
}

func (c commandLine) build(ctx context.Context) (err error) {
	repository := cmp.Or(strings.TrimSuffix(c.Push, "/"), localRepository)
	recipes := slices.DeleteFunc(slices.Clone(images.Recipes), func(recipe images.Recipe) bool { return recipe.Foreign != "" && c.Syft == "" })
	tags := map[string]name.Tag{}
	for _, recipe := range recipes {
		// Strictly, so that a name without a registry is not pushed to a public one.
		if tags[recipe.Name], err = name.NewTag(repository+"/"+recipe.Name+":"+c.Tag, name.StrictValidation); err != nil {
			return fmt.Errorf("give a registry and a path, as in registry.example.org/lazaret, and a plain tag: %w", err)
		}
	}
	if err := os.MkdirAll(c.Out, 0o777); err != nil {
		return err
	}
	root, err := os.MkdirTemp("", "lazaret-packages-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(root)) }()
	debian, err := images.Unpack(ctx, c.Debs, root)
	if err != nil {
		return err
	}

	values := fmt.Sprintf("image:\n  repository: %q\n  digests:\n", repository)
	for _, recipe := range recipes {
		tag := tags[recipe.Name]
		image, err := recipe.Build(ctx, debian, c.Bin, c.Syft)
		if err != nil {
			return err
		}
		digest, err := image.Digest()
		if err == nil {
			err = images.Save(image, tag, filepath.Join(c.Out, recipe.Name+".tar"))
		}
		if err == nil && c.Push != "" {
			err = remote.Write(tag, image, remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain))
		}
		if err != nil {
			return fmt.Errorf("%s: %w", tag, err)
		}
		fmt.Printf("%s@%s\n", tag, digest)
		values += fmt.Sprintf("    %s: %s\n", recipe.Name, digest)
	}
	return os.WriteFile(filepath.Join(c.Out, "values.yaml"), []byte(values), 0o666)
}
