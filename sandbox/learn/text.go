package learn

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/lazaret-sandbox/lazaret/internal/printable"
	"github.com/lazaret-sandbox/lazaret/profiles"
)

// quoted gives a TOML string, whose escapes include all of JSON's that the encoder writes.
func quoted[Text ~string](text Text) string {
	var encoded strings.Builder
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(string(text)) // A string always can be.
	return strings.ReplaceAll(strings.TrimSpace(encoded.String()), "\x7f", `\u007f`)
}

// list puts the items on one line if they fit, and otherwise fills lines with them, or gives each long one its own.
func list[Text ~string](items []Text) string {
	const width, longItem = 110, 24
	var words []string
	for _, item := range items {
		words = append(words, quoted(item))
	}
	if oneLine := strings.Join(words, ", "); len(oneLine) <= width {
		return "[" + oneLine + "]"
	}
	hasLong, lines := slices.ContainsFunc(words, func(word string) bool { return len(word) > longItem }), []string{" "}
	for i, word := range words {
		if i > 0 && (hasLong || len(lines[len(lines)-1])+len(word) > width) {
			lines = append(lines, " ")
		}
		lines[len(lines)-1] += " " + word + ","
	}
	return "[\n" + strings.Join(lines, "\n") + "\n]"
}

// A page is a profile's file, in the form of the built-in ones. The TOML library would put each limit in a table of its own.
type page struct{ bytes.Buffer }

// set leaves out a key whose value is empty.
func (p *page) set(key, value string) {
	if !slices.Contains([]string{`""`, "[]", "0", "false"}, value) {
		fmt.Fprintf(p, "%s = %s\n", key, value)
	}
}

func (p *page) table(header string) { fmt.Fprintf(p, "\n%s\n", header) }

func (p *page) reason(reason profiles.Reason) {
	p.set("why", quoted(reason.Why))
	p.set("only_for", quoted(reason.OnlyFor))
}

func (d *draft) text() []byte {
	own, p := &d.own, new(page)
	if len(d.refused) > 0 {
		p.WriteString("# The program asked for these too. They are not granted:\n")
		for _, refusal := range slices.Sorted(maps.Keys(d.refused)) {
			fmt.Fprintf(p, "# - %s\n", printable.Text(refusal))
		}
	}
	p.set("description", quoted(own.Description))
	p.set("extends", quoted(own.Extends))
	p.set("program", quoted(own.Program))
	if own.Limits != (profiles.Limits{}) {
		p.table("[limits]")
	}
	for _, limit := range own.Limits.ByKey() {
		if limit.Max > 0 {
			p.set(limit.Key, fmt.Sprintf("{ max = %d, why = %s }", limit.Max, quoted(limit.Why)))
		}
	}
	if own.Scratch != (profiles.Scratch{}) {
		p.table("[scratch]")
		p.set("writable", fmt.Sprint(own.Scratch.Writable))
		p.set("max_mib", fmt.Sprint(own.Scratch.MaxMiB))
		p.set("max_files", fmt.Sprint(own.Scratch.MaxFiles))
		p.set("why", quoted(own.Scratch.Why))
	}
	if own.Threads.Max > 0 {
		p.table("[threads]")
		p.set("max", fmt.Sprint(own.Threads.Max))
		p.set("why", quoted(own.Threads.Why))
	}
	if own.Processes.Max > 0 || len(own.Processes.Execute) > 0 {
		p.table("[processes]")
		p.set("max", fmt.Sprint(own.Processes.Max))
		p.set("execute", list(own.Processes.Execute))
		p.set("why", quoted(own.Processes.Why))
	}
	p.rules(own)
	return p.Bytes()
}

func (p *page) rules(own *profiles.Profile) {
	for _, variable := range own.Env {
		p.table("[[env]]")
		p.set("name", quoted(variable.Name))
		p.set("value", quoted(variable.Value))
		p.set("why", quoted(variable.Why))
	}
	for _, rule := range own.Paths {
		p.table("[[paths]]")
		p.set("read", list(rule.Read))
		p.reason(rule.Reason)
	}
	for _, rule := range own.Syscalls {
		var when []string
		for _, condition := range rule.When {
			text, _ := condition.MarshalText() // It never fails.
			when = append(when, string(text))
		}
		p.table("[[syscalls]]")
		p.set("names", list(rule.Names))
		p.set("arch", quoted(rule.Arch))
		p.set("when", list(when))
		p.set("errno", quoted(rule.Errno))
		p.reason(rule.Reason)
	}
	for _, rule := range own.Declined {
		p.table("[[declined]]")
		p.set("names", list(rule.Names))
		p.reason(rule.Reason)
	}
}
