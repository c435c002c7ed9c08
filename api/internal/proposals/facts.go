package proposals

import (
	"bufio"
	"cmp"
	"io"
	"net/http"
	"regexp"
	"slices"

	"github.com/lazaret-sandbox/lazaret/api/internal/checkers"
	"github.com/lazaret-sandbox/lazaret/api/internal/pictures"
	"github.com/lazaret-sandbox/lazaret/api/internal/server"
	"github.com/lazaret-sandbox/lazaret/api/internal/store"
	"github.com/lazaret-sandbox/lazaret/api/internal/verdict"
)

// withAttachment is the type of a body that has a result on its first line, and then the bytes that the result announces.
const withAttachment = "application/vnd.lazaret.result"

// A result is a checker's request, once it has been read.
type result struct {
	resultRequest
	facts verdict.Facts
	// fingerprint identifies the request, so that a replay is recognised.
	fingerprint string
	attached    io.Reader
}

func readResult(c *server.Call) (*result, error) {
	r := &result{attached: http.NoBody}
	var body []byte
	var err error
	if mediaType, _ := contentType(c); mediaType == withAttachment {
		rest := bufio.NewReaderSize(http.MaxBytesReader(c.W, c.R.Body, server.MaxJSONBytes+verdict.MostBytes), server.MaxJSONBytes)
		if body, err = rest.ReadSlice('\n'); err != nil {
			return nil, server.Invalid("The result must be one line of at most 16 KiB.")
		}
		r.attached, err = rest, server.ParseJSON(body, &r.resultRequest)
	} else {
		body, err = server.ReadJSON(c, &r.resultRequest)
	}
	r.facts, r.fingerprint = r.knownFacts(), store.Digest(c.Session.ID, c.Job, string(body))
	return r, cmp.Or(err, r.validate())
}

// skipAttached drains the unused rest of the body. Closing on a checker that is still sending would look like a network fault.
func (r *result) skipAttached() { _, _ = io.Copy(io.Discard, r.attached) }

var pdfVersionSyntax = regexp.MustCompile(`^([0-9]\.[0-9]{1,2})?$`)

// A resultRequest is the JSON of a result. It has no field for the virus scan, so no checker can vouch for that.
// Pointers tell a missing fact from one that is false or zero.
type resultRequest struct {
	LeaseID    string `json:"leaseId"`
	Attempt    int    `json:"attempt"`
	SHA256     string `json:"sha256"`
	Inspection struct {
		Outcome       verdict.Outcome          `json:"outcome"`
		Pages         *int32                   `json:"pages"`
		RenderedPages *int32                   `json:"renderedPages"`
		Encrypted     *bool                    `json:"encrypted"`
		ActiveContent *[]verdict.ActiveContent `json:"activeContent"`
		PDFVersion    string                   `json:"pdfVersion"`
		Exceptions    []verdict.Exception      `json:"exceptions"`
		// FailureCode does not belong here, but a checker that puts it here must not be overlooked.
		FailureCode verdict.Code `json:"failureCode"`
	} `json:"inspection"`
	FailureCode    verdict.Code      `json:"failureCode"`
	Reason         verdict.Reason    `json:"reason"`
	Durations      map[string]int64  `json:"durations"`
	Wall           string            `json:"wall"`
	ProfileDigests map[string]string `json:"profileDigests"`
	// At most one of these two is set. It announces the bytes that follow the result.
	Pictures []pictures.Size `json:"pictures"`
	Copy     *announcedCopy  `json:"copy"`
}

func (r *resultRequest) validate() error {
	switch {
	case !checkers.LeaseIDSyntax.MatchString(r.LeaseID):
		return checkers.ErrLeaseID
	case !checkers.SHA256Syntax.MatchString(r.SHA256):
		return server.Invalid("sha256 must be 64 lowercase hex digits.")
	case !pdfVersionSyntax.MatchString(r.Inspection.PDFVersion):
		return server.Invalid("inspection.pdfVersion must look like 1.7.")
	case !checkers.WellFormed(r.Durations, func(milliseconds int64) bool { return milliseconds >= 0 }):
		return server.Invalid("durations must give at most 16 names a number of milliseconds each.")
	case !checkers.WellFormed(r.ProfileDigests, checkers.ProfileDigestSyntax.MatchString):
		return server.Invalid("profileDigests must give at most 16 profiles a digest each.")
	case len(r.Pictures) > pictures.Most || slices.ContainsFunc(r.Pictures, func(size pictures.Size) bool { return !size.Valid() }):
		return server.Invalid("pictures must give at most 20 sizes, each of 1 to 513 pixels a side.")
	case r.Copy != nil && (len(r.Pictures) > 0 || r.Copy.Size < 1 || !checkers.SHA256Syntax.MatchString(r.Copy.SHA256)):
		return server.Invalid("copy must have a size and a sha256, and cannot come with pictures.")
	}
	return nil
}

// knownFacts keeps only words from the fixed lists. Any other word, and any missing
// fact, makes the outcome incomplete.
func (r *resultRequest) knownFacts() verdict.Facts {
	inspection, understood := r.Inspection, true
	facts := verdict.Facts{
		SHA256:         r.SHA256,
		Outcome:        known(inspection.Outcome, &understood, verdict.Passed, verdict.Refused, verdict.Incomplete),
		FailureCode:    known(cmp.Or(r.FailureCode, inspection.FailureCode), &understood, slices.Concat(verdict.ReportedCodes, []verdict.Code{""})...),
		Pages:          int(given(inspection.Pages, &understood)),
		RenderedPages:  int(given(inspection.RenderedPages, &understood)),
		Encrypted:      given(inspection.Encrypted, &understood),
		ActiveContent:  []verdict.ActiveContent{},
		PDFVersion:     inspection.PDFVersion,
		Wall:           known(r.Wall, &understood, "", "landlock", "namespaces"),
		ProfileDigests: r.ProfileDigests,
	}
	for _, kind := range given(inspection.ActiveContent, &understood) {
		if known(kind, &understood, verdict.ActiveKinds...) != "" && !slices.Contains(facts.ActiveContent, kind) {
			facts.ActiveContent = append(facts.ActiveContent, kind)
		}
	}
	for _, used := range inspection.Exceptions {
		if known(used, &understood, verdict.Exceptions...) != "" && !slices.Contains(facts.Exceptions, used) {
			facts.Exceptions = append(facts.Exceptions, used)
		}
	}
	// A reason only chooses the message, so one that is not known is dropped, and changes nothing.
	if r.Reason.Explains(facts.FailureCode) {
		facts.Reason = r.Reason
	}
	if !understood {
		facts.Outcome = verdict.Incomplete
	}
	return facts
}

func known[Word ~string](word Word, understood *bool, list ...Word) Word {
	if slices.Contains(list, word) {
		return word
	}
	*understood = false
	return ""
}

func given[Fact int32 | bool | []verdict.ActiveContent](fact *Fact, understood *bool) (value Fact) {
	if fact != nil {
		return *fact
	}
	*understood = false
	return value
}
