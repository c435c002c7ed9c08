package profiles

import (
	"fmt"
	"strings"
)

// Explain gives the effective policy as text: each reason, and under it the
// rules that it is the reason for. With a nil resolved, paths are as written.
func (p *Profile) Explain(resolved *Resolved) string {
	var text explanation
	fmt.Fprintf(&text, "%s: %s\n%s\n", p.Name, p.Description, p.Digest())

	text.section("Limits")
	for _, limit := range p.Limits.byKey() {
		text.rule(limit.Why, fmt.Sprint(limit.key, " ", limit.Max))
	}

	text.section("Environment")
	for _, variable := range p.Env {
		text.rule(variable.Why, variable.Name+"="+variable.Value)
	}

	text.section("Files")
	text.rule("The run's own directory, and the inputs in it", "read-tree $SCRATCH")
	if p.Scratch.Writable {
		text.rule(p.Scratch.Why, "write $SCRATCH")
	}
	if resolved != nil {
		for _, grant := range resolved.Grants {
			text.rule(grant.Why, fmt.Sprint(grant.Access, " ", grant.Path))
		}
	} else {
		text.rule("Found from the program's ELF headers", "execute the program and its loader, read its libraries")
		for _, rule := range p.Paths {
			for _, path := range rule.Read {
				text.rule(rule.Why, "read "+string(path))
			}
		}
	}

	text.section(fmt.Sprintf("System calls (%d allowed on amd64, %d on arm64; a call that matches no rule ends the program)",
		len(p.Allowed(AMD64)), len(p.Allowed(ARM64))))
	for _, rule := range p.effectiveRules() {
		text.rule(rule.Why, rule.String())
	}
	return text.String()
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
