package sbom

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"slices"

	"github.com/lazaret-sandbox/lazaret/sandbox"
	"github.com/lazaret-sandbox/lazaret/tools"
	"github.com/lazaret-sandbox/lazaret/tools/untar"
)

// A Listing holds an archive's manifests and the packages that they name. All of its text comes from the archive.
type Listing struct {
	Manifests []Manifest
	Packages  []Package

	version string
}

// A Package is named by one manifest.
type Package struct{ Name, Version, Type, PURL, Manifest string }

// examine completes what Syft found. A sandboxed step reads the files, so that this process opens none.
func (l *Lister) examine(ctx context.Context, dir *sandbox.Directory, found *findings) (Listing, error) {
	request, err := json.Marshal(slices.Collect(maps.Keys(found.manifests)))
	if err != nil {
		return Listing{}, err
	}
	listing := Listing{Packages: found.packages, version: found.version}
	var unreadable error
	_, err = tools.Run(ctx, tools.Call{Tool: ExamineCommand, Program: l.examiner, Codes: []int{0}, Command: sandbox.Command{
		Args: []string{ExamineCommand, untar.Tree}, Dir: dir, Stdin: bytes.NewReader(request),
		Stdout: func(untrusted io.Reader) { listing.Manifests, unreadable = found.readExamined(untrusted) },
	}})
	switch {
	case err != nil:
		return Listing{}, err
	case errors.Is(unreadable, errTooMany):
		return Listing{}, errTooMany
	case unreadable != nil:
		return Listing{}, &Failure{Code: string(tools.Crashed), Detail: "examine gave output that could not be read", Abnormal: true}
	case len(listing.Manifests) < len(found.manifests):
		return Listing{}, &Failure{Code: string(tools.Crashed), Detail: "syft named a file that is not there", Abnormal: true}
	}
	slices.SortFunc(listing.Packages, func(a, b Package) int {
		return cmp.Or(cmp.Compare(a.Manifest, b.Manifest), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Version, b.Version), cmp.Compare(a.PURL, b.PURL))
	})
	listing.Packages = slices.Compact(listing.Packages)
	return listing, nil
}
