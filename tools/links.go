package tools

import (
	"path"
	"regexp"
	"slices"
	"strings"
)

var (
	// A scheme with a dot before a port is a host that was written without one.
	schemeSyntax = regexp.MustCompile(`^([a-z][a-z0-9+.-]*):`)
	hostAndPort  = regexp.MustCompile(`^(localhost|[a-z0-9-]+(\.[a-z0-9-]+)+):[0-9]+(/|$)`)

	// plainSchemes open a browser, a mail program or a phone, or only name a work.
	// Any other may be bound to any program.
	plainSchemes = []string{
		"http", "https", "ftp", "ftps", "mailto", "news", "nntp", "tel", "sms", "fax", "callto", "geo",
		"about", "url", "urn", "doi", "info", "isbn", "issn", "arxiv", "pmid",
	}
	// documentExtensions are what word processors leave links to on the author's disk.
	documentExtensions = []string{
		".pdf", ".htm", ".html", ".txt", ".rtf", ".doc", ".docx", ".xls", ".xlsx", ".ppt", ".pptx",
		".odt", ".ods", ".odp", ".jpg", ".jpeg", ".png", ".gif",
	}
)

// isUnsafeLink reports whether opening an address could run code or reach a
// network share, which is sent the reader's credentials. cut says that address
// is only the start of a longer one.
func isUnsafeLink(address []byte, cut bool) bool {
	link := normalise(address)
	scheme := schemeSyntax.FindStringSubmatch(link)
	switch {
	case scheme == nil:
		return cut || namesHost(link)
	case slices.Contains(plainSchemes, scheme[1]) || hostAndPort.MatchString(link):
		return false
	case scheme[1] != "file" && len(scheme[1]) > 1: // One letter is a drive.
		return true
	}
	file := strings.TrimPrefix(link, "file:")
	if end := strings.IndexAny(file, "#?"); end >= 0 {
		file = file[:end]
	}
	for _, local := range []string{"//localhost/", "///"} {
		if rest, found := strings.CutPrefix(file, local); found {
			file = "/" + rest
			break
		}
	}
	return cut || namesHost(file) || !slices.Contains(documentExtensions, path.Ext(file))
}

func namesHost(file string) bool {
	return strings.HasPrefix(file, "//") || strings.HasPrefix(file, "/??/")
}

var slashes = strings.NewReplacer(`\`, "/", "%5c", "/", "%2f", "/")

// normalise drops what browsers drop or may drop, and writes every slash one way.
func normalise(address []byte) string {
	visible := slices.DeleteFunc(slices.Clone(address), func(b byte) bool { return b < ' ' || b > '~' })
	return slashes.Replace(strings.ToLower(strings.TrimSpace(string(visible))))
}
