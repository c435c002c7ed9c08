package sbom

import (
	"context"
	"errors"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/lazaret-sandbox/lazaret/internal/testkit"
	"github.com/lazaret-sandbox/lazaret/profiles"
	"github.com/lazaret-sandbox/lazaret/sandbox"
	"github.com/lazaret-sandbox/lazaret/tools"
	"golang.org/x/sys/unix"
)

// An act is what the test binary does in place of the examine step. It is in a file beside the tree.
type act string

const (
	behave  act = "behave"
	pretend act = "pretend"
	stammer act = "stammer"
	write   act = "write"
	crash   act = "crash"
	hang    act = "hang"
)

// TestMain also stands in for a Syft that opens nothing, and for the examine step.
func TestMain(m *testing.M) {
	switch {
	case len(os.Args) > 1 && os.Args[1] == syftArgs[0]:
		fmt.Print(example)
	case len(os.Args) > 1 && os.Args[1] == ExamineCommand:
		text, _ := os.ReadFile("act")
		switch act(text) {
		case behave:
			os.Exit(ExamineMain(os.Args[2:]))
		case pretend:
			fmt.Print(lineFor(goMod))
		case stammer:
			fmt.Print(lineFor(goMod) + "{")
		case write:
			_ = os.WriteFile("tree/go.mod", nil, 0o600)
		case crash:
			fmt.Print(lineFor(goMod))
			os.Exit(2)
		case hang:
			time.Sleep(time.Hour)
		}
	default:
		os.Exit(m.Run())
	}
	os.Exit(0)
}

// standIns gives a scanner whose programs are the test binary, and a directory with a tree.
func standIns(t *testing.T, wall sandbox.Wall) (*Lister, *sandbox.Directory) {
	t.Helper()
	self, err := os.Executable()
	testkit.Must(t, err)
	profile, err := profiles.Load("syft")
	testkit.Must(t, err)
	program, err := testkit.Open(t, wall).Prepare(profile, self)
	testkit.Must(t, err)
	dir, err := sandbox.NewDirectory(t.TempDir())
	testkit.Must(t, err)
	t.Cleanup(func() { testkit.Must(t, dir.Close()) })
	writeFile(t, dir.Path()+"/tree/go.mod", "module a\n")
	return &Lister{syft: program, examiner: program}, dir
}

func TestTheWorkerItselfReadsNothingOfTheTree(t *testing.T) {
	for _, wall := range testkit.KernelWalls {
		t.Run(string(wall), func(t *testing.T) {
			s, dir := standIns(t, wall)
			watch, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
			testkit.Must(t, err)
			defer unix.Close(watch)
			_, err = unix.InotifyAddWatch(watch, dir.Path()+"/tree", unix.IN_OPEN|unix.IN_ACCESS)
			testkit.Must(t, err)
			list := func(step act) (digest string, opened bool) {
				writeFile(t, dir.Path()+"/act", string(step))
				listing, err := s.list(t.Context(), dir)
				if err != nil || len(listing.Manifests) != 1 {
					t.Fatalf("%s: %+v, %v", step, listing, err)
				}
				_, err = unix.Read(watch, make([]byte, 64<<10))
				return listing.Manifests[0].SHA256, !errors.Is(err, unix.EAGAIN)
			}

			// Neither program opens the tree here, so any event would be the worker's.
			if digest, opened := list(pretend); opened || digest != madeUpDigest {
				t.Errorf("opened: %t, digest %s", opened, digest)
			}
			// The control: the watch sees the real step.
			if digest, opened := list(behave); !opened || digest == madeUpDigest {
				t.Errorf("the control: opened: %t, digest %s", opened, digest)
			}
			// A watch does not see a stat, but one would fail without the tree.
			testkit.Must(t, os.RemoveAll(dir.Path()+"/tree"))
			list(pretend)
		})
	}
}

func TestAnAbnormalEndOfTheExamineStepEndsTheWorker(t *testing.T) {
	s, dir := standIns(t, testkit.KernelWalls[0])
	for step, want := range map[act]tools.FailureCode{stammer: tools.Crashed, crash: tools.Crashed, write: tools.SandboxViolation, hang: tools.Timeout} {
		writeFile(t, dir.Path()+"/act", string(step))
		limit := time.Minute
		if step == hang {
			limit = time.Second
		}
		ctx, cancel := context.WithTimeout(t.Context(), limit)
		_, err := s.examine(ctx, dir, askingFor(goMod))
		cancel()
		if failure := asFailure(err); failure.Code != string(want) || !failure.Abnormal {
			t.Errorf("%s: %+v", step, failure)
		}
	}
}
