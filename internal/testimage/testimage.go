// Package testimage builds container images for tests.
package testimage

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"testing/fstest"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// A File is a file of this machine, and the mode that it gets in an image.
type File struct {
	Source string
	Mode   fs.FileMode
}

// WithFiles adds a layer of files to an image. The keys are paths without the leading slash.
func WithFiles(base v1.Image, files map[string]File) (v1.Image, error) {
	tree := fstest.MapFS{}
	for name, file := range files {
		content, err := os.ReadFile(file.Source)
		if err != nil {
			return nil, err
		}
		tree[name] = &fstest.MapFile{Data: content, Mode: file.Mode}
	}
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	if err := errors.Join(writer.AddFS(tree), writer.Close()); err != nil {
		return nil, err
	}
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive.Bytes())), nil })
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, layer)
}
