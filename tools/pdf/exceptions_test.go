package pdf

import (
	"bytes"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/lazaret-sandbox/lazaret/internal/testkit"
	"github.com/lazaret-sandbox/lazaret/internal/testpdf"
)

const (
	invoiceRoot = `<i:CrossIndustryInvoice xmlns:i="urn:un:unece:uncefact:data:standard:CrossIndustryInvoice:100">`
	invoiceEnd  = `</i:CrossIndustryInvoice>`
	invoice     = `<?xml version="1.0"?>` + invoiceRoot + `<i:ID>7</i:ID>` + invoiceEnd
	manifest    = "\x00\x00\x00\x26jumb\x00\x00\x00\x1ejumd" + manifestStoreType + "\x03c2pa\x00"
	program     = "MZ\x90\x00 a program"
)

// attaching gives a file with one attachment, which is object 6.
func attaching(entries, content string, more ...string) testpdf.PDF {
	return testpdf.PDF{
		Catalog: "/AF[7 0 R]/Names<</EmbeddedFiles<</Names[(a)7 0 R]>>>>",
		Objects: append([]string{testpdf.Stream("", content), "<</Type/Filespec/EF<</F 6 0 R>>" + entries + ">>"}, more...),
	}
}

func withExceptions(report Report) string {
	return summary(report) + fmt.Sprint(" ", report.Exceptions)
}

func TestAnExceptionCoversOnlyItsOwnKindOfAttachment(t *testing.T) {
	t.Parallel()
	const named, refused = "/F(factur-x.xml)", "refused active_content EmbeddedFile []"
	scripted, second := attaching(named, invoice), attaching(named, invoice, testpdf.Stream("", program))
	scripted.Page, second.Page = "/AA<</O<</S/JavaScript/JS(1)>>>>", "/AF[<</F(a.exe)/EF<</F 8 0 R>>>>]"
	redefined := append(attaching(named, invoice).Bytes(), "%6 0 obj\n"+testpdf.Stream("", program)+"\nendobj\nstartxref\n"...)
	inspector := NewInspector(testkit.Open(t, ""), 2)
	for name, c := range map[string]struct {
		file []byte
		want string
	}{
		"an invoice":                        {attaching(named, invoice).Bytes(), "passed [invoice-xml]"},
		"one that is packed":                {rewrite(t, attaching("/F(ZUGFeRD-invoice.xml)", invoice).Bytes(), "--object-streams=generate"), "passed [invoice-xml]"},
		"one with its name in UTF-16":       {attaching("/UF<feff0078007200650063006800 6e0075006e0067002e0078006d006c>", invoice).Bytes(), "passed [invoice-xml]"},
		"one with its name in UTF-8":        {attaching("/UF(\uFEFFfactur-x.xml)", invoice).Bytes(), "passed [invoice-xml]"},
		"one that ends in a NUL":            {attaching(named, invoice+"\x00").Bytes(), "passed [invoice-xml]"},
		"credentials":                       {attaching("/F(Content Credentials)", manifest).Bytes(), "passed [content-credentials]"},
		"a file that needs none":            {testpdf.PDF{}.Bytes(), "passed []"},
		"a program with an invoice's name":  {attaching(named, program).Bytes(), refused},
		"a program with credentials' name":  {attaching("/F(Content Credentials)", program).Bytes(), refused},
		"credentials with an invoice's":     {attaching(named, manifest).Bytes(), refused},
		"an invoice with a program's name":  {attaching("/F(factur-x.xml.hta)", invoice).Bytes(), refused},
		"an invoice with two names":         {attaching(named+"/UF(a.hta)", invoice).Bytes(), refused},
		"an invoice with no name":           {attaching("", invoice).Bytes(), refused},
		"a program under a second key":      {attaching(named+"/EF<</F 6 0 R/UF 8 0 R>>", invoice, testpdf.Stream("", program)).Bytes(), "refused active_content EmbeddedFile [invoice-xml]"},
		"a program as a related file":       {attaching(named+"/RF<</F[(a)8 0 R]>>", invoice, testpdf.Stream("", program)).Bytes(), refused},
		"a program as a second definition":  {redefined, refused},
		"an invoice beside a program":       {second.Bytes(), "refused active_content EmbeddedFile [invoice-xml]"},
		"an invoice in a file with scripts": {scripted.Bytes(), "refused active_content JavaScript [invoice-xml]"},
	} {
		if report := inspect(t, inspector, c.file, Options{Allow: Exceptions()}); withExceptions(report) != c.want {
			t.Errorf("%s: got %s, want %s", name, withExceptions(report), c.want)
		}
	}

	report := inspect(t, inspector, attaching(named, invoice).Bytes(), Options{Allow: []Exception{AllowContentCredentials}})
	if expect(t, report, "refused active_content EmbeddedFile"); !strings.Contains(report.Message, "--allow invoice-xml") {
		t.Errorf("the message does not name the exception: %s", report.Message)
	}
	second.Catalog = "/Names<</EmbeddedFiles<</Names[(a.exe)<</F(a.exe)/EF<</F 8 0 R>>>>(factur-x.xml)7 0 R]>>>>"
	result := disarm(t, inspector, second.Bytes(), Options{Allow: Exceptions()})
	if listed := printed(t, result.Copy, "pdfdetach", "-list", "FILE"); listed != "1 embedded files\n1: factur-x.xml\n" || len(result.Exceptions) != 1 {
		t.Errorf("a copy that was to keep only the invoice has %q, and needs %v", listed, result.Exceptions)
	}
}

func TestWhatCountsAsAnInvoiceOrAManifest(t *testing.T) {
	for text, want := range map[string]bool{
		invoice: true, invoice + "\x00": true,
		"\xff\xfe" + strings.Join(strings.Split(`<?xml version="1.0" encoding="UTF-16"?>`+invoiceRoot+invoiceEnd, ""), "\x00") + "\x00": true,
		invoiceRoot + `<Signature xmlns="http://www.w3.org/2000/09/xmldsig#"/>` + invoiceEnd:                                            true,
		`<?xml version="1.0" encoding="UTF-16"?>` + invoiceRoot + invoiceEnd:                                                            false,
		"\uFEFF" + invoice + "\r\n<!-- a note -->":                                                                                      true,
		`<?xml version="1.0" encoding="ISO-8859-1"?>` + invoiceRoot + "\xe4" + invoiceEnd:                                               true,
		`<Invoice xmlns="urn:oasis:names:specification:ubl:schema:xsd:Invoice-2"></Invoice>`:                                            true,
		`<?xml version="1.0" encoding="UTF-7"?>` + invoiceRoot + invoiceEnd:                                                             false,
		`<?xml-stylesheet href="a.xsl"?>` + invoiceRoot + invoiceEnd:                                                                    false,
		`<?mso-application progid="Word.Document"?>` + invoiceRoot + invoiceEnd:                                                         false,
		`<!DOCTYPE a SYSTEM "file:///a">` + invoiceRoot + invoiceEnd:                                                                    false,
		invoiceRoot + `<script xmlns="http://www.w3.org/1999/xhtml"/>` + invoiceEnd:                                                     false,
		invoiceRoot + `<i:AttachmentBinaryObject>TVqQAA==</i:AttachmentBinaryObject>` + invoiceEnd:                                      false,
		invoiceRoot + strings.Repeat("<i:a>", 99) + strings.Repeat("</i:a>", 99) + invoiceEnd:                                           false,
		`<CrossIndustryInvoice/>`: false, invoiceRoot: false, invoice + program: false, program + invoice: false, invoice + invoice: false, "": false,
	} {
		if isInvoice([]byte(text)) != want {
			t.Errorf("%q: want %t", text, want)
		}
	}
	for data, want := range map[string]bool{
		manifest: true, manifest + "\x00\x00": true, manifest + program: false, manifest[:30]: false, strings.Replace(manifest, "c2pa", "cbor", 1): false, "": false,
	} {
		if isManifestStore([]byte(data)) != want {
			t.Errorf("%q: want %t", data, want)
		}
	}
}

var ciphers = [][]string{{"40"}, {"128", "--use-aes=n"}, {"128", "--use-aes=n", "--force-V4"}, {"128", "--use-aes=y"}, {"256"}}

func encrypt(t *testing.T, file []byte, packing, password string, cipher []string) []byte {
	t.Helper()
	options := append([]string{"--allow-weak-crypto", "--object-streams=" + packing, "--preserve-unreferenced", "--encrypt", password, "owner"}, cipher...)
	return rewrite(t, file, append(options, "--")...)
}

func TestAFileWithAPermissionsPasswordIsJudgedAsUsual(t *testing.T) {
	t.Parallel()
	inspector, allowed := NewInspector(testkit.Open(t, ""), 2), Options{Allow: Exceptions()}
	for _, cipher := range ciphers {
		for _, packing := range []string{"disable", "generate"} {
			for file, want := range map[string]string{
				string(build(t, "link /A<</S/URI/URI(https://example.org/)>>")): "passed [permissions-password]",
				string(attaching("/F(factur-x.xml)", invoice).Bytes()):          "passed [invoice-xml permissions-password]",
				string(build(t, "link /A<</S/URI/URI(javascript:1)>>")):         "refused active_content UnsafeLink [permissions-password]",
			} {
				file := encrypt(t, []byte(file), packing, "", cipher)
				report := inspect(t, inspector, file, allowed)
				if withExceptions(report) != want || !report.Encrypted {
					t.Errorf("%v, %s: got %s (%s), want %s", cipher, packing, withExceptions(report), report.Message, want)
				}
			}
		}
	}
	expect(t, inspect(t, inspector, encrypt(t, twoPages, "disable", "user", ciphers[4]), allowed), "refused encrypted")
	if result := disarm(t, inspector, encrypt(t, twoPages, "disable", "", ciphers[4]), allowed); result.Outcome != Passed {
		t.Errorf("a file that passes with the exception was %s", result.Outcome)
	}
}

// Each of these shows qpdf and Poppler a harmless file, and may show another viewer something else.
func TestEncryptionHidesNothingFromTheCensus(t *testing.T) {
	t.Parallel()
	inspector := NewInspector(testkit.Open(t, ""), 2)
	// The link is in object 6, to which only a second definition of the catalog leads.
	hidden := build(t, "catalog /Later 6 0 R\nobject <</Annots[<</A<</S/URI/URI(javascript:1)>>>>]>>")
	for _, cipher := range ciphers {
		for _, packing := range []string{"disable", "generate"} {
			file := encrypt(t, hidden, packing, "", cipher)
			job := inspector.newInspection(Options{Allow: Exceptions()})
			if err := job.run(t.Context(), bytes.NewReader(file), (*inspection).inspect); err == nil || !job.survey().active.has(UnsafeLink) {
				t.Errorf("%v, %s: the census alone found %v", cipher, packing, job.survey().active.list())
			}
		}
	}

	withAES, link := encrypt(t, twoPages, "disable", "", ciphers[3]), build(t, "link /A<</S/URI/URI(https://example.org/)>>")
	settings := regexp.MustCompile(`/Encrypt (\d+) 0 R`).FindSubmatch(withAES)[1]
	replace := func(file []byte, old, replacement string) []byte {
		changed := regexp.MustCompile(old).ReplaceAllFunc(file, func(found []byte) []byte { return fmt.Appendf(nil, "%-*s", len(found), replacement) })
		if bytes.Equal(changed, file) {
			t.Fatalf("no %s to replace", old)
		}
		return changed
	}
	comment := func(text string) []byte { return fmt.Appendf(bytes.Clone(withAES), "%%%s\n", text) }
	expect(t, inspect(t, inspector, comment("the control"), Options{Allow: Exceptions()}), "passed")
	for name, file := range map[string][]byte{
		"a generation that only the table has": bytes.Replace(withAES, []byte(" 00000 n"), []byte(" 00001 n"), 1),
		"a header with a later generation":     comment("99 1 obj null endobj"),
		"a trailer without encryption":         comment("trailer <</Root 1 0 R>>"),
		"a second set of settings":             comment(string(settings) + " 0 obj <</Filter/Standard/V 2>> endobj"),
		"strings that are not encrypted":       replace(withAES, `/StrF /StdCF`, "/StrF/Identity"[:12]),
		"a link among the settings":            replace(withAES, `/AuthEvent /DocOpen`, "/URI(javascript:1)"),
		"a string that AES cannot read":        replace(encrypt(t, link, "disable", "", ciphers[3]), `/URI <[0-9a-f]+>`, "/URI(javascript:1)"),
		"a string with a bare CR":              replace(encrypt(t, link, "disable", "", ciphers[1]), `/URI <[0-9a-f]+>`, "/URI(\r\nabc)"),
	} {
		if report := inspect(t, inspector, file, Options{Allow: Exceptions()}); report.Outcome != Refused {
			t.Errorf("%s: %s", name, report.Outcome)
		}
	}
}

func FuzzAttachment(f *testing.F) {
	f.Add([]byte(invoice))
	f.Add([]byte(manifest))
	f.Fuzz(func(t *testing.T, data []byte) {
		if (isInvoice(data) && !bytes.Contains(data, []byte("<"))) || (isManifestStore(data) && !bytes.Contains(data, []byte(manifestStoreType))) {
			t.Errorf("%q was taken for one", data)
		}
	})
}
