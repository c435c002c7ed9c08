package replacer

import (
	"context"
	"encoding/pem"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// standIn connects to an API server that the handler plays.
func standIn(t *testing.T, handler http.HandlerFunc) Cluster {
	t.Helper()
	server, account := httptest.NewTLSServer(handler), t.TempDir()
	t.Cleanup(server.Close)
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	for name, content := range map[string]string{"ca.crt": string(authority), "namespace": "ours", "token": "t"} {
		if err := os.WriteFile(filepath.Join(account, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	cluster, err := Connect(server.Listener.Addr().String(), account)
	if err != nil {
		t.Fatal(err)
	}
	return cluster
}

func TestWhichPodsAreDeleted(t *testing.T) {
	const gently, byForce = `{"preconditions":{"uid":"u"}}`, `{"preconditions":{"uid":"u"},"gracePeriodSeconds":0}`
	const abnormal, unfit = `{"terminated":{"exitCode":4}}`, `{"terminated":{"exitCode":3}}`
	deleted := func(ago time.Duration, grace int) string {
		return fmt.Sprintf(`,"deletionTimestamp":%q,"deletionGracePeriodSeconds":%d`, time.Now().Add(-ago).Format(time.RFC3339), grace)
	}
	for name, c := range map[string]struct{ metadata, container, want string }{
		"running":                {"", `"state":{"running":{}}`, ""},
		"after an abnormal job":  {"", `"state":` + abnormal, gently},
		"restarted after one":    {"", `"state":{"running":{}},"lastState":` + abnormal, gently},
		"out of memory":          {"", `"state":{"terminated":{"exitCode":137,"reason":"OOMKilled"}}`, gently},
		"killed by a probe":      {"", `"state":{"terminated":{"exitCode":137,"reason":"Error"}}`, ""},
		"refusing to start":      {"", `"state":{"waiting":{}},"lastState":` + unfit, ""},
		"just past its grace":    {deleted(time.Second, 75), `"state":` + abnormal, ""},
		"on a lost node":         {deleted(time.Minute, 75), `"state":{"running":{}}`, byForce},
		"held up by a finalizer": {deleted(time.Minute, 0), `"state":{"running":{}}`, ""},
	} {
		t.Run(name, func(t *testing.T) {
			deletions := make(chan string, 1)
			r := &Replacer{Log: slog.New(slog.DiscardHandler), Cluster: standIn(t, func(w http.ResponseWriter, request *http.Request) {
				if request.Method == http.MethodDelete && request.URL.Path == "/api/v1/namespaces/ours/pods/p-0" {
					body, _ := io.ReadAll(request.Body)
					deletions <- string(body)
					return
				}
				fmt.Fprintf(w, `{"type":"ADDED","object":{"metadata":{"uid":"u"%s},"status":{"containerStatuses":[{%s}]}}}`, c.metadata, c.container)
			})}
			err := r.Cluster.watch(t.Context(), "p-0", func() {}, func(p pod) error { return r.consider(t.Context(), "p-0", p) })
			close(deletions)
			if got := <-deletions; err != nil || got != c.want {
				t.Errorf("got %q: %v", got, err)
			}
		})
	}
}

func TestItIsReadyOnlyWhileItCanWatchEveryPod(t *testing.T) {
	var forbidden atomic.Bool
	r := &Replacer{Pods: []string{"p-0", "p-1"}, Log: slog.New(slog.DiscardHandler), Cluster: standIn(t, func(w http.ResponseWriter, request *http.Request) {
		if forbidden.Load() && strings.HasSuffix(request.FormValue("fieldSelector"), "p-1") {
			w.WriteHeader(http.StatusForbidden)
		}
	})}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	go r.Run(ctx)
	for _, want := range []bool{true, false, true} {
		for forbidden.Store(!want); r.Ready() != want; time.Sleep(10 * time.Millisecond) {
			if ctx.Err() != nil {
				t.Fatal("ready never became ", want)
			}
		}
	}
}
