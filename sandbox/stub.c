// The stub is all the code that runs between vfork and the confined program.
// Go cannot run there: it does not start under the address-space limit, and its
// runtime makes system calls of its own. The stub shares the parent's memory,
// so it allocates nothing and takes no lock. Every failure in it is fatal.

#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "stub.h"

#ifndef __GLIBC__
#error "lazaret needs glibc, which passes argv to constructors"
#endif

static char second_stage[] = "lazaret-stub";

// report sends the parent an errno, the step that it came from, and perhaps a
// descriptor. The key, as a sixth argument, takes the call through the filter.
static long report(const struct plan *plan, int32_t error, const char *step, const char *subject, int fd) {
	struct iovec parts[] = {{&error, sizeof error}, {(char *)step, strlen(step)}, {(char *)subject, strlen(subject)}};
	struct msghdr message = {.msg_iov = parts, .msg_iovlen = 3};
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof fd)] = {0};
	if (fd >= 0) {
		message.msg_control = control;
		message.msg_controllen = sizeof control;
		struct cmsghdr *header = CMSG_FIRSTHDR(&message);
		*header = (struct cmsghdr){.cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
		memcpy(CMSG_DATA(header), &fd, sizeof fd);
	}
	return syscall(SYS_sendmsg, plan->fds[STUB_REPORT_FD], &message, 0, 0, 0, plan->key);
}

static long must(const struct plan *plan, long result, const char *step, const char *subject) {
	if (result >= 0) return result;
	report(plan, errno, step, subject, -1);
	for (;;) syscall(SYS_exit_group, 125, 0, 0, 0, 0, plan->key);
}

static char *next(char **strings) {
	char *string = *strings;
	*strings += strlen(string) + 1;
	return string;
}

// disinherit sheds what a child gets from its parent: signal state, terminal
// and descriptors.
static void disinherit(struct plan *plan) {
	const uint64_t zeros[4] = {0}; // SIG_DFL, and the empty set, as the kernel takes them
	for (int number = 1; number < NSIG; number++)
		if (number != SIGKILL && number != SIGSTOP)
			must(plan, syscall(SYS_rt_sigaction, number, zeros, NULL, 8), "reset signal handlers", "");
	must(plan, setsid(), "leave the terminal's session", "");
	must(plan, syscall(SYS_rt_sigprocmask, SIG_SETMASK, zeros, NULL, 8), "unblock signals", "");
	umask(077);

	// Out of the way first, since one may sit where another belongs.
	for (int fd = 0; fd < STUB_FDS; fd++)
		plan->fds[fd] = must(plan, fcntl(plan->fds[fd], F_DUPFD_CLOEXEC, STUB_FDS), "move descriptors", "");
	for (int fd = 0; fd < STUB_FDS; fd++)
		plan->fds[fd] = must(plan, dup2(plan->fds[fd], fd), "place descriptors", "");
	must(plan, syscall(SYS_close_range, STUB_FDS, ~0U, 0), "close the parent's descriptors", "");
}

static void write_file(const struct plan *plan, const char *path, const char *text) {
	int fd = must(plan, open(path, O_WRONLY), "open ", path);
	must(plan, write(fd, text, strlen(text)), "write ", path);
	close(fd);
}

static void restrict_mount(const struct plan *plan, const char *path, long more) {
	struct statfs mounted;
	must(plan, statfs(path, &mounted), "look at ", path);
	// A user namespace may add restrictions to a mount, but must keep the old ones.
	long flags = more | MS_NOSUID | (mounted.f_flags & ST_NOEXEC ? MS_NOEXEC : 0) | (mounted.f_flags & ST_NODEV ? MS_NODEV : 0);
	must(plan, mount(NULL, path, NULL, MS_REMOUNT | MS_BIND | flags, NULL), "restrict ", path);
}

// enter_namespaces is the file wall where there is no Landlock: a new root that
// holds only the plan's paths.
static void enter_namespaces(const struct plan *plan, char *strings) {
	char uid_map[32], gid_map[32];
	snprintf(uid_map, sizeof uid_map, "65534 %u 1", geteuid());
	snprintf(gid_map, sizeof gid_map, "65534 %u 1", getegid());
	must(plan, unshare(CLONE_NEWUSER | CLONE_NEWNS), "create user and mount namespaces", "");
	if (access("/proc/self/setgroups", F_OK) == 0) // gVisor has none
		write_file(plan, "/proc/self/setgroups", "deny");
	write_file(plan, "/proc/self/uid_map", uid_map);
	write_file(plan, "/proc/self/gid_map", gid_map);
	must(plan, mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL), "detach from the host's mounts", "");

	char *root = next(&strings), *scratch = next(&strings), *scratch_from = next(&strings);
	must(plan, mount("tmpfs", root, "tmpfs", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL), "mount a new root", "");
	for (uint32_t i = 0; i < plan->directories; i++) {
		char *directory = next(&strings);
		must(plan, mkdir(directory, 0700), "make ", directory);
	}
	if (plan->kept) must(plan, mount(scratch_from, scratch, NULL, MS_BIND, NULL), "bind ", scratch_from);
	else must(plan, mount("tmpfs", scratch, "tmpfs", 0, scratch_from), "mount scratch", "");
	for (uint32_t i = 0; i < plan->binds; i++) {
		char *source = next(&strings), *target = next(&strings);
		struct stat found;
		must(plan, stat(source, &found), "look at ", source);
		if (access(target, F_OK) < 0) // Listed directories were made above.
			must(plan, S_ISDIR(found.st_mode) ? mkdir(target, 0700) : mknod(target, S_IFREG | 0400, 0), "make a place for ", source);
		// Not recursive: a mount beneath source would stay writable. The kernel refuses instead.
		must(plan, mount(source, target, NULL, MS_BIND, NULL), "bind ", source);
		restrict_mount(plan, target, S_ISCHR(found.st_mode) ? MS_RDONLY : MS_RDONLY | MS_NODEV);
	}
	restrict_mount(plan, scratch, MS_NODEV | MS_NOEXEC | (plan->writable ? 0 : MS_RDONLY));
	if (plan->writable && !plan->kept) // The parent watches it, and takes the output from it. The exec closes this descriptor.
		must(plan, report(plan, 0, "scratch", "", must(plan, open(scratch, O_DIRECTORY | O_CLOEXEC), "open ", scratch)), "report to the parent", "");
	restrict_mount(plan, root, MS_RDONLY | MS_NODEV);

	must(plan, chdir(root), "enter the new root", "");
	must(plan, syscall(SYS_pivot_root, ".", "."), "switch to the new root", "");
	must(plan, umount2(".", MNT_DETACH), "drop the old root", "");
}

// submit_to_tracer makes the parent this process's tracer. The exec then stops it with SIGTRAP.
// Under the broker, the filter stops each open from there on, until the parent has decided.
static void submit_to_tracer(const struct plan *plan) {
	// Another signal would stop it earlier, while the parent still waits in vfork.
	const uint64_t all_but_trap = ~(1ULL << (SIGTRAP - 1));
	must(plan, syscall(SYS_rt_sigprocmask, SIG_SETMASK, &all_but_trap, NULL, 8), "block signals", "");
	must(plan, ptrace(PTRACE_TRACEME, 0, NULL, NULL), "let the parent trace it with ptrace", "");
}

static void drop_capabilities(const struct plan *plan) {
	// Ends at the last capability, or at once without CAP_SETPCAP. Either way
	// no_new_privs keeps exec from giving any back.
	for (int capability = 0; prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0; capability++) {}
	struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
	struct __user_cap_data_struct none[2] = {0};
	must(plan, syscall(SYS_capset, &header, none), "drop capabilities", "");
}

// load_filter gives the descriptor on which the parent hears of forbidden calls,
// or -1. The broker hears of them as a tracer. Under another wall, a kernel that
// offers no such descriptor (gVisor) kills the program instead.
static int load_filter(struct plan *plan) {
	struct sock_fprog program = {plan->filter_length, plan->filter};
	struct sock_filter *end = plan->filter + plan->filter_length;
	for (struct sock_filter *i = plan->filter; i < end; i++) {
		if (i->k == plan->blank_self) i->k = getpid();
		else if (i->k == (uint32_t)plan->blank_key) i->k = (uint32_t)plan->key;
		else if (i->k == plan->blank_key >> 32) i->k = plan->key >> 32;
	}
	if (plan->wall != WALL_BROKER) {
		int listener = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &program);
		if (listener >= 0) return listener;
	}

	for (struct sock_filter *i = plan->filter; i < end; i++)
		if (i->code == (BPF_RET | BPF_K) && i->k == SECCOMP_RET_USER_NOTIF) i->k = SECCOMP_RET_KILL_PROCESS;
	must(plan, syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program), "load the seccomp filter", "");
	return -1;
}

// confine raises every wall, top to bottom, and becomes the program.
static void confine(struct plan *plan) {
	char *strings = (char *)(plan + 1);
	char *program = next(&strings), *directory = next(&strings);
	char *argv[plan->args + 1], *envp[plan->variables + 1];
	for (uint32_t i = 0; i < plan->args; i++) argv[i] = next(&strings);
	for (uint32_t i = 0; i < plan->variables; i++) envp[i] = next(&strings);
	argv[plan->args] = envp[plan->variables] = NULL;

	must(plan, prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "set no_new_privs", "");
	if (plan->wall == WALL_NAMESPACES) enter_namespaces(plan, strings);
	else if (plan->wall != WALL_BROKER) must(plan, syscall(SYS_landlock_restrict_self, STUB_WALL_FD, 0), "enforce the Landlock ruleset", "");
	if (plan->traced) submit_to_tracer(plan);
	must(plan, chdir(directory), "enter ", directory);
	must(plan, close(STUB_WALL_FD), "close the wall's descriptor", "");
	must(plan, fcntl(STUB_REPORT_FD, F_SETFD, FD_CLOEXEC), "close the report socket on exec", "");
	drop_capabilities(plan);

	// After the last change of credentials, which would clear it.
	must(plan, prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0), "ask to die with the parent", "");
	if (getppid() != plan->parent) _exit(125);

	for (struct plan_limit *limit = plan->limits; limit < plan->limits + STUB_LIMITS; limit++)
		must(plan, setrlimit(limit->resource, &(struct rlimit){limit->soft, limit->hard}), "set limits", "");

	int listener = load_filter(plan);
	must(plan, report(plan, 0, "", "", listener), "report to the parent", "");
	must(plan, syscall(SYS_execve, program, argv, envp, 0, 0, plan->key), "execute ", program);
}

int stub_launch(struct plan *plan) {
	// A Go signal handler must not run in the child.
	const uint64_t all = ~0ULL;
	uint64_t before;
	if (syscall(SYS_rt_sigprocmask, SIG_SETMASK, &all, &before, 8) < 0) return -errno;
	int pid = vfork();
	if (pid == 0) {
		if (plan->wall == WALL_LANDLOCK_TRIAL)
			_exit(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || syscall(SYS_landlock_restrict_self, plan->fds[STUB_WALL_FD], 0) ? errno : 0);
		disinherit(plan);
		if (plan->wall != WALL_NAMESPACES) confine(plan);
		// Memory that is shared with a non-dumpable parent bars the child from
		// its own uid_map. An exec gives it memory of its own, with no secret in it.
		char *argv[] = {second_stage, NULL}, *envp[] = {NULL};
		must(plan, execve("/proc/self/exe", argv, envp), "execute ", "/proc/self/exe");
	}
	if (pid < 0) pid = -errno;
	syscall(SYS_rt_sigprocmask, SIG_SETMASK, &before, NULL, 8);
	return pid;
}

// After that exec, the stub carries on here, before Go's runtime starts.
__attribute__((constructor(101))) static void resume(int argc, char **argv) {
	if (argc != 1 || strcmp(argv[0], second_stage) != 0) return;
	if (getauxval(AT_SECURE)) _exit(125); // With setuid or capabilities, its caller could have it run any plan with them.
	off_t size = lseek(STUB_WALL_FD, 0, SEEK_END);
	if (size < (off_t)sizeof(struct plan)) _exit(125);
	struct plan *plan = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE, STUB_WALL_FD, 0);
	if (plan == MAP_FAILED) _exit(125);
	plan->fds[STUB_REPORT_FD] = STUB_REPORT_FD;
	confine(plan);
}
