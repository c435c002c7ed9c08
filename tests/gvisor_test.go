package tests

import (
	"os"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/lazaret-sandbox/lazaret/internal/container"
	"github.com/lazaret-sandbox/lazaret/internal/testkit"
	"github.com/lazaret-sandbox/lazaret/sandbox"
)

// gVisor gives the runsc that a variable names: RUNSC is the current one, and OLD_RUNSC that of February 2026.
func gVisor(t testing.TB, variable string, flags ...string) container.Runsc {
	t.Helper()
	return container.Runsc{Path: testkit.NeedPath(t, variable), Flags: flags}
}

// startInPod runs a command as the chart's pods run, but on this machine's root. Its scratch volume is /mnt.
func startInPod(t testing.TB, runtime container.Runtime, env []string, words ...string) *container.Container {
	t.Helper()
	testkit.NeedRoot(t)
	scratch, err := os.MkdirTemp(sandbox.DefaultScratch, "test-") //nolint:usetesting // It must be on a tmpfs.
	testkit.Must(t, err)
	testkit.Must(t, os.Chmod(scratch, 0o777))
	machine := &container.Image{Root: "/", Config: v1.Config{Env: []string{"PATH=/usr/bin:/bin", "LAZARET_SCRATCH=/mnt"}}}
	// gVisor covers /tmp with an empty one, unless it is a volume.
	options := container.Options{
		Entrypoint: words, Env: env, Volumes: map[string]string{"/mnt": scratch}, ReadOnlyVolumes: map[string]string{os.TempDir(): os.TempDir()},
	}
	pod, err := container.Start(t.Context(), runtime, machine, t.TempDir(), options)
	testkit.Must(t, err)
	t.Cleanup(func() {
		pod.Kill()
		testkit.Must(t, os.RemoveAll(scratch))
	})
	return pod
}

func runInPod(t testing.TB, runtime container.Runtime, words ...string) outcome {
	t.Helper()
	pod := startInPod(t, runtime, nil, words...)
	code, err := pod.Wait()
	testkit.Must(t, err)
	return outcome{string(pod.Stdout()), string(pod.Stderr()), code}
}
