package manual

import (
	"fmt"
	"strings"

	"github.com/alecthomas/kong"
)

// Zsh gives a script that works both when it is sourced and as a file on fpath.
func (m Manual) Zsh() string {
	var script strings.Builder
	description := strings.NewReplacer(`\`, `\\`, "[", `\[`, "]", `\]`)
	fmt.Fprintf(&script, "#compdef %s\n", m.Root.Name)
	for _, command := range commands(m.Root) {
		fmt.Fprintf(&script, "\n%s() {\n\tlocal curcontext=$curcontext state state_descr line\n\tlocal -A opt_args\n\t_arguments -C -S", zshFunction(command))
		for _, flag := range flags(command) {
			spec, value := "--"+flag.Name, ""
			if flag.IsCumulative() {
				spec = "*" + spec
			}
			if !flag.IsBool() {
				spec, value = spec+"=", ":"+flag.Name+":"+m.forFlag(flag).zsh()
			}
			fmt.Fprintf(&script, " \\\n\t\t%s", quote(spec+"["+description.Replace(flag.Help)+"]"+value))
		}
		for _, argument := range command.Positional {
			spec := ":" + argument.Name + ":" + m.forArguments(command).zsh()
			if argument.IsCumulative() {
				spec = "*" + spec
			}
			fmt.Fprintf(&script, " \\\n\t\t%s", quote(spec))
		}
		if !command.Leaf() {
			script.WriteString(" \\\n\t\t':command:->command' '*::argument:->argument' && return\n\tlocal -a subcommands=(\n")
			for _, child := range children(command) {
				fmt.Fprintf(&script, "\t\t%s\n", quote(child.Name+":"+child.Help))
			}
			fmt.Fprintf(&script, "\t)\n\tcase $state in\n\tcommand) _describe command subcommands ;;\n"+
				"\targument) (( $+functions[%[1]s_$words[1]] )) && %[1]s_$words[1] ;;\n\tesac", zshFunction(command))
		}
		script.WriteString("\n}\n")
	}
	fmt.Fprintf(&script, "\nif [[ $funcstack[1] == _%[1]s ]]; then _%[1]s \"$@\"; else compdef _%[1]s %[1]s; fi\n", m.Root.Name)
	return script.String()
}

func zshFunction(command *kong.Node) string {
	return "_" + strings.ReplaceAll(command.FullPath(), " ", "_")
}

func (o offer) zsh() string {
	words := "(" + strings.Join(o.words, " ") + ")"
	switch {
	case o.files && len(o.words) > 0:
		return `_alternative "names\:name\:` + words + `" "files\:file\:_files"`
	case o.files:
		return "_files"
	case o.directories:
		return "_files -/"
	case len(o.words) > 0:
		return words
	}
	return " "
}
