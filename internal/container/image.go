package container

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/validate"
	"github.com/moby/go-archive/chrootarchive"
	"github.com/moby/go-archive/compression"
)

// maxBytes bounds an archive, and the sum of an image's layers, once they are unpacked.
const maxBytes = 8 << 30

// An Image is unpacked, and ready to run.
type Image struct {
	Source, Digest string
	Root           string
	Config         v1.Config
}

var thisPlatform = v1.Platform{OS: "linux", Architecture: runtime.GOARCH}

// Unpack unpacks an image into dir, which it creates. source is an OCI or Docker archive, or a reference that names
// its registry.
func Unpack(ctx context.Context, source, dir string) (*Image, error) {
	image, err := unpack(ctx, source, dir)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		err = errors.New("it unpacks to more than 8 GiB")
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", source, err)
	}
	return image, nil
}

func unpack(ctx context.Context, source, dir string) (*Image, error) {
	root, saved := filepath.Join(dir, "root"), filepath.Join(dir, "archive")
	if err := errors.Join(os.MkdirAll(root, 0o755), os.Mkdir(saved, 0o700)); err != nil {
		return nil, err
	}
	image, err := load(ctx, source, saved)
	if err != nil {
		return nil, err
	}
	digest, digestErr := image.Digest()
	config, configErr := image.ConfigFile()
	layers, layersErr := image.Layers()
	if err := errors.Join(digestErr, configErr, layersErr); err != nil {
		return nil, err
	}
	if config.OS != thisPlatform.OS || config.Architecture != thisPlatform.Architecture {
		return nil, fmt.Errorf("it is for %s, and this machine is %s", config.Platform(), thisPlatform)
	}
	left := int64(maxBytes)
	for _, layer := range layers {
		content, err := layer.Uncompressed()
		if err != nil {
			return nil, err
		}
		limited := http.MaxBytesReader(nil, content, left)
		// In a chroot, so that no link in the layer leads out of it.
		size, err := chrootarchive.ApplyUncompressedLayer(root, limited, nil)
		if err == nil {
			_, err = io.Copy(io.Discard, limited) // A download's digest is checked at its end.
		}
		if err := errors.Join(err, content.Close()); err != nil {
			return nil, err
		}
		left -= size
	}
	return &Image{source, digest.String(), root, config.Config}, os.RemoveAll(saved)
}

func load(ctx context.Context, source, dir string) (v1.Image, error) {
	file, err := os.Open(source)
	if errors.Is(err, os.ErrNotExist) {
		return pull(ctx, source)
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	plain := filepath.Join(dir, "image.tar")
	if err = decompress(file, plain); err == nil {
		err = untar(plain, filepath.Join(dir, "layout"))
	}
	if err != nil {
		return nil, fmt.Errorf("it is no whole tar archive: %w", err)
	}

	var image v1.Image
	if index, noIndex := layout.ImageIndexFromPath(filepath.Join(dir, "layout")); noIndex == nil {
		image, err = onlyImage(index)
	} else {
		image, err = tarball.ImageFromPath(plain, nil)
	}
	if err == nil {
		err = validate.Image(image)
	}
	if err != nil {
		return nil, fmt.Errorf("it is no archive of one image, as docker save writes: %w", err)
	}
	return image, nil
}

func decompress(packed io.Reader, path string) error {
	plain, err := compression.DecompressStream(packed)
	if err != nil {
		return err
	}
	defer plain.Close()
	out, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = io.Copy(out, http.MaxBytesReader(nil, plain, maxBytes))
	return errors.Join(err, out.Close())
}

func untar(path, dir string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return chrootarchive.UntarUncompressed(file, dir, nil)
}

// onlyImage returns the index's one image for this platform. That skips attestations, whose platform is "unknown".
func onlyImage(index v1.ImageIndex) (v1.Image, error) {
	manifest, err := index.IndexManifest()
	if err != nil {
		return nil, err
	}
	found := slices.DeleteFunc(manifest.Manifests, func(d v1.Descriptor) bool { return d.Platform != nil && !d.Platform.Satisfies(thisPlatform) })
	found = slices.CompactFunc(found, func(a, b v1.Descriptor) bool { return a.Digest == b.Digest }) // An image is listed once for each tag.
	if len(found) != 1 {
		return nil, fmt.Errorf("it holds %d for %s", len(found), thisPlatform)
	}
	if !found[0].MediaType.IsIndex() {
		return index.Image(found[0].Digest)
	}
	if index, err = index.ImageIndex(found[0].Digest); err != nil {
		return nil, err
	}
	return onlyImage(index)
}

// pull fetches an image. It refuses a name without a registry, so that a mistyped file name is not looked up on a public one.
func pull(ctx context.Context, source string) (v1.Image, error) {
	reference, err := name.ParseReference(source, name.WithDefaultRegistry(""))
	if err != nil || reference.Context().RegistryStr() == "" || strings.HasPrefix(source, ".") || strings.Contains(filepath.Base(source), ".tar") {
		return nil, errors.New("there is no such file, and it is no reference like registry.example.org/checker:tag")
	}
	return remote.Image(reference, remote.WithContext(ctx), remote.WithPlatform(thisPlatform), remote.WithAuthFromKeychain(authn.DefaultKeychain))
}
