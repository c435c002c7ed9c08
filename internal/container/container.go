// Package container runs an image as the chart's pods run, with no daemon: as
// user 65532, on a read-only root, with no capabilities and the default seccomp profile.
//
// It needs root, and a container shares its caller's network. A program that uses
// [Libcontainer] must be built with -tags seccomp.
package container

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/moby/profiles/seccomp"
	"github.com/opencontainers/runc/libcontainer/specconv"
	"github.com/opencontainers/runtime-spec/specs-go"
)

const (
	podUser     = 65532
	memoryLimit = 2 << 30
	// maxOutputBytes bounds what is read back of each stream.
	maxOutputBytes = 64 << 20
)

// A Runtime starts containers.
type Runtime interface {
	Name() string
	start(ctx context.Context, launch launch) (process, error)
}

type launch struct {
	id, dir        string
	spec           *specs.Spec
	stdout, stderr *os.File
}

type process interface {
	// wait gives the exit code, or 128 plus the signal, once nothing of the container is left.
	wait() (int, error)
	signal(syscall.Signal) error
	// names returns the names of the container's processes, starting with PID 1.
	names(context.Context) ([]string, error)
}

// Options change the image's own configuration.
type Options struct {
	// Entrypoint, if it is set, also drops the image's own arguments.
	Entrypoint, Args, Env []string
	// Volumes and ReadOnlyVolumes map a path in the container to a directory of this machine.
	Volumes, ReadOnlyVolumes map[string]string
}

// A Container is running until Ended is closed.
type Container struct {
	Ended <-chan struct{}

	process process
	dir     string
	code    int
	err     error
}

// Start starts a container, and keeps its state and output beneath work. The container is killed when ctx ends.
func Start(ctx context.Context, runtime Runtime, image *Image, work string, options Options) (*Container, error) {
	id := "lazaret-imagetest-" + strings.ToLower(rand.Text()[:12])
	spec, err := restricted(id, image, options)
	if err != nil {
		return nil, err
	}
	ended := make(chan struct{})
	c := &Container{Ended: ended, dir: filepath.Join(work, id)}
	if err := os.Mkdir(c.dir, 0o700); err != nil {
		return nil, err
	}
	stdout, err := os.Create(c.dir + "/stdout")
	if err != nil {
		return nil, err
	}
	defer stdout.Close()
	stderr, err := os.Create(c.dir + "/stderr")
	if err != nil {
		return nil, err
	}
	defer stderr.Close()
	if c.process, err = runtime.start(ctx, launch{id, c.dir, spec, stdout, stderr}); err != nil {
		return nil, err
	}
	spare := context.AfterFunc(ctx, c.Kill)
	go func() {
		c.code, c.err = c.process.wait()
		spare()
		close(ended)
	}()
	return c, nil
}

func restricted(id string, image *Image, options Options) (spec *specs.Spec, err error) {
	entrypoint, args := image.Config.Entrypoint, image.Config.Cmd
	if options.Entrypoint != nil {
		entrypoint, args = options.Entrypoint, nil
	}
	if options.Args != nil {
		args = options.Args
	}
	env := slices.DeleteFunc(slices.Clone(image.Config.Env), func(ours string) bool {
		name, _, _ := strings.Cut(ours, "=")
		return slices.ContainsFunc(options.Env, func(theirs string) bool { return strings.HasPrefix(theirs, name+"=") })
	})

	spec = specconv.Example()
	spec.Hostname, spec.Root.Path = id, image.Root
	spec.Process = &specs.Process{
		User: specs.User{UID: podUser, GID: podUser}, NoNewPrivileges: true, Capabilities: &specs.LinuxCapabilities{},
		Args: slices.Concat(entrypoint, args), Env: append(env, options.Env...), Cwd: filepath.Join("/", image.Config.WorkingDir),
	}
	if len(spec.Process.Args) == 0 {
		return nil, errors.New("the image has no entrypoint")
	}
	spec.Linux.Namespaces = slices.DeleteFunc(spec.Linux.Namespaces, func(n specs.LinuxNamespace) bool { return n.Type == specs.NetworkNamespace })
	spec.Linux.Resources.Memory = &specs.LinuxMemory{Limit: new(int64(memoryLimit))}
	spec.Linux.Resources.Pids = &specs.LinuxPids{Limit: new(int64(1024))}
	for access, volumes := range map[string]map[string]string{"rw": options.Volumes, "ro": options.ReadOnlyVolumes} {
		for inside, outside := range volumes {
			spec.Mounts = append(spec.Mounts, specs.Mount{Type: "bind", Source: outside, Destination: inside, Options: []string{"rbind", access}})
		}
	}
	spec.Linux.Seccomp, err = seccomp.GetDefaultProfile(spec)
	return spec, err
}

// Wait waits for the container to end, and returns its exit code, or 128 plus the signal that killed it.
func (c *Container) Wait() (int, error) {
	<-c.Ended
	return c.code, c.err
}

// Signal signals process 1.
func (c *Container) Signal(signal syscall.Signal) error { return c.process.signal(signal) }

// Kill kills the container, and waits until it has ended.
func (c *Container) Kill() {
	for {
		select {
		case <-c.Ended:
			return
		default:
			_ = c.Signal(syscall.SIGKILL) // It may not have started yet, or may have ended.
			time.Sleep(20 * time.Millisecond)
		}
	}
}

// Processes returns the names of the container's processes, starting with PID 1.
func (c *Container) Processes(ctx context.Context) ([]string, error) { return c.process.names(ctx) }

// Stdout returns the container's standard output so far.
func (c *Container) Stdout() []byte { return c.output("stdout") }

// Stderr returns what the container, or its runtime, has written to standard error so far.
func (c *Container) Stderr() []byte { return c.output("stderr") }

func (c *Container) output(stream string) []byte {
	file, err := os.Open(filepath.Join(c.dir, stream))
	if err != nil {
		return nil
	}
	defer file.Close()
	text, _ := io.ReadAll(io.LimitReader(file, maxOutputBytes)) // What is missing fails the check that looks for it.
	return text
}
