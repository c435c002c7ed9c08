package pdf

import (
	"bytes"
	"slices"
)

// culprits are the parts that a walk found to be active. A container is identified by the index of its first member.
type culprits struct {
	// whole are the containers to remove whole: every link to them is cut.
	whole map[uint32]bool
	// entries lists, for each dictionary, the keys to remove.
	entries map[uint32][]string
	// unclicked are the actions that are harmless after a click. automatic lists each link that triggers an action without a click.
	unclicked map[uint32]bool
	automatic []edge
}

type edge struct{ holder, target uint32 }

func newCulprits() *culprits {
	return &culprits{whole: map[uint32]bool{}, entries: map[uint32][]string{}, unclicked: map[uint32]bool{}}
}

// mediaKeys are the keys that make an annotation more than a picture.
var mediaKeys = []string{"RichMediaContent", "RichMediaSettings", "3DD", "3DV", "3DA", "Movie", "A", "AA"}

// cut returns the file with every link to active content overwritten by spaces. All offsets stay as they are, and qpdf
// later drops what is no longer reachable. touched are the annotations that were removed or changed.
func (f *normalFile) cut(found *culprits) (edited []byte, touched map[uint32]bool) {
	edited = bytes.Clone(f.content)
	blank := func(from, to int) { copy(edited[from:to], bytes.Repeat([]byte(" "), to-from)) }
	touched, posters := f.widen(found)

	cutEdges, byOffset := map[edge]bool{}, map[int]uint32{}
	for _, way := range found.automatic {
		cutEdges[way] = found.unclicked[way.target]
	}
	for at, where := range f.extents {
		byOffset[where.inside] = at
	}
	pairs := f.nameTreeLeaves()
	for at, where := range f.extents {
		mustGo := func(target uint32) bool { return found.whole[target] || cutEdges[edge{at, target}] }
		if len(found.entries[at]) == 0 && !f.leadsToAny(where.container, mustGo) {
			continue
		}
		var before writtenMember
		for member := range f.text(where.container) {
			switch {
			case posters[at] && member.key == "Subtype":
				// The spaces on both sides leave just enough room after the shortest subtype, /3D.
				blank(member.from, member.to)
				copy(edited[member.from-1:member.to+1], "/Subtype/Stamp")
			case slices.Contains(found.entries[at], member.key) || f.leadsTo(member, mustGo, byOffset):
				if blank(member.from, member.to); pairs[at] {
					blank(before.from, before.to)
				}
			}
			before = member
		}
	}
	return edited, touched
}

func (f *normalFile) leadsToAny(container value, targets func(at uint32) bool) bool {
	for _, v := range f.document.entries(container) {
		if v.count > 0 && targets(v.at) {
			return true
		}
	}
	return false
}

// nameTreeLeaves gives the arrays in which each value follows its name.
func (f *normalFile) nameTreeLeaves() map[uint32]bool {
	leaves := map[uint32]bool{}
	for _, where := range f.extents {
		for _, names := range f.get(where.container, "Names") {
			leaves[names.at] = leaves[names.at] || (names.kind == array && names.count > 0)
		}
	}
	return leaves
}

// widen adds to the culprits whatever is useless without them. A video or a 3D model that has a picture of its own is
// often all that its page shows, so it becomes a poster: a stamp with that picture.
func (f *normalFile) widen(found *culprits) (touched, posters map[uint32]bool) {
	isCulprit := func(v value) bool { return v.count > 0 && found.whole[v.at] }
	isMedia := func(v value) bool {
		return f.nameOf(v) != "Sound" && slices.Contains(multimediaAnnotations, f.nameOf(v))
	}
	touched, posters = map[uint32]bool{}, map[uint32]bool{}
	for at, where := range f.extents {
		switch dict := where.container; {
		case !f.hasAny(dict, "Rect"):
		case f.has(dict, isMedia, "Subtype") && f.hasAny(dict, "AP"):
			touched[at], posters[at], found.whole[at], found.entries[at] = true, true, false, append(found.entries[at], mediaKeys...)
		case found.whole[at] || f.has(dict, isCulprit, "FS"):
			touched[at], found.whole[at] = true, true
		}
	}
	for at, where := range f.extents {
		if f.isNamed(where.container, "Subtype", "Popup") && f.has(where.container, isCulprit, "Parent") {
			touched[at], found.whole[at] = true, true
		}
	}
	for at, where := range f.extents { // A tag that points to such an annotation would be invalid without it.
		found.whole[at] = found.whole[at] || (f.isNamed(where.container, "Type", "OBJR") && f.has(where.container, isCulprit, "Obj"))
	}
	// Acrobat locks a form whose usage rights no longer verify. A script tree is of no use without its scripts.
	for _, catalog := range f.objects[f.root] {
		found.entries[catalog.at] = append(found.entries[catalog.at], "Perms")
		for _, names := range f.get(catalog, "Names") {
			if names.count > 0 {
				found.entries[names.at] = append(found.entries[names.at], "JavaScript")
			}
		}
	}
	return touched, posters
}

// isSigned reports whether somebody has signed or certified the file. The usage rights of Adobe's forms do not count.
func (f *normalFile) isSigned() bool {
	for _, where := range f.extents {
		if f.has(where.container, func(v value) bool { return f.hasAny(v, "ByteRange") }, "V", "DocMDP") {
			return true
		}
	}
	return false
}
