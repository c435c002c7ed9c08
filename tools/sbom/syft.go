package sbom

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/lazaret-sandbox/lazaret/sandbox"
	"github.com/lazaret-sandbox/lazaret/tools"
	"github.com/lazaret-sandbox/lazaret/tools/untar"
)

// The contract's bounds.
const (
	maxPackages  = 50_000
	maxManifests = 5_000
	// maxTextBytes is for all of a listing's text, and keeps the report below its 32 MiB.
	maxTextBytes   = 16 << 20
	maxFieldBytes  = 2048
	maxDetailBytes = 300

	// maxEntryBytes is for one entry of Syft's output.
	maxEntryBytes = 8 << 20
)

var syftArgs = []string{
	// With "dir:", a repository that has an index.json would be taken for an image.
	"scan", "--from", "local-directory", untar.Tree, "--source-name", "source", "--output", "syft-json", "--quiet",
	// Manifests and lock files. Not binaries and archives, for which Syft would need to write.
	"--override-default-catalogers", "declared", "--select-catalogers", "language,-file",
}

var errTooMany = &Failure{Code: TooManyPackages, Detail: "there are more packages or manifests than a snapshot holds"}

func (l *Lister) list(ctx context.Context, dir *sandbox.Directory) (Listing, error) {
	var found findings
	var unreadable error
	_, err := tools.Run(ctx, tools.Call{Tool: "syft", Program: l.syft, Codes: []int{0}, Command: sandbox.Command{
		Args: syftArgs, Dir: dir, Stdout: func(untrusted io.Reader) { found, unreadable = readSyft(untrusted) },
	}})
	switch {
	case err != nil:
		return Listing{}, err
	case errors.Is(unreadable, errTooMany):
		return Listing{}, errTooMany
	case unreadable != nil:
		return Listing{}, &Failure{Code: string(tools.Crashed), Detail: "syft gave output that could not be read", Abnormal: true}
	}
	return l.examine(ctx, dir, &found)
}

// findings are what Syft claims.
type findings struct {
	packages []Package
	// manifests is keyed by path, and has no digests yet.
	manifests map[string]Manifest
	version   string
	textBytes int
}

func (f *findings) tooMany() bool {
	return len(f.packages) > maxPackages || len(f.manifests) > maxManifests || f.textBytes > maxTextBytes
}

type location struct {
	Path        string
	Annotations struct{ Evidence string }
}

// readSyft parses Syft's output one entry at a time, since the whole can be a hundred times what is kept.
func readSyft(untrusted io.Reader) (findings, error) {
	found, sawArtifacts := findings{manifests: map[string]Manifest{}}, false
	budget := &io.LimitedReader{R: untrusted, N: maxEntryBytes}
	decoder := json.NewDecoder(budget)
	each := func(read func() error) error {
		if start, err := decoder.Token(); err != nil || start != json.Delim('[') {
			return errors.New("no list")
		}
		for budget.N = maxEntryBytes; decoder.More(); budget.N = maxEntryBytes {
			if err := read(); err != nil {
				return err
			}
			if found.tooMany() {
				return errTooMany
			}
		}
		_, err := decoder.Token()
		return err
	}
	skip := func() error { return decoder.Decode(new(json.RawMessage)) }

	_, err := decoder.Token()
	for err == nil && decoder.More() {
		var key json.Token
		switch key, err = decoder.Token(); key {
		case "artifacts":
			sawArtifacts, err = true, each(func() error { return found.readPackage(decoder) })
		case "files":
			err = each(func() error { return found.readFile(decoder) })
		case "artifactRelationships":
			err = each(skip)
		case "descriptor":
			var descriptor struct{ Version string }
			err = decoder.Decode(&descriptor)
			found.version = descriptor.Version
		default:
			err = errors.Join(err, skip())
		}
	}
	if end, _ := decoder.Token(); err == nil && (end != json.Delim('}') || !sawArtifacts) {
		err = errors.New("it is cut short")
	}
	return found, err
}

func (f *findings) readPackage(decoder *json.Decoder) error {
	var entry struct {
		Name, Version, Type, PURL string
		Locations                 []location
	}
	if err := decoder.Decode(&entry); err != nil {
		return err
	}
	listed := len(f.packages)
	for _, where := range entry.Locations {
		if where.Annotations.Evidence == "supporting" {
			continue
		}
		path, fields := strings.TrimPrefix(where.Path, "/"), []string{entry.Name, entry.Version, entry.Type, entry.PURL}
		if entry.Name == "" || slices.ContainsFunc(fields, func(field string) bool { return len(field) > maxFieldBytes }) {
			f.note(path, Broken, "a package has no name, or a field of more than 2,048 bytes")
			return nil
		}
		if f.note(path, Parsed, ""); entry.Version == "" || entry.Version == "UNKNOWN" {
			f.note(path, Partial, "it gives no version for "+entry.Name)
		}
		f.packages = append(f.packages, Package{entry.Name, entry.Version, entry.Type, entry.PURL, path})
		f.count(append(fields, path)...)
	}
	if len(f.packages) == listed {
		return errors.New("a package comes from nowhere")
	}
	return nil
}

// harmless matches what Syft says of a valid line that pins no package:
// a range, or pip's options, paths and URLs. It also stumbles over the first line of every mix.lock.
var harmless = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^[a-z-]+: unable to (determine package version in |parse requirements\.txt line: "([-./]|\S*://)|read mix lock line 1: %\{\s*$)`)
})

// readFile reads an entry that says what Syft could not parse in a file. Syft exits 0 all the same.
func (f *findings) readFile(decoder *json.Decoder) error {
	var entry struct {
		Location location
		Unknowns []string
	}
	err := decoder.Decode(&entry)
	for _, unknown := range entry.Unknowns {
		// The labeler only reports files that no cataloger took.
		if !strings.HasPrefix(unknown, "unknowns-labeler: ") {
			status := Broken
			if harmless().MatchString(unknown) {
				status = Partial
			}
			f.note(strings.TrimPrefix(entry.Location.Path, "/"), status, unknown)
		}
	}
	return err
}

// note records a manifest's status, unless a worse one is already known.
func (f *findings) note(path string, status Status, detail string) {
	if status.worseThan(f.manifests[path].Status) {
		detail = strings.ToValidUTF8(detail[:min(len(detail), maxDetailBytes)], "")
		f.manifests[path] = Manifest{Path: path, Status: status, Detail: detail}
		f.count(path, detail)
	}
}

// count adds the length of the texts, as JSON, to the listing's size.
func (f *findings) count(texts ...string) {
	encoded, _ := json.Marshal(texts) // Encoding strings cannot fail.
	f.textBytes += len(encoded)
}
