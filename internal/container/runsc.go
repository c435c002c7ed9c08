package container

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// Runsc is the [Runtime] for gVisor.
type Runsc struct {
	Path string
	// Flags are extra flags for runsc, such as --platform=kvm.
	Flags []string
}

// Name is "runsc".
func (Runsc) Name() string { return "runsc" }

type runscProcess struct {
	Runsc
	launch
	run *exec.Cmd
}

func (r Runsc) start(ctx context.Context, l launch) (process, error) {
	config, err := json.Marshal(l.spec)
	if err == nil {
		err = os.WriteFile(filepath.Join(l.dir, "config.json"), config, 0o600)
	}
	if err != nil {
		return nil, err
	}
	p := runscProcess{Runsc: r, launch: l}
	// ctx must not kill runsc: "runsc kill" ends it, and it then removes its sandbox.
	p.run = p.command(context.WithoutCancel(ctx), "run", "--bundle", l.dir, l.id)
	p.run.Stdout, p.run.Stderr = l.stdout, l.stderr
	return p, p.run.Start()
}

func (p runscProcess) command(ctx context.Context, args ...string) *exec.Cmd {
	ours := []string{"--root", filepath.Join(p.dir, "state"), "--network=host", "--ignore-cgroups"}
	return exec.CommandContext(ctx, p.Path, slices.Concat(p.Flags, ours, args)...)
}

func (p runscProcess) wait() (int, error) {
	// A current runsc keeps a network namespace mounted there for its next container. An older one has none.
	defer syscall.Unmount(filepath.Join(p.dir, "state", "null-netns"), syscall.MNT_DETACH) //nolint:errcheck // If the mount stays, removing the directory fails.
	if err := p.run.Wait(); p.run.ProcessState == nil {
		return 0, err
	}
	return p.run.ProcessState.ExitCode(), nil
}

func (p runscProcess) signal(signal syscall.Signal) error {
	return p.command(context.Background(), "kill", p.id, strconv.Itoa(int(signal))).Run()
}

func (p runscProcess) names(ctx context.Context) (names []string, err error) {
	table, err := p.command(ctx, "ps", p.id).Output()
	if err != nil {
		return nil, fmt.Errorf("runsc ps: %w", err)
	}
	// After a header line, the rows are sorted by PID, and end in the process's name.
	for _, row := range strings.Split(strings.TrimSpace(string(table)), "\n")[1:] {
		columns := strings.Fields(row)
		if len(columns) < 3 || (names == nil && columns[1] != "1") {
			return nil, errors.New("runsc ps does not begin with process 1")
		}
		names = append(names, columns[len(columns)-1])
	}
	return names, nil
}
