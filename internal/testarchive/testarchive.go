// Package testarchive builds source archives for tests, including archives that git would never write.
package testarchive

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"strings"
)

// Revision is the commit that [Of] names.
const Revision = "0123456789abcdef0123456789abcdef01234567"

// A Member is one entry of an archive. If its Size exceeds its Content, the rest is zeros.
type Member struct {
	tar.Header
	Content string
}

// File returns a regular file. name includes the top-level directory.
func File(name, content string) Member {
	return Member{tar.Header{Typeflag: tar.TypeReg, Name: name, Size: int64(len(content))}, content}
}

// Zeros is a file that compresses a thousandfold.
func Zeros(name string, size int64) Member {
	return Member{Header: tar.Header{Typeflag: tar.TypeReg, Name: name, Size: size}}
}

// Special is a directory, a link, a device or the like.
func Special(kind byte, name string) Member {
	return Member{Header: tar.Header{Typeflag: kind, Name: name, Linkname: map[byte]string{tar.TypeSymlink: "target", tar.TypeLink: "root/target"}[kind]}}
}

// Commit is the header with which git archive begins.
func Commit(revision string) Member {
	return Member{Header: tar.Header{Typeflag: tar.TypeXGlobalHeader, Name: "pax_global_header", PAXRecords: map[string]string{"comment": revision}}}
}

// Many returns count empty files in the directory "root".
func Many(count int) (members []Member) {
	for i := range count {
		members = append(members, File(fmt.Sprint("root/", i), ""))
	}
	return members
}

// Of returns a .tar.gz of the members, with the header that names [Revision].
func Of(members ...Member) []byte {
	return Zipped(Tar(append([]Member{Commit(Revision)}, members...)...))
}

type zeros struct{}

func (zeros) Read(buffer []byte) (int, error) { clear(buffer); return len(buffer), nil }

// Tar returns an uncompressed archive of exactly these members.
func Tar(members ...Member) io.Reader {
	reader, writer := io.Pipe()
	go func() {
		var err error
		archive := tar.NewWriter(writer)
		for i := 0; i < len(members) && err == nil; i++ {
			if err = archive.WriteHeader(&members[i].Header); err == nil && members[i].Size > 0 {
				_, err = io.CopyN(archive, io.MultiReader(strings.NewReader(members[i].Content), zeros{}), members[i].Size)
			}
		}
		if err == nil {
			err = archive.Close()
		}
		writer.CloseWithError(err)
	}()
	return reader
}

// Zipped gzips content. It panics on an error, which means that the test's members are invalid.
func Zipped(content io.Reader) []byte {
	var zipped bytes.Buffer
	writer, _ := gzip.NewWriterLevel(&zipped, gzip.BestSpeed)
	if _, err := io.Copy(writer, content); err != nil || writer.Close() != nil {
		panic(err)
	}
	return zipped.Bytes()
}
