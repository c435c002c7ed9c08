package pdf

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/lazaret-sandbox/lazaret/tools"
)

// A release says where a tool comes from, and how old it may be.
type release struct {
	debianPackage, versionFlag string
	// oldest is the oldest supported version. The .deb declares the same.
	oldest string
}

var (
	// qpdf 11.0 is the first with --json=2.
	qpdfRelease = release{"qpdf", "--version", "11.0"}
	// Poppler 0.90 is the oldest that is known to work. 0.52 loses a page when two runs share a file.
	popplerRelease = release{"poppler-utils", "-v", "0.90"}
)

const (
	unknownVersion = "unknown"
	// versionTime is ample for a tool that only has to load, also on an emulated machine.
	versionTime = 20 * time.Second
)

// askVersion runs the tool in its sandbox to get its version. The answer is cached, so no caller's context can cancel the run.
func (t *tool) askVersion() string {
	ctx, cancel := context.WithTimeout(context.Background(), versionTime)
	defer cancel()
	versionLine := regexp.MustCompile(`^\w+ version ([0-9][0-9A-Za-z.+~_-]{0,63})$`)
	var onStdout, onStderr string
	keep := func(version *string) func([]byte) {
		return func(line []byte) {
			if len(line) < 100 && versionLine.Match(line) {
				*version = string(versionLine.FindSubmatch(line)[1])
			}
		}
	}
	_, _ = t.run(ctx, invocation{ // A tool that fails here also fails on a file, and is reported there.
		args: []string{t.versionFlag}, needsNoSlot: true,
		stdout: func(untrusted io.Reader) { tools.EachLine(untrusted, keep(&onStdout)) }, stderr: keep(&onStderr),
	})
	return cmp.Or(onStdout, onStderr, unknownVersion)
}

// tooOld returns a failure if the tool is too old, and otherwise nil. The first call costs a run, so an inspection
// calls it only before it blames a file for something that an old tool would also cause.
func (t *tool) tooOld() error {
	found := t.version()
	if found == unknownVersion || slices.Compare(numbersIn(found), numbersIn(t.oldest)) >= 0 {
		return nil
	}
	return tools.Fail(tools.ToolUnavailable, fmt.Sprintf("%s is version %s, and %s or later is needed: install a newer %s", t.name, found, t.oldest, t.debianPackage))
}

func numbersIn(version string) (numbers []int) {
	for _, digits := range regexp.MustCompile(`[0-9]+`).FindAllString(version, -1) {
		number, _ := strconv.Atoi(digits) // A number that is too large becomes the largest int.
		numbers = append(numbers, number)
	}
	return numbers
}
