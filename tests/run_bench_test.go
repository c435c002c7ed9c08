package tests

import (
	"encoding/binary"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lazaret-sandbox/lazaret/internal/testkit"
	"github.com/lazaret-sandbox/lazaret/profiles"
	"golang.org/x/sys/unix"
)

// An equalPolicy is a profile in the terms of other sandboxes.
type equalPolicy struct {
	*profiles.Profile
	*profiles.Resolved
	// filter is a file with the profile's BPF program.
	filter string
}

func newEqualPolicy(b *testing.B, file, program string) equalPolicy {
	profile, err := profiles.Load(file)
	testkit.Must(b, err)
	resolved, err := profile.Resolve(program)
	testkit.Must(b, err)
	// The others have no launch key with which to execute the program, and no listener for a violation.
	profile.Syscalls = append(profile.Syscalls, profiles.SyscallRule{Names: []profiles.Syscall{"execve"}})
	filter, err := profile.Filter(profiles.Native)
	testkit.Must(b, err)
	for i, instruction := range filter {
		if instruction.Code == unix.BPF_RET && instruction.K == unix.SECCOMP_RET_USER_NOTIF {
			filter[i].K = unix.SECCOMP_RET_KILL_PROCESS
		}
	}
	encoded, err := binary.Append(nil, binary.NativeEndian, filter)
	testkit.Must(b, err)
	policy := equalPolicy{profile, resolved, filepath.Join(b.TempDir(), "filter")}
	testkit.Must(b, os.WriteFile(policy.filter, encoded, 0o644))
	return policy
}

func (p equalPolicy) prlimit(b *testing.B) []string {
	limits := p.Limits
	return []string{
		testkit.NeedProgram(b, "prlimit"), fmt.Sprint("--as=", limits.AddressSpaceMiB.Bytes()), fmt.Sprint("--data=", limits.DataMiB.Bytes()),
		fmt.Sprint("--cpu=", limits.CPUSeconds.Max), fmt.Sprint("--fsize=", limits.FileSizeMiB.Bytes()), fmt.Sprint("--nofile=", limits.OpenFiles.Max), "--core=0",
	}
}

// bubblewrap reads the filter from descriptor 3. The program writes straight to the output directory.
func (p equalPolicy) bubblewrap(b *testing.B, input, output string, flags ...string) []string {
	words := slices.Concat(p.prlimit(b), []string{testkit.NeedProgram(b, "bwrap")}, flags,
		strings.Fields("--unshare-user --cap-drop ALL --new-session --die-with-parent --seccomp 3 --tmpfs /tmp --chdir /work"))
	for _, grant := range p.Grants {
		words = append(words, "--ro-bind", grant.Path, grant.Path)
	}
	return append(words, "--bind", output, "/work", "--ro-bind", input, "/work/"+filepath.Base(input), p.Executable)
}

// minijail takes Landlock for its file wall, as lazaret does. It starts in the output directory, which has a link to the input.
func (p equalPolicy) minijail(b *testing.B, input, output string) []string {
	words := append(p.prlimit(b), testkit.NeedProgram(b, "minijail0"), "-n", "-T", "static", "--seccomp-bpf-binary="+p.filter)
	for _, grant := range p.Grants {
		words = append(words, "--fs-path-rx="+grant.Path)
	}
	return append(words, "--fs-path-ro="+input, "--fs-path-advanced-rw="+output, "--", p.Executable)
}

// BenchmarkRunCommand does one job with one input and one output in each way in turn, and compares the medians.
func BenchmarkRunCommand(b *testing.B) {
	if _, err := exec.LookPath("minijail0"); err != nil {
		fmt.Println("minijail0 is not installed, so it has no row")
	}
	names := filepath.Join(b.TempDir(), "names.txt")
	testkit.Must(b, os.WriteFile(names, []byte("one\none\ntwo\n"), 0o644))
	learned := run(b, command(b, "env", "-i", "PATH=/usr/bin", lazaret, "profile", "learn", "--input", names, "--", "uniq", "names.txt", "out"))
	testkit.Must(b, os.WriteFile(names+".toml", []byte(learned.stdout), 0o644))
	report, err := filepath.Abs("../samples/report.pdf")
	testkit.Must(b, err)
	b.Run("uniq", func(b *testing.B) { compareRunners(b, names+".toml", "uniq", names) })
	b.Run("pdftotext", func(b *testing.B) { compareRunners(b, exampleProfile(b, "pdftotext"), "pdftotext", report) })
}

func compareRunners(b *testing.B, profile, program, input string) {
	policy, output, linked := newEqualPolicy(b, profile, program), b.TempDir(), b.TempDir()
	testkit.Must(b, os.Symlink(input, filepath.Join(linked, filepath.Base(input))))
	confined := func(wall string) []string {
		return []string{lazaret, "run", "--wall", wall, "--profile", profile, "--input", input, "--output", output, "--", policy.Executable}
	}
	type way struct {
		name, output string
		words        []string
		wall, cpu    []time.Duration
	}
	ways := []way{
		{name: "lazaret run, Landlock", output: output, words: confined("landlock")},
		{name: "bubblewrap", output: output, words: policy.bubblewrap(b, input, output, "--unshare-net")},
		// The filter alone keeps the program from the network, as it does in lazaret.
		{name: "bubblewrap, no network namespace", output: output, words: policy.bubblewrap(b, input, output)},
		{name: "lazaret run, namespaces", output: output, words: confined("namespaces")},
		{name: "lazaret run, broker", output: output, words: confined("broker")},
		{name: "unconfined", output: linked, words: []string{policy.Executable}},
	}
	if _, err := exec.LookPath("minijail0"); err == nil {
		ways = append(ways, way{name: "minijail", output: linked, words: policy.minijail(b, input, linked)})
	}
	results := map[string]bool{}
	for b.Loop() {
		for i, way := range ways {
			filter, err := os.Open(policy.filter)
			testkit.Must(b, err)
			job := exec.Command(way.words[0], slices.Concat(way.words[1:], []string{filepath.Base(input), "out"})...) //nolint:noctx // A context would cost it a goroutine.
			job.Dir, job.Env, job.ExtraFiles, job.Stderr = way.output, []string{}, []*os.File{filter}, os.Stderr
			started := time.Now()
			if err := job.Run(); err != nil {
				b.Fatal(way.name, ": ", err)
			}
			ways[i].wall = append(ways[i].wall, time.Since(started))
			ways[i].cpu = append(ways[i].cpu, job.ProcessState.UserTime()+job.ProcessState.SystemTime())
			results[read(b, way.output+"/out")] = true
			testkit.Must(b, os.Remove(way.output+"/out"))
			filter.Close()
		}
	}
	if len(results) != 1 {
		b.Fatal("the ways give different files")
	}

	bubblewrap := medianMilliseconds(ways[1].wall)
	fmt.Printf("%-34s %10s %12s %10s\n", program, "median ms", "/ bubblewrap", "CPU ms")
	for _, way := range ways {
		wall := medianMilliseconds(way.wall)
		fmt.Printf("%-34s %10.2f %12.2f %10.2f\n", way.name, wall, wall/bubblewrap, medianMilliseconds(way.cpu))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(medianMilliseconds(ways[0].wall)/bubblewrap, "landlock/bubblewrap")
}
