package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/lazaret-sandbox/lazaret/sandbox"
	"golang.org/x/sys/unix"
)

// programFlags belong to the commands that take any program.
type programFlags struct {
	Input   []fileName `sep:"none" placeholder:"PATH" help:"A file or a directory that the program can read in its working directory, under its base name. Repeat it for more."`
	Command []fileName `arg:"" passthrough:"partial" name:"program" help:"The program and its arguments, after --."`
	sandboxFlags
}

func (f *programFlags) words() (words []string, err error) {
	for i, word := range f.Command {
		if i > 0 || word != "--" {
			words = append(words, string(word))
		}
	}
	if len(words) == 0 {
		return nil, errors.New("no program follows --")
	}
	return words, nil
}

// withInputs opens the sandbox for the length of use, and copies the inputs there.
func (f *programFlags) withInputs(use func(*sandbox.Sandbox, []*sandbox.Input) error) error {
	// The program's orphans then come to lazaret, and leave no zombie where process 1 waits for none. Without it they still die.
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
	return f.with(func(box *sandbox.Sandbox) error {
		var inputs []*sandbox.Input
		for _, path := range f.Input {
			input, err := newInput(box, string(path))
			if errors.Is(err, unix.ENOSPC) {
				return &sandbox.HostError{Err: fmt.Errorf("--input: %s does not fit on the scratch volume", path), Hint: "set --scratch to a larger tmpfs"}
			} else if err != nil {
				return fmt.Errorf("--input: %w", err)
			}
			inputs = append(inputs, input)
		}
		return use(box, inputs)
	})
}

func newInput(box *sandbox.Sandbox, path string) (*sandbox.Input, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		whole, _ := filepath.Abs(path) // Without a working directory, the stat has failed.
		input, err := box.NewDirectoryInput(filepath.Base(whole), os.DirFS(path))
		if errors.Is(err, os.ErrInvalid) {
			err = fmt.Errorf("%s holds a pipe, a socket, a device, or a name that is not UTF-8: %w", path, err)
		}
		return input, err
	}
	file, err := openRegular(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return box.NewInput(filepath.Base(path), file)
}

// passedStdin gives nil for a terminal, and for the /dev/null of nohup, which cannot be read.
func passedStdin() io.Reader {
	info, err := os.Stdin.Stat()
	null, nullErr := os.Stat(os.DevNull)
	if isTerminal(os.Stdin) || (err == nil && nullErr == nil && os.SameFile(info, null)) {
		return nil
	}
	return os.Stdin
}
