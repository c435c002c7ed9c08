package images

import (
	"bufio"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// Save writes an image as an OCI archive, which keeps its digest, with the
// manifest.json that Docker looks for beside it.
func Save(image v1.Image, tag name.Tag, path string) error {
	content, err := archiveFiles(image, tag)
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

func archiveFiles(image v1.Image, tag name.Tag) (files, error) {
	content := files{"/oci-layout": {content: []byte(`{"imageLayoutVersion":"1.0.0"}`)}}
	var failed error
	addBlob := func(blob []byte, err error) string {
		path := fmt.Sprintf("blobs/sha256/%x", sha256.Sum256(blob))
		content["/"+path], failed = file{content: blob}, errors.Join(failed, err)
		return path
	}
	addBlob(image.RawManifest())
	docker := tarball.Descriptor{Config: addBlob(image.RawConfigFile()), RepoTags: []string{tag.String()}}
	layers, err := image.Layers()
	if err != nil {
		return nil, err
	}
	for _, layer := range layers {
		compressed, err := layer.Compressed()
		if err != nil {
			return nil, err
		}
		docker.Layers = append(docker.Layers, addBlob(io.ReadAll(compressed)))
		compressed.Close()
	}

	index, indexErr := mutate.AppendManifests(empty.Index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{
		Annotations: map[string]string{"io.containerd.image.name": tag.String(), "org.opencontainers.image.ref.name": tag.TagStr()},
	}}).RawManifest()
	manifest, manifestErr := json.Marshal(tarball.Manifest{docker})
	content["/index.json"], content["/manifest.json"] = file{content: index}, file{content: manifest}
	return content, errors.Join(failed, indexErr, manifestErr)
}
