package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"

	"github.com/lazaret-sandbox/lazaret/images/internal/imagetest"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// planVariable names the file that holds the plan, for the child process that runs in isolation.
const planVariable = "LAZARET_IMAGETEST_PLAN"

// runIsolated runs this command again in new namespaces. There the containers can
// reach only each other, and none of them outlasts the command.
func runIsolated(ctx context.Context, plan imagetest.Plan) (int, error) {
	path := plan.Work + "/plan.json"
	encoded, err := json.Marshal(plan)
	if err := errors.Join(err, os.WriteFile(path, encoded, 0o600)); err != nil {
		return 0, err
	}
	inner := exec.CommandContext(ctx, "/proc/self/exe", os.Args[1:]...)
	inner.Env, inner.Stdout, inner.Stderr = append(os.Environ(), planVariable+"="+path), os.Stdout, os.Stderr
	inner.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNET | unix.CLONE_NEWPID, Unshareflags: unix.CLONE_NEWNS, Pdeathsig: unix.SIGKILL}
	inner.Cancel = func() error { return inner.Process.Signal(unix.SIGTERM) }
	runtime.LockOSThread() // The parent-death signal follows the thread.
	if err := inner.Run(); inner.ProcessState == nil || !inner.ProcessState.Exited() {
		return 0, fmt.Errorf("run in new namespaces: %w", err)
	}
	return inner.ProcessState.ExitCode(), nil
}

func enterIsolation() (plan imagetest.Plan, err error) {
	if os.Getpid() != 1 {
		return plan, errors.New(planVariable + " must not be set")
	}
	if err := unix.Mount("proc", "/proc", "proc", 0, ""); err != nil {
		return plan, fmt.Errorf("mount /proc: %w", err)
	}
	if err := netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: "lo"}}); err != nil {
		return plan, fmt.Errorf("bring up loopback: %w", err)
	}
	encoded, err := os.ReadFile(os.Getenv(planVariable))
	if err == nil {
		err = json.Unmarshal(encoded, &plan)
	}
	return plan, err
}
