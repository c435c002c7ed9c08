package review

import (
	"slices"

	"github.com/lazaret-sandbox/lazaret/profiles"
)

// maxSteps bounds the search for one rule, which a few hundred masks could otherwise keep going for ever.
const maxSteps = 10_000

// A region is all the arguments of a call in which the masked bits have these values.
type region [6]struct{ mask, value uint64 }

// covered reports whether every call that meets a rule's conditions meets those of one of the others.
func covered(rule profiles.SyscallRule, others []profiles.SyscallRule) bool {
	inner, blanks := regionOf(rule)
	var outer []region
	for _, other := range others {
		// A blank can turn out to be any number, so it matches only itself.
		if r, theirs := regionOf(other); !slices.ContainsFunc(theirs, func(b blank) bool { return !slices.Contains(blanks, b) }) {
			outer = append(outer, r)
		}
	}
	steps := maxSteps
	return inner.within(outer, &steps)
}

// A Fate is what a profile's filter does with a call.
type Fate string

// The fates.
const (
	Allows  Fate = "allowed"
	Answers Fate = "answered"
	Forbids Fate = "forbidden"
)

// Matches reports whether a rule is about a call on this architecture. It takes any process id for SELF.
func Matches(rule profiles.SyscallRule, name profiles.Syscall, args [6]uint64) bool {
	return slices.Contains(rule.Names, name) && (rule.Arch == "" || rule.Arch == profiles.Native) &&
		!slices.ContainsFunc(rule.When, func(c profiles.Condition) bool { return c.Value != profiles.BlankSelf && args[c.Arg]&c.Mask != c.Value })
}

// Decide gives the fate of a call, by the profile's rules.
func Decide(p *profiles.Profile, name profiles.Syscall, args [6]uint64) Fate {
	rules := p.Rules()
	switch i := slices.IndexFunc(rules, func(rule profiles.SyscallRule) bool { return Matches(rule, name, args) }); {
	case i >= 0 && rules[i].Errno == "":
		return Allows
	case i >= 0 || slices.ContainsFunc(p.Declined, func(rule profiles.DeclinedRule) bool { return slices.Contains(rule.Names, name) }):
		return Answers
	}
	return Forbids
}

// A blank is a condition whose numbers are filled in at launch.
type blank struct {
	arg         uint
	mask, value uint64
}

func regionOf(rule profiles.SyscallRule) (r region, blanks []blank) {
	for _, c := range rule.When {
		halves := []uint32{uint32(c.Mask), uint32(c.Mask >> 32), uint32(c.Value), uint32(c.Value >> 32)}
		if slices.ContainsFunc(halves, func(half uint32) bool { return blankNames[half] != "" }) {
			blanks = append(blanks, blank{c.Arg, c.Mask, c.Value})
		} else {
			r[c.Arg].mask, r[c.Arg].value = c.Mask, c.Value
		}
	}
	return r, blanks
}

var blankNames = map[uint32]string{
	profiles.BlankSelf: "SELF", profiles.BlankLaunchKey & 0xffffffff: "LAUNCH_KEY.low", profiles.BlankLaunchKey >> 32: "LAUNCH_KEY.high",
}

// within splits r on a bit that it leaves open and an outer region does not, until each part lies in one.
func (r region) within(outer []region, steps *int) bool {
	outer = slices.DeleteFunc(slices.Clone(outer), r.excludes)
	if slices.ContainsFunc(outer, func(o region) bool { _, bit := r.openBit(o); return bit == 0 }) {
		return true
	}
	if *steps--; len(outer) == 0 || *steps < 0 {
		return false
	}
	arg, bit := r.openBit(outer[0])
	r[arg].mask |= bit
	set := r
	set[arg].value |= bit
	return r.within(outer, steps) && set.within(outer, steps)
}

func (r region) excludes(other region) bool {
	for arg := range r {
		if (r[arg].value^other[arg].value)&r[arg].mask&other[arg].mask != 0 {
			return true
		}
	}
	return false
}

// openBit gives a bit that other fixes and r does not, or 0.
func (r region) openBit(other region) (arg int, bit uint64) {
	for arg := range r {
		if open := other[arg].mask &^ r[arg].mask; open != 0 {
			return arg, open & -open
		}
	}
	return 0, 0
}
