//go:build deep

package cluster

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/lazaret-sandbox/lazaret/internal/testkit"
	"golang.org/x/sys/unix"
)

// stateVariable is set, to the cluster's directory, for the copy of the test that runs in isolation.
const stateVariable = "LAZARET_CLUSTER_STATE"

const cgroupRoot = "/sys/fs/cgroup/"

// hierarchies gives this process's cgroup in each v1 hierarchy, by its mount options.
func hierarchies(t *testing.T) map[string]string {
	t.Helper()
	own, err := os.ReadFile("/proc/self/cgroup")
	testkit.Must(t, err)
	groups := map[string]string{}
	for line := range strings.Lines(string(own)) {
		if fields := strings.SplitN(strings.TrimSpace(line), ":", 3); fields[1] != "" {
			groups[fields[1]] = filepath.Join(cgroupRoot, strings.TrimPrefix(fields[1], "name="), fields[2])
		}
	}
	return groups
}

// rerunIsolated runs the calling test again, beneath cgroups of its own and in new namespaces.
func rerunIsolated(t *testing.T) {
	t.Helper()
	testkit.NeedRoot(t)
	groups := hierarchies(t)
	if groups["memory"] == "" {
		testkit.Unavailable(t, "the cluster needs cgroup v1")
	}
	var joins []string
	for options, parent := range groups {
		group := filepath.Join(parent, fmt.Sprint("lazaret-cluster-", os.Getpid()))
		testkit.Must(t, os.Mkdir(group, 0o755))
		t.Cleanup(func() { removeCgroups(t, group) })
		if options == "cpuset" { // A new one has no core and no memory.
			testkit.Output(t, "cp", parent+"/cpuset.cpus", parent+"/cpuset.mems", group)
		}
		joins = append(joins, group+"/cgroup.procs")
	}

	// The second shell is process 1, and reaps what containerd leaves.
	const script = `echo $$ | tee $0 >/dev/null
		exec unshare --cgroup --ipc --mount --net --pid --uts --kill-child --mount-proc sh -c '"$@"; exit $?' sh "$@"`
	again := exec.CommandContext(t.Context(), "sh", "-ec", script, strings.Join(joins, " "), os.Args[0], "-test.v", "-test.timeout=25m", "-test.run=^"+t.Name()+"$")
	state, err := os.MkdirTemp("", "k8s") //nolint:usetesting // A socket's path must be short.
	testkit.Must(t, err)
	t.Cleanup(func() { testkit.Must(t, os.RemoveAll(state)) })
	again.Env = append(os.Environ(), stateVariable+"="+state)
	again.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	runtime.LockOSThread() // The parent-death signal follows the thread.
	output, err := again.CombinedOutput()
	if t.Logf("\n%s", output); err != nil {
		t.Fatal(err)
	} else if strings.Contains(string(output), "no tests to run") {
		t.Fatal("the test did not run in its own namespaces")
	} else if strings.Contains(string(output), "--- SKIP") {
		t.Skip("see above")
	}
}

func removeCgroups(t *testing.T, top string) {
	t.Helper()
	testkit.Eventually(t, top+" is removed", func() bool {
		var groups []string
		_ = filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				groups = append(groups, path)
			}
			return nil
		})
		for _, group := range slices.Backward(groups) {
			_ = unix.Rmdir(group) // Until its last process has gone.
		}
		return len(groups) == 0
	})
}

// kubeletWants are settings of the whole host that the kubelet checks. It is shown files with these values.
var kubeletWants = map[string]string{
	"kernel/keys/root_maxbytes": "25000000", "kernel/keys/root_maxkeys": "1000000", "kernel/panic": "10", "kernel/panic_on_oops": "1",
	"vm/overcommit_memory": "1", "vm/panic_on_oom": "0",
}

// becomeAMachine gives the new namespaces what a node expects to have to itself.
func becomeAMachine(t *testing.T, state string) {
	t.Helper()
	if os.Getppid() != 1 {
		t.Fatal(stateVariable, " must not be set")
	}
	mount := func(source, target, kind string, flags uintptr, options string) {
		t.Helper()
		if err := unix.Mount(source, target, kind, flags, options); err != nil {
			t.Fatalf("mount %s: %v", target, err)
		}
	}
	testkit.Must(t, unix.Sethostname([]byte(nodeName)))
	for _, dir := range []string{"/run", "/var/lib", "/var/log"} {
		mount("tmpfs", dir, "tmpfs", 0, "")
	}

	testkit.Must(t, unix.Unmount("/sys", unix.MNT_DETACH))
	mount("sysfs", "/sys", "sysfs", unix.MS_RDONLY, "")
	mount("tmpfs", cgroupRoot, "tmpfs", 0, "")
	for options, dir := range hierarchies(t) {
		if strings.HasPrefix(options, "name=") {
			options += ",none"
		}
		testkit.Must(t, os.Mkdir(dir, 0o755))
		mount("cgroup", dir, "cgroup", 0, options)
	}

	for _, dir := range []string{"/proc/sys/fs", "/proc/sys/kernel", "/proc/sys/vm"} {
		mount(dir, dir, "", unix.MS_BIND, "")
		mount("", dir, "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_RDONLY, "")
	}
	for setting, value := range kubeletWants {
		shown := filepath.Join(state, filepath.Base(setting))
		testkit.Must(t, os.WriteFile(shown, []byte(value+"\n"), 0o600))
		mount(shown, "/proc/sys/"+setting, "", unix.MS_BIND, "")
	}
	mount("", "/", "", unix.MS_SHARED|unix.MS_REC, "")

	for _, words := range []string{
		"link set lo up", "link add pods type bridge", "address add " + nodeAddress + "/24 dev pods", "link set pods up",
		"route add " + serviceRange + " dev pods", "address add " + webAddress + "/32 dev lo",
	} {
		testkit.Output(t, append([]string{"ip"}, strings.Fields(words)...)...)
	}
}
