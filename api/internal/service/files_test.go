package service_test

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/lazaret-sandbox/lazaret/api/internal/testkit"
)

// noise gives bytes that differ at every offset.
func noise(size int) string {
	content := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size)}).Read(content)
	return string(content)
}

func (w *world) publish(c checker, content string) answer {
	w.t.Helper()
	w.propose("ann", content).is("202 checking")
	return w.decide(w.finish(c, passed), "approve").is("200 approved")
}

// fetch takes the names and values of headers in turn.
func (w *world) fetch(id string, headers ...string) answer {
	w.t.Helper()
	request := httptest.NewRequestWithContext(context.Background(), "GET", "/v1/accepted/"+id, nil)
	for ; len(headers) > 0; headers = headers[2:] {
		request.Header.Set(headers[0], headers[1])
	}
	return w.send("", request)
}

func TestRangesAndRevalidation(t *testing.T) { eachWorld(t, rangesAndRevalidation) }

func rangesAndRevalidation(t *testing.T, w *world) {
	c := w.polling("a")
	for _, size := range []int{1, 32 << 10, 32<<10 + 1, 1 << 20, 2<<20 + 7} {
		content := noise(size)
		id, tag := w.publish(c, content).ID, `"`+digestOf(content)+`"`
		whole := w.fetch(id).is("200")
		if whole.body != content || whole.header.Get("ETag") != tag || whole.header.Get("Cache-Control") != "no-cache" || whole.header.Get("Accept-Ranges") != "bytes" {
			t.Fatal(size, whole.header)
		}
		for _, span := range [][2]int{{0, 0}, {size / 3, size - 1}, {size - 1, size - 1}, {size / 2, size/2 + size/5}} {
			if got := w.fetch(id, "Range", fmt.Sprintf("bytes=%d-%d", span[0], span[1]), "If-Range", tag).is("206"); got.body != content[span[0]:span[1]+1] {
				t.Errorf("%v of %d has other bytes", span, size)
			}
		}
		w.fetch(id, "If-None-Match", tag).is("304")
		w.fetch(id, "If-Match", `"other"`).is("412 precondition_failed")
		w.fetch(id, "Range", "bytes=0-0", "If-Range", `"other"`).is("200")
		w.fetch(id, "Range", "bytes=0-0,0-0").is("200")
		if got := w.fetch(id, "Range", fmt.Sprintf("bytes=%d-", size)).is("416 range_not_satisfiable"); got.header.Get("Content-Range") != fmt.Sprint("bytes */", size) {
			t.Error(got.header)
		}
		w.erase(id).is("204")
		w.fetch(id, "If-None-Match", tag).is("404 not_found")
	}
}

func TestDamagedBytesAreNeverSent(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		content := noise(100_000)
		id, listener := w.publish(w.polling("a"), content).ID, httptest.NewServer(w.Public)
		defer listener.Close()
		for _, damage := range []string{"UPDATE pieces SET content = (SELECT content FROM pieces WHERE number = 0) WHERE number = 2", "DELETE FROM pieces WHERE number = 2"} {
			w.sql(damage)
			request, _ := http.NewRequestWithContext(t.Context(), "GET", listener.URL+"/v1/accepted/"+id, nil)
			response, err := listener.Client().Do(request)
			testkit.Must(t, err)
			got, err := io.ReadAll(response.Body)
			if response.Body.Close(); err == nil || string(got) != content[:64<<10] {
				t.Errorf("%d bytes, and %v", len(got), err)
			}
			w.fetch(id, "Range", "bytes=70000-70001").is("500 internal_error")
			w.fetch(id, "Range", "bytes=99000-").is("206")
		}
	})
}

func TestAFileThatIsDamagedBeforeItsScanIsBlocked(t *testing.T) {
	eachWorld(t, func(_ *testing.T, w *world) {
		w.polling("a")
		proposal := w.propose("ann", "file")
		w.sql("UPDATE jobs SET kind = 'scan'")
		w.sql("UPDATE pieces SET content = $1", []byte("evil"))
		w.upkeep()
		w.get(proposal.ID).is("200 blocked scan_unavailable")
	})
}

// stalled is a request's body or an answer's writer that says when it is first used, and then waits.
type stalled struct {
	*httptest.ResponseRecorder
	reached func()
	until   <-chan struct{}
}

func (s stalled) Read([]byte) (int, error) {
	s.reached()
	<-s.until
	return 0, io.ErrUnexpectedEOF
}

func (s stalled) Write([]byte) (int, error) { return s.Read(nil) }

func TestStalledReadersAndUploadsKeepNobodyElseOut(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		c, fetcher := w.polling("a"), w.fetcher("f")
		id := w.publish(c, noise(100_000)).ID
		ctx, hangUp := context.WithCancel(t.Context())
		var calls, reading sync.WaitGroup
		defer calls.Wait()
		defer hangUp()
		uploading := make(chan struct{}, 300)
		for i := range 300 {
			reading.Add(1)
			calls.Go(func() {
				w.Public.ServeHTTP(stalled{httptest.NewRecorder(), reading.Done, ctx.Done()}, httptest.NewRequestWithContext(ctx, "GET", "/v1/accepted/"+id, nil))
			})
			calls.Go(func() {
				request := upload("s", "slow", fmt.Sprint(i), "").WithContext(ctx)
				request.Body = io.NopCloser(stalled{nil, sync.OnceFunc(func() { uploading <- struct{}{} }), ctx.Done()})
				w.send(submit, request)
			})
		}
		worker := w.sourceWorker("s")
		w.beginIngest("key", oldRevision)
		lease := w.lease(worker)
		w.scanned(worker, lease, found("parsed")).is("204")
		snapshot := httptest.NewRequestWithContext(ctx, "GET", "/sbom/widgets/snapshots/"+lease.JobID, nil)
		snapshot.Header.Set("Authorization", "Bearer "+submit)
		reading.Add(1)
		calls.Go(func() { w.Public.ServeHTTP(stalled{httptest.NewRecorder(), reading.Done, ctx.Done()}, snapshot) })
		reading.Wait()
		w.call(submit, "GET", snapshot.URL.Path, "").is("200 ingested")
		testkit.Eventually(t, "the proposer's places are taken", func() bool { return len(uploading) >= 4 })
		w.fetch(id).is("200")
		w.propose("bob", "file").is("202 checking")
		w.proposeLink("bob", aLink).is("202 checking")
		if w.fetched(fetcher, w.lease(fetcher), "", "%PDF-").is("204"); len(uploading) != 4 {
			t.Error(len(uploading), " of one proposer's uploads were in transit")
		}
	})
}

func TestALargeFileThatIsRefusedAtItsSubmissionLeavesNothing(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		w.polling("a")
		request, large := upload("s", "ann", "late", ""), strings.NewReader(noise(2<<20))
		request.Body = io.NopCloser(io.MultiReader(readerFunc(func() { w.propose("ann", "first") }), large))
		w.send(submit, request).is("429 proposer_busy")
		if w.upkeep(); w.count("blobs") != 1 || w.count("pieces") != 1 || w.count("jobs") != 1 {
			t.Error(w.count("pieces"), " pieces are left")
		}
	}, func(s *setup) { s.Proposals.MaxPerProposer = 1 })
}

type readerFunc func()

func (f readerFunc) Read([]byte) (int, error) { f(); return 0, io.EOF }
