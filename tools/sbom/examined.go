package sbom

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"path"
	"strings"
	"unicode/utf8"

	"github.com/lazaret-sandbox/lazaret/tools/untar"
)

// goMod is the one manifest that is listed without Syft, which omits a go.mod that requires nothing.
const goMod = "go.mod"

// maxLineBytes has room for a path of which JSON escapes every byte.
const maxLineBytes = 6*untar.MaxPathBytes + 1024

// An examined is one line of the output of [ExamineMain].
type examined struct {
	Path, SHA256 string
	Traits       traits
}

// readExamined gives the manifests in the order of the output, and adds each new go.mod to f.
func (f *findings) readExamined(untrusted io.Reader) ([]Manifest, error) {
	var manifests []Manifest
	seen := map[string]bool{}
	lines := bufio.NewScanner(untrusted)
	lines.Buffer(nil, maxLineBytes)
	for lines.Scan() {
		file, err := parseExamined(lines.Bytes())
		if err != nil {
			return nil, err
		}
		if path.Base(file.Path) == goMod {
			f.note(file.Path, Parsed, "")
		}
		manifest, asked := f.manifests[file.Path]
		if !asked || seen[file.Path] {
			return nil, errors.New("a path was not asked for, or comes twice")
		} else if f.tooMany() {
			return nil, errTooMany
		}
		manifest.SHA256, seen[file.Path] = file.SHA256, true
		manifest.judge(file.Traits)
		manifests = append(manifests, manifest)
	}
	return manifests, lines.Err()
}

// parseExamined parses one line. It accepts only the exact bytes that the step would print, so no field can be added
// or left out.
func parseExamined(untrusted []byte) (examined, error) {
	var file examined
	if err := json.Unmarshal(untrusted, &file); err != nil {
		return examined{}, err
	}
	again, err := json.Marshal(file)
	switch {
	case err != nil || !bytes.Equal(again, untrusted):
		return examined{}, errors.New("a line has another form")
	case len(file.SHA256) != 64 || strings.Trim(file.SHA256, "0123456789abcdef") != "":
		return examined{}, errors.New("a digest is no SHA-256")
	case !fs.ValidPath(file.Path) || strings.ContainsRune(file.Path, 0) || utf8.RuneCountInString(file.Path) > untar.MaxPathBytes:
		return examined{}, errors.New("a path cannot be in the tree")
	}
	return file, nil
}
