package main

import (
	"fmt"
	"strconv"

	"github.com/alecthomas/kong"
	"github.com/lazaret-sandbox/lazaret/internal/manual"
	"github.com/lazaret-sandbox/lazaret/profiles"
	"github.com/lazaret-sandbox/lazaret/tools/pdf"
)

type completionCommand struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"One of: ${enum}."`
}

func (c *completionCommand) Run() error {
	described := describe()
	script := described.Bash
	switch c.Shell {
	case "zsh":
		script = described.Zsh
	case "fish":
		script = described.Fish
	}
	_, err := fmt.Print(script())
	return err
}

type manCommand struct{}

func (manCommand) Run() error {
	_, err := fmt.Print(describe().Man(version(),
		manual.Section{Title: "EXIT STATUS", Paragraphs: []string{
			"0 means success. 1 means that a file was refused, the self-test failed, or profile learn, diff or lint found a problem. " +
				"2 means that the command reached no answer, or its arguments were wrong.",
			"run exits with the program's code, or with 125 for an error of its own, 126 for an unsafe output file, " +
				"and 128 plus the signal if the program was killed.",
			"supervise exits with 3 if the host cannot do jobs, and with 4 after a job that ended abnormally.",
		}},
		manual.Section{Title: "SEE ALSO", Paragraphs: []string{
			"The full manual is in /usr/share/doc/lazaret/docs, and in docs/ at https://github.com/lazaret-sandbox/lazaret.",
		}}))
	return err
}

// describe puts words where a default depends on the host, so that a package's files are the same wherever it is built.
func describe() manual.Manual {
	parser := newParser(commands, kong.Vars{"hostname": "", "arch": "this host's", "cores": "up to " + strconv.Itoa(maxJobs)})
	var kinds []string
	for _, kind := range pdf.Exceptions() {
		kinds = append(kinds, string(kind))
	}
	names := profiles.Names()
	return manual.Manual{
		Root:  parser.Model.Node,
		Words: map[string][]string{"KIND": kinds, "NAME|FILE": names, "<profile>": names, "<a>": names, "<b>": names},
	}
}
