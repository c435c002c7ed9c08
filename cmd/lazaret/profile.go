package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/lazaret-sandbox/lazaret/internal/printable"
	"github.com/lazaret-sandbox/lazaret/profiles"
	"github.com/lazaret-sandbox/lazaret/profiles/review"
)

type profileCommand struct {
	Learn profileLearnCommand `cmd:"" help:"Run a program on samples that you trust, and print a profile for it."`
	List  profileListCommand  `cmd:"" help:"List the built-in profiles."`
	Show  profileShowCommand  `cmd:"" help:"Show the effective policy of a profile, with the reason for each rule."`
	Diff  profileDiffCommand  `cmd:"" help:"Show what B allows that A does not, and the reverse. Exits 1 if B is wider."`
	Lint  profileLintCommand  `cmd:"" help:"Find rules without a reason, and grants that break a guarantee. Exits 1 if there are any."`
}

type profileListCommand struct{}

func (profileListCommand) Run() error {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "NAME\tSYSTEM CALLS\tDIGEST\tDESCRIPTION")
	for _, name := range profiles.Names() {
		profile, err := profiles.Load(name)
		if err != nil {
			return err
		}
		fmt.Fprintf(table, "%s\t%d\t%.19s\t%s\n", name, len(review.Allowed(profile, profiles.Native)), profile.Digest(), profile.Description)
	}
	return table.Flush()
}

type profileShowCommand struct {
	Profile   fileName      `arg:"" help:"A built-in profile, or a TOML file."`
	Format    string        `enum:"text,json,bpf,oci" default:"text" help:"One of: ${enum}."`
	Arch      profiles.Arch `enum:"amd64,arm64" default:"${arch}" help:"For bpf, oci and the JSON's list of calls: ${enum}."`
	Program   fileName      `xor:"paths" placeholder:"PROGRAM" help:"Resolve paths and libraries for this program, and not the profile's own."`
	AsWritten bool          `xor:"paths" help:"Resolve nothing, so that the output is the same on every host."`
}

func (c *profileShowCommand) Run() error {
	profile, err := profiles.Load(string(c.Profile))
	if err != nil {
		return err
	}
	switch c.Format {
	case "oci":
		return printJSON(review.OCI(profile, c.Arch))
	case "bpf":
		listing, err := review.Disassemble(profile, c.Arch)
		return errors.Join(err, printable.Copy(os.Stdout, strings.NewReader(listing)))
	}
	var resolved *profiles.Resolved
	if program := cmp.Or(string(c.Program), profile.Program); program != "" && !c.AsWritten {
		if resolved, err = profile.Resolve(program); err != nil && c.Program != "" {
			return err
		} else if err != nil {
			note(err.Error() + ", so paths are shown as written")
		}
	}
	if c.Format == "text" {
		return printable.Copy(os.Stdout, strings.NewReader(review.Explain(profile, resolved)))
	}
	return printJSON(struct {
		*profiles.Profile
		Digest   string             `json:"digest"`
		Allowed  []profiles.Syscall `json:"allowedSyscalls"`
		Resolved *profiles.Resolved `json:"resolved,omitempty"`
	}{profile, profile.Digest(), review.Allowed(profile, c.Arch), resolved})
}

type profileDiffCommand struct {
	A fileName `arg:"" help:"The profile before: a built-in one, or a TOML file."`
	B fileName `arg:"" help:"The profile after."`
}

func (c *profileDiffCommand) Run() error {
	both, err := loadProfiles([]string{string(c.A), string(c.B)})
	if err != nil {
		return err
	}
	gained, lost := review.Beyond(both[0], both[1]), review.Beyond(both[1], both[0])
	var lines []string
	for i, grant := range slices.Concat(gained, lost) {
		sign := "+"
		if i >= len(gained) {
			sign = "-"
		}
		lines = append(lines, fmt.Sprintf("%s %s  # %s", sign, grant.Rule, cmp.Or(grant.Why, "(no reason given)")))
	}
	switch {
	case len(gained) > 0:
		return conclude(append(lines, fmt.Sprintf("%s is wider than %s", c.B, c.A)), exitRefused)
	case len(lost) > 0:
		return conclude(append(lines, fmt.Sprintf("%s is narrower than %s", c.B, c.A)), 0)
	}
	return conclude([]string{fmt.Sprintf("%s allows the same as %s", c.B, c.A)}, 0)
}

type profileLintCommand struct {
	Profile fileName `arg:"" help:"A built-in profile, or a TOML file."`
}

func (c *profileLintCommand) Run() error {
	profile, err := profiles.Load(string(c.Profile))
	if err != nil {
		return err
	}
	findings, err := review.Lint(profile)
	if err != nil {
		return err
	} else if len(findings) == 0 {
		return conclude([]string{profile.Name + ": each rule has a reason, and no path or call breaks a guarantee"}, 0)
	}
	var lines []string
	for _, finding := range findings {
		lines = append(lines, fmt.Sprintf("%s: %s: %s", profile.Name, finding.Rule, finding.Fault))
	}
	return conclude(lines, exitRefused)
}

func conclude(lines []string, code exitCode) error {
	for _, line := range lines {
		if _, err := fmt.Println(printable.Text(line)); err != nil {
			return err
		}
	}
	return code
}

func printJSON[T any](document T) error {
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(document)
}
