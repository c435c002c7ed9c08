package tools

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"sync"

	"github.com/lazaret-sandbox/lazaret/sandbox"
)

// A Call is one run of a tool.
type Call struct {
	// Tool is the tool's name in messages.
	Tool    string
	Program *sandbox.Program
	// Command's Stderr is not used.
	sandbox.Command
	// Codes are the exit codes with which the tool answers for an input, good or bad.
	Codes []int
	// Line gets each line of stderr. It may be nil.
	Line func(untrusted []byte)
}

// Run runs a tool. It returns no error only if the tool exited with one of its codes, and reported no failed
// allocation. Otherwise the error is a [Failure], a [HostFault], or that of a cancelled ctx.
func Run(ctx context.Context, call Call) (sandbox.Result, error) {
	starved := false
	call.Stderr = func(untrusted io.Reader) {
		EachLine(untrusted, func(line []byte) {
			if starved = starved || reportsFailedAllocation(line); call.Line != nil {
				call.Line(line)
			}
		})
	}
	result, err := call.Program.Run(ctx, call.Command)
	if errors.Is(err, context.Canceled) {
		return result, err
	} else if err != nil {
		return result, &HostFault{fmt.Errorf("%s: %w", call.Tool, err)}
	}

	const loaderFailed = 127
	ended := call.Tool + " " + result.String()
	switch {
	case result.Ending == sandbox.Violation:
		return result, Fail(SandboxViolation, ended)
	case result.Ending == sandbox.TimedOut:
		return result, Fail(Timeout, ended)
	case result.Ending == sandbox.LimitExceeded:
		return result, Fail(LimitExceeded, ended)
	case starved:
		return result, Fail(LimitExceeded, call.Tool+" exceeded its memory limit")
	case result.Ending == sandbox.Exited && slices.Contains(call.Codes, result.Code):
		return result, nil
	case result.Ending == sandbox.Exited && result.Code == loaderFailed:
		return result, Fail(ToolUnavailable, call.Tool+" could not load its libraries: see why with lazaret run --profile "+call.Tool)
	}
	return result, Fail(Crashed, ended)
}

// failedAllocation matches the out-of-memory messages of Poppler, qpdf, libjpeg and Go. It is anchored, because other
// messages quote the input.
var failedAllocation = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^Out of memory$|: +std::bad_alloc$|^Insufficient memory|` +
		`^(Syntax|Internal) (Error|Warning)( \([0-9]+\))?: (Splash::\w+\. )?(Couldn't allocate|Failed to allocate|Failed allocation)|` +
		`^fatal error: (runtime: )?(out of memory|cannot allocate memory)`)
})

func reportsFailedAllocation(line []byte) bool {
	mayMatch := bytes.Contains(line, []byte("memory")) || bytes.Contains(line, []byte("alloc")) // This test is the quick one.
	return mayMatch && failedAllocation().Match(line)
}

// EachLine calls use for each line of a stream. A line that is longer than the buffer comes in pieces.
func EachLine(stream io.Reader, use func(line []byte)) {
	lines := bufio.NewReader(stream)
	for {
		line, _, err := lines.ReadLine()
		if err != nil {
			return
		}
		use(line)
	}
}
