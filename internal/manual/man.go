package manual

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/alecthomas/kong"
)

// A Section of the man page says what the definitions do not.
type Section struct {
	Title      string
	Paragraphs []string
}

func escape(text string) string {
	return strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, `"`, `\(dq`, "\n", " ").Replace(text)
}

// roff begins with a character of no width, so that a leading dot is not read as a request.
func roff(text string) string { return `\&` + escape(text) }

// Man gives a page of section 1, in roff. It has no date, so that two builds give the same bytes.
func (m Manual) Man(version string, closing ...Section) string {
	var page strings.Builder
	name := m.Root.Name
	fmt.Fprintf(&page, ".TH %s 1 \"\" \"%s\" \"User Commands\"\n.nh\n.ad l\n", strings.ToUpper(name), roff(version))
	fmt.Fprintf(&page, ".SH NAME\n%s \\- %s\n", name, escape(m.Root.Help))
	fmt.Fprintf(&page, ".SH SYNOPSIS\n.B %s\n.I command\n.RI [ flags ]\n.RI [ arguments ]\n.SH OPTIONS\n", name)
	writeFlags(&page, m.Root)
	page.WriteString(".SH COMMANDS\n")
	for _, command := range m.Root.Leaves(true) {
		fmt.Fprintf(&page, ".SS %s\n%s\n.PP\n%s\n", roff(command.FullPath()), roff(name+" "+command.Summary()), roff(command.Help))
		for _, argument := range command.Positional {
			fmt.Fprintf(&page, ".TP\n.I %s\n%s\n", roff(argument.Name), roff(argument.Help))
		}
		writeFlags(&page, command)
	}
	for _, section := range closing {
		fmt.Fprintf(&page, ".SH %s\n", section.Title)
		for i, paragraph := range section.Paragraphs {
			if i > 0 {
				page.WriteString(".PP\n")
			}
			fmt.Fprintln(&page, roff(paragraph))
		}
	}
	return page.String()
}

func writeFlags(page *strings.Builder, command *kong.Node) {
	for _, flag := range command.Flags {
		if flag.Hidden {
			continue
		}
		fmt.Fprintf(page, ".TP\n\\fB%s\\fR", roff("--"+flag.Name))
		if !flag.IsBool() {
			fmt.Fprintf(page, "=\\fI%s\\fR", roff(cmp.Or(flag.PlaceHolder, strings.ToUpper(flag.Name))))
		}
		text := flag.Help
		if flag.Group != nil {
			text = flag.Group.Title + ": " + text
		}
		if flag.HasDefault && !strings.Contains(text, "default") {
			text += " Default: " + flag.Default + "."
		}
		if len(flag.Envs) > 0 {
			text += " Environment variable: " + strings.Join(flag.Envs, ", ") + "."
		}
		fmt.Fprintf(page, "\n%s\n", roff(text))
	}
}
