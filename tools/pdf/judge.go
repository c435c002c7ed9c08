package pdf

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/lazaret-sandbox/lazaret/tools"
)

// The refusals that both an inspection and a disarming can end in.
var (
	errPassword      = refuse(Encrypted, Password, "saved with a password: export it without one")
	errCutShort      = refuse(Malformed, CutShort, "is cut short: export or download it again")
	errDamaged       = tools.Fail(Malformed, "is damaged: export or download it again")
	errDamagedForOne = tools.Fail(Malformed, "is too damaged for one of the two parsers: export or download it again")
	errNoPages       = refuse(PageCount, NoPages, "has no pages")
)

const useDisarm = "use lazaret disarm"

func (j *inspection) tooManyPages(pages int) error {
	return refuse(PageCount, TooManyPages, fmt.Sprintf("has %d pages, and the limit is %d: split it", pages, j.options.MaxPages))
}

func wrongPageCount(pages, claimed int) error {
	return refuse(PageCount, WrongPageCount, fmt.Sprintf("has %s but claims %d: export it again", counted(pages, "page"), claimed))
}

// refuseMendable returns a refusal, and notes that disarming may remove its cause.
func (j *inspection) refuseMendable(code tools.FailureCode, reason tools.Reason, message string) error {
	j.mendable = refuse(code, reason, message)
	return j.mendable
}

// judge fills in the report's facts, and returns any refusal. A file that is refused only for active content is still
// rendered for a preview.
func (j *inspection) judge(first structure, second opinion) (renderable bool, refusal error) {
	surveyed := j.survey()
	j.report.Pages, j.report.PDFVersion = first.pages, first.version
	j.report.Encrypted = first.encrypted || second.encrypted
	j.report.ActiveContent, j.report.Exceptions = (first.active | second.active).list(), slices.Clone(surveyed.used)
	// Poppler must have decrypted the file too, or it has drawn something other than what was judged.
	isUnlocked := surveyed.unlocked && second.encrypted && second.readable && !first.unreadable
	if isUnlocked {
		j.report.Exceptions = append(j.report.Exceptions, AllowPermissionsPassword)
	}
	slices.Sort(j.report.Exceptions)
	switch {
	case j.report.Encrypted && first.unreadable:
		return false, errPassword
	case j.report.Encrypted && !isUnlocked:
		return false, j.refuseMendable(Encrypted, PermissionsPassword, "saved with a permissions password: export it without one, or "+useDisarm)
	}
	unsound := j.unsound(first, second)
	if len(j.report.ActiveContent) > 0 {
		return unsound == nil && j.options.Preview, j.refuseMendable(HasActiveContent, "", j.activeContentMessage())
	}
	return unsound == nil, unsound
}

// activeContentMessage points to what would help: an exception, a disarmed copy, or neither.
func (j *inspection) activeContentMessage() string {
	var words, options []string
	for _, kind := range j.report.ActiveContent {
		words = append(words, plainWords[kind])
	}
	surveyed, advice := j.survey(), useDisarm+" for a copy without it"
	if len(words) > 1 {
		advice = useDisarm + " for a copy without them"
	}
	for _, kind := range surveyed.refusedKinds {
		options = append(options, fmt.Sprintf("%s, which --allow %s accepts", kind.inWords, kind.exception))
	}
	switch {
	case surveyed.obstacle != "":
		advice = "it " + strings.Replace(obstacleWords[surveyed.obstacle], ":", ";", 1)
	case surveyed.cutShort:
		advice = "print it to a new PDF, which keeps only the pages"
	case len(surveyed.impostors) > 0 && len(words) == 1:
		kind := surveyed.impostors[0]
		advice = fmt.Sprintf("it is named like %s, but does not meet the rules for --allow %s; %s", kind.inWords, kind.exception, advice)
	case len(options) > 0 && len(words) == 1 && !surveyed.otherAttachments:
		advice = "it is " + strings.Join(options, " and ")
	}
	if i := slices.Index(j.report.ActiveContent, EmbeddedFile); i >= 0 && len(surveyed.used) > 0 {
		words[i] = "another attached file besides the one that is allowed"
	}
	return "contains " + strings.Join(words, " and ") + ": " + advice
}

// unsound refuses a file that is damaged, of the wrong length, or not the same
// document to both parsers.
func (j *inspection) unsound(first structure, second opinion) error {
	switch {
	case first.cutShort:
		return errCutShort
	case first.unreadable:
		return errDamaged
	case first.pages == 0:
		return errNoPages
	case first.pages > j.options.MaxPages:
		return j.tooManyPages(first.pages)
	case first.alsoZIP:
		return j.refuseMendable(Malformed, AlsoZIP, "is also a ZIP archive: "+useDisarm+" for a copy that is not")
	case first.unclear:
		return j.refuseMendable(Malformed, "", "is damaged, and parts of it cannot be checked: export it again, or "+useDisarm)
	case !second.readable:
		return cmp.Or[error](j.pdfinfo.tooOld(), errDamagedForOne)
	case second.pages != first.pages:
		return wrongPageCount(first.pages, second.pages)
	}
	return nil
}

// passMessage names the exceptions that the file needed.
func passMessage(report Report) string {
	var used []string
	for _, exception := range report.Exceptions {
		used = append(used, string(exception))
	}
	if len(used) == 0 {
		return counted(report.Pages, "page")
	}
	return counted(report.Pages, "page") + " (allowed: " + strings.Join(used, ", ") + ")"
}
