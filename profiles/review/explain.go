// Package review shows a profile to a reviewer: as text, as the compiled filter, as an
// OCI seccomp profile, against another profile, and against the guarantees.
//
// No confinement depends on it.
package review

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lazaret-sandbox/lazaret/profiles"
)

// Explain gives the effective policy as text: each reason, and under it the
// rules that it is the reason for. With a nil resolved, paths are as written.
func Explain(p *profiles.Profile, resolved *profiles.Resolved) string {
	var text explanation
	fmt.Fprintf(&text, "%s: %s\n%s\n", p.Name, p.Description, p.Digest())

	text.section("Limits")
	for _, limit := range p.Limits.ByKey() {
		text.rule(limit.Why, fmt.Sprint(limit.Key, " ", limit.Max))
	}

	for _, bound := range treeBounds(p) {
		text.rule(bound.Why, bound.Rule)
	}

	text.section("Environment")
	for _, variable := range p.Env {
		text.rule(variable.Why, variable.Name+"="+variable.Value)
	}

	text.section("Files")
	text.rule("The run's own directory, and the inputs in it", "read-tree $SCRATCH")
	if p.Scratch.Writable {
		text.rule(p.Scratch.Why, scratchRule(p))
	}
	if resolved != nil {
		for _, grant := range resolved.Grants {
			text.rule(grant.Why, fmt.Sprint(grant.Access, " ", grant.Path))
		}
	} else {
		text.rule("Found from the program's ELF headers", "execute the program and its loader, read its libraries")
		for _, path := range p.Processes.Execute {
			text.rule(p.Processes.Why, "execute "+string(path))
		}
		for _, rule := range p.Paths {
			for _, path := range rule.Read {
				text.rule(reasonOf(rule.Reason), "read "+string(path))
			}
		}
	}

	text.section(fmt.Sprintf("System calls (%d allowed on amd64, %d on arm64)",
		len(Allowed(p, profiles.AMD64)), len(Allowed(p, profiles.ARM64))))
	for _, rule := range p.Rules() {
		text.rule(reasonOf(rule.Reason), rule.String())
	}

	text.section("Declined calls (these get ENOSYS where no rule above matches; any other call ends the program)")
	for _, rule := range p.Declined {
		text.rule(reasonOf(rule.Reason), declining(rule.Names...))
	}
	text.rule("A library that tries a call newer than Linux 6.1 must also work without it",
		fmt.Sprintf("decline the numbers %d to %d", profiles.FirstNewCall, profiles.LastNewCall))
	if p.IsTree() {
		text.rule("No process can leave its tracer or its process group", "decline, whatever the rules above say, setsid setpgid clone3, and clone with CLONE_UNTRACED")
	}
	return text.String()
}

func scratchRule(p *profiles.Profile) string {
	bytes, files := p.ScratchLimits()
	return fmt.Sprintf("write $SCRATCH, up to %d MiB in %d files", bytes>>20, files)
}

func treeBounds(p *profiles.Profile) (bounds []Grant) {
	if p.Threads.Max > 0 {
		bounds = append(bounds, Grant{Rule: fmt.Sprint("threads ", p.Threads.Max), Why: p.Threads.Why})
	}
	if p.Processes.Max > 0 {
		bounds = append(bounds, Grant{Rule: fmt.Sprint("processes ", p.Processes.Max), Why: p.Processes.Why})
	}
	return bounds
}

// Allowed lists the system calls that reach the kernel on arch under some
// condition, the launch stub's included.
func Allowed(p *profiles.Profile, arch profiles.Arch) []profiles.Syscall {
	var allowed []profiles.Syscall
	for _, rule := range p.Rules() {
		if rule.Errno == "" {
			allowed = append(allowed, rule.NamesOn(arch)...)
		}
	}
	slices.Sort(allowed)
	return slices.Compact(allowed)
}

func declining(names ...profiles.Syscall) string {
	return "decline " + strings.Trim(fmt.Sprint(names), "[]")
}

func reasonOf(reason profiles.Reason) string {
	if reason.OnlyFor == "" {
		return reason.Why
	}
	return reason.Why + " (only for " + reason.OnlyFor + ")"
}

type explanation struct {
	strings.Builder
	reason string
}

func (e *explanation) section(title string) {
	fmt.Fprintf(e, "\n%s\n", title)
	e.reason = ""
}

func (e *explanation) rule(why, rule string) {
	if why = strings.Join(strings.Fields(why), " "); why == "" {
		why = "(no reason given)"
	}
	if why != e.reason {
		fmt.Fprintf(e, "  # %s\n", why)
		e.reason = why
	}
	fmt.Fprintf(e, "  %s\n", rule)
}
