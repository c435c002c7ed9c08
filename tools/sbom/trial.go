package sbom

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"io"
)

const trialRevision = "trial"

// writeTrialArchive writes an archive that has one package.
func writeTrialArchive(to io.Writer) error {
	const manifest = "module trial\nrequire example.org/trial v1.0.0\n"
	zipped := gzip.NewWriter(to)
	archive := tar.NewWriter(zipped)
	err := errors.Join(
		archive.WriteHeader(&tar.Header{Typeflag: tar.TypeXGlobalHeader, PAXRecords: map[string]string{"comment": trialRevision}}),
		archive.WriteHeader(&tar.Header{Name: "trial/go.mod", Size: int64(len(manifest))}),
	)
	_, written := io.WriteString(archive, manifest)
	return errors.Join(err, written, archive.Close(), zipped.Close())
}
