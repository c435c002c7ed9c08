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
	"runtime"
	"slices"
	"strings"
	"syscall"

	"github.com/alecthomas/kong"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/lazaret-sandbox/lazaret/images/internal/builder"
)

// localRepository names images that are not pushed. No runtime would look for it on a public registry.
const localRepository = "localhost/lazaret"

type commandLine struct {
	Architectures []builder.Architecture `arg:"" enum:"amd64,arm64" help:"The architectures to build for."`

	Debs     string   `required:"" type:"existingdir" help:"Holds a directory of .deb files for each architecture, and for this machine's."`
	Programs string   `required:"" type:"existingdir" help:"Holds a directory that scripts/programs filled for each architecture."`
	Out      string   `required:"" type:"path" help:"The directory for NAME.tar and values.yaml."`
	Push     string   `placeholder:"REPOSITORY" help:"Also push each image to REPOSITORY/NAME, with Docker's stored credentials."`
	Syft     []string `type:"existingfile" sep:"none" help:"Also build the source image, for the architecture of each Syft that is given."`
	Tag      string   `default:"latest" help:"The images' tag."`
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
	recipes := slices.DeleteFunc(slices.Clone(builder.Recipes), func(recipe builder.Recipe) bool { return recipe.Foreign != "" && len(c.Syft) == 0 })
	tags := map[string]name.Tag{}
	for _, recipe := range recipes {
		// Validate strictly, so that a name without a registry is not pushed to a public one.
		if tags[recipe.Name], err = name.NewTag(repository+"/"+recipe.Name+":"+c.Tag, name.StrictValidation); err != nil {
			return fmt.Errorf("give a registry and a path, as in registry.example.org/lazaret, and a plain tag: %w", err)
		}
	}
	syfts, err := c.syfts()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(c.Out, 0o777); err != nil {
		return err
	}
	root, err := os.MkdirTemp("", "lazaret-packages-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(root)) }()
	inputs, err := c.unpack(ctx, root, syfts)
	if err != nil {
		return err
	}

	values := fmt.Sprintf("image:\n  repository: %q\n  digests:\n", repository)
	for _, recipe := range recipes {
		tag := tags[recipe.Name]
		index, err := recipe.Build(ctx, slices.DeleteFunc(slices.Clone(inputs), func(in builder.Inputs) bool { return recipe.Foreign != "" && in.Foreign == "" }))
		if err != nil {
			return err
		}
		digest, err := index.Digest()
		if err == nil {
			err = builder.Save(index, tag, filepath.Join(c.Out, recipe.Name+".tar"))
		}
		if err == nil && c.Push != "" {
			err = remote.WriteIndex(tag, index, remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain))
		}
		if err != nil {
			return fmt.Errorf("%s: %w", tag, err)
		}
		fmt.Printf("%s@%s\n", tag, digest)
		values += fmt.Sprintf("    %s: %s\n", recipe.Name, digest)
	}
	return os.WriteFile(filepath.Join(c.Out, "values.yaml"), []byte(values), 0o666)
}

// syfts gives each Syft by the architecture that it runs on.
func (c commandLine) syfts() (map[builder.Architecture]string, error) {
	syfts := map[builder.Architecture]string{}
	for _, syft := range c.Syft {
		architecture, err := builder.ArchitectureOf(syft)
		if err != nil {
			return nil, err
		}
		if other := syfts[architecture]; other != "" {
			return nil, fmt.Errorf("%s and %s are both for %s", other, syft, architecture)
		}
		syfts[architecture] = syft
	}
	lacking := slices.DeleteFunc(slices.Clone(c.Architectures), func(each builder.Architecture) bool { return syfts[each] != "" })
	switch {
	case len(syfts) == 0 || len(lacking) == 0:
	case len(lacking) == len(c.Architectures):
		return nil, fmt.Errorf("the source image needs a Syft for %s: give one as CROSS_SYFT=FILE", lacking[0])
	default:
		fmt.Fprintf(os.Stderr, "warning: the source image will not run on %s: give a Syft for it as CROSS_SYFT=FILE\n", lacking[0])
	}
	return syfts, nil
}

// unpack gives the inputs of each architecture, with their packages unpacked beneath root.
func (c commandLine) unpack(ctx context.Context, root string, syfts map[builder.Architecture]string) (inputs []builder.Inputs, err error) {
	const native = builder.Architecture(runtime.GOARCH)
	debian := map[builder.Architecture]*builder.Packages{}
	for _, each := range append([]builder.Architecture{native}, c.Architectures...) {
		if debian[each] != nil {
			continue
		}
		if debian[each], err = builder.Unpack(ctx, each, filepath.Join(c.Debs, string(each)), filepath.Join(root, string(each))); err != nil {
			return nil, err
		}
	}
	for _, each := range c.Architectures {
		inputs = append(inputs, builder.Inputs{
			Debian: debian[each], Native: debian[native], Programs: filepath.Join(c.Programs, string(each)), Foreign: syfts[each],
		})
	}
	return inputs, nil
}
