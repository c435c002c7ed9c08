package learn

import (
	"bytes"
	"context"
	"io"
	"maps"
	"slices"

	"github.com/lazaret-sandbox/lazaret/profiles"
	"github.com/lazaret-sandbox/lazaret/profiles/review"
	"github.com/lazaret-sandbox/lazaret/sandbox"
	"golang.org/x/sys/unix"
)

// A record is what one run of a sample has shown.
type record struct {
	sandbox.Result
	// calls has one of each kind, in the order in which they were first made.
	calls []call
	// opened are the files and directories that it has read, and looked the files that it has only asked about.
	opened, looked, executed map[string]bool
	// denied has the verb for each path that the wall kept from it.
	denied     map[string]string
	writesHere bool

	// These are the most at one time, or in one process.
	processes, threads, descriptor int
	addressSpace                   int64
	printed                        int64
	// complaints is the end of its stderr.
	complaints []byte
}

// distinctArguments are those by which a rule can tell two calls of one name apart.
var distinctArguments = map[profiles.Syscall][]int{
	"openat": {2}, "open": {1}, "fcntl": {1}, "ioctl": {1}, "futex": {1}, "madvise": {2}, "prctl": {0}, "arch_prctl": {0}, "clone": {0}, "prlimit64": {0, 2},
}

// anAddress stands for each argument that makes no difference.
const anAddress = 1 << 46

func kindOf(made call) call {
	kind := call{name: made.name, args: [6]uint64{anAddress, anAddress, anAddress}}
	for _, i := range distinctArguments[made.name] {
		if made.args[i]>>32 == 0 {
			kind.args[i] = made.args[i]
		}
	}
	if made.name == "fcntl" && made.args[1] == unix.F_SETFL {
		kind.args[2] = made.args[2] & unix.O_ASYNC
	}
	return kind
}

// run records the sample under a profile.
func (s *Sample) run(ctx context.Context, profile *profiles.Profile) (*record, error) {
	program, err := s.Box.Prepare(profile, s.Program)
	if err != nil {
		return nil, err
	}
	r := &record{opened: map[string]bool{}, looked: map[string]bool{}, executed: map[string]bool{}, denied: map[string]string{}}
	kinds, processOf := map[call]bool{}, map[int]int{}
	watching := newObserver(func(thread int, made call) {
		if kind := kindOf(made); !kinds[kind] && made.name != "" {
			kinds[kind], r.calls = true, append(r.calls, kind)
		}
		if _, isKnown := processOf[thread]; !isKnown {
			processOf[thread], _ = statusOf(thread)
			r.countTasks(processOf)
		}
		if made.name == "exit_group" || made.name == "execve" {
			_, peak := statusOf(thread)
			r.addressSpace = max(r.addressSpace, peak)
		}
		if made.name == "execve" && made.path != "" { // The tracer ends a program that is not listed before the call returns.
			r.executed[made.path] = r.executed[made.path] || unix.Access(made.path, unix.X_OK) == nil
		}
	}, func(_ int, made call) { r.note(profile, made) })

	command := sandbox.Command{Args: s.Args, Inputs: s.Inputs, Observe: watching.observe}
	if s.Stdin != nil {
		command.Stdin = s.Stdin()
	}
	command.Stdout = func(output io.Reader) { r.printed, _ = io.Copy(io.Discard, output) } // The count is only for a limit.
	command.Stderr = func(output io.Reader) { r.complaints = lastBytes(output, 2048) }
	if r.Result, err = program.Run(ctx, command); err != nil {
		return nil, err
	}
	maps.DeleteFunc(r.executed, func(_ string, exists bool) bool { return !exists })
	return r, watching.err
}

// countTasks forgets those that have gone. As for the sandbox, a child counts until it has been waited for.
func (r *record) countTasks(processOf map[int]int) {
	maps.DeleteFunc(processOf, func(thread, _ int) bool { _, err := unix.Getpgid(thread); return err != nil })
	processes := len(slices.Compact(slices.Sorted(maps.Values(processOf))))
	r.processes, r.threads = max(r.processes, processes), max(r.threads, len(processOf)-processes)
}

func (r *record) note(profile *profiles.Profile, made call) {
	flags, opens := made.openFlags()
	switch {
	case review.Decide(profile, made.name, made.args) != review.Allows:
	case isDeniedPath(made):
		r.denied[made.path] = verbOf(made)
	case made.errno() != 0:
	case made.path == "":
		r.writesHere = r.writesHere || made.writes()
	case opens && flags&unix.O_PATH == 0:
		r.opened[made.path] = true
	case made.name != "execve":
		r.looked[made.path] = true
	}
	if opens {
		r.descriptor = max(r.descriptor, int(made.result))
	}
}

func lastBytes(stream io.Reader, most int) (last []byte) {
	for buffer := make([]byte, 32<<10); ; {
		count, err := stream.Read(buffer)
		if last = append(last, buffer[:count]...); len(last) > most {
			last = bytes.Clone(last[len(last)-most:])
		}
		if err != nil {
			return last
		}
	}
}

func (r *record) succeeded() bool { return r.Ending == sandbox.Exited && r.Code == 0 }
