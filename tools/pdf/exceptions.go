package pdf

import (
	"bytes"
	"encoding/binary"
	"encoding/xml"
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"
	"sync"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// An Exception is something that a caller can accept in a file, and for which the file would otherwise be refused.
type Exception string

// The exceptions.
const (
	// AllowInvoiceXML is for the attached XML of a Factur-X, ZUGFeRD or XRechnung invoice.
	AllowInvoiceXML Exception = "invoice-xml"
	// AllowContentCredentials is for an attached C2PA manifest.
	AllowContentCredentials Exception = "content-credentials"
	// AllowPermissionsPassword is for an encrypted file that opens without a password.
	AllowPermissionsPassword Exception = "permissions-password"
)

// Exceptions lists every exception.
func Exceptions() []Exception {
	return []Exception{AllowInvoiceXML, AllowContentCredentials, AllowPermissionsPassword}
}

// An attachmentKind is what an exception covers. Both the name and the content count, since the
// name chooses the program that opens a saved attachment.
type attachmentKind struct {
	exception Exception
	inWords   string
	// names are in lower case.
	names     []string
	isContent func([]byte) bool
}

var attachmentKinds = []*attachmentKind{
	{AllowInvoiceXML, "an e-invoice's XML", []string{"factur-x.xml", "zugferd-invoice.xml", "xrechnung.xml"}, isInvoice},
	{AllowContentCredentials, "Content Credentials", []string{"content credentials", "content_credential.c2pa", "manifest.c2pa"}, isManifestStore},
}

// A judgeOfContent reports whether each definition of an object is a stream with that kind of content.
type judgeOfContent func(number uint32, kind *attachmentKind) bool

// kindOfAttachment returns the kind that all of a file specification's names and streams match, or nil.
func (w *walk) kindOfAttachment(holder, table value) *attachmentKind {
	var names []value
	for _, key := range fileKeys {
		names = append(names, w.get(holder, key)...)
	}
	w.resolved += int(table.count)
	if len(names) == 0 || table.kind != dictionary || table.count == 0 || w.hasAny(holder, "RF") || w.resolved >= maxResolved {
		return nil // /RF holds more attached files.
	}
	for _, kind := range attachmentKinds {
		isOtherName := func(name value) bool { return !slices.Contains(kind.names, strings.ToLower(w.nameOf(name))) }
		isOtherContent := func(member value) bool { return !isReference(member) || !w.holds(member.at, kind) }
		if slices.ContainsFunc(names, isOtherName) {
			continue
		} else if !slices.ContainsFunc(w.members(table), isOtherContent) {
			return kind
		}
		w.impostors = including(w.impostors, kind)
	}
	return nil
}

type contentOfObject struct {
	number uint32
	kind   *attachmentKind
}

// judgeOfContent returns a judge that decodes each stream once, and caches its answers in known.
func (c *census) judgeOfContent(known map[contentOfObject]bool) judgeOfContent {
	return func(number uint32, kind *attachmentKind) bool {
		answer, isKnown := known[contentOfObject{number, kind}]
		if isKnown {
			return answer
		}
		matching := 0
		c.allowance -= len(c.streams)
		for i := 0; i < len(c.streams) && !c.exhausted(); i++ {
			if raw := c.streams[i]; raw.number == number {
				data, isWhole := c.decode(raw)
				if length, _ := c.onlyNumber(raw.dictionary, "Length", len(data)); !c.hasAny(raw.dictionary, "Filter") {
					data = data[:min(length, len(data))] // The line break before endstream is not part of the data.
				}
				if isWhole && kind.isContent(data) {
					matching++
				}
			}
		}
		answer = matching > 0 && matching == len(c.objects[number])
		known[contentOfObject{number, kind}] = answer
		return answer
	}
}

var (
	invoiceRoots = []xml.Name{
		{Space: "urn:un:unece:uncefact:data:standard:CrossIndustryInvoice:100", Local: "CrossIndustryInvoice"},
		{Space: "urn:ferd:CrossIndustryDocument:invoice:1p0", Local: "CrossIndustryDocument"},
		{Space: "urn:oasis:names:specification:ubl:schema:xsd:Invoice-2", Local: "Invoice"},
		{Space: "urn:oasis:names:specification:ubl:schema:xsd:CreditNote-2", Local: "CreditNote"},
	}
	invoiceNamespace = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^(urn:(un:unece:uncefact|ferd|oasis:names:specification:ubl):|http://www\.w3\.org/2000/09/xmldsig#$|http://uri\.etsi\.org/01903/)`)
	})
	// These encodings write markup as ASCII does. Another encoding, such as UTF-7, could hide an element.
	plainEncoding = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?i)^(us-ascii|iso-8859-15?|windows-1252)$`) })
)

const (
	// maxInvoiceBytes is room for some 10,000 lines.
	maxInvoiceBytes = 16 << 20
	maxInvoiceDepth = 64
)

// isInvoice reports whether data is well-formed XML with an invoice's root, and with nothing that a program would act
// on: no DTD, no style sheet, no foreign element such as XHTML's script, and no further attachment.
func isInvoice(data []byte) bool {
	isUTF16 := bytes.HasPrefix(data, []byte("\xff\xfe")) || bytes.HasPrefix(data, []byte("\xfe\xff"))
	inUTF8, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data) // What does not decode is replaced.
	decoder := xml.NewDecoder(bytes.NewReader(bytes.TrimRight(inUTF8, "\x00")))
	decoder.CharsetReader = func(encoding string, rest io.Reader) (io.Reader, error) {
		text, err := io.ReadAll(rest)
		if isUTF16 != strings.EqualFold(encoding, "utf-16") || (!isUTF16 && !plainEncoding().MatchString(encoding)) {
			err = errors.ErrUnsupported
		}
		return bytes.NewReader(bytes.ToValidUTF8(text, []byte("?"))), err
	}
	for depth, roots, inAttachment := 0, 0, false; len(data) <= maxInvoiceBytes && depth <= maxInvoiceDepth; {
		next, err := decoder.Token()
		switch token := next.(type) {
		case nil:
			return errors.Is(err, io.EOF) && roots == 1
		case xml.StartElement:
			if !invoiceNamespace().MatchString(token.Name.Space) || (depth == 0 && !slices.Contains(invoiceRoots, token.Name)) || inAttachment {
				return false
			} else if depth == 0 {
				roots++
			}
			depth, inAttachment = depth+1, strings.HasSuffix(token.Name.Local, "BinaryObject")
		case xml.EndElement:
			depth, inAttachment = depth-1, false
		case xml.CharData:
			if (depth == 0 || inAttachment) && len(bytes.TrimSpace(token)) > 0 {
				return false
			}
		case xml.ProcInst:
			if token.Target != "xml" {
				return false
			}
		case xml.Directive:
			return false
		}
	}
	return false
}

// manifestStoreType is the UUID by which a JUMBF box says that it is a C2PA manifest store.
const manifestStoreType = "c2pa\x00\x11\x00\x10\x80\x00\x00\xaa\x00\x38\x9b\x71"

// isManifestStore reports whether data is one such box, exactly filled by its inner boxes. Writers reserve room, so
// zeros may follow.
func isManifestStore(data []byte) bool {
	const header = 8
	box := func(data []byte) (kind string, content, rest []byte) {
		if len(data) < header {
			return "", nil, nil
		} else if size := int(binary.BigEndian.Uint32(data)); size >= header && size <= len(data) {
			return string(data[4:header]), data[header:size], data[size:]
		}
		return "", nil, nil
	}
	kind, inner, padding := box(data)
	if kind != "jumb" || len(bytes.Trim(padding, "\x00\r\n")) > 0 {
		return false
	}
	kind, description, inner := box(inner)
	isValid := kind == "jumd" && bytes.HasPrefix(description, []byte(manifestStoreType))
	for isValid && len(inner) > 0 {
		kind, _, inner = box(inner)
		isValid = kind == "jumb" || kind == "free"
	}
	return isValid
}
