#include <linux/filter.h>
#include <stdint.h>

// The descriptors of the stub. Only the first three survive into the program.
enum {
	STUB_REPORT_FD = 3, // a socket to the parent
	STUB_WALL_FD = 4,   // the Landlock ruleset, or a memfd that holds the plan; unused by the broker
	STUB_FDS = 5,
};

// A trial only enforces the ruleset, and exits with 0 or an errno.
enum wall { WALL_LANDLOCK, WALL_NAMESPACES, WALL_BROKER, WALL_LANDLOCK_TRIAL };

enum { STUB_LIMITS = 6, STUB_MAX_FILTER = 1024 };

// A plan is all that the stub does, worked out beforehand in Go. It holds no
// pointers, so that it can also cross an exec in a memfd.
struct plan {
	int32_t parent;
	int32_t fds[STUB_FDS];
	struct plan_limit {
		uint64_t resource, soft, hard;
	} limits[STUB_LIMITS];

	uint64_t key, blank_key;
	uint32_t blank_self, filter_length;
	struct sock_filter filter[STUB_MAX_FILTER];

	uint32_t wall, writable, kept, traced;
	uint32_t args, variables, directories, binds;
	// NUL-terminated strings follow: the program, its working directory, its
	// arguments and its environment. For the namespace wall, then: the new root,
	// the scratch directory in it, its mount options or else the kept directory,
	// the directories to make, and a source and a target for each bind.
};

// stub_launch starts a child that carries out the plan. It gives the child's
// process id, or a negated errno.
int stub_launch(struct plan *plan);
