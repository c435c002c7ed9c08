// Package testpdf makes up small PDFs.
package testpdf

import (
	"bytes"
	"cmp"
	"fmt"
	"strings"
)

// A PDF describes a small file. Objects 1 to 5 are the catalog, the page tree,
// the first page, its content and a font. Its zero value is a page that passes.
type PDF struct {
	// Catalog, Tree, Page and Resources are entries to add to those dictionaries.
	Catalog, Tree, Page, Resources string
	// Content replaces object 4.
	Content string
	// Objects are numbered from 6.
	Objects []string
	// ExtraPages follow the first.
	ExtraPages int
}

// Stream gives the text of a stream object.
func Stream(entries, data string) string {
	return fmt.Sprintf("<<%s/Length %d>>\nstream\n%s\nendstream", entries, len(data), data)
}

// Bytes writes the file, with a correct cross-reference table.
func (p PDF) Bytes() []byte {
	page := func(entries string) string {
		if !strings.Contains(entries, "/MediaBox") {
			entries += "/MediaBox[0 0 612 792]"
		}
		if !strings.Contains(entries, "/Contents") {
			entries += "/Contents 4 0 R"
		}
		resources := cmp.Or(p.Resources, "/Font<</F1 5 0 R>>")
		return "<</Type/Page/Parent 2 0 R/Resources<<" + resources + ">>" + entries + ">>"
	}
	kids, extra := "3 0 R", []string(nil)
	for i := range p.ExtraPages {
		kids, extra = kids+fmt.Sprintf(" %d 0 R", 6+len(p.Objects)+i), append(extra, page(""))
	}
	objects := append(append([]string{
		"<</Type/Catalog/Pages 2 0 R" + p.Catalog + ">>",
		"<</Type/Pages" + cmp.Or(p.Tree, fmt.Sprintf("/Kids[%s]/Count %d", kids, 1+p.ExtraPages)) + ">>",
		page(p.Page),
		cmp.Or(p.Content, Stream("", "72 72 200 200 re f")),
		"<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
	}, p.Objects...), extra...)

	file, table := bytes.NewBufferString("%PDF-1.7\n"), "0000000000 65535 f \n"
	for i, object := range objects {
		table += fmt.Sprintf("%010d 00000 n \n", file.Len())
		fmt.Fprintf(file, "%d 0 obj\n%s\nendobj\n", i+1, object)
	}
	size := len(objects) + 1
	fmt.Fprintf(file, "xref\n0 %d\n%strailer\n<</Size %d/Root 1 0 R>>\nstartxref\n%d\n%%%%EOF\n", size, table, size, file.Len())
	return file.Bytes()
}
