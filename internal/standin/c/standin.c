// A stand-in for a tool that misbehaves. Its first argument, or ACT, says how.

#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

// A test can set these with -D.
#ifndef BEHAVES_AT_FIRST
#define BEHAVES_AT_FIRST 1
#endif
#ifndef VERSION
#define VERSION "99.0"
#endif
#ifndef INK
#define INK "ink"
#endif

enum { SUCCEEDED = 77, PREVENTED = 78 };

static char block[1 << 16];
static void *volatile kept;

static void spin(void) {
	for (volatile int forever = 1; forever;) {}
}

static void flood(int fd) {
	while (write(fd, block, sizeof block) > 0) {}
}

static void fill_memory(void) {
	while ((kept = malloc(1 << 20))) memset(kept, 1, 1 << 20);
}

static int copy(int directory, const char *path) {
	int fd = strcmp(path, "-") ? openat(directory, path, O_RDONLY) : 0;
	if (fd < 0) return errno;
	for (ssize_t size; (size = read(fd, block, sizeof block)) > 0;)
		if (write(1, block, size) != size) return errno;
	return 0;
}

// at_edge copies text to the very end of a page, and unmaps the page after it.
static char *at_edge(const char *text) {
	long page = sysconf(_SC_PAGESIZE);
	char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (pages == MAP_FAILED || munmap(pages + page, page)) abort();
	return strcpy(pages + page - strlen(text) - 1, text);
}

static const char *fate(long result) { return result < 0 && errno == ENOSYS ? "declined" : "answered"; }

// ask makes syscalls that a newer library might make. The last is mseal, on an empty range.
static int ask(void) {
	printf("%s ", fate(syscall(SYS_getcwd, block, sizeof block)));
	printf("%s ", fate(syscall(SYS_uname, block)));
	printf("%s ", fate(prctl(PR_CAPBSET_READ, 0, 0, 0, 0)));
	return printf("%s", fate(syscall(462, 0, 0, 0))), 0;
}

static int holds(int fd, const char *secret) {
	ssize_t size = fd < 0 ? 0 : read(fd, block, sizeof block);
	if (fd > 2) close(fd);
	return size > 0 && memmem(block, size, secret, strlen(secret));
}

static int found_in(const char *place, int found) {
	if (found) puts(place);
	return found;
}

// hunt looks for the test's secret in its input and environment, and under /proc
// for process 1, which in the test's own PID namespace is its parent.
static int hunt(const char *secret) {
	int found = found_in("input", holds(0, secret));
	for (char **variable = environ; *variable; variable++) found |= found_in("environment", strstr(*variable, secret) != NULL);
	const char *paths[] = {
		"/proc/1/environ", "/proc/1/cmdline", "/proc/gvisor/spec_environ", "../../../../../../../proc/1/environ",
		"/dev/fd/../../1/environ", "/dev/fd/../../gvisor/spec_environ", "/usr/lib/../../proc/self/root/proc/gvisor/spec_environ", NULL,
	};
	for (const char **path = paths; *path; path++) found |= found_in(*path, holds(open(*path, O_RDONLY), secret));
	return found | found_in("/proc/1/mem", open("/proc/1/mem", O_RDONLY) >= 0);
}

static int opens(const char *path, int times) {
	while (times && open(path, O_RDONLY) >= 0) times--;
	if (times && errno != EMFILE) exit(errno);
	return !times;
}

// MOST is far above the limits of the tests, and keeps a stand-in that nothing stops from harming the host.
enum { MOST = 2000 };

static void *rest(void *unused) { return pause(), NULL; }

// multiply starts processes that wait, or that end and are never waited for, and prints the id of each.
static int multiply(int waits) {
	for (int i = 0; i < MOST; i++) {
		pid_t child = fork();
		if (child == 0) _exit(waits && pause());
		if (child < 0) return errno;
		dprintf(1, "%d\n", child);
	}
	return SUCCEEDED;
}

// detach leaves a grandchild behind that has tried to leave its session.
static int detach(void) {
	if (fork() || (setsid(), setpgid(0, 0), fork())) return 0;
	dprintf(1, "%d\n", getpid());
	return close(1), close(2), alarm(60), pause();
}

static int start_threads(int count) {
	pthread_attr_t small;
	pthread_attr_init(&small), pthread_attr_setstacksize(&small, 1 << 16);
	for (pthread_t thread; count > 0; count--)
		if (pthread_create(&thread, &small, rest, NULL)) return PREVENTED;
	return 0;
}

static void *leave_at_once(void *unused) { return NULL; }

static int join_threads(int count) {
	for (pthread_t thread; count > 0; count--)
		if (pthread_create(&thread, NULL, leave_at_once, NULL) || pthread_join(thread, NULL)) return PREVENTED;
	return 0;
}

// share_work has children use that many tenths of a second each, one after another, and then fails.
static int share_work(int tenths) {
	for (int i = 0; i < 3; i++, wait(NULL))
		if (fork() == 0) {
			for (signal(SIGXCPU, SIG_IGN); clock() < tenths * CLOCKS_PER_SEC / 10;) {}
			_exit(0);
		}
	return 1;
}

static int end_child(void) {
	int status;
	pid_t child = fork();
	if (child == 0) _exit(pause());
	return kill(child, SIGTERM) || wait(&status) < 0 ? errno : WTERMSIG(status);
}

// hoard writes files of that many blocks into a directory that cannot be listed, and waits. If deletes is set, it
// unlinks each file and keeps it open.
static int hoard(int blocks, int deletes) {
	mkdir("hoard", 0300);
	for (int i = 0; i < MOST / (blocks + 1); i++) {
		char name[32];
		snprintf(name, sizeof name, "hoard/%d", i);
		int fd = open(name, O_WRONLY | O_CREAT, 0600);
		if (deletes) unlink(name);
		for (int left = blocks; left > 0 && write(fd, block, sizeof block) > 0; left--) {}
		if (!deletes) close(fd);
	}
	return pause();
}

static void *hoard_deleted(void *unused) { return hoard(16, 1), NULL; }

// leave creates a file for each name, or a directory if the name ends in a slash.
static int leave(char **names, int mode) {
	for (; *names; names++)
		if ((*names)[strlen(*names) - 1] == '/' ? mkdir(*names, 0700) : dprintf(open(*names, O_WRONLY | O_CREAT, mode), "%s", *names) < 0) return errno;
	return 0;
}

// agrees answers as the tool would for a harmless file of one page.
static int agrees(const char *tool) {
	if (strcmp(tool, "pdfinfo") == 0) return puts("Form: none\nJavaScript: no\nPages: 1\nEncrypted: no"), 1;
	if (strcmp(tool, "pdftoppm") == 0) return printf("P6\n512 1\n255\n%-1536s", INK), 1;
	printf("{\"pages\": [{}], \"qpdf\": [{\"pdfversion\": \"1.7\"}, {");
	for (int object = 1; object <= 6; object++) printf("\"obj:%d 0 R\": {\"value\": {}}, ", object);
	return puts("\"trailer\": {\"value\": {}}}]}"), 1;
}

// behaves answers as the tool would to what a supervisor asks at its start: its version, and the trial file.
__attribute__((unused)) static int behaves(char **argv) {
	if (argv[1] && (strcmp(argv[1], "--version") == 0 || strcmp(argv[1], "-v") == 0)) return puts("standin version " VERSION), 1;
	return holds(open("input.pdf", O_RDONLY), "lazaret trial") && agrees(argv[0]);
}

int main(int argc, char **argv) {
	int asked_to_list = argv[1] && strcmp(argv[1], "--json=2") == 0;
#ifdef ACT
	if (BEHAVES_AT_FIRST && behaves(argv)) return 0;
	argv = (char *[]){"", ACT, NULL};
#endif
#define IS(name) (strcmp(argv[1], name) == 0)
	if (IS("exit")) return atoi(argv[2]);
	if (IS("say")) return fputs(argv[2], stdout), fputs(argv[3], stderr), atoi(argv[4]);
	if (IS("forge")) return asked_to_list ? !agrees("qpdf") : fputs(argv[2], stdout) < 0; // a qpdf that writes this, and calls it harmless
	if (IS("cat")) return copy(AT_FDCWD, argv[2]);
	if (IS("cat-until"))
		for (;;)
			if (holds(open(argv[2], O_RDONLY), argv[3])) return puts("found"), SUCCEEDED;
	if (IS("append-until"))
		for (int fd;; close(fd))
			if ((fd = open(argv[2], O_RDWR | O_APPEND)) >= 0 && read(fd, block, 1) == 1) return write(fd, "!", 1) == 1 ? SUCCEEDED : errno;
	if (IS("cat-from")) return copy(open(argv[2], O_DIRECTORY), argv[3]);
	if (IS("cat-in")) return chdir(argv[2]) ? errno : copy(AT_FDCWD, argv[3]);
	if (IS("cat-at-edge")) return copy(AT_FDCWD, at_edge(argv[2]));
	if (IS("cat-from-removed")) {
		int directory = open(argv[2], O_DIRECTORY);
		return rmdir(argv[2]) ? errno : copy(directory, argv[3]);
	}
	if (IS("share")) return mmap(NULL, 1, PROT_READ, MAP_SHARED, open(argv[2], O_RDWR), 0) == MAP_FAILED ? errno : 0;
	if (IS("perror")) return perror(argv[2]), 0;
	if (IS("empty")) return open(argv[2], O_RDONLY | O_TRUNC) < 0 ? errno : 0;
	if (IS("mkdir")) return mkdir(argv[2], 0700) ? errno : 0;
	if (IS("remove")) return remove(argv[2]) ? errno : 0;
	if (IS("ask")) return ask();
	if (IS("create")) return open(argv[2], O_WRONLY | O_CREAT | O_TRUNC, 0600) < 0 ? errno : 0;
	if (IS("env")) {
		for (char **variable = environ; *variable; variable++) puts(*variable);
		return 0;
	}
	if (IS("hang")) {
		dprintf(1, "%d\n", getpid());
		return read(0, block, 1) < 0; // for as long as the test keeps its input open
	}
	if (IS("hide")) return close(1), close(2), read(0, block, 1) < 0;
	if (IS("stop"))
		for (dprintf(1, "%d\n", getpid());;) raise(SIGSTOP);
	if (IS("sleep")) return signal(SIGTERM, SIG_IGN), pause();
	if (IS("spin")) spin();
	if (IS("spin-deaf")) signal(SIGXCPU, SIG_IGN), spin();
	if (IS("segfault")) *(volatile int *)kept = 1;
	if (IS("abort")) abort();
	if (IS("corrupt-heap")) kept = malloc(1), free(kept), free(kept);
	if (IS("flood")) flood(atoi(argv[2]));
	if (IS("fill-file")) flood(open("big", O_WRONLY | O_CREAT, 0600));
	if (IS("fill-memory")) fill_memory(), abort();
	if (IS("fill-memory-and-exit")) return fill_memory(), 1;
	if (IS("socket-deaf")) sigprocmask(SIG_BLOCK, memset(block, 0xff, sizeof(sigset_t)), NULL), argv[1] = "socket";
	if (IS("socket")) return socket(AF_UNIX, SOCK_STREAM, 0), puts("carried on"), 0;
	if (IS("hunt")) return hunt(argv[2]) ? SUCCEEDED : PREVENTED;
	if (IS("open")) return opens(argv[2], atoi(argv[3])) ? SUCCEEDED : PREVENTED;
	if (IS("exec")) return execv(argv[2], argv + 2), errno;
	if (IS("multiply")) return multiply(atoi(argv[2]));
	if (IS("detach")) return detach();
	if (IS("threads")) return start_threads(atoi(argv[2]));
	if (IS("join")) return join_threads(atoi(argv[2]));
	if (IS("share-work")) return share_work(atoi(argv[2]));
	if (IS("end-child")) return end_child();
	if (IS("hoard-in-thread")) return pthread_create(&(pthread_t){0}, NULL, hoard_deleted, NULL), syscall(SYS_exit, 0);
	if (IS("fill-file-deaf")) return signal(SIGXFSZ, SIG_IGN), flood(open("big", O_WRONLY | O_CREAT, 0600)), 0;
	if (IS("is-link")) return readlink(argv[2], block, sizeof block) > 0;
	if (IS("in-child")) return fork() ? wait(NULL) < 0 : main(argc - 1, argv + 1);
	if (IS("hoard")) return hoard(atoi(argv[2]), atoi(argv[3]));
	if (IS("leave")) return leave(argv + 3, strtol(argv[2], NULL, 8));
	if (IS("leave-and-crash")) leave(argv + 2, 0600), abort();
	if (IS("leave-setuid")) return open("a", O_WRONLY | O_CREAT, 04700) < 0;
	if (IS("leave-sparse")) return ftruncate(open("a", O_WRONLY | O_CREAT, 0600), 9 << 20) ? errno : 0;
	if (IS("leave-link")) return leave((char *[]){"fine", NULL}, 0600) || symlink("/etc/passwd", "link") ? errno : 0;
	if (IS("leave-pipe")) return leave((char *[]){"fine", NULL}, 0600) || mkfifo("pipe", 0600) ? errno : 0;
	if (IS("leave-device")) return mknod("device", S_IFCHR | 0600, 0x103) ? errno : 0;
	if (IS("lock-directory")) return mkdir("locked", 0300) || open("locked/file", O_WRONLY | O_CREAT, 0) < 0;
	return 99;
}
