package sbom

import (
	"path"
	"slices"
	"strings"
)

// A Status says how much of a manifest was understood.
type Status string

// The statuses.
const (
	Parsed Status = "parsed"
	// Partial marks a manifest that is known to name more packages than are listed.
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

// traits are the features of a manifest that Syft ignores, or does not report clearly.
// They hold no text, so the step that reads the files cannot put words in a snapshot.
type traits struct {
	ByteOrderMark, MergeConflict, LockfileVersion1, Editable bool
	// Blank means that the file has only comments and empty lines.
	Blank bool
	// Ambiguous means that another file's path looks the same in JSON.
	Ambiguous bool
}

// judge corrects what Syft said of the manifest. The first case that applies wins.
func (m *Manifest) judge(has traits) {
	name := path.Base(m.Path)
	switch {
	case has.Ambiguous:
		m.Status, m.Detail = Broken, "two paths that are not UTF-8 look the same: rename one"
	case has.Blank && !strings.HasSuffix(name, ".json"):
		// Syft reports junk and a validly empty file in the same way, so only this trait tells them apart.
		m.Status, m.Detail = Parsed, ""
	case has.MergeConflict:
		m.Status, m.Detail = Broken, "it has the markers of a merge conflict"
	case m.Status != Parsed:
		if has.ByteOrderMark {
			m.Status, m.Detail = Broken, "it begins with a byte-order mark: save it as UTF-8 without one"
		}
	case has.LockfileVersion1:
		m.Status, m.Detail = Partial, "Syft leaves out the nested dependencies of lockfileVersion 1"
	case has.Editable:
		m.Status, m.Detail = Partial, "Syft leaves out an editable requirement"
	case name == "setup.py":
		m.Status, m.Detail = Partial, "Syft takes only exact versions from a program"
	}
}
