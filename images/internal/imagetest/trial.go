package imagetest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/lazaret-sandbox/lazaret/internal/container"
	"github.com/lazaret-sandbox/lazaret/internal/stack"
	"github.com/lazaret-sandbox/lazaret/internal/standin"
	"github.com/lazaret-sandbox/lazaret/sandbox"
	"golang.org/x/sys/unix"
)

const (
	// patience is the timeout of one step, such as a start in gVisor on a busy machine.
	patience = 2 * time.Minute
	// standInDir comes first on the PATH of a checker that has a stand-in.
	standInDir = "/stand-in"
)

// errNoStart begins the error of a supervisor that never asked for a session.
var errNoStart = errors.New("the supervisor did not start")

// A trial is the test of one claim, with a service and volumes of its own.
type trial struct {
	Plan
	runtime container.Runtime
	wall    sandbox.Wall

	dir, scratch string
	containers   []*container.Container
	mounts       []string
}

func (t *trial) try(ctx context.Context, claim claim) (detail string, err error) {
	if t.dir, err = os.MkdirTemp(t.Work, "trial-"); err != nil {
		return "", setup(err)
	}
	defer func() {
		for _, started := range t.containers {
			started.Kill()
		}
		for _, mount := range t.mounts {
			err = errors.Join(err, setup(unix.Unmount(mount, unix.MNT_DETACH)))
		}
	}()
	if t.scratch, err = t.emptyDir(); err != nil {
		return "", err
	}
	return claim.show(t, ctx)
}

// emptyDir makes a memory-backed volume, which outlasts a container as a pod's does.
func (t *trial) emptyDir() (string, error) {
	dir, err := os.MkdirTemp(t.dir, "volume-")
	if err == nil {
		err = unix.Mount("tmpfs", dir, "tmpfs", 0, "size=64m,mode=0777")
	}
	if err == nil {
		t.mounts = append(t.mounts, dir)
	}
	return dir, setup(err)
}

func (t *trial) start(ctx context.Context, runtime container.Runtime, image *container.Image, options container.Options) (*container.Container, error) {
	started, err := container.Start(ctx, runtime, image, t.dir, options)
	if err == nil {
		t.containers = append(t.containers, started)
	}
	return started, err
}

// startChecker starts the checker image with its scratch volume. If act is given, qpdf is replaced by a stand-in that
// performs it.
func (t *trial) startChecker(ctx context.Context, options container.Options, act ...string) (*container.Container, error) {
	options.Volumes = map[string]string{"/scratch": t.scratch}
	options.Env = append(options.Env, "LAZARET_SCRATCH=/scratch")
	if len(act) > 0 {
		dir, err := t.emptyDir()
		if err != nil {
			return nil, err
		}
		// Static, since the image's libc may not be this machine's.
		if err := standin.Compile(ctx, filepath.Join(dir, "qpdf"), act, "-static"); err != nil {
			return nil, setup(err)
		}
		path := "/usr/local/bin:/usr/bin:/bin"
		for _, variable := range t.Checker.Config.Env {
			if own, found := strings.CutPrefix(variable, "PATH="); found {
				path = own
			}
		}
		options.ReadOnlyVolumes, options.Env = map[string]string{standInDir: dir}, append(options.Env, "PATH="+standInDir+":"+path)
	}
	return t.start(ctx, t.runtime, t.Checker, options)
}

// await waits until happened is true. It gives up at once if the container ends first.
func await(ctx context.Context, running *container.Container, what string, happened func() bool) error {
	var ended error
	err := stack.Await(ctx, patience, func() error {
		select {
		case <-running.Ended:
			if code, _ := running.Wait(); !happened() {
				ended = fmt.Errorf("it exited with code %d: %s", code, lastWords(running))
			}
		default:
			if !happened() {
				return fmt.Errorf("after %v, still waiting until %s", patience, what)
			}
		}
		return nil
	})
	return errors.Join(err, ended)
}

func awaitExit(ctx context.Context, running *container.Container, within time.Duration) (int, error) {
	select {
	case <-running.Ended:
		return running.Wait()
	case <-ctx.Done():
		return 0, ctx.Err()
	case <-time.After(within):
		return 0, fmt.Errorf("it is still running after %v", within)
	}
}

// A logLine holds the fields that are looked at in the logs of the supervisor and the API.
type logLine struct {
	Msg, Error, Hint, Detail, Code, Attempt, Call, Checker string
	Status                                                 int
}

func logOf(running *container.Container) (lines []logLine) {
	for text := range bytes.Lines(running.Stderr()) {
		var line logLine
		if _ = json.Unmarshal(text, &line); line.Msg != "" { // A field of another type is left empty.
			lines = append(lines, line)
		}
	}
	return lines
}

func findLine(running *container.Container, msg string) (logLine, bool) {
	lines := logOf(running)
	if i := slices.IndexFunc(lines, func(line logLine) bool { return line.Msg == msg }); i >= 0 {
		return lines[i], true
	}
	return logLine{}, false
}

// lastWords says why a container ended, as far as its output shows.
func lastWords(ended *container.Container) string {
	refusal, refused := findLine(ended, "refusing to start")
	if !refused {
		text := bytes.TrimSpace(ended.Stderr())
		return strings.ReplaceAll(string(text[max(len(text)-1200, 0):]), "\n", "; ")
	}
	if first, found := findLine(ended, "self-test"); found {
		return refusal.Error + ", first at: " + first.Attempt
	} else if refusal.Hint != "" {
		return refusal.Error + "; hint: " + refusal.Hint
	}
	return refusal.Error
}
