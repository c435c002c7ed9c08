// What has to be done before Go's runtime starts. These constructors come after those of
// the stub and the probe, which do not return.

#define _GNU_SOURCE
#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define ERROR "nothing can run here: the runtime's seccomp filter forbids clone3 with EPERM, so no thread can start"
#define HINT "in gVisor, use a release of December 2026 or later, or turn --oci-seccomp off; elsewhere, update the container runtime"

static void *nothing(void *unused) { return NULL; }

// Where no thread can start, Go's runtime aborts before main, with a page of registers.
// That is so in an older gVisor with --oci-seccomp: it answers clone3 with EPERM, where the profile
// says ENOSYS, and so glibc does not fall back to clone. This says what to change instead.
__attribute__((constructor(200))) static void refuse_without_threads(int argc, char **argv) {
	pthread_t thread;
	if (syscall(SYS_clone3, NULL, 0) >= 0 || errno != EPERM) return;
	if (pthread_create(&thread, NULL, nothing, NULL) == 0) {
		pthread_join(thread, NULL);
		return;
	}
	const char *command = argc > 1 ? argv[1] : "";
	if (strcmp(command, "supervise") == 0) {
		fputs("{\"level\":\"ERROR\",\"msg\":\"refusing to start\",\"error\":\"" ERROR "\",\"hint\":\"" HINT "\"}\n", stderr);
		_exit(3);
	}
	fputs("error: " ERROR "\nhint: " HINT "\n", stderr);
	_exit(strcmp(command, "run") == 0 ? 125 : 2);
}

// While goroutines wait for the tools, Go's monitor thread wakes every 20 microseconds, which
// takes a twentieth of the cores from them. Only a thread's creator can set its slack.
__attribute__((constructor(201))) static void let_timers_be_late(void) { prctl(PR_SET_TIMERSLACK, 1000000, 0, 0, 0); }

// glibc would map and fault in an arena for each of Go's threads, which hardly ever call malloc.
__attribute__((constructor(202))) static void share_one_arena(void) { mallopt(M_ARENA_MAX, 1); }
