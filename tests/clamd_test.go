package tests

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/lazaret-sandbox/lazaret/internal/stack"
	"github.com/lazaret-sandbox/lazaret/internal/testkit"
	"golang.org/x/sys/unix"
)

func startClamd(t *testing.T, flags ...string) (*stack.Stack, *stack.Process) {
	t.Helper()
	return startClamdFrom(t, "", flags...)
}

func startClamdFrom(t *testing.T, path string, flags ...string) (*stack.Stack, *stack.Process) {
	t.Helper()
	s := newStack(t)
	s.ClamdPath = path
	signatures, err := stack.TestSignatures(t.Context(), s.Dir)
	testkit.Must(t, err)
	clamd, err := s.StartClamd(signatures, flags...)
	testkit.Must(t, err)
	return s, clamd
}

// emptyMirror counts the updates that ask it, and has nothing for them.
func emptyMirror(t *testing.T) (url string, updates *atomic.Int32) {
	t.Helper()
	testkit.NeedProgram(t, "freshclam")
	updates = new(atomic.Int32)
	mirror := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/daily.cvd" {
			updates.Add(1)
		}
		http.NotFound(w, r)
	}))
	t.Cleanup(mirror.Close)
	return mirror.URL, updates
}

func TestTheKeeperExitsWhenClamdIsShutDown(t *testing.T) {
	probes := stack.FreeAddress()
	s, clamd := startClamd(t, "--probe-listen", probes)
	testkit.Eventually(t, "it is ready", func() bool {
		_, err := stack.Client{URL: "http://" + probes}.Call(t.Context(), "", "GET", "/readyz", nil, nil)
		return err == nil
	})
	unpacked, _ := filepath.Glob(s.Dir + "/lazaret-clamd-*/unpacked")
	testkit.Must(t, os.WriteFile(unpacked[0]+"/left", nil, 0o600))

	connection, err := new(net.Dialer).DialContext(t.Context(), "tcp", s.Clamd)
	testkit.Must(t, err)
	defer connection.Close()
	fmt.Fprint(connection, "zSHUTDOWN\x00")
	awaitExit(t, clamd, 0)
	if _, err := os.Stat(unpacked[0] + "/left"); err == nil {
		t.Error("what clamd had unpacked is still there")
	}
}

func TestTheAPIReachesClamdOnASocketThatIsClosedToOthers(t *testing.T) {
	t.Parallel()
	socket := testkit.Scratch(t) + "/clamd.sock"
	s, clamd := startClamd(t, "--socket", socket)
	api, err := s.StartAPI("api", "--clamd", socket)
	testkit.Must(t, err)
	awaitReason(t, api, "no_checker")
	if stack.Listens(t.Context(), s.Clamd) {
		t.Error("clamd also listens on its port")
	}
	if shared, _ := filepath.Glob(s.Dir + "/lazaret-clamd-" + s.Clamd[strings.LastIndex(s.Clamd, ":")+1:]); len(shared) > 0 {
		t.Error("it works in the directory of the keeper that has the port")
	}
	if info, err := os.Stat(socket); err != nil || info.Mode().Perm() != 0o660 {
		t.Errorf("the socket is %v: %v", info, err)
	}

	testkit.Must(t, unix.Kill(childrenOf(t, clamd.PID())[0], unix.SIGKILL))
	awaitExit(t, clamd, 1)
	testkit.Eventually(t, "a new clamd has replaced the stale socket", func() bool {
		connection, err := new(net.Dialer).DialContext(t.Context(), "unix", socket)
		return err == nil && connection.Close() == nil
	})
}

func TestTheKeeperUpdatesAndEndsAClamdThatWillNotStop(t *testing.T) {
	t.Parallel()
	mirror, updates := emptyMirror(t)
	dir := t.TempDir()
	testkit.StandIn(t, dir, "clamd", "sleep")
	flag, _ := official(t, "main.cvd", "daily.cld", "bytecode.cvd")
	_, clamd := startClamdFrom(t, dir+":"+os.Getenv("PATH"), flag, "--update", "--mirror", mirror, "--update-every=1s", "--life=5s")
	awaitExit(t, clamd, 0)
	if log := read(t, clamd.Log); strings.Count(log, "the signatures were not updated") < 2 || updates.Load() < 2 || !strings.Contains(log, "it has run for its time") {
		t.Errorf("%d updates: %s", updates.Load(), log)
	}
}

// official makes a directory of signatures in which freshclam has left these files, each empty.
func official(t *testing.T, names ...string) (flag, dir string) {
	t.Helper()
	signatures := t.TempDir()
	testkit.Must(t, errors.Join(os.Mkdir(signatures+"/official", 0o700), os.WriteFile(signatures+"/yours.hdb", nil, 0o600)))
	for _, name := range names {
		testkit.Must(t, os.WriteFile(signatures+"/official/"+name, nil, 0o600))
	}
	return "--signatures=" + signatures, signatures
}

func TestClamdStartsOnNothingUnsignedAndOnNoPartOfTheSignatures(t *testing.T) {
	mirror, updates := emptyMirror(t)
	flag, dir := official(t, "daily.cvd", "bytecode.cld", "local.ign2", "daily.cfg", "main.cud")
	_, clamd := startClamd(t, flag, "--update", "--mirror", mirror)
	awaitExit(t, clamd, 1)
	if log := read(t, clamd.Log); updates.Load() == 0 || !strings.Contains(log, `could not be fetched: main"`) {
		t.Errorf("%d updates: %s", updates.Load(), log)
	}
	clamd.Stop()
	for name, kept := range map[string]bool{"yours.hdb": true, "official/daily.cvd": true, "official/local.ign2": false, "official/daily.cfg": false, "official/main.cud": false} {
		if _, err := os.Stat(dir + "/" + name); (err == nil) != kept {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestOnlyTheDetachedSignaturesOfItsDatabasesOutlastARestart(t *testing.T) {
	// The freshclam of ClamAV 1.4 would remove them all itself.
	bin := t.TempDir()
	testkit.Must(t, os.Symlink(testkit.NeedProgram(t, "false"), bin+"/freshclam"))
	t.Setenv("PATH", bin+":"+os.Getenv("PATH"))
	mirror, _ := emptyMirror(t)
	kept := map[string]bool{
		"daily-27780.cvd.sign": true, "daily-27779.cvd.sign": false, "daily-27780.cvd.sign.ign2": false, "daily.cvd.sign": false,
		"main-27780.cvd.sign": false, "bytecode-339.cvd.sign": false, "other-27780.cvd.sign": false,
	}
	flag, dir := official(t, slices.Collect(maps.Keys(kept))...)
	header := fmt.Appendf(nil, "%-512s", "ClamAV-VDB:02 Oct 2025 08-26 +0000:27780:1:90:X:X:test:1759393560")
	testkit.Must(t, errors.Join(
		os.WriteFile(dir+"/official/daily.cvd", header, 0o600), os.WriteFile(dir+"/official/other.cvd", header, 0o600),
		os.Symlink("daily.cvd", dir+"/official/main.cvd"), unix.Mkfifo(dir+"/official/bytecode.cvd", 0o600),
	))
	_, clamd := startClamd(t, flag, "--update", "--mirror", mirror)
	awaitExit(t, clamd, 1)
	clamd.Stop()
	for name, want := range kept {
		if _, err := os.Stat(dir + "/official/" + name); (err == nil) != want {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestTheKeeperRefusesWhatWouldChangeItsConfiguration(t *testing.T) {
	quoted := t.TempDir() + "/a\"\nOfficialDatabaseOnly no"
	testkit.Must(t, os.Mkdir(quoted, 0o700))
	for flag, want := range map[string]string{
		"--mirror=http://127.0.0.1\nOnUpdateExecute x": "--mirror must be",
		"--mirror=127.0.0.1":                           "--mirror must be",
		"--scratch=" + quoted:                          "no quote or line break",
		"--reload-time=0s":                             "from 1s to 1h",
		"--socket=clamd.sock":                          "must be an absolute path",
		"--socket=" + lazaret:                          "anything but a socket",
		"--socket=/missing/clamd.sock":                 "a directory that exists",
		"--life=7h":                                    "from 1s to 6h",
	} {
		keeper := command(t, filepath.Dir(lazaret)+"/lazaret-clamd", "--signatures", t.TempDir(), flag)
		keeper.Env = []string{"PATH=" + t.TempDir()} // If it were taken, no freshclam would run.
		if got := run(t, keeper); got.code != 2 || !strings.Contains(got.stderr, want) {
			t.Errorf("%q: %+v", flag, got)
		}
	}
}
