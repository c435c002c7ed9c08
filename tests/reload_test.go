package tests

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/lazaret-sandbox/lazaret/internal/stack"
	"github.com/lazaret-sandbox/lazaret/internal/testkit"
	"golang.org/x/sys/unix"
)

// beginReload has clamd reload until end is called, since one of its databases is a FIFO.
// Comments flow through that meanwhile, so clamd is busy, as in a real reload.
func beginReload(t *testing.T, s *stack.Stack) (end func()) {
	t.Helper()
	slow := s.Dir + "/test-signatures/slow.hdb"
	testkit.Must(t, unix.Mkfifo(slow, 0o600))
	testkit.Eventually(t, "the keeper has linked it", func() bool {
		links, _ := filepath.Glob(s.Dir + "/lazaret-clamd-*/signatures/slow.hdb")
		return len(links) > 0
	})
	connection, err := new(net.Dialer).DialContext(t.Context(), "tcp", s.Clamd)
	testkit.Must(t, err)
	defer connection.Close()
	fmt.Fprint(connection, "zRELOAD\x00")
	var writer *os.File
	testkit.Eventually(t, "clamd is reading it", func() bool {
		writer, _ = os.OpenFile(slow, os.O_WRONLY|unix.O_NONBLOCK, 0)
		return writer != nil
	})
	t.Cleanup(func() { writer.Close() })
	// clamd opens each database twice.
	const rule = "00000000000000000000000000000000:1:Nothing\n"
	testkit.Must(t, errors.Join(os.Remove(slow), os.WriteFile(slow, []byte(rule), 0o600)))
	var feeding sync.WaitGroup
	feed, stopFeeding := context.WithCancel(t.Context())
	feeding.Go(func() {
		for comments := strings.Repeat("#\n", 1<<17); feed.Err() == nil; time.Sleep(50 * time.Millisecond) {
			_, _ = writer.WriteString(comments) // It fails once clamd has been killed.
		}
	})
	return func() {
		stopFeeding()
		feeding.Wait()
		_, err := writer.WriteString(rule)
		testkit.Must(t, errors.Join(err, writer.Close()))
	}
}

func TestAnUploadDuringASlowReloadIsCheckedAfterIt(t *testing.T) {
	t.Parallel()
	scratch := testkit.Scratch(t)
	s := serve(t, newStack(t), "--scan-timeout=2s")
	_, err := s.StartSupervisor("checker", s.api, "LAZARET_SCRATCH="+scratch)
	testkit.Must(t, err)
	awaitReason(t, s.api, "")

	end := beginReload(t, s.Stack)
	proposal := s.propose(t, "good", goodPDF)
	s.expect(t, proposal, "3s", "checking")
	awaitReason(t, s.api, "scanner_not_ready")
	end()
	s.expect(t, proposal, "30s", "checked")
	if len(s.clamd.Exits()) > 0 || strings.Contains(read(t, s.api.Log), "SHUTDOWN") {
		t.Error("clamd was restarted")
	}
}

func TestTheKeeperKillsAClamdThatNeverFinishesItsReload(t *testing.T) {
	t.Parallel()
	s, clamd := startClamd(t, "--reload-time=4s")
	testkit.Eventually(t, "clamd listens", func() bool { return stack.Listens(t.Context(), s.Clamd) })
	// The control: one that answers outlives that time.
	if time.Sleep(7 * time.Second); len(clamd.Exits()) > 0 {
		t.Fatal("a healthy clamd was ended")
	}
	beginReload(t, s)
	awaitExit(t, clamd, 0)
	if log := read(t, clamd.Log); !strings.Contains(log, "longer than a reload may take") {
		t.Error(log)
	}
}

// probesPass counts how many of the keeper's two probes answer 200.
func probesPass(t *testing.T, address string) (count int) {
	t.Helper()
	for _, path := range []string{"/healthz", "/readyz"} {
		_, err := stack.Client{URL: "http://" + address}.Call(t.Context(), "", "GET", path, nil, nil)
		if err == nil {
			count++
		} else if _, refused := errors.AsType[*stack.Refusal](err); !refused {
			return -1
		}
	}
	return count
}

func TestTheKeeperTellsAStoppedClamdFromABusyOne(t *testing.T) {
	const stallTime = "--stall-time=5s"
	expectItKilled := func(t *testing.T, keeper *stack.Process, probes string) {
		t.Helper()
		testkit.Eventually(t, "both probes fail", func() bool { return probesPass(t, probes) == 0 })
		if len(keeper.Exits()) > 0 {
			t.Error("they failed only after the restart")
		}
		awaitExit(t, keeper, 0)
		if log := read(t, keeper.Log); !strings.Contains(log, "neither answers nor uses the CPU") {
			t.Error(log)
		}
	}
	start := func(t *testing.T) (s *stack.Stack, keeper *stack.Process, probes string) {
		t.Helper()
		t.Parallel()
		probes = stack.FreeAddress()
		s, keeper = startClamd(t, stallTime, "--probe-listen", probes)
		testkit.Eventually(t, "it is ready", func() bool { return probesPass(t, probes) == 2 })
		return s, keeper, probes
	}

	t.Run("a stopped one is killed", func(t *testing.T) {
		_, keeper, probes := start(t)
		testkit.Must(t, unix.Kill(childrenOf(t, keeper.PID())[0], unix.SIGSTOP))
		expectItKilled(t, keeper, probes)
	})
	t.Run("so is one that hangs while it starts", func(t *testing.T) {
		t.Parallel()
		s, probes := newStack(t), stack.FreeAddress()
		signatures, err := stack.TestSignatures(t.Context(), s.Dir)
		testkit.Must(t, errors.Join(err, unix.Mkfifo(signatures+"/endless.hdb", 0o600)))
		keeper, err := s.StartClamd(signatures, stallTime, "--probe-listen", probes)
		testkit.Must(t, err)
		expectItKilled(t, keeper, probes)
	})
	t.Run("one that reloads stays ready", func(t *testing.T) {
		s, keeper, probes := start(t)
		beginReload(t, s)
		connection, err := new(net.Dialer).DialContext(t.Context(), "tcp", s.Clamd)
		testkit.Must(t, err)
		defer connection.Close()
		fmt.Fprint(connection, "zPING\x00")
		for range 8 {
			testkit.Must(t, connection.SetReadDeadline(time.Now().Add(time.Second)))
			if _, err := connection.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
				t.Fatal("clamd is not silent: ", err)
			}
			if probesPass(t, probes) != 2 || len(keeper.Exits()) > 0 {
				t.Fatal("it was taken for stalled")
			}
		}
	})
}
