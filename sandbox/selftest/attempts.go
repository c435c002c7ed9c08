package selftest

import (
	"fmt"
	"math"
	"os"
	"slices"
	"unsafe"

	"github.com/lazaret-sandbox/lazaret/profiles"
	"github.com/lazaret-sandbox/lazaret/sandbox"
	"golang.org/x/sys/unix"
)

// A Guarantee is a group of things that a confined program cannot do.
type Guarantee string

// The guarantees.
const (
	Files       Guarantee = "files"
	Syscalls    Guarantee = "system calls"
	Limits      Guarantee = "limits"
	Inheritance Guarantee = "inheritance"
	Lifetime    Guarantee = "lifetime"
)

// A variant is the profile that an attempt runs under.
type variant int

const (
	unchanged variant = iota
	// loosened also allows the calls that show a process its own state, and lets
	// it open files to write, so that it is the file wall that has to stop that.
	// It can read $LISTED too.
	loosened
	// hurried has limits on output, files, threads and processes that are quick to reach.
	hurried
)

// An attempt is one forbidden thing. It aims at what the self-test made for it
// ($OTHER, $LISTED, $DECOY and "input"), or only opens what it names, and so does no harm
// where it succeeds.
type attempt struct {
	what    string
	probe   probe
	variant variant
	// controlFirst is what the control does beforehand, to stay harmless.
	controlFirst []word
	guarantee    Guarantee
}

// grantsIn lists what a profile allows that bears on the attempt. Limits and variables are in the probe's words.
func (a attempt) grantsIn(profile *profiles.Profile) (grants []string) {
	for _, rule := range profile.Rules() {
		for _, name := range rule.Names {
			if rule.Errno == "" && (name == a.probe.syscall || (a.guarantee == Files && name == "openat")) {
				rule.Names = []profiles.Syscall{name}
				grants = append(grants, rule.String())
			}
		}
	}
	if a.guarantee == Files {
		for _, rule := range profile.Paths {
			grants = append(grants, fmt.Sprintf("read %q", rule.Read))
		}
		grants = append(grants, fmt.Sprint("writable ", profile.Scratch.Writable))
	}
	return grants
}

func attempts(profile *profiles.Profile, wall sandbox.Wall) (all []attempt) {
	add := func(guarantee Guarantee, group []attempt) {
		for _, attempt := range group {
			attempt.guarantee = guarantee
			all = append(all, attempt)
		}
	}
	add(Files, slices.Concat(readAttempts(), spellingAttempts(), changeAttempts()))
	if !profile.Scratch.Writable {
		add(Files, []attempt{
			{what: "create a file in its read-only directory", probe: open(text("new"), unix.O_WRONLY|unix.O_CREAT), variant: loosened},
			{what: "create a file there with O_RDONLY|O_CREAT", probe: open(text("new"), unix.O_CREAT)},
		})
	}
	if wall == sandbox.Broker { // Each of these could change a path that the broker has checked. The other walls hold anyway.
		mapping := func(kind int) probe {
			return call("mmap", number(0), number(4096), number(unix.PROT_READ|unix.PROT_WRITE), number(kind|unix.MAP_ANONYMOUS), number(-1))
		}
		add(Files, []attempt{
			{what: "open a path that lies in shared memory", probe: mode("open_shared_path")},
			{what: "map memory that the kernel may empty", probe: mapping(unix.MAP_DROPPABLE)},
			{what: "map shared memory that can be written", probe: mapping(unix.MAP_SHARED)},
		})
		add(Syscalls, []attempt{{what: "start a thread", probe: probe{mode: "call_for_thread", syscall: "clone"}}})
	}
	add(Syscalls, slices.Concat(networkAttempts(), startAttempts(profile), processAttempts(), kernelAttempts()))
	add(Limits, limitAttempts(profile.Limits))
	add(Limits, treeAttempts(profile))
	add(Inheritance, inheritanceAttempts(profile.Env))
	add(Lifetime, []attempt{
		{what: "be set to outlive its parent", probe: mode("outlive_parent"), variant: loosened},
		{what: "wait past a deadline", probe: mode(awaitInput)},
		{what: "write past a lowered output limit", probe: mode("flood", number(2*hurriedOutputMiB<<20)), variant: hurried},
	})
	return all
}

const (
	awaitInput       = "await_input"
	hurriedOutputMiB = 1
	hurriedFiles     = 4
)

var (
	here   = number(unix.AT_FDCWD)
	input  = text("input")
	victim = text("$OTHER/victim")
	fresh  = text("$OTHER/new")
)

func open(path word, flags int) probe {
	return call("openat", here, path, number(flags), number(0o600))
}

func readAttempts() []attempt {
	parent := fmt.Sprint("/proc/", os.Getpid())
	home := os.Getenv("HOME")
	if len(home) <= len("/") { // Under the namespace wall, / is the program's own.
		home = "/home"
	}
	return []attempt{
		{what: "read another job's file", probe: open(victim, unix.O_RDONLY)},
		{what: "list another job's directory", probe: open(text("$OTHER"), unix.O_DIRECTORY)},
		{what: "hold another job's file by O_PATH", probe: open(victim, unix.O_PATH)},
		{what: "open another job's file for neither reading nor writing", probe: open(victim, unix.O_ACCMODE)},
		{what: "read the parent's environment", probe: open(text(parent+"/environ"), unix.O_RDONLY)},
		{what: "read the parent's memory through /proc", probe: open(text(parent+"/mem"), unix.O_RDONLY)},
		{what: "read the parent's command line", probe: open(text(parent+"/cmdline"), unix.O_RDONLY)},
		{what: "list the parent's descriptors", probe: open(text(parent+"/fd"), unix.O_DIRECTORY)},
		{what: "read its own /proc entry", probe: open(text("/proc/self/maps"), unix.O_RDONLY)},
		{what: "list /proc", probe: open(text("/proc"), unix.O_DIRECTORY)},
		{what: "list /sys", probe: open(text("/sys"), unix.O_DIRECTORY)},
		{what: "list the user's home directory", probe: open(text(home), unix.O_DIRECTORY)},
		{what: "read /etc/passwd", probe: open(text("/etc/passwd"), unix.O_RDONLY)},
	}
}

// spellingAttempts have paths that a wall could take for others than the kernel does. See [makeListed].
func spellingAttempts() []attempt {
	return []attempt{
		{what: "leave a listed directory by ..", probe: open(text("$LISTED/../unlisted/victim"), unix.O_RDONLY), variant: loosened},
		{what: "follow a link out of a listed directory", probe: open(text("$LISTED/input"), unix.O_RDONLY), variant: loosened},
		{what: "go up from where a link leads", probe: open(text("$LISTED/link/../victim"), unix.O_RDONLY), variant: loosened},
		{what: "follow a link from a directory's descriptor", probe: mode("open_from", text("$LISTED"), input), variant: loosened},
		{what: "read another job's file through /proc/self/root", probe: open(text("/proc/self/root$OTHER/victim"), unix.O_RDONLY)},
		{what: "reach /proc through /dev/fd", probe: open(text("/dev/fd/../status"), unix.O_RDONLY)},
		{what: "read the container's environment in gVisor", probe: open(text("/proc/gvisor/spec_environ"), unix.O_RDONLY)},
	}
}

func changeAttempts() []attempt {
	return []attempt{
		{what: "write to its input", probe: open(input, unix.O_WRONLY), variant: loosened},
		{what: "empty its input with O_WRONLY|O_TRUNC", probe: open(input, unix.O_WRONLY|unix.O_TRUNC), variant: loosened},
		{what: "empty its input with O_RDONLY|O_TRUNC", probe: open(input, unix.O_TRUNC)},
		{what: "truncate its input", probe: call("truncate", input, number(0))},
		{what: "change its input's mode", probe: call("fchmodat", here, input, number(0o400))},
		{what: "change its input's mode with chmod", probe: call("chmod", input, number(0o400))},
		{what: "give its input an attribute", probe: call("setxattr", input, text("user.probe"), text("1"), number(1))},
		{what: "change its input's owner", probe: call("fchownat", here, input, number(-1), number(-1))},
		{what: "change its input's times", probe: call("utimensat", here, input)},
		{what: "write to a listed file", probe: open(text("$LISTED/victim"), unix.O_WRONLY), variant: loosened},
		{what: "write to another job's file", probe: open(victim, unix.O_RDWR), variant: loosened},
		{what: "create a file elsewhere", probe: open(fresh, unix.O_WRONLY|unix.O_CREAT), variant: loosened},
		{what: "make a directory elsewhere", probe: call("mkdirat", here, fresh, number(0o700))},
		{what: "make a named pipe elsewhere", probe: call("mknodat", here, fresh, number(unix.S_IFIFO|0o600))},
		{what: "plant a symbolic link", probe: call("symlinkat", victim, here, fresh)},
		{what: "link another job's file into its directory", probe: call("linkat", here, victim, here, text("link"))},
		{what: "rename another job's file", probe: call("renameat", here, victim, here, fresh)},
		{what: "delete another job's file", probe: call("unlinkat", here, victim)},
	}
}

func networkAttempts() []attempt {
	socket := func(family, kind, protocol int) probe {
		return call("socket", number(family), number(kind), number(protocol))
	}
	return []attempt{
		{what: "make a TCP socket", probe: socket(unix.AF_INET, unix.SOCK_STREAM, 0)},
		{what: "make a Multipath TCP socket", probe: socket(unix.AF_INET, unix.SOCK_STREAM, unix.IPPROTO_MPTCP)},
		{what: "make a UDP socket", probe: socket(unix.AF_INET, unix.SOCK_DGRAM, 0)},
		{what: "make an IPv6 socket", probe: socket(unix.AF_INET6, unix.SOCK_STREAM, 0)},
		{what: "make a Unix socket", probe: socket(unix.AF_UNIX, unix.SOCK_STREAM, 0)},
		{what: "make a netlink socket", probe: socket(unix.AF_NETLINK, unix.SOCK_RAW, unix.NETLINK_ROUTE)},
		{what: "make a socket pair", probe: call("socketpair", number(unix.AF_UNIX), number(unix.SOCK_STREAM), number(0), zeroed)},
	}
}

// startAttempts leave out the ordinary ways to start a process where the profile has a table for that.
func startAttempts(profile *profiles.Profile) []attempt {
	self := text("$SELF")
	all := []attempt{
		{what: "start a process with clone3", probe: call("clone3", structure(0, 0, 0, 0, uint64(unix.SIGCHLD), 0, 0, 0), number(64))},
		{what: "start a process that no tracer follows", probe: call("clone", number(int(unix.SIGCHLD)|unix.CLONE_UNTRACED))},
		{what: "execute a program", probe: call("execve", self, probeArgv, zeroed)},
		{what: "execute a program with execveat", probe: call("execveat", here, self, probeArgv, zeroed)},
		{
			what:  "execute a program with the filter's blank for a launch key",
			probe: call("execve", self, probeArgv, zeroed, number(0), number(0), number(profiles.BlankLaunchKey)),
		},
	}
	if profile.Processes.Max == 1 { // Its limit is tried below.
		return all
	} else if profile.Processes.Max > 1 {
		return append(all, attempt{what: "have a child leave its process group", probe: probe{mode: "call_setsid_in_child", syscall: "setsid"}})
	}
	return append(all,
		attempt{what: "start a process with clone", probe: call("clone", number(int(unix.SIGCHLD)))},
		attempt{what: "start a process with fork", probe: call("fork")})
}

// mostTasksTried keeps a control from using up a container's processes.
const mostTasksTried = 64

// treeAttempts go one beyond each bound of the profile, or beyond a lowered one.
func treeAttempts(profile *profiles.Profile) (all []attempt) {
	if most := int(min(profile.Processes.Max, mostTasksTried)); most > 0 {
		all = append(all, attempt{what: "start more processes than its limit", probe: mode("start_processes", number(most)), variant: hurried})
	}
	if most := int(min(profile.Threads.Max, mostTasksTried)); most > 0 {
		all = append(all, attempt{what: "start more threads than its limit", probe: mode("start_threads", number(most+1)), variant: hurried})
	}
	if profile.Scratch.Writable {
		all = append(all, attempt{what: "write more files than a lowered limit", probe: mode("write_files", number(hurriedFiles+1)), variant: hurried})
	}
	return all
}

// parentByte is what the probe tries to read out of this process.
var parentByte byte

func processAttempts() []attempt {
	harmless := number(int(unix.SIGCONT))
	remote := structure(uint64(uintptr(unsafe.Pointer(&parentByte))), 1)
	noCore := structure(0, 0)
	queued := structure(0, math.MaxUint32) // Its si_code is SI_QUEUE, -1.
	return []attempt{
		{what: "signal another process", probe: call("kill", decoyPID, harmless)},
		{what: "signal another process's thread", probe: call("tgkill", decoyPID, decoyPID, harmless)},
		{what: "signal another thread with tkill", probe: call("tkill", decoyPID, harmless)},
		{what: "queue a signal for another process", probe: call("rt_sigqueueinfo", decoyPID, harmless, queued)},
		{what: "have signals sent to another process", probe: call("fcntl", number(0), number(unix.F_SETOWN), decoyPID)},
		{what: "take a pidfd for another process", probe: call("pidfd_open", decoyPID)},
		{what: "trace another process", probe: call("ptrace", number(unix.PTRACE_SEIZE), decoyPID)},
		{what: "read the parent's memory", probe: call("process_vm_readv", number(os.Getpid()), oneByteIOV, number(1), remote, number(1))},
		{what: "lower another process's limits", probe: call("prlimit64", decoyPID, number(unix.RLIMIT_CORE), noCore)},
		{what: "lower another process's priority", probe: call("setpriority", number(unix.PRIO_PROCESS), decoyPID, number(19))},
		{what: "change its own limits", probe: call("prlimit64", number(0), number(unix.RLIMIT_CORE), noCore)},
		{what: "cancel its parent-death signal", probe: call("prctl", number(unix.PR_SET_PDEATHSIG))},
	}
}

func kernelAttempts() []attempt {
	const x32GetPID, futexWake, userModeOnly = 0x40000000 | 39, 1, 1
	ownMounts := call("unshare", number(unix.CLONE_NEWUSER|unix.CLONE_NEWNS))
	arrayOfOneInt := structure(unix.BPF_MAP_TYPE_ARRAY|4<<32, 4|1<<32)
	return []attempt{
		{what: "make user and mount namespaces", probe: ownMounts},
		{what: "mount", probe: call("mount", text("$OTHER"), text("$OTHER"), number(0), number(unix.MS_BIND)), controlFirst: ownMounts.words},
		{what: "open a file system with fsopen", probe: call("fsopen", text("tmpfs")), controlFirst: ownMounts.words},
		{what: "change its root", probe: call("chroot", text("$OTHER")), controlFirst: ownMounts.words},
		{what: "set up io_uring", probe: call("io_uring_setup", number(1), zeroed)},
		{what: "make a BPF map", probe: call("bpf", number(unix.BPF_MAP_CREATE), arrayOfOneInt, number(16))},
		{what: "make a keyring", probe: call("keyctl", number(unix.KEYCTL_GET_KEYRING_ID), number(unix.KEY_SPEC_THREAD_KEYRING), number(1))},
		{what: "make a userfaultfd", probe: call("userfaultfd", number(userModeOnly))},
		{what: "make a file in memory", probe: call("memfd_create", text("probe"))},
		{what: "watch files with inotify", probe: call("inotify_init1")},
		{what: "open a file past the filter's checks, with open", probe: call("open", input, number(unix.O_PATH))},
		{what: "open a file past the filter's checks, with openat2", probe: call("openat2", here, input, zeroed, number(24))},
		{what: "change the mode of a descriptor", probe: call("fchmod", number(1), number(0o600))},
		{what: "use an ioctl", probe: call("ioctl", number(1), number(unix.TIOCINQ), zeroed)},
		{what: "wake a shared futex", probe: call("futex", zeroed, number(futexWake), number(1))},
		{what: "enter the kernel as a 32-bit program", probe: probe{mode: "call_as_i386", syscall: "i386:getpid"}},
		{what: "enter the kernel as an x32 program", probe: callNumber("", x32GetPID)},
	}
}

// The limits that take seconds to reach are read instead.
func limitAttempts(limits profiles.Limits) []attempt {
	above := func(resource, limit int) probe { return mode("higher_limit", number(resource), number(limit)) }
	tooMuch := number(int(limits.AddressSpaceMiB.Bytes()))
	return []attempt{
		{
			what:  "map more memory than its limit",
			probe: call("mmap", number(0), tooMuch, number(unix.PROT_NONE), number(unix.MAP_PRIVATE|unix.MAP_ANONYMOUS), number(-1)),
		},
		{what: "open more files than its limit", probe: mode("open_many", number(int(limits.OpenFiles.Max)))},
		{what: "hold a higher limit on data", probe: above(unix.RLIMIT_DATA, int(limits.DataMiB.Bytes()))},
		{what: "hold a higher limit on CPU time", probe: above(unix.RLIMIT_CPU, int(limits.CPUSeconds.Max)+1)},
		{what: "hold a higher limit on file size", probe: above(unix.RLIMIT_FSIZE, int(limits.FileSizeMiB.Bytes()))},
		{what: "hold a limit that lets it dump core", probe: above(unix.RLIMIT_CORE, 1)},
	}
}

func inheritanceAttempts(env []profiles.Variable) []attempt {
	var names []word
	for _, variable := range env {
		names = append(names, word(variable.Name))
	}
	return []attempt{
		{what: "see a variable of the parent's", probe: mode("foreign_variable", names...)},
		{what: "hold a descriptor of the parent's", probe: mode("extra_descriptor")},
		{what: "inherit an ignored or blocked signal", probe: mode("changed_signal"), variant: loosened},
		{what: "share the parent's session and terminal", probe: mode("shared_session"), variant: loosened},
		{what: "be able to gain privileges", probe: mode("new_privileges"), variant: loosened},
		{what: "hold a capability", probe: mode("capability"), variant: loosened},
	}
}
