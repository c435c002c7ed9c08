package review

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/lazaret-sandbox/lazaret/profiles"
)

// A Grant is one thing that a profile lets a program do.
type Grant struct {
	// Rule says it in the words of [Explain].
	Rule string
	Why  string
	// Syscall is set if it is about one.
	Syscall profiles.Syscall
}

// Beyond lists what b allows and a does not, however the two are written. Where
// that cannot be decided, it takes b to allow more.
func Beyond(a, b *profiles.Profile) (grants []Grant) {
	for i, limit := range b.Limits.ByKey() {
		if other := a.Limits.ByKey()[i].Max; limit.Max > other {
			grants = append(grants, Grant{Rule: fmt.Sprintf("%s %d, above %d", limit.Key, limit.Max, other), Why: limit.Why})
		}
	}
	// A variable can load code or move a search path, so any new value counts.
	for _, variable := range b.Env {
		if !slices.Equal(valuesOf(a, variable.Name), valuesOf(b, variable.Name)) {
			grants = append(grants, Grant{Rule: variable.Name + "=" + variable.Value, Why: variable.Why})
		}
	}
	if b.Scratch.Writable && !a.Scratch.Writable {
		grants = append(grants, Grant{Rule: "write $SCRATCH", Why: b.Scratch.Why})
	}
	bytesOfA, filesOfA := a.ScratchLimits()
	if bytes, files := b.ScratchLimits(); a.Scratch.Writable && b.Scratch.Writable && (bytes > bytesOfA || files > filesOfA) {
		grants = append(grants, Grant{Rule: scratchRule(b), Why: b.Scratch.Why})
	}
	grants = append(grants, treeBeyond(a, b)...)
	for _, path := range b.Processes.Execute {
		if !slices.Contains(a.Processes.Execute, path) {
			grants = append(grants, Grant{Rule: "execute " + string(path), Why: b.Processes.Why})
		}
	}
	for _, rule := range b.Paths {
		for _, path := range rule.Read {
			covers := func(other profiles.PathRule) bool {
				return slices.ContainsFunc(other.Read, func(outer profiles.Path) bool { return within(path, outer) })
			}
			if !slices.ContainsFunc(a.Paths, covers) {
				grants = append(grants, Grant{Rule: "read " + string(path), Why: rule.Why})
			}
		}
	}
	return slices.Concat(grants, callsBeyond(a, b), declinedBeyond(a, b))
}

// treeBeyond also lists a bound that b has dropped, while it still allows threads or processes by a rule.
func treeBeyond(a, b *profiles.Profile) (grants []Grant) {
	starts := func(flags uint64) bool { return Decide(b, "clone", [6]uint64{flags}) == Allows }
	compare := func(name string, before uint32, now profiles.Limit, isAllowed bool) {
		if now.Max > before {
			grants = append(grants, Grant{Rule: fmt.Sprintf("%s %d, above %d", name, now.Max, before), Why: now.Why})
		} else if now.Max == 0 && before > 0 && isAllowed {
			grants = append(grants, Grant{Rule: name + " with no bound of their own"})
		}
	}
	const threadOfLibc = 0x3d0f00
	compare("threads", a.Threads.Max, b.Threads, starts(threadOfLibc))
	compare("processes", a.Processes.Max, profiles.Limit{Max: b.Processes.Max, Why: b.Processes.Why},
		(&profiles.Profile{Syscalls: b.Syscalls}).IsTree() || Decide(b, "execve", [6]uint64{}) == Allows)
	return grants
}

// declinedBeyond lists the calls that b declines, and that can end the program under a.
func declinedBeyond(a, b *profiles.Profile) (grants []Grant) {
	for _, rule := range b.Declined {
		for _, name := range rule.Names {
			asError := profiles.Profile{Syscalls: []profiles.SyscallRule{{Names: []profiles.Syscall{name}, Errno: "ENOSYS"}}}
			if len(callsBeyond(a, &asError)) > 0 {
				grants = append(grants, Grant{declining(name), rule.Why, name})
			}
		}
	}
	return grants
}

func valuesOf(p *profiles.Profile, name string) (values []string) {
	for _, variable := range p.Env {
		if variable.Name == name {
			values = append(values, variable.Value)
		}
	}
	return values
}

// within goes by the names alone, since links differ from host to host.
func within(inner, outer profiles.Path) bool {
	if inner == outer || outer == "/" {
		return true
	}
	clean := func(p profiles.Path) string {
		return path.Clean(strings.Replace(string(p), "$ORIGIN", "$PREFIX/$ORIGIN", 1)) + "/"
	}
	return !climbs(inner) && !climbs(outer) && strings.HasPrefix(clean(inner), clean(outer))
}

func climbs(p profiles.Path) bool { return slices.Contains(strings.Split(string(p), "/"), "..") }

// callsBeyond ranks what can happen to a call: it goes through, it gets an error,
// or it ends the program.
func callsBeyond(a, b *profiles.Profile) (grants []Grant) {
	for _, rule := range b.Syscalls {
		for _, name := range rule.Names {
			single := rule
			single.Names = []profiles.Syscall{name}
			var applies, beyond []profiles.Arch
			for _, arch := range []profiles.Arch{profiles.AMD64, profiles.ARM64} {
				if len(single.NamesOn(arch)) == 0 {
					continue
				}
				applies = append(applies, arch)
				asLenient := slices.DeleteFunc(a.Rules(), func(other profiles.SyscallRule) bool {
					return !slices.Contains(other.Names, name) || (other.Arch != "" && other.Arch != arch) || (other.Errno != "" && rule.Errno == "")
				})
				declined := rule.Errno != "" && slices.Contains(a.DeclinedOn(arch), name)
				if !declined && !covered(rule, asLenient) {
					beyond = append(beyond, arch)
				}
			}
			if len(beyond) == 0 {
				continue
			} else if len(beyond) < len(applies) {
				single.Arch = beyond[0]
			}
			if grant := (Grant{single.String(), rule.Why, name}); !slices.Contains(grants, grant) {
				grants = append(grants, grant)
			}
		}
	}
	return grants
}
