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

// Text escapes the characters that a terminal would act on, so that a name stays plain text, on one line.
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
	return shown.String()
}

// Copy copies text with the escaping of [Text], but keeps line breaks and tabs.
func Copy(to io.Writer, from io.Reader) error {
	input, output := bufio.NewReader(from), bufio.NewWriter(to)
	for {
		r, _, err := input.ReadRune()
		if errors.Is(err, io.EOF) {
			return output.Flush()
		} else if err != nil {
			return err
		}
		shown := string(r)
		if r != '\n' && r != '\t' {
			shown = Text(shown)
		}
		if _, err = output.WriteString(shown); err == nil && input.Buffered() == 0 {
			err = output.Flush()
		}
		if err != nil {
			return err
		}
	}
}
