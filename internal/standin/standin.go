// Package standin compiles a program that stands in for a compromised tool.
// c/standin.c lists what it can do.
package standin

import (
	"context"
	_ "embed" // For the source.
	"fmt"
	"os/exec"
	"strconv"
	"strings"
)

//go:embed c/standin.c
var source string

// The exit codes of the acts that look for something.
const (
	Succeeded = 77
	Prevented = 78
)

// Compile writes the program to path, with extra flags for gcc. If act is empty, the program performs the act that its
// arguments name. Otherwise it always performs act, but still passes a supervisor's checks at start.
func Compile(ctx context.Context, path string, act []string, flags ...string) error {
	args := append([]string{"-O1", "-x", "c", "-", "-o", path}, flags...)
	if len(act) > 0 {
		var words []string
		for _, word := range act {
			words = append(words, strconv.Quote(word))
		}
		args = append(args, "-DACT="+strings.Join(words, ","))
	}
	compile := exec.CommandContext(ctx, "gcc", args...)
	compile.Stdin = strings.NewReader(source)
	if output, err := compile.CombinedOutput(); err != nil {
		return fmt.Errorf("compile a stand-in: %w: %s", err, output)
	}
	return nil
}
