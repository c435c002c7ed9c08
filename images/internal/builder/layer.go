package builder

import (
	"archive/tar"
	"bytes"
	"io"
	"maps"
	"path"
	"slices"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// epoch is the time of every file. It is not 0, which some runtimes take for "unknown".
var epoch = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

// A file has no owner, time or mode of its own, so it cannot be setuid or vary from build to build.
type file struct {
	content           []byte
	executable        bool
	link              string
	writableDirectory bool
}

// files maps absolute paths to files. Their parent directories are implied.
type files map[string]file

func (f files) writeTar(out io.Writer) error {
	headers := map[string]*tar.Header{}
	for name, file := range f {
		header := &tar.Header{Typeflag: tar.TypeReg, Mode: 0o644, Size: int64(len(file.content))}
		switch {
		case file.link != "":
			header = &tar.Header{Typeflag: tar.TypeSymlink, Mode: 0o777, Linkname: file.link}
		case file.writableDirectory:
			header = &tar.Header{Typeflag: tar.TypeDir, Mode: 0o700, Uid: User, Gid: User}
		case file.executable:
			header.Mode = 0o755
		}
		headers[name] = header
		for above := path.Dir(name); above != "/" && headers[above] == nil; above = path.Dir(above) {
			headers[above] = &tar.Header{Typeflag: tar.TypeDir, Mode: 0o755}
		}
	}
	archive := tar.NewWriter(out)
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		header := headers[name]
		header.Name, header.ModTime = name[1:], epoch
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		if _, err := archive.Write(f[name].content); err != nil {
			return err
		}
	}
	return archive.Close()
}

func (f files) layer() (v1.Layer, error) {
	var archive bytes.Buffer
	if err := f.writeTar(&archive); err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive.Bytes())), nil }
	return tarball.LayerFromOpener(open, tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching)
}
