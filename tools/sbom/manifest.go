package sbom

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"
)

// A Status says how much of a manifest was understood.
type Status string

// The statuses.
const (
	Parsed Status = "parsed"
	// Partial is for one that is known to name more than is listed.
	Partial Status = "partial"
	Broken  Status = "broken"
)

func (s Status) worseThan(other Status) bool {
	order := []Status{"", Parsed, Partial, Broken}
	return slices.Index(order, s) > slices.Index(order, other)
}

// A Manifest is a file that names packages.
type Manifest struct {
	Path, SHA256 string
	Status       Status
	// Detail is the first thing that was not understood.
	Detail string
}

// examine hashes the file, and looks on the way for what Syft passes over in silence
// or has no clear words for. It only compares the starts of lines.
func (m *Manifest) examine(onDisk string) error {
	file, err := os.Open(onDisk)
	if err != nil {
		return err
	}
	defer file.Close()
	sum, name, blank := sha256.New(), path.Base(m.Path), true
	lines := bufio.NewReader(io.TeeReader(file, sum))
	mark := func(status Status, detail string) {
		if status.worseThan(m.Status) {
			m.Status, m.Detail = status, detail
		}
	}
	if start, _ := lines.Peek(3); m.Status != Parsed && (string(start) == "\uFEFF" || bytes.HasPrefix(start, []byte{0xff, 0xfe}) || bytes.HasPrefix(start, []byte{0xfe, 0xff})) {
		m.Status, m.Detail = Broken, "it begins with a byte-order mark: save it as UTF-8 without one"
	}
	for continues := false; ; {
		line, more, err := lines.ReadLine()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		starts := func(text string) bool { return !continues && bytes.HasPrefix(bytes.TrimSpace(line), []byte(text)) }
		switch {
		case starts("<<<<<<< "):
			m.Status, m.Detail = Broken, "it has the markers of a merge conflict"
		case name == "package-lock.json" && starts(`"lockfileVersion": 1,`):
			mark(Partial, "Syft leaves out the nested dependencies of lockfileVersion 1")
		case strings.HasSuffix(name, ".txt") && starts("-e"):
			mark(Partial, "Syft leaves out an editable requirement")
		}
		isComment := (continues || starts("#")) && !bytes.ContainsRune(line, '\r')
		blank, continues = blank && (isComment || (!more && len(bytes.TrimSpace(line)) == 0)), more
	}
	if name == "setup.py" {
		mark(Partial, "Syft takes only exact versions from a program")
	}
	// Syft says the same of junk as of a file that is rightly empty, so only this tells them apart.
	if blank && !strings.HasSuffix(name, ".json") {
		m.Status, m.Detail = Parsed, ""
	}
	m.SHA256 = fmt.Sprintf("%x", sum.Sum(nil))
	return nil
}
