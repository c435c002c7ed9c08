package apiclient

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lazaret-sandbox/lazaret/internal/testkit"
)

const exampleDate = "Thu, 01 Jan 2026 00:00:00 GMT"

type exampleStep struct {
	Why, Call string
	Request   struct {
		Method, Path, Bearer, Attached string
		Headers                        map[string]string
		Body                           json.RawMessage
	}
	Response struct {
		Status int
		Body   json.RawMessage
	}
}

func compact(body []byte) string {
	var compacted bytes.Buffer
	_ = json.Compact(&compacted, body) // No body gives no text.
	return compacted.String()
}

func secret(t *testing.T, text string) Secret {
	t.Helper()
	made, err := NewSecret(text)
	testkit.Must(t, err)
	return made
}

func serve(t *testing.T, checkerID string, handler http.HandlerFunc) *Client {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	client, err := New(server.URL+"/", checkerID)
	testkit.Must(t, err)
	return client
}

func TestContractExamples(t *testing.T) {
	files, _ := filepath.Glob("../tests/contract/v1/*.json")
	if len(files) == 0 {
		t.Fatal("no examples")
	}
	for _, file := range files {
		text, err := os.ReadFile(file)
		testkit.Must(t, err)
		var steps []exampleStep
		testkit.Must(t, json.Unmarshal(text, &steps))
		var lease *Lease
		for _, step := range steps {
			t.Run(filepath.Base(file)+": "+step.Why, func(t *testing.T) { lease = replay(t, step, lease) })
		}
	}
}

// replay has the client make one step's call, and gives the lease that it then holds.
func replay(t *testing.T, step exampleStep, lease *Lease) *Lease {
	var sent struct {
		CheckerID, Role string
		ToolVersions    map[string]string
		Result
	}
	sent.CheckerID = "checker-0"
	_ = json.Unmarshal(step.Request.Body, &sent) // Some have no body.
	var file, upload string
	if json.Unmarshal(step.Request.Body, &upload) != nil {
		upload = compact(step.Request.Body)
	}
	if attached := []byte(step.Request.Attached); len(attached) > 0 {
		upload += "\n" + step.Request.Attached
		for i, picture := range sent.Pictures {
			size := 3 * picture.Width * picture.Height
			sent.Pictures[i].RGB, attached = attached[:size], attached[size:]
		}
		if sent.Copy != nil {
			sent.Copy.Content = attached
		}
	}
	if json.Unmarshal(step.Response.Body, &file) != nil {
		file = string(step.Response.Body)
	}
	client := serve(t, sent.CheckerID, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		got := fmt.Sprint(r.Method, r.URL, r.Header.Get("Authorization"), string(body))
		for name, want := range step.Request.Headers {
			if r.Header.Get(name) != want {
				t.Errorf("%s is %q", name, r.Header.Get(name))
			}
		}
		if want := step.Request.Method + " " + step.Request.Path + " Bearer " + step.Request.Bearer + " " + upload; strings.ReplaceAll(got, " ", "") != strings.ReplaceAll(want, " ", "") {
			t.Errorf("sent %s\nwant %s", got, want)
		}
		w.Header().Set("Date", exampleDate)
		w.WriteHeader(step.Response.Status)
		fmt.Fprint(w, file)
	})

	session, err := &Session{client, secret(t, step.Request.Bearer)}, error(nil)
	switch client.Role = sent.Role; step.Call {
	case "snapshot":
		var snapshot Snapshot
		testkit.Must(t, json.Unmarshal(step.Request.Body, &snapshot))
		err = session.ReportSnapshot(t.Context(), lease, snapshot)
	case "fetched":
		fetched := Fetched{Content: []byte(upload), FinalURL: step.Request.Headers["X-Final-Url"]}
		fetched.Redirects, _ = strconv.Atoi(step.Request.Headers["X-Redirect-Count"]) // A failure has none.
		_, fetched.FailureCode, _ = strings.Cut(step.Request.Path, "failureCode=")
		err = session.ReportFetched(t.Context(), lease, fetched)
	case "session":
		if session, err = client.OpenSession(t.Context(), session.token); err == nil && !strings.Contains(file, `"`+session.token.reveal()+`"`) {
			t.Error("it took another token")
		}
	case "renew":
		err = session.Renew(t.Context())
	case "end":
		err = session.End(t.Context())
	case "lease":
		lease, err = session.Lease(t.Context(), sent.ToolVersions, 0)
		if (lease != nil) != (step.Response.Status == http.StatusOK) || (lease != nil && (lease.Life != 54*time.Second || lease.Limits.MaxPages != 200)) {
			t.Errorf("%+v", lease)
		}
		var asked struct {
			Allow    []string
			Disarm   bool
			Pictures int
		}
		if json.Unmarshal(step.Response.Body, &asked) == nil && lease != nil &&
			(!slices.Equal(lease.Allow, asked.Allow) || lease.Disarm != asked.Disarm || lease.Pictures != asked.Pictures) {
			t.Errorf("%+v", lease)
		}
	case "bytes":
		var content strings.Builder
		if err = session.Bytes(t.Context(), lease, &content); err == nil && content.String() != file {
			t.Errorf("got %q", &content)
		}
	case "result":
		err = session.Report(t.Context(), lease, sent.Result)
	case "give-back":
		err = session.GiveBack(t.Context(), lease)
	default:
		t.Fatal("unknown call ", step.Call)
	}
	if refused := step.Response.Status >= 400; (refused && !errors.Is(err, Status(step.Response.Status))) || (!refused && err != nil) {
		t.Error(err)
	}
	return lease
}

func TestItFollowsNoRedirect(t *testing.T) {
	var followed atomic.Bool
	client := serve(t, "a", func(w http.ResponseWriter, r *http.Request) {
		followed.Store(r.URL.Path == "/elsewhere")
		http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
	})
	if _, err := client.OpenSession(t.Context(), secret(t, "s")); !errors.Is(err, Status(307)) || followed.Load() {
		t.Error(err, followed.Load())
	}
}

func TestEveryReplyIsBounded(t *testing.T) {
	lease := &Lease{JobID: "job", LeaseID: "private", Size: 4, SHA256: fmt.Sprintf("%x", sha256.Sum256([]byte("file")))}
	endless := func(w http.ResponseWriter, _ *http.Request) {
		for _, err := w.Write(nil); err == nil; {
			_, err = w.Write(make([]byte, 1<<16))
		}
	}
	saying := func(text string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, text) }
	}
	for want, handler := range map[string]http.HandlerFunc{
		"<nil>": saying("file"), "digest": saying("fake"), "lease's length": saying("fil"), "length": endless,
		"headers exceeded": func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("X", strings.Repeat("x", 1<<20)) },
		"no whole answer": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", "4")
			fmt.Fprint(w, "fi")
		},
	} {
		err := (&Session{serve(t, "a", handler), secret(t, "t")}).Bytes(t.Context(), lease, io.Discard)
		if got := fmt.Sprint(err); !strings.Contains(got, want) || strings.Contains(got, "private") {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	if _, err := serve(t, "a", endless).OpenSession(t.Context(), secret(t, "s")); !errors.Is(err, errTooLong) {
		t.Error(err)
	}
}

func TestASecretNeverPrints(t *testing.T) {
	var shown strings.Builder
	hidden := secret(t, "hunter2")
	fmt.Fprintf(&shown, "%v %+v %#v", hidden, Session{token: hidden}, hidden)
	slog.New(slog.NewJSONHandler(&shown, nil)).Info("", "secret", hidden)
	if strings.Contains(shown.String(), "hunter2") {
		t.Error(&shown)
	}
}

func FuzzParseLease(f *testing.F) {
	valid := `{"contractVersion":1,"jobId":"j","attempt":1,"leaseId":"l","leaseExpiresAtUtc":"2026-01-01T00:00:55Z",` +
		`"limits":{"maxBytes":9,"maxPages":9},"sha256":"` + strings.Repeat("a", 64) + `","size":1}`
	if _, err := parseLease([]byte(valid), exampleDate); err != nil {
		f.Fatal(err)
	}
	for _, change := range [][2]string{{`"j"`, `"../session"`}, {`"l"`, `"l&x=#"`}, {`"size":1`, `"size":9999999999`}, {`"size"`, `"pictures":65,"size"`}, {"2026", "2999"}, {"2026", "2025"}, {"n\":1", "n\":2"}} {
		f.Add([]byte(strings.Replace(valid, change[0], change[1], 1)))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		lease, err := parseLease(body, exampleDate)
		if err == nil && (strings.ContainsAny(lease.JobID+lease.LeaseID, "./?&#% \n") || lease.Size > maxFileBytes ||
			lease.Pictures > maxPictures || lease.Life <= 0 || lease.Life > maxLeaseLife || lease.ContractVersion != 1) {
			t.Errorf("accepted %+v", lease)
		}
	})
}
