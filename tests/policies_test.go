package tests

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"image/jpeg"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/lazaret-sandbox/lazaret/internal/stack"
	"github.com/lazaret-sandbox/lazaret/internal/testkit"
	"github.com/lazaret-sandbox/lazaret/internal/testpdf"
)

func hexDigest(content []byte) string { return fmt.Sprintf("%x", sha256.Sum256(content)) }

func addApp(t *testing.T, parts *stack.Stack, name, policy string) stack.Secrets {
	t.Helper()
	secrets, err := parts.AddApp(name, policy)
	testkit.Must(t, err)
	return secrets
}

// verdictOf makes one call.
func verdictOf(t *testing.T, app stack.Client, file []byte, want string) stack.Proposal {
	t.Helper()
	got, err := app.Check(t.Context(), hexDigest(file), file)
	if err != nil || strings.TrimSpace(got.State+" "+got.Code) != want {
		t.Fatalf("got %+v (%v), want %s", got, err, want)
	}
	return got
}

func TestThreeAppsEachGetWhatTheirPolicySays(t *testing.T) {
	t.Parallel()
	parts, ctx := newStack(t), t.Context()
	forms, invoices := addApp(t, parts, "forms", "disarm = true"), addApp(t, parts, "invoices", "allow = ['invoice-xml']\nauto_approve = true")
	s := serve(t, parts)
	s.once(t, "checker", nil, lazaret, "supervise")
	awaitReason(t, s.api, "")
	form, invoice := testpdf.TaxLikeForm().Bytes(), testpdf.FacturXInvoice().Bytes()

	app := s.api.As(forms)
	got := verdictOf(t, app, form, "checked")
	if got.Original.SHA256 != hexDigest(form) || !slices.Equal(got.Original.Removed, []string{"JavaScript", "XFA"}) || got.Scan.Outcome != "clean" || len(got.Pictures) != 2 {
		t.Fatalf("%+v", got)
	}
	content, err := app.Picture(ctx, got.ID, 1)
	testkit.Must(t, err)
	picture, err := jpeg.Decode(bytes.NewReader(content))
	testkit.Must(t, err)
	if red, green, _, _ := picture.At(200, 434).RGBA(); picture.Bounds().Dy() != 512 || red > 0x1000 || green < 0x5000 {
		t.Errorf("the picture of %v lacks the form's green bar", picture.Bounds())
	}
	if _, err := app.Accepted(ctx, got.ID); err == nil {
		t.Error("it is published before its approval")
	}
	_, err = app.Approve(ctx, got)
	testkit.Must(t, err)
	served, err := app.Accepted(ctx, got.ID)
	testkit.Must(t, err)
	path := t.TempDir() + "/served.pdf"
	testkit.Must(t, os.WriteFile(path, served, 0o600))
	if text := testkit.Output(t, "pdftotext", path, "-"); hexDigest(served) != got.SHA256 || run(t, command(t, lazaret, "check", path)).code != 0 ||
		!strings.Contains(text, "Income tax return") || !strings.Contains(text, "1200") {
		t.Errorf("the served file is not the copy, does not pass, or has lost its text: %q", text)
	}
	if got := verdictOf(t, app, goodPDF, "checked"); got.SHA256 != hexDigest(goodPDF) || len(got.Pictures) != 1 {
		t.Errorf("a file that passes: %+v", got)
	}
	// These are refused with other codes, for which the facts must suit the API too.
	restricted := t.TempDir() + "/restricted.pdf"
	testkit.Output(t, "qpdf", "--encrypt", "", "owner", "256", "--", path, restricted)
	for removed, file := range map[string]string{"PermissionsPassword": read(t, restricted), "LeadingBytes": "<html>\n" + string(goodPDF)} {
		if got := verdictOf(t, app, []byte(file), "checked"); !slices.Contains(got.Original.Removed, removed) {
			t.Errorf("%s: %+v", removed, got)
		}
	}

	app = s.api.As(invoices)
	got = verdictOf(t, app, invoice, "approved")
	if served, err := app.Accepted(ctx, got.ID); err != nil || !bytes.Equal(served, invoice) || !slices.Equal(got.Facts.Exceptions, []string{"invoice-xml"}) {
		t.Errorf("%+v, %v", got, err)
	}
	verdictOf(t, app, form, "failed active_content")

	verdictOf(t, s.api.Client, form, "failed active_content")
	verdictOf(t, s.api.Client, invoice, "failed active_content")
	verdictOf(t, s.api.Client, goodPDF, "checked")
}

func TestAHostileCopyFromACheckerIsNeverPublished(t *testing.T) {
	t.Parallel()
	parts, ctx := newStack(t), t.Context()
	parts.APIEnv = []string{"LAZARET_DISARM=true", "LAZARET_AUTO_APPROVE=true"}
	s := serve(t, parts)
	liar := newStandInChecker(t, s.api, s.Secrets.Inspect, "liar")
	_, err := liar.lease(ctx, 0)
	testkit.Must(t, err)
	hostile := map[string][]byte{
		"failed active_content": []byte(read(t, "../samples/script.pdf")),
		"failed infected":       testpdf.PDF{Objects: []string{testpdf.Stream("/Type/EmbeddedFile", string(stack.EICAR()))}}.Bytes(),
		"failed not_pdf":        []byte("<html><script>alert(1)</script>"),
		"approved":              goodPDF, // The control.
	}
	proposals, copies := map[string]stack.Proposal{}, map[string][]byte{}
	for want, content := range hostile {
		proposals[want] = s.propose(t, want, testpdf.TaxLikeForm().Bytes())
		copies[proposals[want].ID] = content
	}
	for range hostile { // Copies queue behind the originals.
		lease, err := liar.lease(ctx, 5)
		testkit.Must(t, err)
		content := copies[lease.JobID]
		testkit.Must(t, liar.attach(ctx, lease, fmt.Sprintf(`"failureCode":"active_content","copy":{"sha256":%q,"size":%d,"removed":["XFA"]},`+
			`"inspection":{"outcome":"refused","pages":2,"renderedPages":2,"encrypted":false,"activeContent":["XFA"]}`, hexDigest(content), len(content)), content))
	}
	s.once(t, "honest", nil, lazaret, "supervise")
	for want, proposal := range proposals {
		s.expect(t, proposal, "30s", want)
		if got, err := s.api.Get(ctx, proposal.ID, "0s"); err != nil || got.SHA256 != hexDigest(hostile[want]) {
			t.Errorf("the verdict is not the copy's: %+v, %v", got, err)
		}
		if _, err := s.api.Accepted(ctx, proposal.ID); (err == nil) != (want == "approved") {
			t.Errorf("%s: %v", want, err)
		}
	}
}
