package sandbox_test

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/lazaret-sandbox/lazaret/internal/testkit"
	"github.com/lazaret-sandbox/lazaret/profiles"
	"github.com/lazaret-sandbox/lazaret/sandbox"
)

const waiting = "[[syscalls]]\nnames = ['pause', 'ppoll', 'alarm', 'setitimer']\n"

// isAlive takes a zombie for dead, since this machine's process 1 may be slow to wait for it.
func isAlive(pid string) bool {
	status, err := os.ReadFile("/proc/" + pid + "/stat")
	return err == nil && !strings.Contains(string(status), ") Z ")
}

func TestATreeEndsWithItsCauseAndLeavesNoProcess(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	standIn, listed, unlisted := testkit.StandIn(t, dir, "standin"), testkit.StandIn(t, dir, "listed"), testkit.StandIn(t, dir, "unlisted")
	tree := waiting + fmt.Sprintf("[[paths]]\nread = [%q]\n[threads]\nmax = 4\n[processes]\nmax = 8\nexecute = [%q]\n", dir, listed)
	hurried, thrifty := tree+lowest("wall_seconds"), tree+lowest("cpu_seconds")
	byRules := waiting + "[[syscalls]]\nnames = ['fork', 'clone', 'setsid', 'setpgid']\n"
	resolved, err := new(profiles.Profile).Resolve(standIn)
	testkit.Must(t, err)
	loader := resolved.Grants[1].Path
	for _, wall := range testkit.KernelWalls {
		for _, c := range []struct {
			rules string
			args  []string
			want  string
		}{
			{tree, []string{"multiply", "1"}, "exceeded its process limit"},
			{tree, []string{"multiply", "0"}, "exceeded its process limit"},
			{byRules, []string{"multiply", "1"}, "exceeded its process limit"},
			{hurried, []string{"detach"}, "timed out"},
			{lowest("wall_seconds") + byRules, []string{"detach"}, "timed out"},
			{tree, []string{"threads", "4"}, "exited with code 0"},
			{tree, []string{"threads", "5"}, "exceeded its thread limit"},
			{tree, []string{"in-child", "threads", "5"}, "exceeded its thread limit"},
			{tree, []string{"join", "1000"}, "exited with code 0"},
			{thrifty, []string{"share-work", "4"}, "exited with code 1"},
			{thrifty, []string{"share-work", "15"}, "exceeded its CPU time limit"},
			{tree, []string{"end-child"}, "exited with code 15"},
			{tree + "[scratch]\nwritable = true\nmax_mib = 8\n[[syscalls]]\nnames = ['mkdir', 'mkdirat', 'unlink', 'unlinkat']", []string{"hoard-in-thread"}, "exceeded its scratch size limit"},
			{tree + writable, []string{"fill-file-deaf"}, "exceeded its file size limit"},
			{tree, []string{"in-child", "socket"}, "made a forbidden system call: socket"},
			{tree, []string{"in-child", "abort"}, "exited with code 0"},
			{tree + "[scratch]\nwritable = true", []string{"in-child", "fill-file"}, "exceeded its file size limit"},
			{tree, []string{"exec", listed, "exit", "7"}, "exited with code 7"},
			{tree, []string{"exec", listed, "cat", "/etc/passwd"}, "exited with code (2|13)"},
			{tree, []string{"exec", unlisted, "exit", "7"}, "exited with code 13|made a forbidden system call: execve"},
			{tree, []string{"in-child", "exec", loader, unlisted, "exit", "7"}, "made a forbidden system call: execve"},
			{waiting, []string{"multiply", "1"}, "made a forbidden system call: clone"},
			{waiting, []string{"threads", "1"}, "made a forbidden system call: clone"},
		} {
			t.Run(fmt.Sprint(wall, " ", c.args[0], " ", c.args[len(c.args)-1]), func(t *testing.T) {
				t.Parallel()
				var printed strings.Builder
				result, err := prepare(t, testkit.Open(t, wall), standIn, c.rules).Run(t.Context(), sandbox.Command{Args: c.args, Stdout: into(&printed)})
				if err != nil || !matches(result.String(), c.want) {
					t.Errorf("%v, %v; want %s", result, err, c.want)
				}
				started := strings.Fields(printed.String())
				for _, pid := range started {
					if _, err := strconv.Atoi(pid); err == nil && isAlive(pid) {
						t.Errorf("process %s is left", pid)
					}
				}
				if c.rules != waiting && (c.args[0] == "detach" || c.args[0] == "multiply") && (len(started) == 0 || len(started) > sandbox.DefaultMostTasks) {
					t.Errorf("it started %d processes", len(started))
				}
			})
		}
	}
	if !isAlive(strconv.Itoa(os.Getpid())) {
		t.Error("the control failed: a live process was taken for dead")
	}
}

func TestTheBrokerRefusesATreeWithAHint(t *testing.T) {
	for _, table := range []string{"threads.max = 2", "processes.max = 2"} {
		profile, err := profiles.Parse("test", []byte("extends = 'base'\n"+table))
		testkit.Must(t, err)
		_, err = testkit.Open(t, sandbox.Broker).Prepare(profile, "true")
		if refusal, ok := errors.AsType[*sandbox.HostError](err); !ok || !strings.Contains(refusal.Hint, "Landlock or user namespaces") {
			t.Errorf("%s: %v", table, err)
		}
	}
}

func TestAScriptRunsWithItsInterpreterAndOnlyHarmlessDevicesCanBeListed(t *testing.T) {
	script := t.TempDir() + "/script"
	testkit.Must(t, os.WriteFile(script, []byte("#!/bin/sh -e\necho lost >/dev/null; echo kept; echo lost >/dev/zero"), 0o700))
	const rules = writable + "[[paths]]\nread = ['/dev/null']\n[[syscalls]]\nnames = ['fcntl', 'dup2', 'dup3', 'rt_sigaction', 'getcwd']"
	testkit.EachWall(t, func(t *testing.T, box *sandbox.Sandbox) {
		var printed strings.Builder
		result, err := prepare(t, box, script, rules).Run(t.Context(), sandbox.Command{Stdout: into(&printed)})
		if err != nil || result.Code != 2 || printed.String() != "kept\n" {
			t.Errorf("%v, %v, %q", result, err, &printed)
		}
		profile, err := profiles.Parse("test", []byte("extends = 'base'\n[[paths]]\nread = ['/dev/full']"))
		testkit.Must(t, err)
		if _, err := box.Prepare(profile, script); err == nil {
			t.Error("another device was granted")
		}
	})
}
