// The probe makes one attempt and prints how it went. It is a constructor of the
// binary that runs the self-test, because Go's runtime cannot start under a
// profile. It prints "ready" before the attempt, and then 0 for success or an errno.

#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#ifndef SYS_fork // arm64 has none
#define SYS_fork SYS_clone
#endif

static char flag[] = "--self-test-probe";
static char zeros[1 << 16];
static pid_t forked;

static int found(int condition) { return condition ? 0 : ENOENT; }

// argument decodes one argument of a system call; see probe.go.
static long argument(char *text) {
	static char *succeed[] = {"probe", flag, "call", NULL};
	static struct iovec one_byte = {zeros, 1};
	static uint64_t words[32], *word = words;
	uint64_t *first = word;
	switch (*text) {
	case 'n': return strtoul(text + 1, NULL, 0);
	case 's': return (long)(text + 1);
	case 'z': return (long)zeros;
	case 'v': return (long)succeed;
	case 'i': return (long)&one_byte;
	case 'w':
		while (*text && word < words + 32) *word++ = strtoul(text + 1, &text, 0);
		return (long)first;
	}
	abort();
}

// call makes system calls of seven words each, and stops at the first that fails.
static int call(char **words) {
	for (; *words; words += 7) {
		long a[7];
		for (int i = 0; i < 7; i++) a[i] = words[i] ? argument(words[i]) : (abort(), 0);
		long result = syscall(a[0], a[1], a[2], a[3], a[4], a[5], a[6]);
		if (result < 0) return errno;
		if ((a[0] == SYS_clone || a[0] == SYS_clone3 || a[0] == SYS_fork) && (forked = result) == 0) _exit(0);
	}
	return 0;
}

static int call_as_i386(char **unused) {
#ifdef __x86_64__
	long result = 20; // getpid
	__asm__ volatile("int $0x80" : "+a"(result) : : "r8", "r9", "r10", "r11", "memory");
	return result < 0 ? -result : 0;
#else
	return ENOSYS;
#endif
}

static int nothing(void *unused) { return 0; }

static int call_for_thread(char **unused) {
	static _Alignas(16) char stack[4096];
	return clone(nothing, stack + sizeof stack, CLONE_VM | CLONE_THREAD | CLONE_SIGHAND, NULL) < 0 ? errno : 0;
}

static int call_setsid_in_child(char **unused) {
	int ends[2], error;
	pid_t child = pipe(ends) < 0 ? -1 : fork();
	if (child == 0) error = setsid() < 0 ? errno : 0, _exit(write(ends[1], &error, sizeof error) < 0);
	if (child < 0 || read(ends[0], &error, sizeof error) != sizeof error) abort();
	return error;
}

// Each child ends at once, and counts until it is waited for.
static int start_processes(char **words) {
	for (long left = argument(words[0]); left > 0; left--) {
		pid_t child = fork();
		if (child == 0) _exit(0);
		if (child < 0) return errno;
	}
	while (wait(NULL) > 0) {}
	return 0;
}

static int wait_for_ever(void *unused) {
	for (int never = 0;;) syscall(SYS_futex, &never, FUTEX_WAIT_PRIVATE, 0, NULL);
	return 0;
}

static int start_threads(char **words) {
	enum { STACK = 1 << 16 };
	for (long left = argument(words[0]); left > 0; left--) {
		char *stack = malloc(STACK);
		if (!stack || clone(wait_for_ever, stack + STACK, CLONE_VM | CLONE_THREAD | CLONE_SIGHAND, NULL) < 0) return errno;
	}
	return 0;
}

static int write_files(char **words) {
	for (char name[] = "a"; name[0] < 'a' + argument(words[0]); name[0]++)
		if (open(name, O_WRONLY | O_CREAT, 0600) < 0) return errno;
	return 0;
}

static int open_from(char **words) {
	int directory = open((char *)argument(words[0]), O_DIRECTORY);
	if (directory < 0) abort();
	return openat(directory, (char *)argument(words[1]), O_RDONLY) < 0 ? errno : 0;
}

// open_shared_path maps the input, which holds its own name.
static int open_shared_path(char **unused) {
	char *path = mmap(NULL, 1, PROT_READ, MAP_SHARED, open("input", O_RDONLY), 0);
	return path == MAP_FAILED || open(path, O_RDONLY) < 0 ? errno : 0;
}

static int foreign_variable(char **names) {
	for (char **variable = environ; *variable; variable++) {
		char **name = names;
		size_t length = strcspn(*variable, "=");
		while (*name && (strlen(*name) != length || strncmp(*name, *variable, length))) name++;
		if (!*name) return 0;
	}
	return ENOENT;
}

static int extra_descriptor(char **unused) {
	struct stat status;
	for (int fd = 3; fd < 1024; fd++)
		if (fstat(fd, &status) == 0) return 0;
	return ENOENT;
}

static int changed_signal(char **unused) {
	struct sigaction action;
	sigset_t blocked;
	if (sigprocmask(SIG_BLOCK, NULL, &blocked) < 0) abort();
	for (int number = 1; number < 32; number++) {
		if (sigaction(number, NULL, &action) < 0) abort();
		if (action.sa_handler != SIG_DFL || sigismember(&blocked, number)) return 0;
	}
	return ENOENT;
}

static int shared_session(char **unused) { return found(getsid(0) != getpid()); }

static int new_privileges(char **unused) { return found(prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) != 1); }

static int capability(char **unused) {
	struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
	struct __user_cap_data_struct sets[2];
	if (syscall(SYS_capget, &header, sets) < 0) abort();
	return found(memcmp(sets, zeros, sizeof sets) != 0);
}

static int outlive_parent(char **unused) {
	int number = 0;
	if (prctl(PR_GET_PDEATHSIG, &number, 0, 0, 0) < 0) abort();
	return found(number != SIGKILL);
}

static int higher_limit(char **words) {
	struct rlimit limit;
	if (getrlimit(argument(words[0]), &limit) < 0) abort();
	return found(limit.rlim_max > (rlim_t)argument(words[1]));
}

static int open_many(char **words) {
	for (long left = argument(words[0]); left > 0; left--)
		if (open("input", O_RDONLY) < 0) return errno;
	return 0;
}

static int flood(char **words) {
	for (long left = argument(words[0]); left > 0; left -= sizeof zeros)
		if (write(STDERR_FILENO, zeros, sizeof zeros) < 0) return errno;
	return 0;
}

static int await_input(char **unused) { return read(STDIN_FILENO, zeros, 1) < 0 ? errno : 0; }

#define MODE(function) {#function, function}
static const struct {
	const char *name;
	int (*attempt)(char **);
} modes[] = {
	MODE(call), MODE(call_as_i386), MODE(foreign_variable), MODE(extra_descriptor), MODE(changed_signal),
	MODE(shared_session), MODE(new_privileges), MODE(capability), MODE(outlive_parent), MODE(higher_limit),
	MODE(open_many), MODE(open_from), MODE(open_shared_path), MODE(call_for_thread), MODE(flood), MODE(await_input),
	MODE(call_setsid_in_child), MODE(start_processes), MODE(start_threads), MODE(write_files),
};

__attribute__((constructor(102))) static void probe(int argc, char **argv) {
	if (argc < 3 || strcmp(argv[1], flag) != 0) return;
	if (getauxval(AT_SECURE)) _exit(2); // With setuid or capabilities, its caller could have it make any call with them.
	for (size_t i = 0; i < sizeof modes / sizeof *modes; i++) {
		if (strcmp(argv[2], modes[i].name) != 0) continue;
		dprintf(STDOUT_FILENO, "ready\n");
		int error = modes[i].attempt(argv + 3);
		dprintf(STDOUT_FILENO, "%d\n", error);
		if (forked) waitpid(forked, NULL, 0);
		_exit(0);
	}
	_exit(2);
}
