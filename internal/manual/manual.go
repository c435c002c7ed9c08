// Package manual writes a command's man page and shell completions from its kong definitions.
package manual

import (
	"slices"
	"strings"

	"github.com/alecthomas/kong"
)

// A Manual describes one program.
type Manual struct {
	Root *kong.Node
	// Words are completions that the definitions do not hold. The key is a flag's placeholder, or an argument's <name>.
	Words map[string][]string
}

// An offer is what a shell proposes for a flag's value or an argument.
type offer struct {
	words              []string
	files, directories bool
}

// forFlag goes by the placeholder, in which capitals stand for a kind of value and "a|b" lists the choices.
func (m Manual) forFlag(flag *kong.Flag) offer {
	if flag.Enum != "" {
		return offer{words: flag.EnumSlice()}
	}
	found := offer{words: slices.Clone(m.Words[flag.PlaceHolder])}
	for part := range strings.SplitSeq(flag.PlaceHolder, "|") {
		switch {
		case part == "DIR":
			found.directories = true
		case slices.Contains([]string{"FILE", "PATH", "PROGRAM", "GLOB"}, part):
			found.files = true
		case part != strings.ToUpper(part):
			found.words = append(found.words, part)
		}
	}
	return found
}

// forArguments takes an argument for a file unless it lists its choices.
func (m Manual) forArguments(command *kong.Node) (found offer) {
	for _, argument := range command.Positional {
		if argument.Enum != "" {
			found.words = append(found.words, argument.EnumSlice()...)
		} else {
			found.words, found.files = append(found.words, m.Words["<"+argument.Name+">"]...), true
		}
	}
	slices.Sort(found.words)
	found.words = slices.Compact(found.words)
	return found
}

// commands lists a command and all that are beneath it.
func commands(root *kong.Node) []*kong.Node {
	all := []*kong.Node{root}
	for _, child := range children(root) {
		all = append(all, commands(child)...)
	}
	return all
}

func children(command *kong.Node) []*kong.Node {
	return slices.DeleteFunc(slices.Clone(command.Children), func(child *kong.Node) bool { return child.Hidden })
}

// flags includes those that the command inherits.
func flags(command *kong.Node) []*kong.Flag { return slices.Concat(command.AllFlags(true)...) }

// quote makes one word for bash or zsh.
func quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
