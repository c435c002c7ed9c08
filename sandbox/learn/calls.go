package learn

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lazaret-sandbox/lazaret/profiles"
	"github.com/lazaret-sandbox/lazaret/profiles/review"
	"golang.org/x/sys/unix"
)

// answers are for the calls beyond the ceiling that a program can usually do without. Any other gets ENOSYS.
var answers = []struct {
	names string
	errno profiles.Errno
	why   string
}{
	{
		"chmod fchmod fchmodat chown fchown lchown fchownat utime utimes futimesat utimensat", profiles.Success,
		"It sets the modes, owners or times of its files. None of those would come out, so it is only told that it has",
	},
	{"flock", profiles.Success, "It locks a file. No other run can change one of its files, so it is only told that it has"},
	{"setuid setgid setresuid setresgid setreuid setregid", profiles.Success, "It gives up privileges that it never has, so it is only told that it has"},
	{"socket socketpair", "EACCES", "It has no network. libc tries a socket when it looks up a user or a host"},
	{"setxattr lsetxattr fsetxattr", "EPERM", "It cannot give a file an attribute"},
	{"setrlimit setpriority sched_setaffinity sched_setscheduler set_mempolicy mbind", "EPERM", "It cannot change how the kernel treats it"},
}

// locking answers F_SETLK and F_SETLKW. A real lock on a file that other runs read would be a channel between them.
var locking = []profiles.SyscallRule{lockingBy(unix.F_SETLK), lockingBy(unix.F_SETLKW)}

func lockingBy(command uint64) profiles.SyscallRule {
	return profiles.SyscallRule{
		Names: []profiles.Syscall{"fcntl"}, When: []profiles.Condition{profiles.ArgumentIs(1, command)}, Errno: profiles.Success,
		Reason: profiles.Reason{Why: "It locks part of a file. No other run can change one of its files, so it is only told that it has"},
	}
}

func names(list string) (found []profiles.Syscall) {
	for name := range strings.FieldsSeq(list) {
		found = append(found, profiles.Syscall(name))
	}
	return found
}

// answerFor gives the rule that lets a program go on without a call.
func answerFor(made call) profiles.SyscallRule {
	for _, family := range answers {
		if slices.Contains(names(family.names), made.name) {
			return profiles.SyscallRule{Names: names(family.names), Errno: family.errno, Reason: profiles.Reason{Why: family.why}}
		}
	}
	return profiles.SyscallRule{Names: []profiles.Syscall{made.name}, Errno: "ENOSYS", Reason: profiles.Reason{Why: "It is not known to be safe, and the program does without it"}}
}

func (d *draft) grantCalls(now *profiles.Profile, seen *record) error {
	needed := seen.calls
	if now.Scratch.Writable {
		needed = slices.Concat(needed, temporaryFileCalls)
	}
	for _, made := range needed {
		fate := review.Decide(now, made.name, made.args)
		isAnswered := slices.ContainsFunc(now.Rules(), func(rule profiles.SyscallRule) bool {
			return rule.Errno != "" && review.Matches(rule, made.name, made.args)
		})
		safe := slices.IndexFunc(d.ceiling.Rules(), func(rule profiles.SyscallRule) bool { return review.Matches(rule, made.name, made.args) })
		lock := slices.IndexFunc(locking, func(rule profiles.SyscallRule) bool { return review.Matches(rule, made.name, made.args) })
		switch {
		case fate == review.Allows || isAnswered:
			continue
		case safe >= 0:
			d.addRule(now, d.ceiling.Rules()[safe])
		case lock >= 0:
			d.addRule(now, locking[lock])
		case fate == review.Answers:
			if !seen.succeeded() { // The base profile declines it, which may be why the sample fails.
				d.refuseCall(made)
			}
			continue
		case answerFor(made).Errno == "ENOSYS": // A declined call gives way to any rule, such as one that a later sample needs.
			d.own.Declined = append(d.own.Declined, profiles.DeclinedRule{Names: []profiles.Syscall{made.name}, Reason: profiles.Reason{
				Why: "It also tries " + review.Describe(made.name, made.args) + ", which is not known to be safe, and does without it",
			}})
			d.refuseCall(made)
		default:
			rule := answerFor(made)
			if d.addRule(now, rule); rule.Errno != profiles.Success {
				d.refuseCall(made)
			}
		}
		var err error
		if now, err = d.effective(); err != nil {
			return err
		}
	}
	return nil
}

func (d *draft) refuseCall(made call) {
	var exactly []profiles.Condition
	for _, i := range distinctArguments[made.name] {
		exactly = append(exactly, profiles.ArgumentIs(uint(i), made.args[i]))
	}
	what := string(made.name)
	if len(exactly) > 0 {
		what = review.Describe(made.name, made.args)
	}
	d.refused[fmt.Sprintf("the call %s, which %s", what, review.CallFault(made.name, exactly))] = true
}

// addRule leaves out the calls for which the profile has an answer already.
func (d *draft) addRule(now *profiles.Profile, rule profiles.SyscallRule) {
	rule.Names = slices.DeleteFunc(slices.Clone(rule.Names), func(name profiles.Syscall) bool {
		return slices.ContainsFunc(now.Rules(), func(other profiles.SyscallRule) bool {
			isWhole := len(other.When) == 0 && other.Arch == ""
			return slices.Contains(other.Names, name) && (isWhole || (other.Errno != rule.Errno && len(rule.When) == 0))
		})
	})
	if len(rule.Names) > 0 {
		d.own.Syscalls = append(d.own.Syscalls, rule)
	}
}
