package builder

import (
	"bufio"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// Save writes an index as an OCI archive, which keeps its digest, with the
// manifest.json that Docker looks for beside it.
func Save(index v1.ImageIndex, tag name.Tag, path string) error {
	content, err := archiveFiles(index, tag)
	if err != nil {
		return err
	}
	out, err := os.Create(path)
	if err != nil {
		return err
	}
	buffered := bufio.NewWriter(out)
	return errors.Join(content.writeTar(buffered), buffered.Flush(), out.Close())
}

func archiveFiles(index v1.ImageIndex, tag name.Tag) (files, error) {
	content := files{"/oci-layout": {content: []byte(`{"imageLayoutVersion":"1.0.0"}`)}}
	listed, err := index.IndexManifest()
	if err != nil {
		return nil, err
	}
	var docker tarball.Descriptor
	for i, entry := range listed.Manifests {
		image, err := index.Image(entry.Digest)
		if err != nil {
			return nil, err
		}
		blobs, err := content.addImage(image)
		if err != nil {
			return nil, err
		}
		// In manifest.json a tag can name only one image. Use this machine's architecture, if it was built.
		if i == 0 || entry.Platform.Architecture == runtime.GOARCH {
			docker = blobs
		}
	}
	docker.RepoTags = []string{tag.String()}

	inner, innerErr := index.RawManifest()
	outer, outerErr := mutate.AppendManifests(empty.Index, mutate.IndexAddendum{Add: index, Descriptor: v1.Descriptor{
		Annotations: map[string]string{"io.containerd.image.name": tag.String(), "org.opencontainers.image.ref.name": tag.TagStr()},
	}}).RawManifest()
	manifest, manifestErr := json.Marshal(tarball.Manifest{docker})
	content.addBlob(inner)
	content["/index.json"], content["/manifest.json"] = file{content: outer}, file{content: manifest}
	return content, errors.Join(innerErr, outerErr, manifestErr)
}

// addImage adds an image's blobs, and gives their paths as Docker lists them.
func (f files) addImage(image v1.Image) (tarball.Descriptor, error) {
	manifest, manifestErr := image.RawManifest()
	config, configErr := image.RawConfigFile()
	layers, layersErr := image.Layers()
	if err := errors.Join(manifestErr, configErr, layersErr); err != nil {
		return tarball.Descriptor{}, err
	}
	f.addBlob(manifest)
	blobs := tarball.Descriptor{Config: f.addBlob(config)}
	for _, layer := range layers {
		compressed, err := layer.Compressed()
		if err != nil {
			return blobs, err
		}
		blob, err := io.ReadAll(compressed)
		if err := errors.Join(err, compressed.Close()); err != nil {
			return blobs, err
		}
		blobs.Layers = append(blobs.Layers, f.addBlob(blob))
	}
	return blobs, nil
}

func (f files) addBlob(blob []byte) (path string) {
	path = fmt.Sprintf("blobs/sha256/%x", sha256.Sum256(blob))
	f["/"+path] = file{content: blob}
	return path
}
