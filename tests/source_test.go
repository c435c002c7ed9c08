package tests

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lazaret-sandbox/lazaret/internal/stack"
	archive "github.com/lazaret-sandbox/lazaret/internal/testarchive"
	"github.com/lazaret-sandbox/lazaret/internal/testkit"
	"github.com/lazaret-sandbox/lazaret/sandbox"
	"github.com/lazaret-sandbox/lazaret/tools/untar"
)

// A sourceService has a source worker that restarts.
type sourceService struct {
	service
	worker *stack.Process
	volume string
}

// serveSources takes more of the worker's environment.
func serveSources(t testing.TB, services *stack.Stack, forge string, env []string, flags ...string) sourceService {
	t.Helper()
	roleEnv, volume, err := services.AddSources(forge, "acme")
	testkit.Must(t, err)
	s := sourceService{service: serve(t, services, flags...), volume: volume}
	s.worker, err = s.StartSupervisor("source", s.api, append(roleEnv, env...)...)
	testkit.Must(t, err)
	testkit.Eventually(t, "the worker has a session", func() bool { return strings.Contains(read(t, s.worker.Log), "opened a session") })
	return s
}

// ingest repeats a call that got no answer, as an app would.
func (s sourceService) ingest(t testing.TB, slug, key, revision string) (receipt stack.Receipt) {
	t.Helper()
	testkit.Must(t, stack.Await(t.Context(), time.Minute, func() (err error) {
		receipt, err = s.api.Ingest(t.Context(), key, stack.Pin("acme", slug, revision))
		return err
	}))
	return receipt
}

func (s sourceService) expectIngest(t *testing.T, slug, revision, want string) stack.Receipt {
	t.Helper()
	receipt := s.ingest(t, slug, slug+revision, revision)
	if got := strings.TrimSpace(receipt.Outcome + " " + receipt.Code); got != want {
		t.Errorf("%s: got %s, want %s", slug, got, want)
	}
	testkit.Eventually(t, "the volume is empty after "+slug, s.volumeIsEmpty) // A restarted worker makes its trial scan there.
	return receipt
}

func (s sourceService) volumeIsEmpty() bool {
	left, err := os.ReadDir(s.volume)
	return err == nil && len(left) == 0
}

// madeUpForge serves each archive as that of a repository of acme. It also has "moved" and "silent".
func madeUpForge(t testing.TB, archives map[string][]byte) string {
	forge := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch slug := strings.Split(r.URL.Path, "/")[2]; {
		case archives[slug] != nil:
			_, _ = w.Write(archives[slug])
		case slug == "moved":
			http.Redirect(w, r, "https://"+r.Host, http.StatusFound)
		case slug == "silent":
			<-r.Context().Done()
		default:
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(forge.Close)
	return forge.URL
}

// withStandInForSyft gives the environment of a worker, and the stand-in's path.
func withStandInForSyft(t testing.TB) (env []string, path string) {
	dir := t.TempDir()
	testkit.Output(t, "env", "CGO_ENABLED=0", "go", "-C", "..", "build", "-o", dir, "./internal/standin/syft")
	return []string{"PATH=" + dir}, dir + "/syft"
}

var goMod = archive.File("root/go.mod", "module example.org/a\nrequire example.org/b v1.0.0\n")

func acting(act string) []byte { return archive.Of(goMod, archive.File("root/act", act)) }

func TestEachUnsafeArchiveIsRejectedWithoutARestart(t *testing.T) {
	t.Parallel()
	archives := map[string][]byte{}
	for rejection, members := range map[untar.Rejection][]archive.Member{
		untar.AbsolutePath: {archive.File("/a", "")}, untar.ParentPath: {archive.File("root/../../a", "")},
		untar.Link: {archive.Special(tar.TypeSymlink, "root/a")}, untar.Device: {archive.Special(tar.TypeChar, "root/a")},
		untar.FIFO: {archive.Special(tar.TypeFifo, "root/a")}, untar.UnsupportedMember: {archive.Special('V', "root/a")},
		untar.OutsideRoot: {archive.File("other/a", "")}, untar.DuplicateMember: {goMod},
		untar.PathTooLong: {archive.File("root/"+strings.Repeat("a", 256), "")},
		untar.TooLarge:    {archive.Zeros("root/bomb", 512<<20)}, untar.TooManyMembers: archive.Many(100_000),
	} {
		archives[string(rejection)] = archive.Of(append([]archive.Member{goMod}, members...)...)
	}
	archives[string(untar.RevisionMismatch)] = archive.Zipped(archive.Tar(archive.Commit("other"), goMod))
	archives[string(untar.Malformed)] = archives[string(untar.Link)][:30]
	archives["archive_too_large"] = make([]byte, 100<<20+1)
	if len(archives) != len(untar.Rejections)+1 {
		t.Fatal("a rejection has no case")
	}
	archives["too_many_packages"] = acting("many")
	env, _ := withStandInForSyft(t)
	s := serveSources(t, newStack(t), madeUpForge(t, archives), env)
	s.expectIngest(t, "moved", archive.Revision, "source-rejected off_host_redirect")
	for code := range archives {
		if s.expectIngest(t, code, archive.Revision, "source-rejected "+code); !s.volumeIsEmpty() {
			t.Error("the volume is not empty")
		}
	}
	if s.expectIngest(t, "missing", archive.Revision, "source-unavailable not_found"); len(s.worker.Exits()) > 0 {
		t.Error("the worker restarted")
	}
}

func TestASyftThatIsTakenOverGainsNothingAndEndsItsWorker(t *testing.T) {
	t.Parallel()
	env, standIn := withStandInForSyft(t)
	var connections atomic.Int32
	listener := httptest.NewUnstartedServer(http.NotFoundHandler())
	listener.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		connections.Add(map[http.ConnState]int32{http.StateNew: 1}[state])
	}
	listener.Start()
	defer listener.Close()
	outside := t.TempDir() + "/outside"
	connect, readOutside := "connect "+listener.Listener.Addr().String(), "read "+outside
	testkit.Must(t, os.WriteFile(outside, nil, 0o600))

	// The controls: unconfined, it connects, and reads.
	for act, want := range map[string]int{connect: 0, readOutside: 42} {
		control := command(t, standIn)
		control.Dir = t.TempDir()
		testkit.Must(t, errors.Join(os.Mkdir(control.Dir+"/tree", 0o700), os.WriteFile(control.Dir+"/tree/act", []byte(act), 0o600)))
		if got := run(t, control); got.code != want {
			t.Fatalf("%s: %+v", act, got)
		}
	}
	testkit.Eventually(t, "the control has connected", func() bool { return connections.Load() == 1 })

	forge := madeUpForge(t, map[string][]byte{
		"connect": acting(connect), "read": acting(readOutside), "write": acting("write"), "fill-memory": acting("fill-memory"),
		"crash": acting("crash"), "stammer": acting("stammer"), "name": acting("name " + outside), "hang": acting("hang"),
	})
	for _, test := range []struct {
		wall  sandbox.Wall
		lease string
		codes map[string]string
	}{
		{sandbox.Landlock, "255s", map[string]string{"connect": "sandbox_violation", "fill-memory": "limit_exceeded", "name": "crashed", "stammer": "crashed"}},
		{sandbox.Namespaces, "6s", map[string]string{"connect": "sandbox_violation", "write": "sandbox_violation", "crash": "crashed", "hang": "timeout"}},
	} {
		t.Run(string(test.wall), func(t *testing.T) {
			s := serveSources(t, newStack(t), forge, append(env, "LAZARET_WALL="+string(test.wall)), "--source-lease="+test.lease)
			s.expectIngest(t, "read", archive.Revision, "ingested")
			if test.lease == "6s" {
				s.expectIngest(t, "silent", archive.Revision, "source-rejected download_timeout")
			}
			for act, code := range test.codes {
				s.expectIngest(t, act, archive.Revision, "source-rejected "+code)
			}
			testkit.Eventually(t, "it has exited for each attempt", func() bool { return len(s.worker.Exits()) == 2*len(test.codes) })
			if exits := slices.Compact(s.worker.Exits()); !slices.Equal(exits, []int{4}) || connections.Load() != 1 {
				t.Errorf("exit codes %v, and %d connections", exits, connections.Load())
			}
		})
	}
}

func TestWhatAKilledSourceWorkerLeftIsGoneAtItsNextStart(t *testing.T) {
	env, _ := withStandInForSyft(t)
	s := serveSources(t, newStack(t), madeUpForge(t, map[string][]byte{"hang": acting("hang")}), env)
	testkit.Must(t, os.WriteFile(s.volume+"/lost+found", nil, 0o600))
	go s.api.Ingest(t.Context(), "key", stack.Pin("acme", "hang", archive.Revision)) //nolint:errcheck // The test ends before its lease.
	testkit.Eventually(t, "the archive is unpacked", func() bool { found, _ := filepath.Glob(s.volume + "/*/tree/act"); return len(found) == 1 })
	testkit.Must(t, s.worker.Kill())
	testkit.Eventually(t, "it has started again", func() bool { return strings.Count(read(t, s.worker.Log), "the tools start") == 2 })
	if err := os.Remove(s.volume + "/lost+found"); err != nil || !s.volumeIsEmpty() {
		t.Error("the volume is not as it was before: ", err)
	}
}

func TestOneKeyGivesOneSnapshotThoughTheAPIIsKilled(t *testing.T) {
	env, _ := withStandInForSyft(t)
	for _, database := range []string{"SQLite", "PostgreSQL"} {
		t.Run(database, func(t *testing.T) {
			var downloads atomic.Int32
			restarted := make(chan struct{})
			forge := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				downloads.Add(1)
				<-restarted
				_, _ = w.Write(archive.Of(goMod))
			}))
			defer forge.Close()
			resume := sync.OnceFunc(func() { close(restarted) })
			defer resume()
			services := newStack(t)
			if database == "PostgreSQL" {
				services, _, _ = newStackOnPostgres(t)
			}
			s := serveSources(t, services, forge.URL, env)
			kill := func() {
				exits := len(s.api.Exits())
				testkit.Must(t, s.api.Kill())
				testkit.Eventually(t, "the API has exited", func() bool { return len(s.api.Exits()) > exits })
				awaitReason(t, s.api, "no_checker")
			}

			receipts := make([]stack.Receipt, 20)
			var calls sync.WaitGroup
			for i := range receipts {
				calls.Go(func() { receipts[i] = s.ingest(t, "widgets", "key", archive.Revision) })
			}
			testkit.Eventually(t, "the download has begun", func() bool { return downloads.Load() > 0 })
			kill()
			resume()
			calls.Wait()
			kill()
			receipts = slices.Compact(append(receipts, s.ingest(t, "widgets", "key", archive.Revision)))
			history, err := s.api.Call(t.Context(), s.Secrets.Submit, "GET", "/sbom/widgets/snapshots", nil, nil)
			if len(receipts) != 1 || receipts[0].Outcome != "ingested" || bytes.Count(history, []byte(`"id"`)) != 1 || downloads.Load() != 1 {
				t.Errorf("%+v after %d downloads: %s, %v", receipts, downloads.Load(), history, err)
			}
		})
	}
}

func TestTheProfilesOfTheSourceRolePassTheSelfTest(t *testing.T) {
	for _, wall := range testkit.KernelWalls {
		report := selfTest(t, command(t, lazaret, "selftest", "--json", "--wall", string(wall), "--profile", "untar", "--profile", "syft"))
		if !report.Passed() || len(report.Rows) < 80 {
			t.Errorf("%+v", report)
		}
	}
}

// BenchmarkHostileArchives rejects each in turn with an ordinary archive, through the service.
func BenchmarkHostileArchives(b *testing.B) {
	archives := map[string][]byte{"ordinary": archive.Of(append(archive.Many(1000), goMod)...), "members": archive.Of(archive.Many(100_001)...)}
	archives["bomb"] = archive.Of(archive.Zeros("root/bomb", 4<<30))
	var pieces []archive.Member
	for i := range 64 {
		pieces = append(pieces, archive.Zeros(fmt.Sprint("root/", i), 64<<20))
	}
	archives["bomb-in-pieces"] = archive.Of(pieces...)
	env, _ := withStandInForSyft(b)
	s := serveSources(b, newStack(b), madeUpForge(b, archives), env)
	var ordinary [2]float64
	for _, name := range []string{"ordinary", "bomb", "bomb-in-pieces", "members"} {
		b.Run(name, func(b *testing.B) {
			for round := 0; b.Loop(); round++ {
				s.ingest(b, name, fmt.Sprint(name, round), archive.Revision)
			}
			// The peak of a program that the worker has reaped is not kept, so this one runs apart.
			alone := exec.CommandContext(b.Context(), "/usr/bin/time", "-f", "\n%M", lazaret, untar.Command, archive.Revision)
			alone.Dir, alone.Stdin = b.TempDir(), bytes.NewReader(archives[name])
			printed, _ := alone.CombinedOutput()
			words := strings.Fields(string(printed))
			kibibytes, err := strconv.ParseFloat(words[len(words)-1], 64)
			testkit.Must(b, err)
			peaks := [2]float64{kibibytes / 1024, residentMiB(b, s.worker.PID(), "VmHWM")}
			if name == "ordinary" {
				ordinary = peaks
			}
			b.ReportMetric(peaks[0], "untar-MiB")
			b.ReportMetric(peaks[0]/ordinary[0], "untar/ordinary")
			b.ReportMetric(peaks[1]/ordinary[1], "worker/ordinary")
		})
	}
}
