package sandbox_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"strings"

	"github.com/lazaret-sandbox/lazaret/profiles"
	"github.com/lazaret-sandbox/lazaret/sandbox"
)

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

// A service opens the sandbox and prepares each program once, and then runs it for each input.
func Example() {
	box, err := sandbox.Open(sandbox.Config{})
	check(err)
	defer func() { check(box.Close()) }()
	profile, err := profiles.Load("base")
	check(err)
	head, err := box.Prepare(profile, "head")
	check(err)

	input, err := box.NewInput("upload.txt", strings.NewReader("one\ntwo\n"))
	check(err)
	defer func() { check(input.Close()) }()
	var printed []byte
	result, err := head.Run(context.Background(), sandbox.Command{
		Args:   []string{"-n1", "upload.txt"},
		Inputs: []*sandbox.Input{input},
		Stdout: func(untrusted io.Reader) { printed, _ = io.ReadAll(io.LimitReader(untrusted, 1024)) },
	})
	check(err)
	fmt.Printf("head %s, and printed %q\n", result, printed)
	// Output: head exited with code 0, and printed "one\n"
}

// The files that a program writes come out only if it has exited, and only if all of them are safe.
func ExampleCommand_output() {
	box, err := sandbox.Open(sandbox.Config{})
	check(err)
	defer func() { check(box.Close()) }()
	profile, err := profiles.Parse("tee", []byte(`
		extends = "base"
		scratch = { writable = true, max_mib = 1, why = "Its copy" }`))
	check(err)
	tee, err := box.Prepare(profile, "tee")
	check(err)

	dir, err := os.MkdirTemp("", "results")
	check(err)
	defer func() { check(os.RemoveAll(dir)) }()
	output, err := os.OpenRoot(dir)
	check(err)
	defer output.Close()
	for _, name := range []string{"copy.txt", ".git"} {
		result, err := tee.Run(context.Background(), sandbox.Command{Args: []string{name}, Stdin: strings.NewReader("hello"), Output: output})
		check(err)
		content, _ := output.ReadFile(name)
		fmt.Printf("%s: %s, %q\n", name, result.Ending, content)
	}
	// Output:
	// copy.txt: exited, "hello"
	// .git: unsafe output, ""
}

// Whatever the program does is a result. An error is for a fault of the host or of the caller.
func ExampleProgram_Run_violation() {
	box, err := sandbox.Open(sandbox.Config{})
	check(err)
	defer func() { check(box.Close()) }()
	profile, err := profiles.Load("base")
	check(err)
	sync, err := box.Prepare(profile, "sync")
	check(err)

	result, err := sync.Run(context.Background(), sandbox.Command{})
	check(err)
	fmt.Println(result.Ending == sandbox.Violation, result)
	// Output: true made a forbidden system call: sync
}
