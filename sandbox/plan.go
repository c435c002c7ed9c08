package sandbox

// #cgo CFLAGS: -Wall -Wextra -Wno-unused-parameter
// #include "stub.h"
import "C"

import (
	"cmp"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"github.com/lazaret-sandbox/lazaret/profiles"
	"golang.org/x/sys/unix"
)

// maxWords bounds the arguments and variables, whose pointers the stub keeps on its stack.
const maxWords = 4096

// A Program is ready to run under its profile, any number of times and concurrently.
type Program struct {
	sandbox  *Sandbox
	name     string
	profile  *profiles.Profile
	resolved *profiles.Resolved
	root     rootLayout
	isTree   bool
	// template is the part of the plan that is the same for every run.
	template C.struct_plan
}

// Prepare finds program and its libraries, and compiles its filter.
func (s *Sandbox) Prepare(profile *profiles.Profile, program string) (*Program, error) {
	resolved, err := profile.Resolve(program)
	if err != nil {
		return nil, err
	}
	prepared, err := s.prepare(profile, resolved)
	if err != nil {
		return nil, err
	}
	prepared.name = program
	return prepared, nil
}

func (s *Sandbox) prepare(profile *profiles.Profile, resolved *profiles.Resolved) (*Program, error) {
	p := &Program{sandbox: s, profile: profile, resolved: resolved, isTree: profile.IsTree()}
	if self, _ := os.Readlink("/proc/self"); (p.isTree || s.wall == Broker) && self != strconv.Itoa(os.Getpid()) {
		return nil, errors.New("tracing a program takes /proc, which is missing or belongs to another PID namespace")
	}
	plan := &p.template
	plan.parent = C.int32_t(os.Getpid())
	plan.blank_self, plan.blank_key = profiles.BlankSelf, profiles.BlankLaunchKey
	if profile.Scratch.Writable {
		plan.writable = 1
	}

	var filter []unix.SockFilter
	var err error
	switch s.wall {
	case Landlock:
		plan.wall = C.WALL_LANDLOCK
		filter, err = profile.Filter(profiles.Native)
	case Namespaces:
		plan.wall, p.root = C.WALL_NAMESPACES, layOutRoot(resolved.Grants)
		filter, err = profile.Filter(profiles.Native)
	case Broker:
		if plan.wall, err = C.WALL_BROKER, brokerCanHold(profile); err == nil {
			filter, err = profile.TracedFilter(slices.Collect(maps.Keys(brokeredCalls)))
		}
	}
	if err != nil {
		return nil, err
	}
	if copy(unsafe.Slice((*unix.SockFilter)(unsafe.Pointer(&plan.filter)), len(plan.filter)), filter) < len(filter) {
		return nil, fmt.Errorf("%s compiles to more than %d filter instructions", profile.Name, len(plan.filter))
	}
	plan.filter_length = C.uint32_t(len(filter))

	limits := profile.Limits
	for i, limit := range [len(plan.limits)]struct{ resource, soft, hard uint64 }{
		{unix.RLIMIT_AS, limits.AddressSpaceMiB.Bytes(), limits.AddressSpaceMiB.Bytes()},
		{unix.RLIMIT_DATA, limits.DataMiB.Bytes(), limits.DataMiB.Bytes()},
		// SIGXCPU names the cause; SIGKILL follows if it is ignored.
		{unix.RLIMIT_CPU, uint64(limits.CPUSeconds.Max), uint64(limits.CPUSeconds.Max) + 1},
		{unix.RLIMIT_FSIZE, limits.FileSizeMiB.Bytes(), limits.FileSizeMiB.Bytes()},
		{unix.RLIMIT_NOFILE, uint64(limits.OpenFiles.Max), uint64(limits.OpenFiles.Max)},
		// One byte holds no core. At 0 the kernel would still pipe it to a crash handler, which runs as root.
		{unix.RLIMIT_CORE, 1, 1},
	} {
		var own unix.Rlimit
		if err := unix.Getrlimit(int(limit.resource), &own); err != nil {
			return nil, err
		}
		plan.limits[i] = C.struct_plan_limit{
			C.uint64_t(limit.resource), C.uint64_t(min(limit.soft, own.Max)), C.uint64_t(min(limit.hard, own.Max)),
		}
	}
	return p, nil
}

// launch completes the plan for one run, in the empty directory dir, and starts
// the stub. The calling thread must live for as long as the child.
func (p *Program) launch(child *child, command Command, dir string, childEnds channels) (err error) {
	plan := p.template
	scratch, mounts := dir, []string(nil)
	if command.Dir != nil {
		scratch = command.Dir.Path()
	}
	var wall *os.File
	var grants []profiles.Grant
	if p.sandbox.wall != Namespaces {
		if grants, err = child.placeInputs(scratch, command.LinkInputs); err != nil {
			return err
		}
	}
	switch p.sandbox.wall {
	case Landlock:
		wall, err = p.sandbox.landlockRuleset(grants, scratch, p.profile.Scratch.Writable)
	case Namespaces:
		head, directories, binds := p.mounts(dir, command.Inputs)
		if command.Dir != nil {
			plan.kept, head[len(head)-1] = 1, scratch
		}
		plan.directories, plan.binds = C.uint32_t(len(directories)), C.uint32_t(len(binds)/2)
		scratch, mounts = namespaceScratch, slices.Concat(head, directories, binds)
		wall, err = newMemfd()
	case Broker:
		child.view, err = newView(grants, scratch, p.profile.Scratch.Writable)
	}
	if err != nil {
		return err
	}
	defer wall.Close()
	if p.sandbox.wall == Broker || child.isTree {
		plan.traced = 1
	}

	args, env := append([]string{p.name}, command.Args...), p.environment(scratch)
	if len(args)+len(env) > maxWords {
		return fmt.Errorf("more than %d arguments and environment variables", maxWords)
	}
	plan.args, plan.variables = C.uint32_t(len(args)), C.uint32_t(len(env))
	plan.key = C.uint64_t(randomKey())
	// The broker has no descriptor, so another fills its place.
	for i, file := range append(childEnds[:], cmp.Or(wall, childEnds[reports])) {
		plan.fds[i] = C.int32_t(file.Fd())
	}

	encoded := slices.Clone(unsafe.Slice((*byte)(unsafe.Pointer(&plan)), unsafe.Sizeof(plan)))
	for _, word := range slices.Concat([]string{p.resolved.Executable, scratch}, args, env, mounts) {
		if strings.ContainsRune(word, 0) {
			return errors.New("an argument, variable or path holds a NUL byte")
		}
		encoded = append(append(encoded, word...), 0)
	}
	if p.sandbox.wall == Namespaces { // Its stub sends the working directory, which is a mount of its own.
		_, err = wall.Write(encoded)
	} else if p.profile.Scratch.Writable && command.Dir == nil {
		child.scratch, err = os.OpenRoot(dir)
	}
	if err != nil {
		return err
	}
	if child.pid = int(C.stub_launch((*C.struct_plan)(unsafe.Pointer(&encoded[0])))); child.pid < 0 {
		return os.NewSyscallError("vfork", unix.Errno(-child.pid))
	}
	return nil
}

// tryRuleset has a child enforce a Landlock ruleset, in a fifth of the time that a whole launch takes.
func tryRuleset(ruleset *os.File) error {
	plan := C.struct_plan{wall: C.WALL_LANDLOCK_TRIAL}
	plan.fds[C.STUB_WALL_FD] = C.int32_t(ruleset.Fd())
	trial := &child{pid: int(C.stub_launch(&plan))}
	if trial.pid < 0 {
		return os.NewSyscallError("vfork", unix.Errno(-trial.pid))
	}
	status, _, err := trial.wait()
	if err == nil && status != 0 {
		return stubError{"enforce the Landlock ruleset", cmp.Or(unix.Errno(max(status.ExitStatus(), 0)), unix.EINTR)}
	}
	return err
}

func (p *Program) environment(scratch string) (env []string) {
	for _, variable := range p.profile.Env {
		env = append(env, variable.Name+"="+strings.ReplaceAll(p.resolved.Expand(variable.Value), "$SCRATCH", scratch))
	}
	return env
}

func newMemfd() (*os.File, error) {
	fd, err := unix.MemfdCreate("plan", unix.MFD_CLOEXEC)
	return os.NewFile(uintptr(fd), "plan"), os.NewSyscallError("memfd_create", err)
}

func randomKey() uint64 {
	var key [8]byte
	_, _ = rand.Read(key[:]) // Never fails: it ends the process instead.
	return binary.NativeEndian.Uint64(key[:])
}
