package pdf

import (
	"context"
	"io"
	"strconv"
	"strings"

	"github.com/lazaret-sandbox/lazaret/sandbox"
	"github.com/lazaret-sandbox/lazaret/tools"
)

// An opinion is what pdfinfo says of a file. It can only count against the file:
// pdfinfo misses many scripts.
type opinion struct {
	readable, encrypted bool
	pages               int
	active              activeSet
}

// popplerCodes are Poppler's exit codes: no error, the file cannot be opened, not permitted, and any other error.
var popplerCodes = []int{0, 1, 3, 99}

func (j *inspection) askPdfinfo(ctx context.Context) (opinion, error) {
	var said opinion
	needsPassword := false
	code, err := j.pdfinfo.run(ctx, invocation{
		inputs: []*sandbox.Input{j.input},
		// This encoding has no line feed, so a title cannot forge lines.
		args:   []string{"-enc", "Symbol", inputName},
		codes:  popplerCodes,
		stdout: func(untrusted io.Reader) { said = readOpinion(untrusted) },
		stderr: func(line []byte) {
			needsPassword = needsPassword || string(line) == "Command Line Error: Incorrect password"
		},
	})
	switch {
	case err != nil:
		return opinion{}, err
	case code != 0:
		return opinion{encrypted: needsPassword}, nil
	case !said.readable:
		return opinion{}, j.pdfinfo.garbled()
	}
	return said, nil
}

// readOpinion parses pdfinfo's output, and trusts the last line with each label. Older versions print some of the
// file's text unencoded, such as a bad date, but before the real lines.
func readOpinion(untrusted io.Reader) opinion {
	var pages, encrypted, scripts, form string
	fields := map[string]*string{"Pages": &pages, "Encrypted": &encrypted, "JavaScript": &scripts, "Form": &form}
	tools.EachLine(untrusted, func(line []byte) {
		label, answer, _ := strings.Cut(string(line), ":")
		if field := fields[label]; field != nil {
			*field = strings.TrimSpace(answer)
		}
	})
	count, err := strconv.ParseUint(pages, 10, 31)
	if err != nil || encrypted == "" || scripts == "" || form == "" {
		return opinion{}
	}
	said := opinion{readable: true, encrypted: encrypted != "no", pages: int(count)}
	said.active.addIf(scripts != "no", JavaScript)
	said.active.addIf(form == "XFA", XFA)
	return said
}
