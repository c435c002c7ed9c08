//go:build deep

package cluster

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/lazaret-sandbox/lazaret/internal/stack"
	"github.com/lazaret-sandbox/lazaret/internal/testarchive"
	"github.com/lazaret-sandbox/lazaret/internal/testkit"
	"github.com/lazaret-sandbox/lazaret/internal/testpdf"
)

func serve(t *testing.T, address string, handler http.HandlerFunc) {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", address)
	testkit.Must(t, err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: handler}}
	server.Start()
	t.Cleanup(server.Close)
}

func (r *release) serveAnApp(t *testing.T) {
	callers, notice := make(chan string, 10), new(atomic.Pointer[string])
	serve(t, webAddress+":80", func(w http.ResponseWriter, request *http.Request) {
		callers <- request.RemoteAddr
		_, _ = w.Write(testpdf.PDF{}.Bytes())
	})
	serve(t, nodeAddress+":8000", func(_ http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		notice.Store(new(string(body)))
	})
	testkit.Must(t, os.CopyFS(r.dir+"/uploads", os.DirFS("../../samples")))
	r.run(t, "kubectl apply -f $DIR/uploads.yaml")
	r.upgrade(t, "-f ../../images/chart/examples/apps.yaml --set callbacks.url=http://$NODE:8000")

	var proposal stack.Proposal
	await(t, "a link is admitted", func() (err error) {
		proposal, err = r.app.ProposeLink(t.Context(), "link", "http://files.example/report.pdf")
		return err
	})
	if r.expect(t, proposal, "checked"); len(callers) != 1 || !strings.HasPrefix(<-callers, r.pods(t, "fetch")[0].Status.PodIP+":") {
		t.Error("it was not fetched once, by the fetcher")
	}
	testkit.Must(t, r.app.ScanObject(t.Context(), "report.pdf", "/hook"))
	if testkit.Eventually(t, "the app is told", func() bool { return notice.Load() != nil }); !strings.Contains(*notice.Load(), `"verdict":"clean"`) {
		t.Error(*notice.Load())
	}
}

func (r *release) scanSource(t *testing.T) {
	var downloads atomic.Int32
	serve(t, nodeAddress+":3000", func(w http.ResponseWriter, _ *http.Request) {
		downloads.Add(1)
		_, _ = w.Write(testarchive.Of(testarchive.File("widgets/requirements.txt", "six==1.16.0\n")))
	})
	r.upgrade(t, "-f ../../images/chart/examples/source.yaml --set source.forge=http://$NODE:3000")
	widgets := stack.Pin("acme", "widgets", testarchive.Revision)
	var receipt stack.Receipt
	await(t, "it is ingested", func() (err error) { receipt, err = r.app.Ingest(t.Context(), "first", widgets); return err })

	r.upgrade(t, "--set source.enabled=false")
	await(t, "the history is read", func() error {
		snapshot, err := r.app.Call(t.Context(), r.app.Secrets.Submit, "GET", "/sbom/widgets/snapshots/"+receipt.SnapshotID, nil, nil)
		if err == nil && !strings.Contains(string(snapshot), "pkg:pypi/six@1.16.0") {
			t.Errorf("%s", snapshot)
		}
		return err
	})
	if _, err := r.app.Ingest(t.Context(), "second", widgets); !strings.Contains(fmt.Sprint(err), "sources_off") || downloads.Load() != 1 {
		t.Errorf("%v, after %d downloads", err, downloads.Load())
	}
	testkit.Eventually(t, "the worker has gone", func() bool { return len(r.pods(t, "source")) == 0 })
}
