package pdf

import (
	"iter"
	"math"
	"slices"
	"sort"
	"sync/atomic"
)

// A document is the skeleton of a PDF: its dictionaries, arrays, names and references. The contents
// of strings and streams are not kept. An object can have several definitions, and a key several values.
type document struct {
	// objects are found by number alone, since some viewers ignore the generation.
	objects map[uint32][]value
	// roots are where a search for active content starts.
	roots []value
	// values holds the members of each container, side by side. Those of a
	// dictionary are sorted by key.
	values []value
	// names are without their slash. The first is empty.
	names []string
	// resolved counts the values that references have led to.
	resolved int
	// consulted, unless it is nil, collects the numbers of the objects that references were followed to.
	consulted map[uint32]bool
	// interrupted stops the work when time runs out, in case any of it escapes the counters.
	interrupted atomic.Bool
}

// maxResolved bounds the work on a file with many references to an object that has many definitions.
const maxResolved = 8 * maxValues

type kind uint8

const (
	absent kind = iota
	scalar
	name
	text
	// programText is text that, as the name of a file, is not that of a document.
	programText
	// unsafeText is text that would be an unsafe link if it were used as one.
	unsafeText
	reference
	array
	dictionary
	stream
	// unknowable is a value that a viewer may take for anything.
	unknowable
)

// A value has no pointers, so that millions of them cost little.
type value struct {
	kind kind
	// key indexes names, for a member of a dictionary.
	key uint32
	// at depends on the kind. For a name it indexes names, and for a container it indexes values. For a reference it is
	// the object's number, and for a scalar that is kept, the number or oddNumber.
	at    uint32
	count uint32
}

// oddNumber stands for a number that is not whole, or is negative or very large.
const oddNumber = math.MaxUint32

func (v value) isText() bool   { return v.kind == text || v.kind == programText || v.kind == unsafeText }
func (v value) isStream() bool { return v.kind == stream }
func (v value) isUnsafe() bool { return v.kind == unsafeText }
func (v value) hasKeys() bool  { return v.kind == dictionary || v.kind == stream }

func isReference(v value) bool { return v.kind == reference }

// resolve replaces each reference by all that it can lead to. An object can itself be a reference.
func (d *document) resolve(written []value) (found []value) {
	if d.resolved += len(written); len(written) > 0 && (d.resolved >= maxResolved || d.interrupted.Load()) {
		d.resolved = maxResolved
		return []value{{kind: unknowable}}
	} else if !slices.ContainsFunc(written, isReference) {
		return written
	}
	if len(written) == 1 {
		found = d.definitions(written[0].at)
		if d.resolved += len(found); !slices.ContainsFunc(found, isReference) {
			return found
		}
	}
	d.resolved += 8 * len(written)
	followed, found := map[uint32]bool{}, nil
	for waiting := slices.Clone(written); len(waiting) > 0; waiting = waiting[1:] {
		switch v := waiting[0]; {
		case d.resolved >= maxResolved:
			return []value{{kind: unknowable}}
		case v.kind != reference:
			found = append(found, v)
		case !followed[v.at]:
			followed[v.at], waiting = true, append(waiting, d.definitions(v.at)...)
			d.resolved += 8 * len(d.objects[v.at]) // This way is slower, and takes memory.
		}
	}
	return found
}

func (d *document) definitions(number uint32) []value {
	if d.consulted != nil {
		d.consulted[number] = true
	}
	return d.objects[number]
}

func (d *document) members(container value) []value {
	if container.count == 0 {
		return nil
	}
	return d.values[container.at:][:container.count]
}

// entries gives each key of a dictionary with each of its resolved values. An array's keys mean nothing.
func (d *document) entries(container value) iter.Seq2[string, value] {
	return func(yield func(string, value) bool) {
		members := d.members(container)
		for i, member := range members {
			for _, v := range d.resolve(members[i : i+1]) {
				if !yield(d.names[member.key], v) {
					return
				}
			}
		}
	}
}

// written returns the values of a key as they are written, without resolving references.
func (d *document) written(dict value, key string) []value {
	if !dict.hasKeys() {
		return nil
	}
	members := d.members(dict)
	first := sort.Search(len(members), func(i int) bool { return d.names[members[i].key] >= key })
	members = members[first:]
	count := sort.Search(len(members), func(i int) bool { return d.names[members[i].key] > key })
	if d.resolved += count; count > 0 && d.resolved >= maxResolved {
		return []value{{kind: unknowable}}
	}
	return members[:count:count]
}

// get gives the resolved values of a key.
func (d *document) get(dict value, key string) []value { return d.resolve(d.written(dict, key)) }

// has reports whether one of the keys has a value that passes the test.
func (d *document) has(dict value, test func(value) bool, keys ...string) bool {
	return slices.ContainsFunc(keys, func(key string) bool { return slices.ContainsFunc(d.get(dict, key), test) })
}

func (d *document) hasAny(dict value, keys ...string) bool {
	return d.has(dict, func(value) bool { return true }, keys...)
}

func (d *document) isNamed(dict value, key, wanted string) bool {
	return d.has(dict, func(v value) bool { return d.nameOf(v) == wanted }, key)
}

// nameOf gives a name, or a string that a lenient viewer would take for one.
func (d *document) nameOf(v value) string {
	if v.kind == name || v.isText() {
		return d.names[v.at]
	}
	return ""
}
