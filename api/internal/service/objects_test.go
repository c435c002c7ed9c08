package service_test

import (
	"context"
	"crypto/md5"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/lazaret-sandbox/lazaret/api/internal/apps"
	"github.com/lazaret-sandbox/lazaret/api/internal/jobs"
	"github.com/lazaret-sandbox/lazaret/api/internal/testkit"
)

const scanURL = "/api/cli/apps/default/app/store/scan/object"

func app(change func(*apps.App)) setting {
	return func(s *setup) {
		earlier := s.app
		s.app = func(a *apps.App) { earlier(a); change(a) }
	}
}

func unlimited(s *setup) { s.Objects.RequestsPerMinute = 1 << 20 }

// A directory is a store.
type directory string

func (d directory) store(s *setup) {
	app(func(a *apps.App) { a.Storage = &apps.Storage{Directory: string(d), Scan: true} })(s)
}

func (d directory) put(t testkit.Failer, key, content string) {
	t.Helper()
	path := filepath.Join(string(d), key)
	testkit.Must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	testkit.Must(t, os.WriteFile(path, []byte(content), 0o600))
}

// eachStore runs a test on both databases, with a directory store and a receiver of callbacks.
func eachStore(t *testing.T, test func(t *testing.T, w *world, d directory, r *receiver), changes ...setting) {
	t.Helper()
	testkit.EachDatabase(t, func(t *testing.T, location string) {
		d, r := directory(t.TempDir()), newReceiver(t)
		test(t, newWorld(t, location, append([]setting{d.store, r.receives}, changes...)...), d, r)
	})
}

func (w *world) scanObject(key, callbackPath string) answer {
	w.t.Helper()
	body, err := json.Marshal(map[string]string{"key": key, "callback_path": callbackPath})
	testkit.Must(w.t, err)
	return w.call(submit, "POST", scanURL, string(body))
}

func (w *world) object(key string) answer {
	w.t.Helper()
	return w.call(submit, "GET", scanURL+"?key="+url.QueryEscape(key), "")
}

// drain does all of the app's items that are due.
func (w *world) drain(kind jobs.Kind, app string) {
	w.t.Helper()
	for rest := time.Duration(0); rest <= 0; {
		var err error
		rest, err = w.Engine.Next(context.Background(), kind, app)
		testkit.Must(w.t, err)
	}
}

// work scans what is due, and delivers what is due.
func (w *world) work() {
	w.t.Helper()
	w.drain(jobs.Object, "app")
	w.drain(jobs.Callback, "app")
}

// run starts the replica's background work, as lazaret-api does.
func (w *world) run() *world {
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { w.Engine.Run(ctx) })
	running.Go(func() { w.db.Listen(ctx, slog.New(slog.DiscardHandler)) })
	w.t.Cleanup(func() { stop(); running.Wait() })
	return w
}

func etagOf(content string) string { return fmt.Sprintf("%x", md5.Sum([]byte(content))) }

func TestEachStateOfAnObject(t *testing.T) {
	eachStore(t, func(t *testing.T, w *world, d directory, r *receiver) {
		w.clamd.Answer(func(_ string, content []byte) string {
			return map[string]string{"deep": "stream: Heuristics.Limits.Exceeded.MaxRecursion FOUND"}[string(content)]
		})
		outside := directory(t.TempDir())
		outside.put(t, "secret", "outside")
		testkit.Must(t, os.Symlink(string(outside), string(d)+"/link"))
		testkit.Must(t, syscall.Mkfifo(string(d)+"/fifo", 0o600))
		for _, test := range []struct{ key, content, before, after string }{
			{"uploads/a b+c%2F&é 日本.PDF", "good", "pending", "clean"},
			{"empty", "", "pending", "clean"},
			{"virus", testkit.EICAR, "pending", "infected"},
			{"deep", "deep", "pending", "failed"},
			{"largest", strings.Repeat("x", 100), "pending", "clean"},
			{"large", strings.Repeat("x", 101), "skipped", "skipped"},
			{"link/secret", "", "denied", "denied"},
			{string(outside) + "/secret", "", "denied", "denied"},
			{"nothing", "", "gone", "gone"},
			{"fifo", "", "gone", "gone"},
			{"uploads", "", "gone", "gone"},
			{"virus/beneath", "", "gone", "gone"},
		} {
			etag := ""
			if test.after != "denied" && test.after != "gone" {
				d.put(t, test.key, test.content)
				etag = etagOf(test.content)
			}
			reason := map[string]string{"skipped": " too_large"}[test.after]
			w.object(test.key).is("200 " + test.before + reason)
			if body := w.scanObject(test.key, "/hook").is("202 pending").body; body != `{"state":"pending"}`+"\n" {
				t.Error(body)
			}
			w.work()
			status, notice := w.object(test.key).is("200 "+test.after+reason), r.next(t, w)
			if notice.Key != test.key || string(notice.Verdict) != test.after || notice.ETag != etag || (status.ETag != etag) != (test.after == "skipped") ||
				notice.Recorded || status.Recorded ||
				(notice.Engine+notice.Signature == "clamav27000") != (test.before == "pending") {
				t.Errorf("%s: %s and %+v", test.key, status.body, notice)
			}
		}
		if scans := w.clamd.Count("INSTREAM"); scans != 2+5 || w.count("object_requests")+w.count("notices") != 0 {
			t.Errorf("%d scans, or work is left", scans)
		}
		w.expectMetrics(`objects_total{state="infected"} 1`, "object_backlog 0", `callbacks_total{result="delivered"} 12`)
	}, func(s *setup) { s.Objects.MaxBytes = 100 })
}

func TestEachReasonForUnavailable(t *testing.T) {
	d, r := directory(t.TempDir()), newReceiver(t)
	d.put(t, "key", "good")
	w := newWorld(t, testkit.SQLite(t), d.store, r.receives)
	for reason, changes := range map[string][]setting{
		"not_requested": {app(func(a *apps.App) { a.Storage = nil })},
		"not_granted":   {app(func(a *apps.App) { a.Storage.Scan = false })},
		"encrypted":     {app(func(a *apps.App) { a.Storage.Encrypted = true })},
		"not_enabled":   {func(s *setup) { s.Objects.TagSecrets = nil }},
		"disabled":      {off},
	} {
		other := w.start(append([]setting{d.store, r.receives}, changes...)...)
		other.scanObject("key", "/hook").is("200 unavailable " + reason)
		if !strings.HasSuffix(other.object("key").is("200 unavailable "+reason).Error, ".") {
			t.Error("no sentence for ", reason)
		}
	}
	w.start(d.store, r.receives, app(func(a *apps.App) { a.CallbackKeys = nil })).scanObject("key", "/hook").is("200 unavailable callbacks_not_configured")
	w.start(d.store).scanObject("key", "/hook").is("409 no_callback_host")
	if w.count("object_requests") != 0 {
		t.Fatal("something was queued")
	}

	w.clamd.Answer(func(string, []byte) string { return testkit.Version(w.Now().Add(-73 * time.Hour)) })
	w.scanObject("key", "/hook").is("200 unavailable no_engine")
	w.work()
	w.object("key").is("200 unavailable no_engine")
	w.clamd.Answer(nil)
	w.Advance(time.Minute)
	if w.work(); r.next(t, w).Verdict != "clean" {
		t.Error("the request was lost")
	}

	w.scanObject("key", "/hook").is("202 pending")
	if w.start(r.receives).work(); r.next(t, w).Verdict != "unavailable" {
		t.Error("an app that has lost its store was not told")
	}
}

func TestAnOverwrittenFileNeverShowsTheOldVerdict(t *testing.T) {
	eachStore(t, func(t *testing.T, w *world, d directory, r *receiver) {
		d.put(t, "key", "good")
		w.scanObject("key", "/hook")
		var once sync.Once
		w.clamd.Answer(func(_ string, content []byte) string {
			if string(content) == "good" {
				once.Do(func() { d.put(t, "key", testkit.EICAR) })
			}
			return ""
		})
		w.work()
		w.object("key").is("200 pending")
		w.Advance(time.Second)
		if w.work(); r.next(t, w).Verdict != "infected" || r.waiting() != 0 {
			t.Error("the old verdict was sent")
		}
		w.object("key").is("200 infected")

		d.put(t, "key", "good")
		w.object("key").is("200 pending")
		w.work()
		w.Advance(7*24*time.Hour - time.Second)
		w.object("key").is("200 clean")
		w.Advance(time.Second)
		w.object("key").is("200 pending")
		if w.upkeep(); w.count("object_results") != 0 {
			t.Error("the verdict was kept")
		}
	})
}

func TestARequestDuringAScanGetsItsOwnAnswer(t *testing.T) {
	eachStore(t, func(t *testing.T, w *world, d directory, r *receiver) {
		d.put(t, "key", "good")
		w.scanObject("key", "/first")
		w.scanObject("key", "/first")
		w.clamd.Answer(func(_ string, content []byte) string {
			if string(content) == "good" {
				w.scanObject("key", "/second")
			}
			return ""
		})
		_, err := w.Engine.Next(t.Context(), jobs.Object, "app")
		if testkit.Must(t, err); w.count("notices") != 1 {
			t.Fatal("not one callback")
		}
		if w.work(); r.waiting() != 2 || w.count("object_requests") != 0 {
			t.Errorf("%d callbacks", r.waiting())
		}
	})
}

func TestALeaseOfADeadReplicaRunsOut(t *testing.T) {
	eachStore(t, func(t *testing.T, w *world, d directory, r *receiver) {
		d.put(t, "key", "good")
		w.scanObject("key", "/hook")
		dead := w.start(d.store, r.receives)
		dead.Engine.Rules[jobs.Object].Work = func(context.Context, *jobs.Job) error { return nil }
		dead.work()
		w.upkeep()
		w.work()
		w.object("key").is("200 pending")
		w.Advance(jobs.OwnLease)
		w.upkeep()
		if w.work(); r.next(t, w).Verdict != "clean" {
			t.Error("it was lost")
		}
	})
}

func TestAnObjectThatRestartsClamdPausesItsAppAndFailsTheSecondTime(t *testing.T) {
	eachStore(t, func(t *testing.T, w *world, d directory, _ *receiver) {
		w.clamd.Answer(func(_ string, content []byte) string {
			return map[string]string{"poison": testkit.Cut}[string(content)]
		})
		d.put(t, "poison", "poison")
		d.put(t, "good", "good")
		w.scanObject("poison", "")
		for _, pause := range []time.Duration{time.Minute, 10 * time.Minute} {
			w.work()
			w.Advance(pause - time.Second)
			w.scanObject("good", "")
			w.work()
			w.object("good").is("200 pending")
			w.Advance(time.Second)
		}
		d.put(t, "copy", "poison")
		w.scanObject("poison", "")
		w.scanObject("copy", "")
		w.work()
		w.object("good").is("200 clean")
		w.object("copy").is("200 failed")
		if w.object("poison").is("200 failed"); w.clamd.Count("SHUTDOWN") != 2 {
			t.Error(w.clamd.Count("SHUTDOWN"), " restarts")
		}
	})
}

func TestAnObjectThatTakesAllOfClamdsTimePausesItsAppToo(t *testing.T) {
	d := directory(t.TempDir())
	w := newWorld(t, testkit.SQLite(t), d.store)
	w.clamd.AnswerScans("stream: Heuristics.Limits.Exceeded.MaxScanTime FOUND")
	for _, key := range []string{"first", "second"} {
		d.put(t, key, key)
		w.scanObject(key, "")
		w.work()
	}
	w.object("first").is("200 failed")
	w.object("second").is("200 pending")
}

func TestAnObjectThatIsWithClamdWhenAProposalNoticesAFaultIsSuspectToo(t *testing.T) {
	d, has, crashed := directory(t.TempDir()), make(chan struct{}), make(chan struct{})
	w := newWorld(t, testkit.SQLite(t), d.store)
	w.clamd.Answer(func(_ string, content []byte) string {
		if string(content) == "poison" {
			close(has)
			<-crashed
		}
		return map[string]string{"poison": testkit.Cut, "file": testkit.Cut}[string(content)]
	})
	w.polling("a")
	d.put(t, "key", "poison")
	w.scanObject("key", "")
	w.run()
	<-has
	w.propose("ann", "file").is("202 blocked scan_unavailable")
	close(crashed)
	testkit.Eventually(t, "its app is paused", func() bool { return w.count("strikes WHERE kind = 'objects of' AND barred_until > 0") == 1 })
}

func TestAKeyHasRoomForAHundredCallbacks(t *testing.T) {
	eachStore(t, func(_ *testing.T, w *world, _ directory, _ *receiver) {
		for i := range 100 {
			w.scanObject("key", fmt.Sprint("/", i)).is("202 pending")
		}
		w.scanObject("key", "/more").is("429 queue_full")
		w.scanObject("other", "/more").is("202 pending")
	})
}

func TestAStoreThatIsDownIsRetriedAndThenGivenUp(t *testing.T) {
	down := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusInsufficientStorage) }))
	defer down.Close()
	r := newReceiver(t)
	w := newWorld(t, testkit.SQLite(t), r.receives, app(func(a *apps.App) {
		a.Storage = &apps.Storage{Endpoint: down.URL, Region: "here", Bucket: "uploads", AccessKey: "a", SecretKey: "b", Scan: true}
	}))
	w.object("key").is("503 store_unreachable")
	w.scanObject("key", "/hook").is("202 pending")
	minutes := 0
	for ; r.waiting() == 0 && minutes < 100; minutes++ {
		w.Advance(time.Minute)
		w.work()
	}
	if minutes < 60 || r.next(t, w).Verdict != "unavailable" || w.clamd.Count("SHUTDOWN") != 0 {
		t.Errorf("after %d minutes", minutes)
	}
}

func TestTheRateIsOneAppsOnAllReplicasAndATokenReachesOnlyItsApp(t *testing.T) {
	threeApps := func(s *setup) { s.Proposals.Apps = append(s.Proposals.Apps, "other", "acme/app") }
	eachStore(t, func(t *testing.T, w *world, d directory, _ *receiver) {
		d.put(t, "key", "good")
		w.object("key")
		w.work()
		for _, method := range []string{"GET", "POST"} {
			for _, token := range []string{"other" + submit, "acme/app" + submit, review} {
				w.call(token, method, scanURL+"?key=key", `{"key":"key"}`).is("403 forbidden")
			}
			w.call("", method, scanURL+"?key=key", `{"key":"key"}`).is("401 unauthorized")
			w.call(submit, method, "/api/cli/apps/acme/app/store/scan/object?key=key", `{"key":"key"}`).is("403 forbidden")
		}
		w.Advance(time.Minute)
		second := w.start(d.store, threeApps)
		for range 60 {
			w.object("key").is("200 clean")
			second.scanObject("key", "").is("202 pending")
		}
		w.Advance(18500 * time.Millisecond)
		w.scanObject("key", "").is("429 rate_limited")
		if wait := second.object("key").is("429 rate_limited").header.Get("Retry-After"); wait != "42" {
			t.Error("Retry-After: ", wait)
		}
		// The same key in the same directory is another app's own object.
		w.call("acme/app"+submit, "GET", "/api/cli/apps/acme/app/store/scan/object?key=key", "").is("200 pending")
		w.Advance(42 * time.Second)
		w.object("key").is("200 clean")
	}, threeApps)
}

func TestBadKeysAndCallbackPathsAreNotStored(t *testing.T) {
	eachStore(t, func(t *testing.T, w *world, _ directory, r *receiver) {
		for _, key := range []string{"", "..", "../a", "a/../../b", `a\..\b`, "/", ".", "./a", "a/./b", "folder/", "a\x00b", "a\nb", strings.Repeat("k", 1025)} {
			w.scanObject(key, "").is("400 invalid_request")
			w.object(key).is("400 invalid_request")
		}
		w.call(submit, "POST", scanURL, "{\"key\":\"\xff\"}").is("400 invalid_request")
		w.call(submit, "GET", scanURL+"?key=a&key=b", "").is("400 invalid_request")
		w.call(submit, "GET", scanURL+"?key=a&wait=soon", "").is("400 invalid_request")
		w.polling("a")
		for _, path := range []string{
			"hook", "?a=b", "https://example.org/", "//example.org/", "/a//b", "/a?b=//c", `/a\b`, "/a#b", "/..", "/a/../b", "/a/..?b", "/a;b", "/@example.org", "/a?b=@",
			"/é", "/a b", "/a\r\nb", "/\x7f", "/%2e%2e/a", "/%2Fexample.org", "/%5Ca", "/..%3b/a", "/%0a", "/%zz", "/" + strings.Repeat("a", 1024),
		} {
			w.scanObject("key", path).is("400 invalid_request")
			request := upload("s", "ann", "key", "file")
			request.URL.RawQuery += "&callback_path=" + url.QueryEscape(path)
			w.send(submit, request).is("400 invalid_request")
		}
		if w.count("object_requests")+w.count("object_callbacks")+w.count("proposals") != 0 {
			t.Fatal("something was stored")
		}
		for _, path := range []string{"/", "/a..b/...", "/a%20b?c=d%40e&f=..", "/a%2Fb/[x]|", "/" + strings.Repeat("a", 1023)} {
			w.scanObject(strings.Repeat("k", 1024), path).is("202 pending")
			if w.work(); (<-r.requests).target != "/base"+strings.ReplaceAll(path, "|", "%7C") {
				t.Error("another target than ", path)
			}
		}
	})
}

// With no tick within the wait, only an announcement can end it with news.
func TestWaitHearsOfAVerdictFromAnotherReplica(t *testing.T) {
	d := directory(t.TempDir())
	w := newWorld(t, testkit.Postgres(t), d.store, unlimited)
	listener := w.start(d.store, unlimited)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	go listener.db.Listen(ctx, slog.New(slog.DiscardHandler))
	w.run()
	round := 0
	testkit.Eventually(t, "a held call is woken", func() bool {
		round++
		d.put(t, "key", fmt.Sprint(round))
		return listener.call(submit, "GET", scanURL+"?key=key&wait=4s", "").State == "clean"
	})
}

func TestABacklogLeavesProposalsTheirTurns(t *testing.T) {
	d, stuck, release := directory(t.TempDir()), new(atomic.Int32), make(chan struct{})
	names := []string{"app", "second", "third"}
	w := newWorld(t, testkit.SQLite(t), d.store, func(s *setup) { s.Proposals.Apps = names })
	w.clamd.Answer(func(_ string, content []byte) string {
		if string(content) == "slow" {
			stuck.Add(1)
			<-release
		}
		return ""
	})
	for i := range 12 {
		d.put(t, fmt.Sprint(i), "slow")
		name := names[i%3]
		w.call(strings.TrimPrefix(name, "app")+submit, "GET", fmt.Sprintf("/api/cli/apps/default/%s/store/scan/object?key=%d", name, i), "").is("200 pending")
	}
	w.run()
	defer close(release)
	testkit.Eventually(t, "objects hold their turns", func() bool { return stuck.Load() >= 2 })
	c := w.polling("a")
	w.propose("ann", "file").is("202 checking")
	if w.finish(c, passed).is("200 checked"); stuck.Load() != 2 {
		t.Error(stuck.Load(), " objects were with clamd at once")
	}
}

// BenchmarkWait measures from the commit of a verdict to the answer of a call that another replica holds.
func BenchmarkWait(b *testing.B) {
	d := directory(b.TempDir())
	w := newWorld(b, testkit.Postgres(b), d.store, unlimited)
	other := w.start(d.store, unlimited)
	go other.db.Listen(b.Context(), slog.New(slog.DiscardHandler))
	var worst, total time.Duration
	for round := 0; b.Loop(); round++ {
		d.put(b, "key", fmt.Sprint(round))
		answered := make(chan time.Time)
		go func() {
			other.call(submit, "GET", scanURL+"?key=key&wait=30s", "").is("200 clean")
			answered <- time.Now()
		}()
		testkit.Eventually(b, "it is queued", func() bool { return w.count("object_requests") == 1 })
		_, err := w.Engine.Next(b.Context(), jobs.Object, "app")
		committed := time.Now()
		testkit.Must(b, err)
		late := (<-answered).Sub(committed)
		worst, total = max(worst, late), total+late
	}
	b.ReportMetric(total.Seconds()*1000/float64(b.N), "mean-ms")
	b.ReportMetric(worst.Seconds()*1000, "worst-ms")
}
