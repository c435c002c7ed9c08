// Package untar unpacks what git archive makes, and nothing else that a tar file can hold.
//
// It runs inside the sandbox, as "lazaret untar". Its checks only give each rejection a name: the sandbox's walls are
// what keep a mistake in those checks from doing harm.
package untar

import (
	"archive/tar"
	"bufio"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
)

// Command is the first argument that makes lazaret call [Main].
const Command = "untar"

// Tree is the name that the archive's top-level directory gets.
const Tree = "tree"

// A Layout says where an archive has the repository's files. It cannot be told from the
// archive, since a repository may itself hold one directory and nothing else.
type Layout string

// The layouts.
const (
	// Prefixed has the files beneath one top-level directory.
	Prefixed Layout = "prefixed"
	// Unprefixed has the files at the top, as a forge with PREFIX_ARCHIVE_FILES=false does.
	Unprefixed Layout = "unprefixed"
)

// A Rejection says why an archive is not unpacked.
type Rejection string

func (r Rejection) Error() string { return string(r) }

// The rejections.
const (
	AbsolutePath      Rejection = "absolute_path"
	ParentPath        Rejection = "parent_path"
	Link              Rejection = "link"
	Device            Rejection = "device"
	FIFO              Rejection = "fifo"
	OutsideRoot       Rejection = "outside_root"
	DuplicateMember   Rejection = "duplicate_member"
	PathTooLong       Rejection = "path_too_long"
	UnsupportedMember Rejection = "unsupported_member"
	TooLarge          Rejection = "expanded_too_large"
	TooManyMembers    Rejection = "too_many_members"
	RevisionMismatch  Rejection = "revision_mismatch"
	Malformed         Rejection = "malformed_archive"
)

// Rejections lists every rejection.
var Rejections = []Rejection{
	AbsolutePath, ParentPath, Link, Device, FIFO, OutsideRoot, DuplicateMember, PathTooLong, UnsupportedMember,
	TooLarge, TooManyMembers, RevisionMismatch, Malformed,
}

// Limits bound what an archive can expand to.
type Limits struct {
	// Bytes limits the files' content. DiskBytes limits their size in whole blocks, with one block for each directory.
	Bytes, DiskBytes int64
	Members          int
}

// Default holds the limits of [Main]. They leave room for the archive itself, on a volume of 768 MiB.
var Default = Limits{Bytes: 512 << 20, DiskBytes: 640 << 20, Members: 100_000}

// MaxPathBytes leaves room, within the kernel's limit, for the path of the volume.
const MaxPathBytes = 2048

const (
	maxNameBytes = 255
	blockBytes   = 4096
	// headerBytes is ample for a member's headers and padding.
	headerBytes = 2 * MaxPathBytes
)

// The exit codes other than 0. Go's runtime uses 2.
const (
	ExitRejected = 10
	exitFailed   = 11
)

// Main unpacks standard input, and prints the name of any rejection. Its arguments are the revision and an optional [Layout].
func Main(args []string) (exitCode int) {
	err := errors.New("this is a step of lazaret supervise --role source")
	switch len(args) {
	case 1:
		err = Unpack(os.Stdin, ".", args[0], Prefixed, Default)
	case 2:
		err = Unpack(os.Stdin, ".", args[0], Layout(args[1]), Default)
	}
	if rejection, ok := errors.AsType[Rejection](err); ok {
		fmt.Print(rejection)
		return ExitRejected
	} else if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		return exitFailed
	}
	return 0
}

// Unpack unpacks the archive of revision to [Tree] in dir. Any error but a [Rejection] comes from the disk.
func Unpack(archive io.Reader, dir, revision string, layout Layout, limits Limits) error {
	unzipped, err := gzip.NewReader(bufio.NewReaderSize(archive, 64<<10))
	if err != nil {
		return Malformed
	}
	// Headers and padding can be a bomb too.
	stream := &io.LimitedReader{R: unzipped, N: limits.Bytes + int64(limits.Members+16)*headerBytes}
	u := &unpacker{tree: path.Join(dir, Tree), layout: layout, left: limits, members: tar.NewReader(stream), buffer: make([]byte, 64<<10)}
	if err = os.Mkdir(u.tree, 0o700); err == nil {
		err = u.unpackAll(revision)
	}
	if err == nil { // Only the end of the stream has the checksum.
		_, err = io.Copy(io.Discard, readerOfArchive{stream})
	}
	if stream.N == 0 {
		return TooLarge
	}
	return err
}

type unpacker struct {
	// root is the name of the archive's top-level directory, and tree where that goes.
	root, tree string
	layout     Layout
	left       Limits
	members    *tar.Reader
	buffer     []byte
	// parent is the last directory that is known to exist.
	parent string
}

func (u *unpacker) unpackAll(revision string) error {
	named := false
	for first := true; ; first = false {
		header, err := u.members.Next()
		switch {
		case err == io.EOF && !named:
			return RevisionMismatch
		case err == io.EOF:
			return nil
		case err != nil:
			return Malformed
		case first && header.Typeflag == tar.TypeXGlobalHeader:
			if named = header.PAXRecords["comment"] == revision; !named {
				return RevisionMismatch
			}
		default:
			if err := u.unpack(header); err != nil {
				return err
			}
		}
	}
}

func (u *unpacker) unpack(header *tar.Header) error {
	switch header.Typeflag {
	case tar.TypeReg, tar.TypeDir:
	case tar.TypeSymlink, tar.TypeLink:
		return Link
	case tar.TypeChar, tar.TypeBlock:
		return Device
	case tar.TypeFifo:
		return FIFO
	default:
		return UnsupportedMember
	}
	isDir := header.Typeflag == tar.TypeDir
	inside, err := u.locate(header.Name, isDir)
	if err == nil {
		size := header.Size
		if isDir {
			size = 0
		}
		err = u.spend(size, isDir)
	}
	if err != nil || inside == "" {
		return err
	}
	target := u.tree + "/" + inside
	if err := u.makeParents(path.Dir(target)); err != nil {
		return err
	}
	if isDir {
		err = os.Mkdir(target, 0o700)
		if info, _ := os.Lstat(target); errors.Is(err, fs.ErrExist) && info != nil && info.IsDir() {
			err = nil // Its members may have come first.
		}
	} else {
		err = u.write(target)
	}
	if errors.Is(err, fs.ErrExist) {
		return DuplicateMember
	}
	return err
}

// locate gives a member's path beneath the root, or "" for the root itself.
func (u *unpacker) locate(name string, isDir bool) (inside string, err error) {
	parts := strings.Split(name, "/")
	switch {
	case strings.HasPrefix(name, "/"):
		return "", AbsolutePath
	case slices.Contains(parts, ".."):
		return "", ParentPath
	case len(name) > MaxPathBytes || slices.ContainsFunc(parts, func(part string) bool { return len(part) > maxNameBytes }):
		return "", PathTooLong
	}
	if u.layout == Unprefixed {
		name = Tree + "/" + name
	}
	root, inside, _ := strings.Cut(path.Clean(name), "/")
	if u.root == "" {
		u.root = root
	}
	if root != u.root || root == "." || (inside == "" && !isDir) {
		return "", OutsideRoot
	}
	return inside, nil
}

// spend charges a member to the limits. It is called before anything is written, so that a bomb costs no disk.
func (u *unpacker) spend(size int64, isDir bool) error {
	if u.left.Members--; u.left.Members < 0 {
		return TooManyMembers
	}
	if size > u.left.Bytes {
		return TooLarge
	}
	blocks := (size + blockBytes - 1) / blockBytes
	if isDir {
		blocks = 1
	}
	if u.left.Bytes, u.left.DiskBytes = u.left.Bytes-size, u.left.DiskBytes-blocks*blockBytes; u.left.DiskBytes < 0 {
		return TooLarge
	}
	return nil
}

// makeParents creates dir and its missing parents. Each directory that it creates counts as a member.
func (u *unpacker) makeParents(dir string) error {
	if dir == u.parent {
		return nil
	}
	info, err := os.Lstat(dir)
	if err == nil && !info.IsDir() {
		return DuplicateMember
	}
	if err != nil {
		if err = u.makeParents(path.Dir(dir)); err == nil {
			err = u.spend(0, true)
		}
		if err == nil {
			err = os.Mkdir(dir, 0o700)
		}
	}
	u.parent = dir
	return err
}

func (u *unpacker) write(target string) error {
	file, err := os.OpenFile(target, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.CopyBuffer(struct{ io.Writer }{file}, readerOfArchive{u.members}, u.buffer)
	return errors.Join(err, file.Close())
}

// A readerOfArchive turns read errors into [Malformed], to tell the archive's faults from the disk's.
type readerOfArchive struct{ io.Reader }

func (r readerOfArchive) Read(buffer []byte) (int, error) {
	count, err := r.Reader.Read(buffer)
	if err != nil && err != io.EOF {
		err = Malformed
	}
	return count, err
}
