package review

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/lazaret-sandbox/lazaret/profiles"
	"golang.org/x/sys/unix"
)

// A spelling gives the words for one argument.
type spelling func(value uint64) string

// named has the constants that begin with a prefix, and some that a condition cannot use.
func named(prefix string, more map[string]uint64) map[string]uint64 {
	names := map[string]uint64{}
	for name, value := range profiles.Constants {
		if strings.HasPrefix(name, prefix) && !slices.Contains([]string{"O_ACCMODE", "CLONE_ANY_NAMESPACE", "FUTEX_CMD_MASK"}, name) {
			names[name] = value
		}
	}
	maps.Copy(names, more)
	return names
}

// oneOf spells an argument that is one constant, or a constant in the low bits with flags above them.
func oneOf(names map[string]uint64, lowBits uint64) spelling {
	return func(value uint64) string {
		value &= whole
		var words []string
		for _, name := range slices.Sorted(maps.Keys(names)) {
			if names[name] == value&lowBits && lowBits != 0 && len(words) == 0 {
				words = append(words, name)
			}
		}
		if len(words) == 0 && value&lowBits != 0 {
			words = append(words, fmt.Sprintf("%#x", value&lowBits))
		}
		value &^= lowBits
		for _, name := range slices.Sorted(maps.Keys(names)) {
			if flag := names[name]; flag != 0 && flag&value == flag && name != "FUTEX_WAIT_PRIVATE" {
				words, value = append(words, name), value&^flag
			}
		}
		if value != 0 || len(words) == 0 {
			words = append(words, fmt.Sprintf("%#x", value))
		}
		return strings.Join(words, "|")
	}
}

func plain(value uint64) string {
	switch small := int32(value); {
	case value>>32 != 0 && value>>32 != whole: // An address says nothing.
		return "_"
	case small == unix.AT_FDCWD:
		return "AT_FDCWD"
	case (value>>32 == 0 || value>>32 == whole) && small > -4096 && small < 1<<22:
		return fmt.Sprint(small)
	}
	return fmt.Sprintf("%#x", value)
}

func spellingsOf(name profiles.Syscall) []spelling {
	signal := func(value uint64) string {
		if name := unix.SignalName(unix.Signal(value & whole)); name != "" {
			return name
		}
		return plain(value)
	}
	mode := func(value uint64) string { return fmt.Sprintf("%#o", value&0o7777) }
	open := oneOf(named("O_", map[string]uint64{
		"O_DIRECTORY": unix.O_DIRECTORY, "O_NOFOLLOW": unix.O_NOFOLLOW, "O_NOCTTY": unix.O_NOCTTY, "O_NOATIME": unix.O_NOATIME,
	}), unix.O_ACCMODE)
	clone := oneOf(named("CLONE_", map[string]uint64{
		"SIGCHLD": uint64(unix.SIGCHLD), "CLONE_FS": unix.CLONE_FS, "CLONE_FILES": unix.CLONE_FILES, "CLONE_SIGHAND": unix.CLONE_SIGHAND,
		"CLONE_SYSVSEM": unix.CLONE_SYSVSEM, "CLONE_SETTLS": unix.CLONE_SETTLS, "CLONE_PARENT_SETTID": unix.CLONE_PARENT_SETTID,
		"CLONE_CHILD_SETTID": unix.CLONE_CHILD_SETTID, "CLONE_CHILD_CLEARTID": unix.CLONE_CHILD_CLEARTID, "CLONE_PIDFD": unix.CLONE_PIDFD,
	}), unix.CSIGNAL)
	socket := []spelling{oneOf(named("AF_", nil), whole), oneOf(map[string]uint64{
		"SOCK_STREAM": unix.SOCK_STREAM, "SOCK_DGRAM": unix.SOCK_DGRAM, "SOCK_RAW": unix.SOCK_RAW, "SOCK_SEQPACKET": unix.SOCK_SEQPACKET,
		"SOCK_CLOEXEC": unix.SOCK_CLOEXEC, "SOCK_NONBLOCK": unix.SOCK_NONBLOCK,
	}, 0xf), plain}
	protection := oneOf(named("PROT_", nil), 0)
	futex := oneOf(named("FUTEX_", map[string]uint64{"FUTEX_REQUEUE": 3, "FUTEX_CMP_REQUEUE": 4, "FUTEX_WAKE_OP": 5, "FUTEX_LOCK_PI": 6}), 0x7f)
	resource := oneOf(map[string]uint64{
		"RLIMIT_CPU": unix.RLIMIT_CPU, "RLIMIT_FSIZE": unix.RLIMIT_FSIZE, "RLIMIT_DATA": unix.RLIMIT_DATA, "RLIMIT_STACK": unix.RLIMIT_STACK,
		"RLIMIT_CORE": unix.RLIMIT_CORE, "RLIMIT_NOFILE": unix.RLIMIT_NOFILE, "RLIMIT_AS": unix.RLIMIT_AS,
	}, whole)
	requests := named("TIOC", named("FIO", named("TCGETS", nil)))
	return map[profiles.Syscall][]spelling{
		"openat": {plain, plain, open, mode}, "open": {plain, open, mode}, "clone": {clone}, "unshare": {clone}, "socket": socket, "socketpair": socket,
		"fcntl": {plain, oneOf(named("F_", nil), whole), plain}, "ioctl": {plain, oneOf(requests, whole), plain}, "futex": {plain, futex, plain},
		"prctl": {oneOf(named("PR_", nil), whole), plain}, "kill": {plain, signal}, "tgkill": {plain, plain, signal}, "tkill": {plain, signal},
		"mprotect": {plain, plain, protection}, "chmod": {plain, mode}, "fchmod": {plain, mode}, "fchmodat": {plain, plain, mode},
		"mkdir": {plain, mode}, "mkdirat": {plain, plain, mode}, "madvise": {plain, plain, plain}, "prlimit64": {plain, resource, plain},
	}[name]
}

// Describe gives a call with its flags by name. It leaves out the arguments of a call for which no rule would look at them.
func Describe(name profiles.Syscall, args [6]uint64) string {
	var words []string
	for i, spell := range spellingsOf(name) {
		words = append(words, spell(args[i]))
	}
	if len(words) == 0 {
		return string(name)
	}
	return fmt.Sprintf("%s(%s)", name, strings.Join(words, ", "))
}
