package review

import (
	"regexp"
	"slices"

	"github.com/lazaret-sandbox/lazaret/profiles"
	"golang.org/x/sys/unix"
)

// An example is a value of one argument, under a mask.
type example struct {
	arg         uint
	mask, value uint64
}

const whole = 1<<32 - 1

// callFaults only choose the words. What is reported, the ceiling decides.
var callFaults = []struct {
	names string
	// needs, unless it is empty, has the arguments with which the fault is true. A rule must allow one of them.
	needs []example
	fault string
}{
	{`^(socket|socketpair|connect|bind|listen|accept4?|(send|recv)(to|from|m?msg))$`, nil, "breaks: no sockets"},
	{`^clone$`, []example{{0, unix.CLONE_THREAD, 0}}, startsProcesses},
	{`^(v?fork|clone3)$`, nil, startsProcesses},
	{`^clone$`, nil, "breaks: no namespaces. For threads, use the table [threads]"},
	{`^execve(at)?$`, nil, "can execute programs that no list names: use the table [processes]"},
	{`^(t?g?kill|pidfd_.*|rt_.*sigqueueinfo)$`, nil, "breaks: no signals to others"},
	{`^fcntl$`, []example{{1, whole, unix.F_SETOWN}}, "breaks: no signals to others"},
	{`^(ptrace|process_vm_.*|kcmp)$`, nil, "breaks: no access to other processes"},
	{`mount|^(pivot_root|chroot|unshare|setns|open_tree|fs(open|config|pick))$`, nil, "breaks: no mounts or namespaces"},
	{`^(io_uring_.*|bpf|keyctl|(add|request)_key)$`, nil, "breaks: no io_uring, BPF or keyrings"},
	{`chmod|chown|utime|(set|remove)xattr|^truncate$`, nil, `breaks: it cannot change its input. errno = "SUCCESS" lets it believe that it has`},
	{`^(open|openat2?)$`, nil, "can get past Landlock: keep out O_PATH, O_RDONLY|O_TRUNC and access mode 3"},
	{`^setrlimit$`, nil, "can change limits"},
	{`^prlimit64$`, nil, "can reach other processes' limits, or change its own: keep it to arg0 == 0 and arg2 == 0"},
	{`^prctl$`, []example{{0, whole, unix.PR_SET_PDEATHSIG}}, "can break: it dies with its parent"},
	{`^futex$`, []example{{1, whole, 1}}, "can wake a shared futex, which is a channel between jobs"},
	{`^flock$`, nil, "can lock a file that other jobs read, which is a channel between them"},
}

const startsProcesses = "can start processes, with no bound of its own: use the table [processes]"

// CallFault says what is wrong with a call that is beyond the ceiling under those conditions.
func CallFault(name profiles.Syscall, when []profiles.Condition) string {
	isAllowed := func(e example) bool {
		return !slices.ContainsFunc(when, func(c profiles.Condition) bool { return c.Arg == e.arg && (c.Value^e.value)&c.Mask&e.mask != 0 })
	}
	for _, known := range callFaults {
		if regexp.MustCompile(known.names).MatchString(string(name)) && (known.needs == nil || slices.ContainsFunc(known.needs, isAllowed)) {
			return known.fault
		}
	}
	return "is not known to keep the guarantees, with these arguments"
}
