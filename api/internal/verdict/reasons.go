package verdict

import "slices"

// A Reason tells apart the causes that share a [Code]. It does not affect the verdict.
type Reason string

var reasons = map[Reason]struct {
	code    Code
	message string
}{
	"password":             {Encrypted, "The file needs a password to open. Export it without one."},
	"permissions_password": {Encrypted, "The file has a permissions password, which restricts printing, copying or editing. Export it without one."},
	"no_pages":             {PageCount, "The file has no pages."},
	"too_many_pages":       {PageCount, "The file has too many pages. Split it."},
	"wrong_page_count":     {PageCount, "The file claims another number of pages than it has. Export it again."},
	"cut_short":            {Malformed, "The file is cut short. Export or download it again."},
	"also_zip":             {Malformed, "The file is also a ZIP archive. Print it to a new PDF, which keeps only the pages."},
	"image_too_large":      {RenderFailed, "An image in the file is too large to draw. Export it at a lower resolution."},
	"too_slow":             {RenderFailed, "The file's pages take too long to draw. Split it, or export it at a lower resolution."},
}

// Explains reports whether the reason is known, and goes with that code.
func (r Reason) Explains(code Code) bool { return r.message(code) != "" }

func (r Reason) message(code Code) string {
	if known := reasons[r]; known.code == code {
		return known.message
	} else if slices.Contains(disarmableCodes, code) {
		return obstacles[r]
	}
	return ""
}
