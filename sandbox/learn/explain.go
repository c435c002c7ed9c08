package learn

import (
	"fmt"
	"os"
	"slices"

	"github.com/lazaret-sandbox/lazaret/profiles"
	"github.com/lazaret-sandbox/lazaret/profiles/review"
	"golang.org/x/sys/unix"
)

// mostDenials bounds the memory that a hostile program can make an [Explainer] use.
const mostDenials = 200

// An Explainer lists what a profile denies a program in one run, where the program gets an error and goes on.
type Explainer struct {
	*observer

	denials []string
}

// NewExplainer gives one for a run under that profile.
func NewExplainer(profile *profiles.Profile) *Explainer {
	e := new(Explainer)
	e.observer = newObserver(func(int, call) {}, func(_ int, made call) {
		if denial := denialOf(profile, made); denial != "" && len(e.denials) < mostDenials && !slices.Contains(e.denials, denial) {
			e.denials = append(e.denials, denial)
		}
	})
	return e
}

// Observe is for [sandbox.Command].
func (e *Explainer) Observe(thread int) { e.observe(thread) }

// Denials are in the order in which they first happened. They hold the program's own text.
func (e *Explainer) Denials() ([]string, error) { return e.denials, e.err }

// isDeniedPath tells a file that the wall hides from one that the host lacks too.
func isDeniedPath(made call) bool {
	_, opens := made.openFlags()
	if !slices.Contains([]unix.Errno{unix.EACCES, unix.ENOENT, unix.EROFS}, made.errno()) || made.path == "" || (!opens && made.errno() != unix.ENOENT && !made.writes() && made.name != "execve") {
		return false
	}
	_, err := os.Stat(made.path)
	return err == nil || made.writes()
}

func verbOf(made call) string {
	switch {
	case made.name == "execve":
		return "execute"
	case made.writes():
		return "write"
	}
	return "read"
}

func denialOf(profile *profiles.Profile, made call) string {
	errno, limits := made.errno(), profile.Limits
	memory := fmt.Sprintf("address_space_mib is %d, and data_mib is %d", limits.AddressSpaceMiB.Max, limits.DataMiB.Max)
	switch {
	case made.name == "brk" && made.args[0] > uint64(made.result):
		return "could not grow its heap: " + memory
	case errno == 0 || made.name == "":
		return ""
	case review.Decide(profile, made.name, made.args) == review.Answers:
		return fmt.Sprintf("got %s for %s", unix.ErrnoName(errno), review.Describe(made.name, made.args))
	case isDeniedPath(made):
		return fmt.Sprintf("could not %s %s", verbOf(made), made.path)
	case errno == unix.ENOMEM && (made.name == "mmap" || made.name == "mprotect"):
		return fmt.Sprintf("could not allocate %d MiB: %s", (made.args[1]+1<<20-1)>>20, memory)
	case errno == unix.ENOMEM && made.name == "mremap":
		return fmt.Sprintf("could not allocate %d MiB: %s", (made.args[2]+1<<20-1)>>20, memory)
	case errno == unix.EMFILE:
		return fmt.Sprint("could not open another file: open_files is ", limits.OpenFiles.Max)
	case errno == unix.EFBIG:
		return fmt.Sprint("could not make a file larger: file_size_mib is ", limits.FileSizeMiB.Max)
	case errno == unix.ENOSPC:
		return "found the scratch volume full"
	case made.writes() && !profile.Scratch.Writable && (errno == unix.EACCES || errno == unix.EROFS):
		return "could not write to its working directory: the profile lacks [scratch] writable = true"
	}
	return ""
}
