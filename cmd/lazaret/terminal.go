package main

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/term"
)

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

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
