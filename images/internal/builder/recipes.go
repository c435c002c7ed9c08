// Package builder builds lazaret's container images from Debian's packages, with no
// daemon and no base image.
//
// [Unpack] each architecture's packages, [Recipe.Build] each of [Recipes], and [Save] it.
// An image holds only what its recipe names and the libraries that those programs link.
// Nothing in it depends on the time, the user or the directory of the build.
package builder

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// User is the user and the group that every image runs as.
const User = 65532

// A Recipe says what one image holds.
type Recipe struct {
	Name string
	// Entrypoint is one of our own programs.
	Entrypoint string
	// Beside lists more of our own programs to include. They must be statically linked.
	Beside    []string
	Args, Env []string
	Ports     []int
	// Paths are patterns for files and directories of Debian's packages.
	Paths []string
	// Foreign names an Apache-2.0 program that Debian does not have. [Inputs] gives its path.
	Foreign string
	// Writable is a directory that belongs to [User], and is meant for a volume.
	Writable string
	// Generate adds what a package's installation script would have made.
	Generate func(context.Context, *tree) error
}

// Inputs are what the images of one architecture are made from.
type Inputs struct {
	Debian *Packages
	// Native are the same packages for this machine, on which the build runs one of their programs.
	Native *Packages
	// Programs is a directory with our programs, and the file LICENSES that covers them.
	Programs string
	// Foreign is the path of a recipe's Foreign program.
	Foreign string
}

// Recipes are all the images.
var Recipes = []Recipe{
	{
		Name: "checker", Entrypoint: "lazaret", Args: []string{"supervise"},
		Env: []string{"LAZARET_METRICS_LISTEN=:8083"}, Ports: []int{8083},
		Paths:    []string{"/usr/bin/qpdf", "/usr/bin/pdfinfo", "/usr/bin/pdftoppm", "/usr/share/poppler"},
		Generate: addFonts,
	},
	{
		Name: "api", Entrypoint: "lazaret-api", Beside: []string{"lazaret-replacer"},
		Env: []string{
			"LAZARET_LISTEN=:8080", "LAZARET_CHECKING_LISTEN=:8081", "LAZARET_METRICS_LISTEN=:8082",
			"LAZARET_DATABASE=/var/lib/lazaret/lazaret.db",
		},
		Ports: []int{8080, 8081, 8082}, Writable: "/var/lib/lazaret",
		Generate: addCertificates,
	},
	{
		Name: "fetcher", Entrypoint: "lazaret", Args: []string{"supervise"},
		Env: []string{"LAZARET_ROLE=fetch", "LAZARET_METRICS_LISTEN=:8083"}, Ports: []int{8083},
		Generate: addCertificates,
	},
	{
		Name: "source", Entrypoint: "lazaret", Args: []string{"supervise"},
		Env: []string{"LAZARET_ROLE=source", "LAZARET_METRICS_LISTEN=:8083", "LAZARET_VOLUME=/volume"}, Ports: []int{8083},
		Foreign: "syft", Writable: "/volume",
		Generate: addCertificates,
	},
	{
		Name: "clamd", Entrypoint: "lazaret-clamd",
		Env: []string{"LAZARET_LISTEN=0.0.0.0:3310", "LAZARET_PROBE_LISTEN=:8084"}, Ports: []int{3310, 8084},
		// clamd loads gconv's modules to read text in other encodings. From ClamAV 1.5 on,
		// /etc/clamav holds the certificates that verify the signatures.
		Paths:    []string{"/usr/sbin/clamd", "/usr/bin/freshclam", "/usr/lib/*/gconv", "/etc/clamav"},
		Writable: "/var/lib/clamav",
		Generate: addCertificates,
	},
}

// Build gives an index with one image for each of the inputs.
func (r Recipe) Build(ctx context.Context, inputs []Inputs) (v1.ImageIndex, error) {
	var index v1.ImageIndex = empty.Index
	for _, in := range inputs {
		image, err := r.image(ctx, in)
		if err != nil {
			return nil, fmt.Errorf("the %s image for %s: %w", r.Name, in.Debian.architecture, err)
		}
		platform := &v1.Platform{OS: "linux", Architecture: string(in.Debian.architecture)}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: platform}})
	}
	return index, nil
}

func (r Recipe) image(ctx context.Context, in Inputs) (v1.Image, error) {
	entrypoint := "/usr/bin/" + r.Entrypoint
	system, err := r.system(ctx, in)
	if err != nil {
		return nil, err
	}
	licenses, err := os.ReadFile(filepath.Join(in.Programs, "LICENSES"))
	if err != nil {
		return nil, err
	}
	ours := files{"/usr/share/doc/lazaret/copyright": {content: licenses}}
	for _, name := range append([]string{r.Entrypoint}, r.Beside...) {
		program, err := os.ReadFile(filepath.Join(in.Programs, name))
		if err != nil {
			return nil, err
		}
		ours["/usr/bin/"+name] = file{content: program, executable: true}
	}

	config := v1.Config{
		User: fmt.Sprint(User, ":", User), WorkingDir: "/", Entrypoint: []string{entrypoint}, Cmd: r.Args,
		Env: slices.Concat([]string{"PATH=/usr/bin:/usr/sbin"}, r.Env), ExposedPorts: map[string]struct{}{},
		Labels: map[string]string{
			"org.opencontainers.image.title":  "lazaret " + r.Name,
			"org.opencontainers.image.source": "https://github.com/lazaret-sandbox/lazaret",
		},
	}
	for _, port := range r.Ports {
		config.ExposedPorts[fmt.Sprint(port, "/tcp")] = struct{}{}
	}
	image := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	image, err = mutate.ConfigFile(image, &v1.ConfigFile{
		OS: "linux", Architecture: string(in.Debian.architecture), Created: v1.Time{Time: epoch}, RootFS: v1.RootFS{Type: "layers"}, Config: config,
	})
	if err != nil {
		return nil, err
	}
	// Two layers, so that a new lazaret does not mean pulling the parsers again.
	for _, content := range []files{system, ours} {
		layer, err := content.layer()
		if err != nil {
			return nil, err
		}
		if image, err = mutate.Append(image, mutate.Addendum{Layer: layer, History: v1.History{Created: v1.Time{Time: epoch}}}); err != nil {
			return nil, err
		}
	}
	return image, nil
}

// system returns the files of the lower layer: everything but our own programs.
func (r Recipe) system(ctx context.Context, in Inputs) (files, error) {
	t := &tree{debian: in.Debian, native: in.Native, files: files{}, packages: map[string]bool{}}
	// Vulnerability scanners read os-release to know whose advisories apply.
	for _, pattern := range append([]string{"/etc/os-release", "/usr/share/common-licenses"}, r.Paths...) {
		if err := t.addMatches(pattern); err != nil {
			return nil, err
		}
	}
	if err := t.addLibrariesOf(filepath.Join(in.Programs, r.Entrypoint)); err != nil {
		return nil, err
	}
	if r.Foreign != "" {
		if err := t.addForeign(r.Foreign, in.Foreign); err != nil {
			return nil, err
		}
	}
	if err := r.Generate(ctx, t); err != nil {
		return nil, err
	}
	if err := t.recordPackages(); err != nil {
		return nil, err
	}
	maps.Copy(t.files, files{
		"/etc/passwd": {content: fmt.Appendf(nil, "root:x:0:0::/:/nonexistent\nlazaret:x:%d:%[1]d::/:/nonexistent\n", User)},
		"/etc/group":  {content: fmt.Appendf(nil, "root:x:0:\nlazaret:x:%d:\n", User)},
	})
	for _, directory := range []string{"/tmp", r.Writable} {
		if directory != "" {
			t.files[directory] = file{writableDirectory: true}
		}
	}
	return t.files, nil
}
