package sbom

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
)

// ExamineCommand is the first argument that makes lazaret call [ExamineMain].
const ExamineCommand = "examine"

// ExamineMain is the last step of a scan, and the only code of this package that reads the tree.
// It runs inside the sandbox, and takes the manifests' paths as a JSON list on standard input.
func ExamineMain(args []string) (exitCode int) {
	err := errors.New("this is a step of lazaret supervise --role source")
	if len(args) == 1 {
		err = examineTree(args[0], os.Stdin, os.Stdout)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		return 1
	}
	return 0
}

// examineTree prints a line for each manifest that was asked for, and for each go.mod.
// It walks the tree, so that no path that Syft printed is ever opened.
func examineTree(tree string, request io.Reader, to io.Writer) error {
	var paths []string
	if err := json.NewDecoder(request).Decode(&paths); err != nil {
		return err
	}
	asked := map[string]bool{}
	for _, name := range paths {
		asked[name] = true
	}
	var files []examined
	places := map[string]int{}
	err := filepath.WalkDir(tree, func(onDisk string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		name := string([]rune(strings.TrimPrefix(onDisk, tree+"/"))) // Replace invalid UTF-8, as JSON does.
		if place, taken := places[name]; taken {
			files[place].Traits.Ambiguous = true
		} else if asked[name] || entry.Name() == goMod {
			file := examined{Path: name}
			err = file.read(onDisk)
			places[name], files = len(files), append(files, file)
		}
		if err == nil && len(files) > maxManifests {
			return fs.SkipAll // One too many is enough for the worker to reject the archive.
		}
		return err
	})
	if err != nil {
		return err
	}
	lines := json.NewEncoder(to)
	for _, file := range files {
		if err := lines.Encode(file); err != nil {
			return err
		}
	}
	return nil
}

// read hashes the file, and notes its traits on the way. It only compares the starts of lines.
func (e *examined) read(onDisk string) error {
	file, err := os.Open(onDisk)
	if err != nil {
		return err
	}
	defer file.Close()
	sum, name, blank := sha256.New(), path.Base(e.Path), true
	lines := bufio.NewReader(io.TeeReader(file, sum))
	start, _ := lines.Peek(3)
	e.Traits.ByteOrderMark = string(start) == "\uFEFF" || bytes.HasPrefix(start, []byte{0xff, 0xfe}) || bytes.HasPrefix(start, []byte{0xfe, 0xff})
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
			e.Traits.MergeConflict = true
		case name == "package-lock.json" && starts(`"lockfileVersion": 1,`):
			e.Traits.LockfileVersion1 = true
		case strings.HasSuffix(name, ".txt") && starts("-e"):
			e.Traits.Editable = true
		}
		isComment := (continues || starts("#")) && !bytes.ContainsRune(line, '\r')
		blank, continues = blank && (isComment || (!more && len(bytes.TrimSpace(line)) == 0)), more
	}
	e.Traits.Blank, e.SHA256 = blank, fmt.Sprintf("%x", sum.Sum(nil))
	return nil
}
