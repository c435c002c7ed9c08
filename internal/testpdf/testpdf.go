// Package testpdf builds small PDFs for tests.
package testpdf

import (
	"bytes"
	"cmp"
	"compress/zlib"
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
	// ExtraPages is how many pages follow the first.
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

// Endless returns a PDF in which the given page would take for ever to draw, because each of its forms draws the next
// form twice. The pages before it are ordinary.
func Endless(page int) PDF {
	var pdf PDF
	pdf.Objects = []string{"<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Contents 7 0 R/Resources<</XObject<</F 8 0 R>>>>>>", Stream("", "/F Do")}
	for next := 9; next < 50; next++ {
		pdf.Objects = append(pdf.Objects, Stream(fmt.Sprintf("/Subtype/Form/BBox[0 0 9 9]/Resources<</XObject<</F %d 0 R>>>>", next), "/F Do /F Do"))
	}
	pdf.Objects = append(pdf.Objects, Stream("/Subtype/Form/BBox[0 0 9 9]", "0 0 9 9 re f"))
	kids := ""
	for i := range page - 1 {
		kids += fmt.Sprintf("%d 0 R ", 6+len(pdf.Objects)+i)
	}
	pdf.Tree, pdf.ExtraPages = fmt.Sprintf("/Kids[%s6 0 R]/Count %d", kids, page), page-1
	return pdf
}

// Expanding returns a PDF of some 50 KB that holds an array of 6 million references in a compressed object stream.
func Expanding() []byte {
	var packed bytes.Buffer
	packer := zlib.NewWriter(&packed)
	fmt.Fprint(packer, "5 0 [", strings.Repeat("1 0 R ", 6_000_000), "]")
	_ = packer.Close() // It writes to memory.

	file, table := bytes.NewBufferString("%PDF-1.7\n"), "00 00000000 00 "
	add := func(number int, object string) {
		table += fmt.Sprintf("01 %08x 00 ", file.Len())
		fmt.Fprintf(file, "%d 0 obj\n%s\nendobj\n", number, object)
	}
	add(1, "<</Type/Catalog/Pages 2 0 R/Junk 5 0 R>>")
	add(2, "<</Type/Pages/Kids[3 0 R]/Count 1>>")
	add(3, "<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]>>")
	add(4, Stream("/Type/ObjStm/N 1/First 4/Filter/FlateDecode", packed.String()))
	start := file.Len()
	add(6, Stream("/Type/XRef/Size 6/W[1 4 1]/Root 1 0 R/Filter/ASCIIHexDecode", table+"02 00000004 00>"))
	fmt.Fprintf(file, "startxref\n%d\n%%%%EOF\n", start)
	return file.Bytes()
}
