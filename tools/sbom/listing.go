package sbom

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lazaret-sandbox/lazaret/tools"
)

// A Listing is what an archive's manifests name. All of its text is the archive's own.
type Listing struct {
	Manifests []Manifest
	Packages  []Package

	version string
}

// A Status says how much of a manifest was understood.
type Status string

// The statuses.
const (
	Parsed Status = "parsed"
	// Partial is for one that is valid, but has entries that pin no package, or has none.
	Partial Status = "partial"
	Broken  Status = "broken"
)

// A Manifest is a file that names packages.
type Manifest struct {
	Path, SHA256 string
	Status       Status
	// Detail is the first thing that was not understood.
	Detail string
}

// A Package is named by one manifest.
type Package struct{ Name, Version, Type, PURL, Manifest string }

// listing hashes the manifests. It goes by the tree, so that no path of Syft's is ever opened.
func (f findings) listing(tree string) (Listing, error) {
	listing, hashed := Listing{Packages: f.packages, version: f.version}, map[string]bool{}
	err := filepath.WalkDir(tree, func(onDisk string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		path := string([]rune(strings.TrimPrefix(onDisk, tree+"/"))) // As in JSON, if it is not UTF-8.
		if entry.Name() == "go.mod" {
			f.note(path, Parsed, "") // Syft says nothing of one that requires nothing.
		}
		manifest, found := f.manifests[path]
		if !found {
			return nil
		}
		if len(listing.Manifests) == maxManifests {
			return errTooMany
		}
		err = manifest.hash(onDisk)
		listing.Manifests, hashed[path] = append(listing.Manifests, manifest), true
		return err
	})
	if err == nil && len(hashed) < len(f.manifests) {
		return Listing{}, &Failure{string(tools.Crashed), "syft named a file that is not there", true}
	}
	slices.SortFunc(listing.Packages, func(a, b Package) int {
		return cmp.Or(cmp.Compare(a.Manifest, b.Manifest), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Version, b.Version), cmp.Compare(a.PURL, b.PURL))
	})
	listing.Packages = slices.Compact(listing.Packages)
	return listing, err
}

func (m *Manifest) hash(onDisk string) error {
	file, err := os.Open(onDisk)
	if err != nil {
		return err
	}
	defer file.Close()
	content, sum := bufio.NewReader(file), sha256.New()
	start, _ := content.Peek(3)
	// Syft's own words for this do not say what to do.
	if m.Status != Parsed && (string(start) == "\uFEFF" || bytes.HasPrefix(start, []byte{0xff, 0xfe}) || bytes.HasPrefix(start, []byte{0xfe, 0xff})) {
		m.Detail = "it begins with a byte-order mark: save it as UTF-8 without one. " + m.Detail
	}
	_, err = content.WriteTo(sum)
	m.SHA256 = fmt.Sprintf("%x", sum.Sum(nil))
	return err
}
