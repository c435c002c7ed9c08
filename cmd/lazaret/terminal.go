package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"
)

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

// printable writes what a terminal would act on as escapes, so that a name stays
// text, on one line.
func printable(text string) string {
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

// copyPrintable is io.Copy for text that keeps its lines and tabs.
func copyPrintable(to io.Writer, from io.Reader) error {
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
			shown = printable(shown)
		}
		if _, err = output.WriteString(shown); err == nil && input.Buffered() == 0 {
			err = output.Flush()
		}
		if err != nil {
			return err
		}
	}
}

// A progressBar keeps to the last line of stderr, if that is a terminal.
type progressBar struct {
	total   int
	visible bool
}

func newProgressBar(total int) progressBar {
	return progressBar{total, total > 1 && isTerminal(os.Stderr) && os.Getenv("TERM") != "dumb"}
}

func (b progressBar) show(done int) {
	const width = 24
	if b.visible {
		fmt.Fprintf(os.Stderr, "\r[%-*s] %d of %d", width, strings.Repeat("#", width*done/b.total), done, b.total)
	}
}

func (b progressBar) hide() {
	if b.visible {
		fmt.Fprint(os.Stderr, "\r\x1b[K")
	}
}
