package review

import (
	_ "embed" // For the ceiling.
	"fmt"
	"slices"
	"strings"

	"github.com/lazaret-sandbox/lazaret/profiles"
)

//go:embed ceiling.toml
var ceilingText []byte

// A Finding is a rule, and what is wrong with it.
type Finding struct{ Rule, Fault string }

// Ceiling gives the most that a profile can allow and keep the guarantees, without threads or processes of its own.
func Ceiling() (*profiles.Profile, error) { return profiles.Parse("ceiling", ceilingText) }

// Lint finds the rules that have no reason, and the grants that are not known to keep the guarantees.
func Lint(p *profiles.Profile) (findings []Finding, err error) {
	text := ceilingText
	if p.Processes.Max > 0 { // That table brings its own rules, and the tracer that makes them safe.
		text = slices.Concat(text, []byte("[processes]\nmax = 1\n"))
	}
	ceiling, err := profiles.Parse("ceiling", text)
	if err != nil {
		return nil, err
	}
	needsReason := func(rule, why string) {
		if strings.TrimSpace(why) == "" {
			findings = append(findings, Finding{rule, "has no why"})
		}
	}
	for _, limit := range p.Limits.ByKey() {
		needsReason(fmt.Sprint(limit.Key, " ", limit.Max), limit.Why)
	}
	for _, variable := range p.Env {
		needsReason(variable.Name+"="+variable.Value, variable.Why)
	}
	if p.Scratch.Writable {
		needsReason("write $SCRATCH", p.Scratch.Why)
	}
	for _, bound := range treeBounds(p) {
		needsReason(bound.Rule, bound.Why)
	}
	needsHarmless := func(verb string, path profiles.Path) {
		if fault := PathFault(path); fault != "" {
			findings = append(findings, Finding{verb + string(path), fault})
		}
	}
	for _, path := range p.Processes.Execute {
		needsHarmless("execute ", path)
	}
	for _, rule := range p.Paths {
		for _, path := range rule.Read {
			needsReason("read "+string(path), rule.Why)
			needsHarmless("read ", path)
		}
	}
	for _, rule := range p.Declined {
		needsReason(declining(rule.Names...), rule.Why)
	}
	for _, rule := range p.Syscalls {
		if needsReason(rule.String(), rule.Why); rule.Errno == "" {
			for _, grant := range callsBeyond(ceiling, &profiles.Profile{Syscalls: []profiles.SyscallRule{rule}}) {
				findings = append(findings, Finding{grant.Rule, CallFault(grant.Syscall, rule.When)})
			}
		}
	}
	return findings, nil
}
