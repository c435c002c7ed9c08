// Package sarif writes findings about whole files in SARIF 2.1.0, as GitHub code scanning reads it.
package sarif

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

const schema = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"

// A Run is one call of a tool.
type Run struct {
	Tool, Version, Homepage string
	Rules                   []Rule
	Findings                []Finding
	// Failure says why the tool stopped early, if it did.
	Failure string
}

// A Rule is a kind of finding. Its ID must never change, since consumers track and dismiss findings by it.
type Rule struct{ ID, Title, Description, Help string }

// A Finding is an error in a file.
type Finding struct {
	RuleID string
	// Path is absolute, or relative to the root of the checkout.
	Path    string
	Message string
}

// Encode fails for a finding whose rule is missing.
func (r Run) Encode() ([]byte, error) {
	out := run{Results: []result{}, Invocations: []invocation{{ExecutionSuccessful: r.Failure == ""}}}
	out.Tool.Driver = driver{Name: r.Tool, Version: r.Version, InformationURI: r.Homepage}
	for _, each := range r.Rules {
		out.Tool.Driver.Rules = append(out.Tool.Driver.Rules, rule{each.ID, plain(each.Title), plain(each.Description), plain(each.Help)})
	}
	if r.Failure != "" {
		out.Invocations[0].Notifications = []notification{{"error", plain(r.Failure)}}
	}
	for _, finding := range r.Findings {
		index := slices.IndexFunc(r.Rules, func(each Rule) bool { return each.ID == finding.RuleID })
		if index < 0 {
			return nil, fmt.Errorf("there is no SARIF rule %q", finding.RuleID)
		}
		var place location
		// GitHub wants a line, even in a binary file.
		place.Physical.Artifact.URI, place.Physical.Region.StartLine = uri(finding.Path), 1
		out.Results = append(out.Results, result{finding.RuleID, index, "error", plain(finding.Message), []location{place}})
	}
	encoded, err := json.MarshalIndent(log{schema, "2.1.0", []run{out}}, "", "  ")
	return append(encoded, '\n'), err
}

// plain escapes what SARIF would read as a link or a placeholder.
func plain(text string) message {
	return message{strings.NewReplacer(`\`, `\\`, "[", `\[`, "]", `\]`, "{", "{{", "}", "}}").Replace(text)}
}

// uri encodes every reserved byte. net/url would leave a colon, which can make a relative path look like a scheme.
func uri(path string) string {
	var encoded strings.Builder
	if filepath.IsAbs(path) {
		encoded.WriteString("file://")
	}
	for _, b := range []byte(path) {
		if 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z' || '0' <= b && b <= '9' || strings.IndexByte("/-._~", b) >= 0 {
			encoded.WriteByte(b)
		} else {
			fmt.Fprintf(&encoded, "%%%02X", b)
		}
	}
	return encoded.String()
}
