// Package printable keeps untrusted text from acting on a terminal.
package printable

import (
	"bufio"
	"errors"
	"io"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// logCommands are what GitHub Actions and Azure Pipelines take for the start of a command, anywhere in a line of a job's log.
var logCommands = []string{"##[", "##vso["}

// JSON escapes, within the strings of a JSON text, what a CI runner would take for a command. The values stay the same.
func JSON(text string) string { return escapeLogCommands(text, `\u005b`) }

func escapeLogCommands(text, bracket string) string {
	for _, command := range logCommands {
		text = strings.ReplaceAll(text, command, strings.TrimSuffix(command, "[")+bracket)
	}
	return text
}

// Text escapes what a terminal or a CI runner would act on, so that a name stays plain text, on one line.
func Text(text string) string {
	var shown strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if unicode.IsGraphic(r) && (r != utf8.RuneError || size > 1) {
			shown.WriteRune(r)
		} else {
			quoted := strconv.Quote(text[:size])
			shown.WriteString(quoted[1 : len(quoted)-1])
		}
		text = text[size:]
	}
	return escapeLogCommands(shown.String(), `\x5b`)
}

// Copy copies text with the escaping of [Text], but keeps line breaks and tabs.
func Copy(to io.Writer, from io.Reader) error {
	input, output := bufio.NewReader(from), bufio.NewWriter(to)
	var recent string // A log command takes several characters.
	for {
		r, _, err := input.ReadRune()
		if errors.Is(err, io.EOF) {
			return output.Flush()
		} else if err != nil {
			return err
		}
		shown := string(r)
		if r != '\n' && r != '\t' {
			shown = strings.TrimPrefix(Text(recent+shown), recent)
		}
		if recent += shown; strings.Trim(shown, "#vso") != "" {
			recent = ""
		}
		recent = recent[max(len(recent)-len("##vso"), 0):]
		if _, err = output.WriteString(shown); err == nil && input.Buffered() == 0 {
			err = output.Flush()
		}
		if err != nil {
			return err
		}
	}
}
