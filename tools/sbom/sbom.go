// Package sbom lists the packages of a source archive. It unpacks the archive in one
// sandbox, and has Syft read the result, which it cannot change, in another. A third hashes the
// manifests, so the calling process never reads a file of the archive.
package sbom

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"regexp"
	"slices"
	"time"

	"github.com/lazaret-sandbox/lazaret/profiles"
	"github.com/lazaret-sandbox/lazaret/sandbox"
	"github.com/lazaret-sandbox/lazaret/tools"
	"github.com/lazaret-sandbox/lazaret/tools/untar"
)

// scanTime is for unpacking and scanning together.
const scanTime = 120 * time.Second

// Profiles names the built-in profiles that a [Lister] uses.
func Profiles() []string { return []string{"untar", "syft"} }

// A Failure is why a scan gave no listing.
type Failure struct {
	// Code is an [untar.Rejection], an abnormal code of package tools, or one of the codes below.
	Code string
	// Detail holds nothing of the archive.
	Detail string
	// Abnormal means that the process must scan nothing else.
	Abnormal bool
	// HostFault means that this host could not do the scan, which says nothing about the archive.
	HostFault bool
}

func (f *Failure) Error() string { return f.Detail }

// The codes that this package defines.
const (
	TooManyPackages = "too_many_packages"
	// WorkerFailed is for a fault of the worker or its host, such as a full disk.
	WorkerFailed = "worker_failed"
)

// A Lister lists the packages of source archives, one archive at a time.
type Lister struct {
	tools.Provenance
	// Layout is the layout of the forge's archives. The default is [untar.Prefixed].
	Layout                untar.Layout
	volume                string
	untar, syft, examiner *sandbox.Program
}

// New returns a Lister, and clears volume of what a killed process left. It fails unless a trial scan works.
// The running program must pass its arguments to [untar.Main] when the first is [untar.Command],
// and to [ExamineMain] when it is [ExamineCommand].
func New(ctx context.Context, box *sandbox.Sandbox, volume string) (*Lister, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	l := &Lister{volume: volume, Provenance: tools.Provenance{Wall: string(box.Wall()), ProfileDigests: map[string]string{}}}
	prepare := func(name, program string) (*sandbox.Program, error) {
		profile, err := profiles.Load(name)
		if err != nil {
			return nil, err
		}
		l.ProfileDigests[name] = profile.Digest()
		return box.Prepare(profile, program)
	}
	if l.untar, err = prepare("untar", self); err != nil {
		return nil, err
	}
	if l.syft, err = prepare("syft", "syft"); err != nil {
		return nil, err
	}
	// This step needs what Syft does: to walk and read the tree, and not to change it.
	if l.examiner, err = prepare("syft", self); err != nil {
		return nil, err
	}

	// A Syft that takes other flags, or needs more than its profile, must not fail real archives.
	trial, failure := l.Scan(ctx, trialRevision, writeTrialArchive)
	if failure != nil {
		return nil, fmt.Errorf("a trial scan failed: %w", failure)
	} else if len(trial.Packages) != 1 {
		return nil, fmt.Errorf("a trial scan found %d packages, and not 1", len(trial.Packages))
	}
	l.Versions = map[string]string{"syft": "unknown"}
	if regexp.MustCompile(`^[0-9][0-9A-Za-z.+~_-]{0,63}$`).MatchString(trial.version) {
		l.Versions["syft"] = trial.version
	}
	return l, nil
}

// Scan lists the packages of the archive of revision, which fill must write. If fill returns a [Failure], so does
// Scan. The volume is empty again when Scan returns.
func (l *Lister) Scan(ctx context.Context, revision string, fill func(archive io.Writer) error) (Listing, *Failure) {
	dir, err := sandbox.NewDirectory(l.volume)
	var listing Listing
	if err == nil {
		listing, err = l.scanIn(ctx, dir, revision, fill)
		if left := dir.Close(); left != nil && !asFailure(err).Abnormal {
			err = &tools.HostFault{Err: left}
		}
	} else {
		err = &tools.HostFault{Err: err}
	}
	if err != nil {
		return Listing{}, asFailure(err)
	}
	return listing, nil
}

func asFailure(err error) *Failure {
	if failure, ok := errors.AsType[*Failure](err); ok || err == nil {
		return cmp.Or(failure, new(Failure))
	}
	if ending, ok := errors.AsType[*tools.Failure](err); ok && ending.Code.Abnormal() {
		return &Failure{Code: string(ending.Code), Detail: ending.Message, Abnormal: true}
	}
	_, ofTheHost := errors.AsType[*tools.HostFault](err)
	if about, ok := errors.AsType[*os.PathError](err); ok { // The path may come from the archive, so it is left out.
		err = fmt.Errorf("%s on the volume or the scratch directory: %w", about.Op, about.Err)
	}
	return &Failure{Code: WorkerFailed, Detail: err.Error(), Abnormal: !ofTheHost, HostFault: ofTheHost}
}

// checkRoom fails if the volume is full or gone. It writes, since statfs does not show a quota.
func checkRoom(dir *sandbox.Directory) error {
	file, err := os.CreateTemp(dir.Path(), "")
	if err == nil {
		_, err = file.Write(make([]byte, 1<<20))
		err = errors.Join(err, file.Close())
	}
	if err != nil {
		return &tools.HostFault{Err: err}
	}
	return nil
}

func (l *Lister) scanIn(ctx context.Context, dir *sandbox.Directory, revision string, fill func(io.Writer) error) (_ Listing, err error) {
	// The archive is unlinked below, so that no sandboxed program can reach it.
	archive, err := os.CreateTemp(dir.Path(), "")
	if err != nil {
		return Listing{}, &tools.HostFault{Err: err}
	}
	defer archive.Close()
	// A program that cannot write looks like one that has crashed. So check for a full volume, while the archive still
	// takes up its room.
	defer func() {
		if code := asFailure(err).Code; code == string(tools.Crashed) || code == WorkerFailed {
			err = cmp.Or(checkRoom(dir), err)
		}
	}()
	if err := os.Remove(archive.Name()); err != nil {
		return Listing{}, err
	}
	if err := fill(archive); err != nil {
		return Listing{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, scanTime)
	defer cancel()
	if err := l.unpack(ctx, dir, revision, io.NewSectionReader(archive, 0, math.MaxInt64)); err != nil {
		return Listing{}, err
	}
	return l.list(ctx, dir)
}

func (l *Lister) unpack(ctx context.Context, dir *sandbox.Directory, revision string, archive io.Reader) error {
	var word []byte
	result, err := tools.Run(ctx, tools.Call{Tool: "untar", Program: l.untar, Codes: []int{0}, Command: sandbox.Command{
		Args: []string{untar.Command, revision, string(cmp.Or(l.Layout, untar.Prefixed))}, Dir: dir, Stdin: archive,
		Stdout: func(untrusted io.Reader) { word, _ = io.ReadAll(io.LimitReader(untrusted, 64)) },
	}})
	if result.Code == untar.ExitRejected && slices.Contains(untar.Rejections, untar.Rejection(word)) {
		detail := "the archive is rejected"
		if untar.Rejection(word) == untar.OutsideRoot && l.Layout != untar.Unprefixed {
			detail += ": if the forge has PREFIX_ARCHIVE_FILES=false, give this worker --unprefixed-archives"
		}
		return &Failure{Code: string(word), Detail: detail}
	} else if err != nil {
		return err
	}
	// Syft reads its settings from its working directory.
	listing, err := os.Open(dir.Path())
	if err != nil {
		return err
	}
	defer listing.Close()
	if names, _ := listing.Readdirnames(2); !slices.Equal(names, []string{untar.Tree}) {
		return &Failure{Code: string(tools.SandboxViolation), Detail: "untar wrote beside the tree", Abnormal: true}
	}
	return nil
}
