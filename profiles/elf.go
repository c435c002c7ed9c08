package profiles

import (
	"bufio"
	"bytes"
	"cmp"
	"debug/elf"
	byteorder "encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// These are several times what the largest programs have.
const (
	maxTableBytes = 64 << 10
	maxLibraries  = 1024
)

// A binary is what the loader reads from an ELF file to find the next one.
type binary struct {
	path           string
	machine        elf.Machine
	interpreter    string
	needed         []string
	rpath, runpath []string
}

func readBinary(path string) (*binary, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0) // It may be a named pipe.
	if err != nil {
		return nil, err
	}
	defer file.Close()
	parsed, err := parseBinary(path, file)
	if start := make([]byte, 256); err != nil { // The kernel reads that much of a script.
		count, _ := file.ReadAt(start, 0)
		line, _, _ := strings.Cut(string(start[:count]), "\n")
		if words := strings.Fields(strings.TrimPrefix(line, "#!")); strings.HasPrefix(line, "#!") && len(words) > 0 && filepath.IsAbs(words[0]) {
			return nil, interpretedBy(filepath.Clean(words[0]))
		}
	}
	return parsed, err
}

// interpretedBy is the error for a script.
type interpretedBy string

func (i interpretedBy) Error() string { return "it is a script for " + string(i) }

// parseBinary reads only what the loader does. debug/elf would read each library's
// symbol names too, which takes longer than checking a small PDF.
func parseBinary(path string, file io.ReaderAt) (*binary, error) {
	from := func(offset uint64) io.Reader { return io.NewSectionReader(file, int64(offset), maxTableBytes) }
	var header elf.Header64
	err := byteorder.Read(from(0), byteorder.LittleEndian, &header)
	kind, littleEndian64 := elf.Type(header.Type), bytes.HasPrefix(header.Ident[:], []byte(elf.ELFMAG+"\x02\x01"))
	if err != nil || !littleEndian64 || (kind != elf.ET_EXEC && kind != elf.ET_DYN) {
		return nil, errors.New("it is not 64-bit code")
	}
	segments := make([]elf.Prog64, header.Phnum)
	err = byteorder.Read(from(header.Phoff), byteorder.LittleEndian, segments)

	text := func(offset uint64) string {
		found, cutShort := bufio.NewReaderSize(io.LimitReader(from(offset), unix.PathMax), 64).ReadString(0)
		err = cmp.Or(err, cutShort)
		return strings.TrimSuffix(found, "\x00")
	}
	b, entries := &binary{path: path, machine: elf.Machine(header.Machine)}, []elf.Dyn64(nil)
	for _, segment := range segments {
		if elf.ProgType(segment.Type) == elf.PT_INTERP {
			b.interpreter = filepath.Join("/", text(segment.Off))
		} else if elf.ProgType(segment.Type) == elf.PT_DYNAMIC && entries == nil {
			entries = make([]elf.Dyn64, min(segment.Filesz, maxTableBytes)/16)
			err = cmp.Or(err, byteorder.Read(from(segment.Off), byteorder.LittleEndian, entries))
		}
	}
	// As for the loader, the table ends at DT_NULL, and the last of the same tag counts.
	tags := map[elf.DynTag][]uint64{}
	for i := 0; i < len(entries) && entries[i].Tag != int64(elf.DT_NULL); i++ {
		tag := elf.DynTag(entries[i].Tag)
		tags[tag] = append(tags[tag], entries[i].Val)
	}
	last := func(tag elf.DynTag) []uint64 { return tags[tag][max(len(tags[tag])-1, 0):] }
	name := func(index uint64) string {
		for _, loaded := range segments {
			if table := last(elf.DT_STRTAB); elf.ProgType(loaded.Type) == elf.PT_LOAD && table != nil && table[0]-loaded.Vaddr < loaded.Filesz {
				return text(loaded.Off + table[0] - loaded.Vaddr + index)
			}
		}
		err = errors.New("it has no table of names")
		return ""
	}
	if len(tags[elf.DT_NEEDED]) > maxLibraries {
		return nil, fmt.Errorf("it needs more than %d libraries", maxLibraries)
	}
	for _, index := range tags[elf.DT_NEEDED] {
		b.needed = append(b.needed, name(index))
	}
	for _, index := range last(elf.DT_RPATH) {
		b.rpath = searchPath(name(index), path)
	}
	for _, index := range last(elf.DT_RUNPATH) {
		b.runpath = searchPath(name(index), path)
	}
	return b, err
}

func searchPath(list, owner string) (directories []string) {
	origin := strings.NewReplacer("$ORIGIN", filepath.Dir(owner), "${ORIGIN}", filepath.Dir(owner))
	for _, directory := range filepath.SplitList(list) {
		if directory = origin.Replace(directory); filepath.IsAbs(directory) {
			directories = append(directories, directory)
		}
	}
	return directories
}
