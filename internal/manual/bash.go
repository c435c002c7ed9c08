package manual

import (
	"fmt"
	"strings"
)

// bashFrame needs nothing from the bash-completion package.
const bashFrame = `# bash completion for PROGRAM.
_PROGRAM() {
	local current=$2 previous=$3 command=PROGRAM word flags= words= files= directories=
	# bash splits --flag=value into three words.
	[[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD - 2]}
	for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
		case "$command $word" in
		*' --') command= files=1 && break ;;
		PATHS) command+=" $word" ;;
		esac
	done
	case $command in
CASES	esac
	[[ $current == -* ]] && words=$flags files= directories=
	mapfile -t COMPREPLY < <(
		compgen -W "$words" -- "$current"
		[[ $words && $files ]] && compgen -f -- "$current"
	)
	if [[ $words && $files ]]; then
		compopt -o filenames -o default
	elif [[ $files ]]; then
		compopt -o default
	elif [[ $directories ]]; then
		compopt -o dirnames
	fi
	return 0
}
complete -F _PROGRAM PROGRAM
`

// Bash gives a script to source.
func (m Manual) Bash() string {
	var paths []string
	var cases strings.Builder
	for _, command := range commands(m.Root) {
		paths = append(paths, quote(command.FullPath()))
		fmt.Fprintf(&cases, "\t%s)\n\t\tcase $previous in\n", quote(command.FullPath()))
		var names []string
		for _, flag := range flags(command) {
			if names = append(names, "--"+flag.Name); !flag.IsBool() {
				fmt.Fprintf(&cases, "\t\t--%s) %s ;;\n", flag.Name, m.forFlag(flag).bash())
			}
		}
		rest := m.forArguments(command)
		for _, child := range children(command) {
			rest.words = append(rest.words, child.Name)
		}
		fmt.Fprintf(&cases, "\t\t*) %s flags=%s ;;\n\t\tesac\n\t\t;;\n", rest.bash(), quote(strings.Join(names, " ")))
	}
	return strings.NewReplacer("PROGRAM", m.Root.Name, "PATHS", strings.Join(paths, " | "), "CASES", cases.String()).Replace(bashFrame)
}

func (o offer) bash() string {
	settings := "words=" + quote(strings.Join(o.words, " "))
	if o.files {
		settings += " files=1"
	} else if o.directories {
		settings += " directories=1"
	}
	return settings
}
