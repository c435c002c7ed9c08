package sandbox

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/lazaret-sandbox/lazaret/profiles"
	"golang.org/x/sys/unix"
)

// changingFlags are those with which an open can change a file.
const changingFlags = unix.O_ACCMODE | unix.O_CREAT | unix.O_TRUNC

// brokeredCalls are those that the broker decides.
var brokeredCalls = map[profiles.Syscall]struct {
	// path is the argument that holds it. Before a path in the second comes a directory's descriptor.
	path int
	// changingFlags are looked for in the third argument.
	changingFlags    uint64
	changesDirectory bool
}{
	"openat":   {path: 1, changingFlags: changingFlags},
	"chdir":    {}, // Through /proc it could enter another mount namespace, where a path means another file.
	"mkdir":    {changesDirectory: true},
	"rmdir":    {changesDirectory: true},
	"unlink":   {changesDirectory: true},
	"mkdirat":  {path: 1, changesDirectory: true},
	"unlinkat": {path: 1, changesDirectory: true},
}

// callsPastTheBroker can go straight to the kernel. None opens or changes a file by its name, and none lets anything
// but the program's one thread write to its memory. What else they can do, as with some requests of ioctl, is for the profile to limit.
// In order, they use an open descriptor; show metadata, as under Landlock; manage
// memory; handle signals, wait or exit; and ask about the process or the machine.
const callsPastTheBroker = `
	read readv pread64 preadv preadv2 write writev pwrite64 pwritev pwritev2 lseek close close_range dup dup2 dup3 fsync fdatasync
	ftruncate fallocate fadvise64 readahead sendfile copy_file_range getdents64 fstat fstatfs fchdir fcntl ioctl pipe pipe2 eventfd eventfd2

	stat lstat newfstatat statx statfs access faccessat faccessat2 readlink readlinkat getxattr lgetxattr fgetxattr getcwd umask

	brk mmap mremap munmap mprotect msync madvise mincore mlock mlock2 munlock membarrier get_mempolicy arch_prctl rseq

	rt_sigaction rt_sigprocmask rt_sigreturn rt_sigsuspend sigaltstack restart_syscall tgkill alarm setitimer getitimer pause futex set_tid_address
	timerfd_create timerfd_settime timerfd_gettime timer_create timer_settime timer_gettime timer_delete
	rt_sigtimedwait rt_sigpending set_robust_list poll ppoll select pselect6 epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait nanosleep clock_nanosleep sched_yield
	exit exit_group

	getpid getppid gettid getpgrp getpgid getsid getuid geteuid getgid getegid getresuid getresgid getgroups capget getrlimit prlimit64
	getrusage getpriority times time gettimeofday clock_gettime clock_getres uname sysinfo getcpu getrandom
	sched_getaffinity sched_getparam sched_getscheduler sched_get_priority_min sched_get_priority_max`

// brokerCanHold refuses a profile that allows any other call. With a second thread the program
// could change a path that the broker has checked, and with rename or link it could change its directories.
func brokerCanHold(profile *profiles.Profile) error {
	past := strings.Fields(callsPastTheBroker)
	// A filter of the program's own could change the message that the broker gets with a call.
	addsNoFilter := func(c profiles.Condition) bool {
		return c.Arg == 0 && c.Mask == math.MaxUint64 && uint32(c.Value) != unix.PR_SET_SECCOMP && c.Value != profiles.BlankSelf
	}
	for _, rule := range profile.Syscalls {
		for _, name := range rule.NamesOn(profiles.Native) {
			if _, brokered := brokeredCalls[name]; rule.Errno == "" && !brokered && !slices.Contains(past, string(name)) &&
				(name != "prctl" || !slices.ContainsFunc(rule.When, addsNoFilter)) {
				return &HostError{
					fmt.Errorf("the broker wall cannot hold the profile %s, which allows %s", profile.Name, name),
					"the broker holds only one thread that cannot rename, link, execute or start a process; run this profile where Landlock or user namespaces work, " +
						"such as under runc on Linux 5.13 or later, or in gVisor with --oci-seccomp=false",
				}
			}
		}
	}
	return nil
}
