// Package standin compiles a program that stands in for a tool that was taken over.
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

// Compile writes the program to path, with more flags for gcc. With an act it always
// performs that one; without, the one that its arguments name.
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
