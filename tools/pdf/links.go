package pdf

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
)

var (
	// In "example.org:8080" the apparent scheme is a host: hostAndPort recognises that.
	schemeSyntax = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^([a-z][a-z0-9+.-]*):`) })
	hostAndPort  = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(localhost|[a-z0-9-]+(\.[a-z0-9-]+)+):[0-9]+(/|$)`) })

	// plainSchemes open a browser, a mail program or a phone, or only name a work.
	// Any other may be bound to any program.
	plainSchemes = []string{
		"http", "https", "ftp", "ftps", "mailto", "news", "nntp", "tel", "sms", "fax", "callto", "geo",
		"about", "urn", "doi", "info", "isbn", "issn", "arxiv", "pmid", "pmcid", "git",
		// Left behind by printing from a browser.
		"applewebdata", "chrome-extension", "moz-extension",
	}
	// documentExtensions are what word processors leave links to on the author's disk.
	documentExtensions = []string{
		".pdf", ".htm", ".html", ".txt", ".rtf", ".doc", ".docx", ".xls", ".xlsx", ".ppt", ".pptx",
		".odt", ".ods", ".odp", ".jpg", ".jpeg", ".png", ".gif",
	}
)

// isUnsafeLink reports whether opening an address could run code, or reach a network share, which would be sent the
// reader's credentials. cut says that address is only the start of a longer one.
func isUnsafeLink(address []byte, cut bool) bool {
	link := normalise(address)
	scheme := schemeSyntax().FindStringSubmatch(link)
	switch {
	case scheme == nil:
		return cut || namesHost(link)
	case slices.Contains(plainSchemes, scheme[1]) || hostAndPort().MatchString(link):
		return false
	case scheme[1] != "file" && len(scheme[1]) > 1: // One letter is a drive.
		return true
	}
	file := strings.TrimPrefix(link, "file:")
	if end := strings.IndexAny(file, "#?"); end >= 0 {
		if strings.Contains(file[end:], "/") || namesProgram([]byte(file[end:])) { // To Windows it is all a path.
			return true
		}
		file = file[:end]
	}
	for _, local := range []string{"//localhost/", "///"} {
		if rest, found := strings.CutPrefix(file, local); found {
			file = "/" + rest
			break
		}
	}
	isBookmark := strings.HasPrefix(path.Base(file), "_") && path.Ext(file) == "" // Word's, such as _ENREF_1.
	return cut || namesHost(file) || (!isBookmark && !slices.Contains(documentExtensions, path.Ext(file)))
}

// namesProgram reports whether a file's name has an extension that is not in [documentExtensions].
func namesProgram(name []byte) bool {
	file := normalise(name)
	scheme, extension := schemeSyntax().FindStringSubmatch(file), path.Ext(file)
	return (scheme == nil || len(scheme[1]) == 1) && extension != "" && !slices.Contains(documentExtensions, extension)
}

func namesHost(file string) bool {
	return strings.HasPrefix(file, "//") || strings.HasPrefix(file, "/??/")
}

var slashes = strings.NewReplacer(`\`, "/", "%5c", "/", "%2f", "/")

// normalise drops what browsers drop or may drop, and writes every slash one way.
func normalise(address []byte) string {
	visible := slices.DeleteFunc(slices.Clone(address), func(b byte) bool { return b < ' ' || b > '~' })
	link := strings.TrimPrefix(strings.ToLower(strings.TrimSpace(string(visible))), "url:")
	return slashes.Replace(strings.TrimSpace(link))
}
