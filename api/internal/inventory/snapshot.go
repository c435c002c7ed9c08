package inventory

import (
	"bytes"
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"time"
)

// A Snapshot is what one archive held.
type Snapshot struct {
	Provenance
	Contents
}

// Provenance says where a snapshot came from.
type Provenance struct {
	ID      string  `json:"id"`
	Slug    string  `json:"repo_slug"`
	Outcome Outcome `json:"outcome"`
	// Source is forgejo:<repository>@<revision>.
	Source         string            `json:"source"`
	ObservedRef    string            `json:"observed_ref"`
	ObservedAt     string            `json:"observed_at"`
	ArchiveSHA256  string            `json:"archive_sha256"`
	ArchiveSize    int64             `json:"archive_size"`
	OperationID    string            `json:"operation_id"`
	ScannerVersion string            `json:"scanner_version"`
	Wall           string            `json:"wall"`
	ProfileDigests map[string]string `json:"profile_digests"`
	StartedAt      time.Time         `json:"started_at"`
	EndedAt        time.Time         `json:"ended_at"`
	ManifestCount  int               `json:"manifest_count"`
	PackageCount   int               `json:"package_count"`
}

// Contents are the manifests and packages of a snapshot. All their text is untrusted.
type Contents struct {
	Manifests List[Manifest] `json:"manifests"`
	Packages  List[Package]  `json:"packages"`
}

// A Status says how much of a manifest was understood.
type Status string

// The statuses.
const (
	Parsed Status = "parsed"
	// Partial marks a manifest that is known to name more packages than are listed.
	Partial Status = "partial"
	Broken  Status = "broken"
)

// A Manifest is a file that names packages.
type Manifest struct {
	Path   string `json:"path"`
	SHA256 string `json:"sha256"`
	Status Status `json:"status"`
	Detail string `json:"detail,omitempty"`
}

// A Package is named by one manifest.
type Package struct {
	Name     string `json:"name"`
	Version  string `json:"version"`
	Type     string `json:"type"`
	PURL     string `json:"purl"`
	Manifest string `json:"manifest"`
}

const (
	maxPackages  = 50_000
	maxManifests = 5_000
	maxTextBytes = 2048
	// maxPathBytes is for a path of 2,048 bytes that are not UTF-8, each of which becomes three.
	maxPathBytes = 3 * maxTextBytes
)

// A List is a JSON array whose decoding stops at a limit, since a few bytes of JSON can make a large entry in memory.
type List[Entry Manifest | Package] []Entry

// UnmarshalJSON reads one entry at a time.
func (l *List[Entry]) UnmarshalJSON(text []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	if start, err := decoder.Token(); err != nil || start != json.Delim('[') {
		return errors.New("it is no list")
	}
	for *l = (List[Entry]{}); decoder.More(); {
		var entry Entry
		if err := decoder.Decode(&entry); err != nil {
			return err
		}
		if *l = append(*l, entry); len(*l) > maxPackages {
			return errors.New("the list is too long")
		}
	}
	return nil
}

var sha256Syntax = regexp.MustCompile(`^[0-9a-f]{64}$`)

// Fault gives a sentence about the first thing that is out of bounds, or "".
func (c Contents) Fault() string {
	tooLong := func(text string) bool { return len(text) > maxTextBytes }
	paths := map[string]bool{}
	for _, m := range c.Manifests {
		if paths[m.Path] || m.Path == "" || len(m.Path) > maxPathBytes || tooLong(m.Detail) || !sha256Syntax.MatchString(m.SHA256) {
			return "A manifest needs a path of its own and a sha256, and its text is bounded."
		}
		paths[m.Path] = true
	}
	for _, p := range c.Packages {
		if p.Name == "" || !paths[p.Manifest] || slices.ContainsFunc([]string{p.Name, p.Version, p.Type, p.PURL}, tooLong) {
			return "A package needs a name and one of the manifests, and its text is bounded."
		}
	}
	if len(c.Manifests) > maxManifests {
		return "There can be 5,000 manifests."
	}
	return ""
}

// Tidy returns a copy in which each unknown status is [Broken], and each missing list is empty.
func (c Contents) Tidy() Contents {
	c = Contents{append(List[Manifest]{}, c.Manifests...), append(List[Package]{}, c.Packages...)}
	for i, m := range c.Manifests {
		if m.Status != Parsed && m.Status != Partial {
			c.Manifests[i].Status = Broken
		}
	}
	return c
}
