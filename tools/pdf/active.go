package pdf

import "slices"

// An activeSet has one bit for each kind in activeKinds.
type activeSet uint8

var activeKinds = []ActiveContent{JavaScript, Launch, EmbeddedFile, XFA, Multimedia, FormData, AutoOpen, UnsafeLink}

func (s *activeSet) addIf(condition bool, kind ActiveContent) {
	if condition {
		*s |= 1 << slices.Index(activeKinds, kind)
	}
}

func (s activeSet) has(kind ActiveContent) bool { return s&(1<<slices.Index(activeKinds, kind)) != 0 }

func (s activeSet) list() []ActiveContent {
	kinds := []ActiveContent{}
	for i, kind := range activeKinds {
		if s&(1<<i) != 0 {
			kinds = append(kinds, kind)
		}
	}
	return kinds
}

// activeActions are the actions that count as active content whatever triggers them.
var activeActions = map[string]ActiveContent{
	"JavaScript": JavaScript, "Launch": Launch, "SubmitForm": FormData, "ImportData": FormData,
	"Movie": Multimedia, "Sound": Multimedia, "Rendition": Multimedia,
	"RichMediaExecute": Multimedia, "GoTo3DView": Multimedia,
}

var (
	multimediaAnnotations = []string{"RichMedia", "3D", "Movie", "Sound"}
	// payloadKeys tell an action from a tagged paragraph, whose /S is its style.
	payloadKeys = []string{"JS", "URI", "F", "Win", "Mac", "Unix", "Sound", "Annotation", "AN", "TA"}
	// fileKeys hold the name of a file or, under /EF, its bytes.
	fileKeys = []string{"F", "UF", "DOS", "Mac", "Unix"}
)

// A role is the way in which a viewer would use a value.
type role uint8

const (
	anything role = 1 << iota
	clickedAction
	automaticAction
	triggerTable
	scriptTree
	attachmentTable
)

type findings struct {
	active activeSet
	// unclear says that the walk reached something that may be anything.
	unclear bool
	// used are the exceptions that covered an attachment. refusedKinds are the kinds of attachment that an exception would
	// have covered, had it been allowed.
	used         []Exception
	refusedKinds []*attachmentKind
	// impostors are the kinds for which an attachment has the right name, but the wrong content.
	impostors []*attachmentKind
	// otherAttachments says that there are attachments that no exception covers.
	otherAttachments bool
}

// rules adjust a walk. With the zero value, it allows nothing and notes no culprits.
type rules struct {
	allowed  []Exception
	holds    judgeOfContent
	culprits *culprits
}

type walk struct {
	*document
	rules
	findings
	// current is the container that is being visited.
	current value
	queue   []step
	// visited holds the roles that each container was seen in, indexed by the container's first member.
	visited []role
}

type step struct {
	value value
	role  role
}

// findActiveContent looks for active content by the document's structure, and not by keywords. It visits every
// dictionary that the roots lead to, once for each role.
func findActiveContent(d *document, by rules) findings {
	w := &walk{document: d, rules: by, visited: make([]role, len(d.values))}
	for _, root := range d.roots {
		for w.treatAs(anything, root); len(w.queue) > 0; {
			next := w.queue[len(w.queue)-1]
			w.queue, w.current = w.queue[:len(w.queue)-1], next.value
			w.visit(next.value, next.role)
		}
	}
	w.unclear = w.unclear || d.resolved >= maxResolved
	return w.findings
}

func (w *walk) treatAs(role role, values ...value) {
	for _, v := range values {
		w.unclear = w.unclear || v.kind == unknowable
		if w.culprits != nil && role == automaticAction && v.count > 0 {
			w.culprits.automatic = append(w.culprits.automatic, edge{w.current.at, v.at})
		}
		if v.count > 0 && w.visited[v.at]&role == 0 {
			w.visited[v.at] |= role
			w.queue = append(w.queue, step{v, role})
		}
	}
}

// found notes active content if the condition holds. The culprit is the container, or only its entry under a key.
func (w *walk) found(condition bool, kind ActiveContent, container value, key ...string) {
	switch w.active.addIf(condition, kind); {
	case !condition || w.culprits == nil:
	case len(key) == 0:
		w.culprits.whole[container.at] = true
	default:
		w.culprits.entries[container.at] = append(w.culprits.entries[container.at], key...)
	}
}

// foundUnclicked notes an action that counts as active only because it runs without a click.
func (w *walk) foundUnclicked(condition bool, action value) {
	if w.active.addIf(condition, AutoOpen); condition && w.culprits != nil {
		w.culprits.unclicked[action.at] = true
	}
}

func (w *walk) dictionary(dict value) {
	for key, v := range w.entries(dict) {
		if key == "Info" && len(w.written(dict, "Root")) > 0 {
			continue // Viewers only show its text, and its syntax is often damaged.
		}
		w.treatAs(anything, v)
		switch key {
		case "S":
			if w.nameOf(v) != "" && w.hasAny(dict, payloadKeys...) {
				w.treatAs(clickedAction, dict)
			}
		case "A":
			w.treatAs(clickedAction, v)
		case "OpenAction", "NA":
			w.treatAs(automaticAction, v)
		case "PA": // A link's former address, or a step backwards in a slide show.
			if !w.hasAny(dict, "Rect") {
				w.treatAs(automaticAction, v)
			}
		case "AA":
			w.treatAs(triggerTable, v)
		case "Names":
			w.treatAs(scriptTree, w.get(v, "JavaScript")...)
		case "AcroForm":
			w.found(w.has(v, func(form value) bool { return form.isStream() || form.count > 0 }, "XFA"), XFA, v, "XFA")
		case "EF":
			w.attachment(dict, v)
		case "Subtype":
			w.found(slices.Contains(multimediaAnnotations, w.nameOf(v)), Multimedia, dict)
		case "RichMediaContent", "3DD", "Movie", "Sound":
			w.found(w.hasAny(dict, "Rect"), Multimedia, dict, key)
		case "URI":
			w.found(w.has(v, value.isUnsafe, "Base"), UnsafeLink, dict, key)
		case "FS":
			w.found(w.hasName(v, unsafeText), UnsafeLink, dict, key)
		case "F": // A stream whose bytes are in another file.
			w.found(dict.isStream() && w.isFile(v), AutoOpen, dict, key)
		case "Ref": // A page of another file, drawn into this one.
			w.found(dict.isStream() && w.has(v, w.isFile, "F"), AutoOpen, dict, key)
		}
	}
}

func (w *walk) visit(v value, role role) {
	switch {
	case v.kind == array:
		for _, element := range w.entries(v) {
			w.treatAs(role, element)
		}
	case role == anything:
		w.dictionary(v)
	case role == triggerTable:
		for trigger, action := range w.entries(v) {
			if trigger == "D" || trigger == "U" { // The mouse button, down and up.
				w.treatAs(clickedAction, action)
			} else {
				w.treatAs(automaticAction, action)
			}
		}
	case role == scriptTree:
		w.treatAs(scriptTree, w.get(v, "Kids")...)
		w.treatAs(automaticAction, w.get(v, "Names")...)
	case role == attachmentTable:
		for _, content := range w.entries(v) {
			w.found(content.isStream(), EmbeddedFile, v)
		}
	default:
		w.action(v, role)
	}
}

func (w *walk) action(action value, role role) {
	// Some viewers run /JS whatever /S says.
	w.found(w.has(action, value.isText, "JS") || w.has(action, value.isStream, "JS"), JavaScript, action)
	for _, kind := range w.get(action, "S") {
		switch kind := w.nameOf(kind); kind {
		case "URI":
			w.foundUnclicked(role == automaticAction, action)
			w.found(w.has(action, value.isUnsafe, "URI"), UnsafeLink, action)
		case "GoToR", "GoToE", "Thread":
			w.foundUnclicked(role == automaticAction && (kind != "Thread" || w.hasAny(action, "F")), action)
			w.found(w.has(action, func(file value) bool { return w.hasName(file, unsafeText) || w.hasName(file, programText) }, "F"), UnsafeLink, action)
		default:
			content, isActive := activeActions[kind]
			w.found(isActive, content, action)
		}
	}
	w.treatAs(role, w.get(action, "Next")...)
}

// attachment looks for the stream under /EF. A font or an image can be called
// /EF too, so beyond the usual keys the holder must look like a file.
func (w *walk) attachment(holder, table value) {
	isAttached := w.has(table, value.isStream, fileKeys...)
	var kind *attachmentKind
	if isAttached && w.holds != nil {
		kind = w.kindOfAttachment(holder, table)
	}
	switch {
	case kind == nil:
		w.otherAttachments = w.otherAttachments || isAttached
	case slices.Contains(w.allowed, kind.exception):
		w.used = including(w.used, kind.exception)
		return
	default:
		w.refusedKinds = including(w.refusedKinds, kind)
	}
	w.found(isAttached, EmbeddedFile, holder)
	if w.isFile(holder) || w.isNamed(holder, "Type", "Filespec") {
		w.treatAs(attachmentTable, table)
	}
}

func (w *walk) isFile(v value) bool { return v.isText() || w.has(v, value.isText, fileKeys...) }

// hasName reports whether a file specification holds a name of that kind.
func (w *walk) hasName(file value, kind kind) bool {
	return file.kind == kind || w.has(file, func(name value) bool { return name.kind == kind }, fileKeys...)
}

func including[T comparable](list []T, item T) []T {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}
