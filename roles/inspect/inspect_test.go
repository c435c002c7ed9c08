package inspect

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/lazaret-sandbox/lazaret/apiclient"
	"github.com/lazaret-sandbox/lazaret/internal/testkit"
	"github.com/lazaret-sandbox/lazaret/internal/testpdf"
	"github.com/lazaret-sandbox/lazaret/tools/pdf"
)

func TestOnlyTheLeasesBytesAreInspected(t *testing.T) {
	worker, err := New(t.Context(), pdf.NewInspector(testkit.Open(t, ""), 2))
	testkit.Must(t, err)
	if len(worker.ProfileDigests) != 3 || worker.Versions["qpdf"] == "unknown" || worker.Versions["pdftoppm"] == "unknown" {
		t.Errorf("%+v", worker.Provenance)
	}
	file := testpdf.PDF{ExtraPages: 1}.Bytes()
	for want, test := range map[string]struct {
		served   []byte
		maxPages int
	}{
		"passed  2":                           {file, 2},
		"refused page_count too_many_pages 0": {file, 1},
		"incomplete download_failed 0":        {file[1:], 2},
		"incomplete digest_mismatch 0":        {append([]byte("x"), file[1:]...), 2},
		"no report":                           {nil, 2},
	} {
		reported := make(chan string, 1)
		api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			switch call := path.Base(r.URL.Path); {
			case call == "session":
				fmt.Fprint(w, `{"token":"t"}`)
			case call == "result":
				var result apiclient.Result
				_ = json.NewDecoder(r.Body).Decode(&result)
				reported <- fmt.Sprint(result.Inspection.Outcome, " ", strings.TrimSpace(result.FailureCode+" "+result.Reason), " ", result.Inspection.RenderedPages)
				w.WriteHeader(http.StatusNoContent)
			case test.served == nil: // Checking is off, which must cost the file nothing.
				w.WriteHeader(http.StatusNotFound)
			default:
				_, _ = w.Write(test.served)
			}
		}))
		defer api.Close()
		client, err := apiclient.New(api.URL, "checker")
		testkit.Must(t, err)
		secret, _ := apiclient.NewSecret("s")
		session, err := client.OpenSession(t.Context(), secret)
		testkit.Must(t, err)

		lease := &apiclient.Lease{JobID: "j", LeaseID: "l", Size: len(file), SHA256: fmt.Sprintf("%x", sha256.Sum256(file))}
		lease.Limits.MaxBytes, lease.Limits.MaxPages = 1<<20, test.maxPages
		ending := worker.Do(t.Context(), apiclient.Job{
			Lease: lease, WorkDeadline: time.Now().Add(time.Minute),
			Call: func(ctx context.Context, _ string, call func(context.Context, *apiclient.Session) error) error {
				return call(ctx, session)
			},
		})
		got := "no report"
		if len(reported) > 0 {
			got = <-reported
		}
		if got != want || ending.Abnormal || (ending.Undelivered != nil) != (want == "no report") {
			t.Errorf("got %s (%+v), want %s", got, ending, want)
		}
	}
}

// reportOn gives the result of a lease on the file, and the bytes that follow it.
func reportOn(t *testing.T, worker *Worker, lease apiclient.Lease, file []byte) (result apiclient.Result, attached []byte) {
	t.Helper()
	bodies := make(chan []byte, 1)
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch body, _ := io.ReadAll(r.Body); path.Base(r.URL.Path) {
		case "session":
			fmt.Fprint(w, `{"token":"t"}`)
		case "result":
			bodies <- body
			w.WriteHeader(http.StatusNoContent)
		default:
			_, _ = w.Write(file)
		}
	}))
	defer api.Close()
	client, err := apiclient.New(api.URL, "checker")
	testkit.Must(t, err)
	secret, _ := apiclient.NewSecret("s")
	session, err := client.OpenSession(t.Context(), secret)
	testkit.Must(t, err)
	lease.JobID, lease.LeaseID, lease.Size, lease.SHA256 = "j", "l", len(file), fmt.Sprintf("%x", sha256.Sum256(file))
	lease.Limits.MaxBytes, lease.Limits.MaxPages = 1<<20, 10
	testkit.Must(t, worker.Do(t.Context(), apiclient.Job{
		Lease: &lease, WorkDeadline: time.Now().Add(time.Minute),
		Call: func(ctx context.Context, _ string, call func(context.Context, *apiclient.Session) error) error {
			return call(ctx, session)
		},
	}).Undelivered)
	line, attached, _ := bytes.Cut(<-bodies, []byte("\n"))
	testkit.Must(t, json.Unmarshal(line, &result))
	return result, attached
}

func TestAResultHasOnlyWhatItsLeaseAsksFor(t *testing.T) {
	worker, err := New(t.Context(), pdf.NewInspector(testkit.Open(t, ""), 2))
	testkit.Must(t, err)
	good, form, invoice := testpdf.PDF{ExtraPages: 2}.Bytes(), testpdf.TaxLikeForm().Bytes(), testpdf.FacturXInvoice().Bytes()
	for name, test := range map[string]struct {
		lease apiclient.Lease
		file  []byte
		want  string
	}{
		"nothing":              {apiclient.Lease{}, good, "passed [] 0 pictures"},
		"pictures":             {apiclient.Lease{Pictures: 2}, good, "passed [] 2 pictures"},
		"no need for a copy":   {apiclient.Lease{Pictures: 20, Disarm: true}, good, "passed [] 3 pictures"},
		"refused":              {apiclient.Lease{Pictures: 2}, form, "refused active_content [] 0 pictures"},
		"a copy":               {apiclient.Lease{Pictures: 2, Disarm: true}, form, "refused active_content [] 0 pictures without [JavaScript XFA]"},
		"an exception":         {apiclient.Lease{Allow: []string{"invoice-xml"}}, invoice, "passed [invoice-xml] 0 pictures"},
		"an unknown exception": {apiclient.Lease{Allow: []string{"everything"}}, invoice, "refused active_content [] 0 pictures"},
	} {
		result, attached := reportOn(t, worker, test.lease, test.file)
		got, announced := fmt.Sprintln(result.Inspection.Outcome, result.FailureCode, result.Inspection.Exceptions, len(result.Pictures), "pictures"), 0
		for _, picture := range result.Pictures {
			announced += 3 * picture.Width * picture.Height
		}
		if made := result.Copy; made != nil && made.SHA256 == fmt.Sprintf("%x", sha256.Sum256(attached)) {
			got, announced = fmt.Sprint(got, "without ", made.Removed), made.Size
		}
		if got = strings.Join(strings.Fields(got), " "); got != test.want || len(attached) != announced {
			t.Errorf("%s: got %s, with %d of %d bytes", name, got, len(attached), announced)
		}
	}
}
