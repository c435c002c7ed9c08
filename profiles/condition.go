package profiles

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// A Condition holds when an argument, under a mask, equals a value. It is written
// "arg1 == F_SETFD" or "arg2 & O_ACCMODE|O_TRUNC == O_RDONLY".
//
// There is no "not equal": the kernel ignores the upper half of an int argument
// and seccomp does not, so such a test is easy to get around.
type Condition struct {
	Arg         uint
	Mask, Value uint64
	text        string
}

// ArgumentIs gives the condition "argN == VALUE".
func ArgumentIs(arg uint, value uint64) Condition {
	return Condition{arg, math.MaxUint64, value, fmt.Sprintf("arg%d == %d", arg, value)}
}

// A compiled filter holds these blanks where a value is known only at launch.
// The sandbox fills them in.
const (
	// BlankSelf stands for the program's own process id.
	BlankSelf = 0x5e1f5e1f
	// BlankLaunchKey stands for 64 random bits that only the launch stub knows.
	BlankLaunchKey = 0x6b657931_6b657930
)

// Constants are the names that a condition can use. Each has the same value on amd64 and arm64.
var Constants = map[string]uint64{
	"SELF": BlankSelf, "ARCH_SET_FS": 0x1002, "PROT_READ": unix.PROT_READ, "PROT_WRITE": unix.PROT_WRITE, "PROT_EXEC": unix.PROT_EXEC,
	"O_ACCMODE": unix.O_ACCMODE, "O_RDONLY": unix.O_RDONLY, "O_WRONLY": unix.O_WRONLY, "O_RDWR": unix.O_RDWR, "O_CREAT": unix.O_CREAT, "O_EXCL": unix.O_EXCL,
	"O_TRUNC": unix.O_TRUNC, "O_APPEND": unix.O_APPEND, "O_NONBLOCK": unix.O_NONBLOCK, "O_ASYNC": unix.O_ASYNC, "O_CLOEXEC": unix.O_CLOEXEC, "O_PATH": unix.O_PATH,
	"F_DUPFD": unix.F_DUPFD, "F_GETFD": unix.F_GETFD, "F_SETFD": unix.F_SETFD, "F_GETFL": unix.F_GETFL, "F_SETFL": unix.F_SETFL, "F_GETLK": unix.F_GETLK,
	"F_SETLK": unix.F_SETLK, "F_SETLKW": unix.F_SETLKW, "F_SETOWN": unix.F_SETOWN, "F_DUPFD_CLOEXEC": unix.F_DUPFD_CLOEXEC,
	"TCGETS": unix.TCGETS, "TIOCGWINSZ": unix.TIOCGWINSZ, "TIOCSTI": unix.TIOCSTI, "FIONREAD": unix.TIOCINQ, "FIONBIO": 0x5421, "FIONCLEX": 0x5450, "FIOCLEX": 0x5451,
	"FUTEX_WAIT": 0, "FUTEX_WAKE": 1, "FUTEX_WAIT_BITSET": 9, "FUTEX_PRIVATE_FLAG": 128, "FUTEX_CLOCK_REALTIME": 256, "FUTEX_CMD_MASK": 0xfffffe7f,
	"FUTEX_WAIT_PRIVATE": 128, "FUTEX_WAKE_PRIVATE": 129, "AF_UNIX": unix.AF_UNIX, "AF_INET": unix.AF_INET, "AF_INET6": unix.AF_INET6, "AF_NETLINK": unix.AF_NETLINK,
	"CLONE_VM": unix.CLONE_VM, "CLONE_VFORK": unix.CLONE_VFORK, "CLONE_THREAD": unix.CLONE_THREAD, "CLONE_PARENT": unix.CLONE_PARENT,
	"CLONE_UNTRACED": unix.CLONE_UNTRACED, "CLONE_NEWNS": unix.CLONE_NEWNS, "CLONE_NEWUSER": unix.CLONE_NEWUSER, "CLONE_NEWPID": unix.CLONE_NEWPID,
	"CLONE_NEWNET": unix.CLONE_NEWNET, "CLONE_ANY_NAMESPACE": 0x7e020080, "PR_SET_PDEATHSIG": unix.PR_SET_PDEATHSIG, "PR_SET_NAME": unix.PR_SET_NAME,
	"PR_GET_NAME": unix.PR_GET_NAME, "PR_CAPBSET_READ": unix.PR_CAPBSET_READ, "PR_SET_VMA": unix.PR_SET_VMA,
}

var conditionSyntax = regexp.MustCompile(`^arg([0-5]) *(?:&([\w |]+))?==([\w |]+)$`)

// UnmarshalText parses a condition.
func (c *Condition) UnmarshalText(text []byte) (err error) {
	parts := conditionSyntax.FindStringSubmatch(string(text))
	if parts == nil {
		return fmt.Errorf(`%q is neither "argN == VALUE" nor "argN & MASK == VALUE", with N from 0 to 5`, text)
	}
	*c = Condition{Arg: uint(parts[1][0] - '0'), Mask: math.MaxUint64, text: parts[0]}
	if parts[2] != "" {
		if c.Mask, err = evaluate(parts[2]); err != nil {
			return err
		}
	}
	if c.Value, err = evaluate(parts[3]); err != nil {
		return err
	}
	if c.Mask == 0 || c.Value&^c.Mask != 0 {
		return fmt.Errorf("in %q the mask must cover the value, and not be 0", text)
	}
	// A blank is filled in wherever it stands, and a rule could then ask about the launch key.
	for i, half := range []uint64{c.Value, c.Value >> 32, c.Mask, c.Mask >> 32} {
		isSelf := i == 0 && c.Value == BlankSelf && c.Mask == math.MaxUint64
		if !isSelf && slices.Contains([]uint64{BlankSelf, BlankLaunchKey & math.MaxUint32, BlankLaunchKey >> 32}, half&math.MaxUint32) {
			return fmt.Errorf(`%q holds a reserved number: SELF can only be used as in "arg0 == SELF"`, text)
		}
	}
	return nil
}

// MarshalText gives the condition as it was written.
func (c Condition) MarshalText() ([]byte, error) { return []byte(c.text), nil }

// evaluate ors together the numbers and constants of "A|B|0x10".
func evaluate(expression string) (uint64, error) {
	var result uint64
	for term := range strings.SplitSeq(expression, "|") {
		term = strings.TrimSpace(term)
		value, known := Constants[term]
		if !known {
			var err error
			if value, err = strconv.ParseUint(term, 0, 64); err != nil {
				return 0, fmt.Errorf("unknown constant %q: write its number", term)
			}
		}
		result |= value
	}
	return result, nil
}

// excludes reports whether no call can meet both conditions.
func (c Condition) excludes(other Condition) bool {
	return c.Arg == other.Arg && (c.Value^other.Value)&c.Mask&other.Mask != 0
}
