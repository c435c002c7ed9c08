package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/lazaret-sandbox/lazaret/internal/printable"
	"github.com/lazaret-sandbox/lazaret/profiles"
)

type profileCommand struct {
	List profileListCommand `cmd:"" help:"List the built-in profiles."`
	Show profileShowCommand `cmd:"" help:"Show the effective policy of a profile, with the reason for each rule."`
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
		fmt.Fprintf(table, "%s\t%d\t%.19s\t%s\n", name, len(profile.Allowed(profiles.Native)), profile.Digest(), profile.Description)
	}
	return table.Flush()
}

type profileShowCommand struct {
	Profile fileName `arg:"" help:"A built-in profile, or a TOML file."`
	Format  string   `enum:"text,json" default:"text" help:"One of: ${enum}."`
	Program fileName `placeholder:"PROGRAM" help:"Resolve paths and libraries for this program, and not the profile's own."`
}

func (c *profileShowCommand) Run() error {
	profile, err := profiles.Load(string(c.Profile))
	if err != nil {
		return err
	}
	var resolved *profiles.Resolved
	if program := cmp.Or(string(c.Program), profile.Program); program != "" {
		if resolved, err = profile.Resolve(program); err != nil && c.Program != "" {
			return err
		} else if err != nil {
			fmt.Fprintf(os.Stderr, "note: %s, so paths are shown as written\n", printable.Text(err.Error()))
		}
	}
	if c.Format == "text" {
		return printable.Copy(os.Stdout, strings.NewReader(profile.Explain(resolved)))
	}
	return printJSON(struct {
		*profiles.Profile
		Digest   string             `json:"digest"`
		Allowed  []profiles.Syscall `json:"allowedSyscalls"`
		Resolved *profiles.Resolved `json:"resolved,omitempty"`
	}{profile, profile.Digest(), profile.Allowed(profiles.Native), resolved})
}

func printJSON[T any](document T) error {
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(document)
}
