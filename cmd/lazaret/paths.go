package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// resolveParents resolves the links before a path's last "..". filepath.Join would drop "link/..", and so name
// another file than the kernel does. A path that cannot be resolved is returned unchanged.
func resolveParents(path string) string {
	last := strings.LastIndex(path+"/", "/../")
	if last < 0 {
		return path
	}
	end := last + len("/..")
	resolved, err := filepath.EvalSymlinks(path[:end])
	if err != nil {
		return path
	}
	return filepath.Join(resolved, path[end:])
}

// refuseFlagsFromGlobs keeps a file called --help or --exclude=*.pdf from switching the check off, when the shell expands a glob to it.
func refuseFlagsFromGlobs(args []string) error {
	doubtful := args
	if slices.Contains(args, "--") { // The files come after it, unless the glob brought it too.
		doubtful = []string{"--"}
	}
	for _, arg := range doubtful {
		if arg != standardInput && strings.HasPrefix(arg, "-") && exists(arg) {
			return fmt.Errorf("%s could be a flag, and is also the name of a file here", arg)
		}
	}
	return nil
}
