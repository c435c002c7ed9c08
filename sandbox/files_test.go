package sandbox_test

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/fstest"
	"testing/iotest"

	"github.com/lazaret-sandbox/lazaret/internal/testkit"
	"github.com/lazaret-sandbox/lazaret/sandbox"
	"golang.org/x/sys/unix"
)

func newInput(t *testing.T, box *sandbox.Sandbox, name, content string) *sandbox.Input {
	t.Helper()
	input, err := box.NewInput(name, strings.NewReader(content))
	testkit.Must(t, err)
	t.Cleanup(func() { testkit.Must(t, input.Close()) })
	return input
}

// succeeds runs the stand-in, which must end by itself, and gives its output.
func succeeds(t *testing.T, program *sandbox.Program, inputs []*sandbox.Input, args ...string) (string, bool) {
	t.Helper()
	var output strings.Builder
	got, err := program.Run(t.Context(), sandbox.Command{Args: args, Inputs: inputs, Stdout: into(&output)})
	if err != nil || got.Ending != sandbox.Exited {
		t.Fatalf("%q %v (%v)", args, got, err)
	}
	return output.String(), got.Code == 0
}

// anyOpen leaves it to the file wall to refuse a write.
const anyOpen = "[[syscalls]]\nnames = ['openat']\n"

func TestOnlyListedPathsCanBeRead(t *testing.T) {
	standIn, dir := testkit.StandIn(t, t.TempDir(), "standin"), t.TempDir()
	for _, name := range []string{"tree/deep/file", "single", "beside"} {
		testkit.Must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		testkit.Must(t, os.WriteFile(filepath.Join(dir, name), []byte(name), 0o600))
	}
	testkit.Must(t, os.Symlink(dir+"/beside", dir+"/tree/link"))
	rules := fmt.Sprintf("[[paths]]\nread = ['%[1]s/tree', '%[1]s/tree/deep', '%[1]s/single', '%[1]s/missing']", dir)
	testkit.EachWall(t, func(t *testing.T, box *sandbox.Sandbox) {
		program := prepare(t, box, standIn, anyOpen+rules)
		for name, want := range map[string]string{
			"tree/deep/file": "tree/deep/file", "single": "single", "beside": "", "tree/link": "", "tree/../beside": "",
		} {
			if got, _ := succeeds(t, program, nil, "cat", dir+"/"+name); got != want {
				t.Errorf("%s: read %q, want %q", name, got, want)
			}
		}
		for _, name := range []string{"single", "tree/deep/file", "tree/new"} {
			if _, changed := succeeds(t, program, nil, "create", dir+"/"+name); changed {
				t.Errorf("%s could be written", name)
			}
		}
	})
}

func TestScratchIsWritableOnlyIfTheProfileSaysSo(t *testing.T) {
	standIn := testkit.StandIn(t, t.TempDir(), "standin")
	testkit.EachWall(t, func(t *testing.T, box *sandbox.Sandbox) {
		if _, created := succeeds(t, prepare(t, box, standIn, anyOpen), nil, "create", "new"); created {
			t.Error("created a file in a read-only directory")
		}
		program := prepare(t, box, standIn, writable+"[[syscalls]]\nnames = ['mkdir', 'mkdirat']")
		if _, created := succeeds(t, program, nil, "create", "new"); !created {
			t.Error("could not create a file in a writable directory")
		}
		if _, found := succeeds(t, program, nil, "cat", "new"); found {
			t.Error("found the last run's file")
		}
		if _, created := succeeds(t, program, nil, "create", "../new"); created {
			t.Error("created a file above its directory")
		}
		if _, made := succeeds(t, program, nil, "lock-directory"); !made {
			t.Error("could not make the directory that must still be removed")
		}
	})
}

func TestInputsAreReadOnlyAndPrivate(t *testing.T) {
	standIn := testkit.StandIn(t, t.TempDir(), "standin")
	const name = "odd name\n\xff.pdf"
	testkit.EachWall(t, func(t *testing.T, box *sandbox.Sandbox) {
		program, inputs := prepare(t, box, standIn, writable), []*sandbox.Input{newInput(t, box, name, "content")}
		if _, changed := succeeds(t, program, inputs, "create", name); changed {
			t.Error("emptied its input from a writable directory")
		}
		if got, _ := succeeds(t, program, inputs, "cat", name); got != "content" {
			t.Errorf("read %q", got)
		}
		if _, found := succeeds(t, program, nil, "cat", name); found {
			t.Error("read another run's input")
		}
	})
}

func TestLandlockAloneKeepsOtherProgramsFromRunning(t *testing.T) {
	dir := t.TempDir()
	standIn, other := testkit.StandIn(t, dir, "standin"), testkit.StandIn(t, dir, "other")
	program := prepare(t, testkit.Open(t, sandbox.Landlock), standIn,
		fmt.Sprintf("[[paths]]\nread = [%q]\n[[syscalls]]\nnames = ['execve']", dir))
	for path, want := range map[string]bool{standIn: true, other: false} {
		if _, ran := succeeds(t, program, nil, "exec", path, "exit", "0"); ran != want {
			t.Errorf("%s ran: %v", path, ran)
		}
	}
}

func TestBadInputsLeaveNothing(t *testing.T) {
	box := testkit.Open(t, "")
	for _, name := range []string{"", ".", "..", "a/b", "/a"} {
		if _, err := box.NewInput(name, strings.NewReader("")); err == nil {
			t.Errorf("accepted the name %q", name)
		}
	}
	if _, err := box.NewInput("broken", iotest.ErrReader(io.ErrUnexpectedEOF)); err == nil {
		t.Error("accepted an input that could not be read")
	}
	if _, err := box.NewDirectoryInput("device", fstest.MapFS{"a": {}, "b": {Mode: fs.ModeDevice}}); err == nil {
		t.Error("accepted a directory with a device")
	}
}

func TestOpenRefusesWhatItCannotUse(t *testing.T) {
	for want, config := range map[string]sandbox.Config{
		"unknown file wall": {Wall: "none"},
		"no such file":      {Scratch: "/no/such/directory"},
		"not on a tmpfs":    {Wall: sandbox.Landlock, Scratch: "/var/tmp"},
	} {
		_, err := sandbox.Open(config)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		if host, ok := errors.AsType[*sandbox.HostError](err); config.Scratch != "" && (!ok || host.Hint == "") {
			t.Errorf("%v has no hint", err)
		}
	}
}

func TestOpenRemovesOnlyWhatADeadSandboxLeft(t *testing.T) {
	scratch := testkit.Scratch(t)
	live, err := sandbox.Open(sandbox.Config{Scratch: scratch})
	testkit.Must(t, err)
	kept, err := live.TempDir()
	testkit.Must(t, err)
	abandoned, unrelated := scratch+"/lazaret-"+strings.Repeat("A", 26), scratch+"/lazaret-notes"
	testkit.Must(t, errors.Join(os.MkdirAll(abandoned+"/1", 0o700), os.Mkdir(unrelated, 0o700)))

	second, err := sandbox.Open(sandbox.Config{Scratch: scratch})
	testkit.Must(t, err)
	for path, want := range map[string]bool{kept: true, unrelated: true, abandoned: false} {
		if _, err := os.Stat(path); (err == nil) != want {
			t.Errorf("%s: %v", path, err)
		}
	}
	testkit.Must(t, errors.Join(live.Close(), second.Close(), os.Remove(unrelated)))
}

func TestADirectoryOutlastsARunAndIsWritableOnlyIfTheProfileSaysSo(t *testing.T) {
	standIn := testkit.StandIn(t, t.TempDir(), "standin")
	testkit.EachWall(t, func(t *testing.T, box *sandbox.Sandbox) {
		volume := t.TempDir()
		dir, err := sandbox.NewDirectory(volume)
		testkit.Must(t, err)
		other, err := sandbox.NewDirectory(volume)
		testkit.Must(t, err)
		writer, reader := prepare(t, box, standIn, "[scratch]\nwritable = true"), prepare(t, box, standIn, anyOpen)
		for _, step := range []struct {
			program   *sandbox.Program
			act, path string
			succeeds  bool
		}{
			{writer, "create", "file", true},
			{writer, "create", "../beside", false},
			{writer, "create", other.Path() + "/file", false},
			{reader, "cat", "file", true},
			{reader, "create", "file", false},
			{reader, "create", "another", false},
		} {
			got, err := step.program.Run(t.Context(), sandbox.Command{Args: []string{step.act, step.path}, Dir: dir})
			if err != nil || got.Ending != sandbox.Exited || (got.Code == 0) != step.succeeds {
				t.Errorf("%s %s: %v (%v)", step.act, step.path, got, err)
			}
		}
		testkit.Must(t, errors.Join(dir.Close(), other.Close(), os.Remove(volume)))
	})
}

func TestADirectoryIsRemovedHoweverItWasLocked(t *testing.T) {
	volume, err := os.MkdirTemp("", "lazaret-volume-") //nolint:usetesting // Another user must reach it.
	testkit.Must(t, err)
	dir, err := sandbox.NewDirectory(volume)
	testkit.Must(t, err)
	if os.Geteuid() == 0 { // No mode stops root, so this thread becomes another user until it ends with the test.
		const nobody = 65534
		runtime.LockOSThread()
		testkit.Must(t, errors.Join(os.Chown(volume, nobody, nobody), os.Chown(dir.Path(), nobody, nobody), unix.Setfsuid(nobody)))
	}
	root, err := os.OpenRoot(dir.Path())
	testkit.Must(t, err)
	deep := strings.Repeat(strings.Repeat("a", 250)+"/", 20) + "locked"
	testkit.Must(t, errors.Join(root.MkdirAll(deep+"/inside", 0o700), root.Chmod(deep, 0o300), root.Close()))
	if os.RemoveAll(dir.Path()) == nil {
		t.Fatal("the control removed it")
	}
	testkit.Must(t, errors.Join(dir.Close(), os.Remove(volume)))
}
