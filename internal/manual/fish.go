package manual

import (
	"fmt"
	"strings"
)

const fishFrame = `# fish completion for %[1]s.
function __%[1]s_in --argument-names wanted
	set -l path %[1]s
	for word in (commandline -opc)[2..-1]
		contains -- "$path $word" %[2]s; and set path "$path $word"
	end
	test "$path" = "$wanted"
end
complete -c %[1]s -f
`

// Fish gives a script to source.
func (m Manual) Fish() string {
	var paths []string
	var rules strings.Builder
	for _, command := range commands(m.Root) {
		paths = append(paths, fishQuote(command.FullPath()))
		rule := fmt.Sprintf(`complete -c %[1]s -n '__%[1]s_in "%[2]s"'`, m.Root.Name, command.FullPath())
		for _, child := range children(command) {
			fmt.Fprintf(&rules, "%s -a %s -d %s\n", rule, child.Name, fishQuote(child.Help))
		}
		for _, flag := range flags(command) {
			value := ""
			if !flag.IsBool() {
				value = " -r" + m.forFlag(flag).fish()
			}
			fmt.Fprintf(&rules, "%s -l %s%s -d %s\n", rule, flag.Name, value, fishQuote(flag.Help))
		}
		if len(command.Positional) > 0 {
			fmt.Fprintf(&rules, "%s%s\n", rule, m.forArguments(command).fish())
		}
	}
	return fmt.Sprintf(fishFrame, m.Root.Name, strings.Join(paths, " ")) + rules.String()
}

func fishQuote(text string) string {
	return "'" + strings.NewReplacer(`\`, `\\`, "'", `\'`).Replace(text) + "'"
}

func (o offer) fish() string {
	options := " -f"
	if o.files {
		options = " -F"
	}
	if o.directories {
		options += " -a '(__fish_complete_directories)'"
	} else if len(o.words) > 0 {
		options += " -a " + fishQuote(strings.Join(o.words, " "))
	}
	return options
}
