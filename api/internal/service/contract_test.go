package service_test

import (
	"encoding/json"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lazaret-sandbox/lazaret/api/internal/testkit"
	"github.com/lazaret-sandbox/lazaret/api/internal/verdict"
)

type exampleStep struct {
	Why, UploadFirst, LinkFirst, IngestFirst, StateAfter string
	Policy                                               verdict.Policy
	Pictures                                             int
	Request                                              struct {
		Method, Path, Bearer, Attached string
		Headers                        map[string]string
		Body                           json.RawMessage
	}
	Response struct {
		Status int
		Body   json.RawMessage
	}
}

func TestContractExamples(t *testing.T) {
	files, _ := filepath.Glob(testkit.Checkout("tests/contract/v1/*.json"))
	if len(files) == 0 {
		t.Fatal("no examples")
	}
	for _, file := range files {
		text, err := os.ReadFile(file)
		testkit.Must(t, err)
		var steps []exampleStep
		testkit.Must(t, json.Unmarshal(text, &steps))
		t.Run(filepath.Base(file), func(t *testing.T) {
			eachWorld(t, func(t *testing.T, w *world) { replay(t, w, steps) },
				policy(steps[0].Policy), func(s *setup) { s.Proposals.Pictures = steps[0].Pictures })
		})
	}
}

func replay(t *testing.T, w *world, steps []exampleStep) {
	var proposal answer
	var learned []string
	actual := func(example string) string { return strings.NewReplacer(learned...).Replace(example) }
	for _, step := range steps {
		if step.UploadFirst != "" {
			proposal = w.propose("someone", step.UploadFirst).is("202 checking")
		}
		if step.LinkFirst != "" {
			w.sql("UPDATE roles SET polled_at = $1 WHERE role = 'inspect'", w.Now().UnixMilli())
			proposal = w.proposeLink("someone", step.LinkFirst).is("202 checking")
		}
		if step.IngestFirst != "" {
			w.beginIngest(step.IngestFirst, step.IngestFirst)
		}
		var body string
		if json.Unmarshal(step.Request.Body, &body) != nil {
			body = actual(string(step.Request.Body))
		}
		if step.Request.Attached != "" {
			body += "\n" + step.Request.Attached
		}
		request := httptest.NewRequestWithContext(t.Context(), step.Request.Method, actual(step.Request.Path), strings.NewReader(body))
		for name, value := range step.Request.Headers {
			request.Header.Set(name, value)
		}
		got := w.send(actual(step.Request.Bearer), request)

		var file string
		var want, fields map[string]json.RawMessage
		var example answer
		if json.Unmarshal(step.Response.Body, &file) != nil && step.Response.Body != nil {
			testkit.Must(t, json.Unmarshal(step.Response.Body, &example))
			for _, pair := range [][2]string{{example.Token, got.Token}, {example.JobID, got.JobID}, {example.LeaseID, got.LeaseID}} {
				if pair[0] != "" && pair[1] != "" {
					learned = append(learned, pair[:]...)
				}
			}
			testkit.Must(t, json.Unmarshal([]byte(actual(string(step.Response.Body))), &want))
			testkit.Must(t, json.Unmarshal([]byte(got.body), &fields))
			if got.Code != "" {
				fields = map[string]json.RawMessage{"code": fields["code"]}
			}
			wanted, _ := json.Marshal(want)
			gotten, _ := json.Marshal(fields)
			file, got.body = string(wanted), string(gotten)
		}
		if got.status != step.Response.Status || got.body != file {
			t.Fatalf("%s:\n got %d %s\nwant %d %s", step.Why, got.status, got.body, step.Response.Status, file)
		}
		if step.StateAfter != "" && w.get(proposal.ID).State != step.StateAfter {
			t.Fatalf("%s: the proposal is %s", step.Why, w.get(proposal.ID).State)
		}
	}
}
