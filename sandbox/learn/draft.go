package learn

import (
	"bytes"
	"cmp"
	"debug/elf"
	"fmt"
	"maps"
	"math"
	"math/bits"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/lazaret-sandbox/lazaret/profiles"
	"github.com/lazaret-sandbox/lazaret/profiles/review"
	"github.com/pelletier/go-toml/v2"
	"golang.org/x/sys/unix"
)

// A draft is a profile as its file has it, without what it inherits.
type draft struct {
	*Sample
	own      profiles.Profile
	ceiling  *profiles.Profile
	resolved *profiles.Resolved
	refused  map[string]bool
}

func newDraft(name string, text []byte, sample Sample) (_ *draft, err error) {
	program := filepath.Base(sample.Program)
	d := &draft{Sample: &sample, refused: map[string]bool{}}
	d.own = profiles.Profile{Description: "What " + program + " needs, as learned from samples", Extends: "base", Program: sample.Program}
	if text != nil {
		if _, err := profiles.Parse(name, text); err != nil {
			return nil, err
		}
		d.own = profiles.Profile{}
		_ = toml.Unmarshal(bytes.TrimPrefix(text, []byte("\uFEFF")), &d.own) // It has just been parsed.
	} else {
		d.own.Env = []profiles.Variable{{Name: "HOME", Value: "/nonexistent", Why: "It finds no settings, and leaves no cache among its output"}}
		for _, name := range slices.Sorted(maps.Keys(sample.Locale)) {
			d.own.Env = append(d.own.Env, profiles.Variable{Name: name, Value: sample.Locale[name], Why: "The locale in which it was learned, which decides how it sorts and encodes text"})
		}
	}
	d.own.Name = name
	if d.ceiling, err = review.Ceiling(); err != nil {
		return nil, err
	} else if d.resolved, err = new(profiles.Profile).Resolve(sample.Program); err != nil {
		return nil, err
	}
	// A shell looks for helpers on PATH, and a program that is installed elsewhere has its own beside it.
	search := "/usr/local/bin:/usr/bin:/bin"
	if d.portable(d.resolved.Executable) != profiles.Path(d.resolved.Executable) {
		search = "$ORIGIN:" + search
	}
	return d, d.setVariable(profiles.Variable{Name: "PATH", Value: search, Why: "Where it looks for other programs. It can execute only those that the profile lists"})
}

func (d *draft) effective() (*profiles.Profile, error) { return profiles.Parse(d.own.Name, d.text()) }

// setVariable leaves alone one that the profile has.
func (d *draft) setVariable(variable profiles.Variable) error {
	now, err := d.effective()
	if err == nil && !slices.ContainsFunc(now.Env, func(other profiles.Variable) bool { return other.Name == variable.Name }) {
		d.own.Env = append(d.own.Env, variable)
	}
	return err
}

// grant adds what a run has used or lacked, as far as that is safe.
func (d *draft) grant(seen *record) error {
	d.expectFonts(seen)
	expectPerlModules(seen)
	for _, step := range []func(*profiles.Profile, *record) error{d.grantTables, d.grantLimits, d.grantPaths, d.grantCalls} {
		now, err := d.effective()
		if err == nil {
			err = step(now, seen)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// roomFor gives a power of two that leaves room for inputs that are that many times as demanding as the sample.
func roomFor(used int64, times, least uint32) uint32 {
	needed := uint64(min(max(used*int64(times), int64(least)), math.MaxInt32))
	if needed == uint64(least) {
		return least
	}
	return 1 << bits.Len64(needed-1)
}

func mebibytes(bytes int64) int64 { return (bytes + 1<<20 - 1) >> 20 }

func (d *draft) grantTables(now *profiles.Profile, seen *record) error {
	starts := func(thread bool) bool {
		return slices.ContainsFunc(seen.calls, func(made call) bool {
			return (made.name == "clone" && (made.args[0]&unix.CLONE_THREAD != 0) == thread) || (!thread && (made.name == "fork" || made.name == "vfork"))
		})
	}
	resolved, err := now.Resolve(d.Program)
	if err != nil {
		return err
	}
	why := fmt.Sprintf("The sample had %d. A machine with more cores, or a larger input, can need more", seen.threads)
	if !starts(true) {
		why = "The sample had none, but the program can start threads for a larger input"
	}
	if most := roomFor(int64(seen.threads), 8, 128); (starts(true) || canStartThreads(resolved)) && int(now.Threads.Max) < max(2*seen.threads, 1) {
		d.own.Threads = profiles.Limit{Max: most, Why: why}
		if err := d.setVariable(profiles.Variable{Name: "MALLOC_ARENA_MAX", Value: "2", Why: "glibc would reserve 64 MiB of address space for each thread"}); err != nil {
			return err
		}
	}

	for _, path := range slices.Sorted(maps.Keys(seen.executed)) {
		if listed := d.portable(path); !slices.Contains(now.Processes.Execute, listed) && d.mayExecute(path) {
			d.own.Processes.Execute = append(d.own.Processes.Execute, listed)
		}
	}
	if starts(false) && int(now.Processes.Max) < 2*seen.processes {
		d.own.Processes.Max, d.own.Processes.Why = roomFor(int64(seen.processes), 4, 8), fmt.Sprintf("It starts helpers. The sample had %d processes at once", seen.processes)
	} else if len(d.own.Processes.Execute) > 0 && now.Processes.Max == 0 {
		d.own.Processes.Max, d.own.Processes.Why = 1, "It replaces itself by another program"
	}

	bytes, files := now.ScratchLimits()
	if (seen.writesHere && !now.Scratch.Writable) || bytes < 4*seen.Bytes || files < 4*seen.Files {
		d.own.Scratch = profiles.Scratch{
			Writable: true, MaxMiB: roomFor(mebibytes(seen.Bytes), 16, max(d.own.Scratch.MaxMiB, 512)), MaxFiles: roomFor(int64(seen.Files), 16, max(d.own.Scratch.MaxFiles, 10_000)),
			Why: fmt.Sprintf("It writes its results or temporary files there. The sample left at most %d MiB", max(mebibytes(seen.Bytes), 1)),
		}
	}
	return nil
}

var threadLibrary = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`/lib(gomp|omp|iomp5|tbb)\.so`) })

// canStartThreads finds the programs that use threads only for an input that is large enough.
func canStartThreads(resolved *profiles.Resolved) bool {
	return slices.ContainsFunc(resolved.Grants, func(grant profiles.Grant) bool { return threadLibrary().MatchString(grant.Path) }) ||
		slices.ContainsFunc(append([]string{resolved.Executable}, resolved.Executables...), importsThreads)
}

func importsThreads(path string) bool {
	program, err := elf.Open(path)
	if err != nil {
		return false // It is a script.
	}
	defer program.Close()
	imported, _ := program.ImportedSymbols() // A static program has none.
	return slices.ContainsFunc(imported, func(symbol elf.ImportedSymbol) bool { return symbol.Name == "pthread_create" })
}

// grantLimits raises a limit that the sample has come near. A new profile gets limits of its own, since those of base are for the PDF tools.
func (d *draft) grantLimits(now *profiles.Profile, seen *record) error {
	seconds := func(duration time.Duration) int64 { return int64(duration/time.Second) + 1 }
	memory, written := mebibytes(seen.addressSpace), mebibytes(seen.Bytes)
	needs := map[string]struct {
		used         int64
		times, least uint32
		unit         string
	}{
		"address_space_mib": {memory, 4, 2048, "MiB"}, "data_mib": {memory, 2, 1024, "MiB, with its libraries"},
		"cpu_seconds": {seconds(seen.CPU), 16, 120, "s"}, "wall_seconds": {seconds(seen.Wall), 16, 120, "s"},
		"file_size_mib": {written, 16, 512, "MiB"}, "open_files": {int64(seen.descriptor + 1), 4, 256, "descriptors"},
		"output_mib": {mebibytes(seen.printed), 16, 256, "MiB"},
	}
	for i, limit := range d.own.Limits.ByKey() {
		need, current := needs[limit.Key], now.Limits.ByKey()[i].Max
		isOfBase := limit.Max == 0 && d.own.Extends == "base" && (limit.Key != "file_size_mib" || now.Scratch.Writable)
		if most := roomFor(need.used, need.times, need.least); most > current && (isOfBase || int64(current) < need.used*int64(need.times)/2) {
			*limit.Limit = profiles.Limit{Max: most, Why: fmt.Sprintf("The sample used at most %d %s", cmp.Or(need.used, 1), need.unit)}
		}
	}
	return nil
}
