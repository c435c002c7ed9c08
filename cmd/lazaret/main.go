// Command lazaret checks untrusted PDFs with parsers that each run in a sandbox.
// See "lazaret --help" and docs/commands.md.
package main

import "C" // For start.c.

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"

	"github.com/alecthomas/kong"
	"github.com/lazaret-sandbox/lazaret/internal/printable"
	"github.com/lazaret-sandbox/lazaret/sandbox"
	"github.com/lazaret-sandbox/lazaret/supervisor"
	"github.com/lazaret-sandbox/lazaret/tools/pdf"
	"github.com/lazaret-sandbox/lazaret/tools/sbom"
	"github.com/lazaret-sandbox/lazaret/tools/untar"
	"golang.org/x/sys/unix"
)

type commandLine struct {
	Version kong.VersionFlag `help:"Print the version."`
}

var (
	commandNames = []string{"check", "disarm", "supervise", "run", "selftest", "profile", "completion", "man"}
	commands     = []kong.Option{
		kong.DynamicCommand("check", "Check PDFs: their structure, active content, and that every page renders.", "", &checkCommand{}),
		kong.DynamicCommand("disarm", "Write copies of PDFs that pass the check, and show the same pages.", "", &disarmCommand{}),
		kong.DynamicCommand("supervise", "Lease jobs from lazaret-api and do them, as a container's PID 1.", "", &superviseCommand{}),
		kong.DynamicCommand("run", "Run any program under a profile.", "", &runCommand{}),
		kong.DynamicCommand("selftest", "Prove the sandbox's walls on this host.", "", &selftestCommand{}),
		kong.DynamicCommand("profile", "Learn, show, compare and lint profiles.", "", &profileCommand{}),
		kong.DynamicCommand("completion", "Print the completion script for a shell.", "", &completionCommand{}),
		kong.DynamicCommand("man", "Print the man page, in roff.", "", &manCommand{}),
	}
)

// sandboxFlags belong to every command that confines a program.
type sandboxFlags struct {
	Wall    sandbox.Wall `env:"LAZARET_WALL" placeholder:"landlock|namespaces|broker" help:"Force a file wall. By default it is the first of these that works."`
	Scratch string       `env:"LAZARET_SCRATCH" default:"${scratch}" placeholder:"DIR" help:"A directory on a tmpfs for inputs and working directories (default: ${default})."`
}

// with opens the sandbox for the length of use.
func (f sandboxFlags) with(use func(*sandbox.Sandbox) error) error {
	box, err := sandbox.Open(sandbox.Config(f))
	if err != nil {
		return err
	}
	if box.Wall() == sandbox.Broker {
		suitTheBroker()
	}
	err = use(box)
	if closeErr := box.Close(); closeErr != nil {
		return closeErr
	}
	return err
}

// An exitCode ends the program when all has been said.
type exitCode int

func (c exitCode) Error() string { return "exit code " + strconv.Itoa(int(c)) }

const (
	exitRefused exitCode = 1
	exitTrouble exitCode = 2
	// exitNoSandbox is run's code for its own errors, since the program may use 2.
	exitNoSandbox    exitCode = 125
	exitUnsafeOutput exitCode = 126
	exitSignalled    exitCode = 128
)

func main() { os.Exit(int(lazaret(os.Args[1:]))) }

func lazaret(args []string) exitCode {
	if slices.Index(args, untar.Command) == 0 { // The source role runs this, in a sandbox.
		return exitCode(untar.Main(args[1:]))
	}
	if slices.Index(args, sbom.ExamineCommand) == 0 { // It runs this in a sandbox too.
		return exitCode(sbom.ExamineMain(args[1:]))
	}
	var taken bootstrap
	if slices.Index(args, "supervise") == 0 {
		taken.secret, taken.err = supervisor.TakeSecret()
	} else {
		taken.err = errors.New("supervise must be the first argument")
	}
	hostname, _ := os.Hostname() // If it is empty, supervise says what an id must be.
	if len(args) == 0 {
		args = []string{"--help"}
	}
	offered, help := commands, "lazaret --help"
	if i := slices.Index(commandNames, args[0]); i >= 0 { // Setting up the others would slow a short check.
		offered, help = commands[i:i+1], "lazaret "+args[0]+" --help"
	}
	parser := newParser(offered, kong.Vars{"hostname": hostname, "arch": runtime.GOARCH, "cores": strconv.Itoa(min(cores, maxJobs))})
	onError := exitTrouble
	if args[0] == "run" {
		onError = exitNoSandbox
	}
	if args[0] == "check" || args[0] == "disarm" {
		if err := refuseFlagsFromGlobs(args); err != nil {
			complain(err, "rename that file, or write the files as ./NAME or after --")
			return onError
		}
	}
	command, err := parser.Parse(args)
	if err != nil {
		complain(err, "see "+help)
		return onError
	}

	ctx := untilSignalled()
	command.BindTo(ctx, (*context.Context)(nil))
	err = command.Run(taken)
	if code, ok := errors.AsType[exitCode](errors.Join(err, context.Cause(ctx))); ok {
		return code
	}
	if host, ok := errors.AsType[*sandbox.HostError](err); ok {
		complain(err, host.Hint)
	} else if err != nil {
		complain(err, "")
	} else {
		return 0
	}
	return onError
}

// newParser takes the defaults that depend on the host as variables.
func newParser(offered []kong.Option, ofHost kong.Vars) *kong.Kong {
	return kong.Must(&commandLine{}, append(slices.Clone(offered), kong.Name("lazaret"),
		kong.Description("Checks untrusted PDFs with parsers that each run in a sandbox."), ofHost,
		kong.Vars{
			"version":   version(),
			"scratch":   sandbox.DefaultScratch,
			"max_bytes": strconv.Itoa(pdf.DefaultMaxBytes),
			"max_pages": strconv.Itoa(pdf.DefaultMaxPages),
		})...)
}

// untilSignalled lets a command clean up before it exits as a shell would expect.
// A second signal ends it at once.
func untilSignalled() context.Context {
	ctx, cancel := context.WithCancelCause(context.Background())
	received := make(chan os.Signal, 1)
	for _, number := range []os.Signal{unix.SIGINT, unix.SIGTERM, unix.SIGHUP} {
		if !signal.Ignored(number) { // As under nohup.
			signal.Notify(received, number)
		}
	}
	// A closed stdout then fails the write, and does not end the program on the spot.
	signal.Ignore(unix.SIGPIPE)
	go func() {
		number, _ := (<-received).(unix.Signal)
		signal.Stop(received)
		cancel(exitSignalled + exitCode(number))
	}()
	return ctx
}

func complain(err error, hint string) {
	if errors.Is(err, unix.EPIPE) {
		return // The reader has had enough, as head does.
	}
	fmt.Fprintln(os.Stderr, "error:", printable.Text(err.Error()))
	if hint != "" {
		fmt.Fprintln(os.Stderr, "hint:", hint)
	}
}

func note(text string) { fmt.Fprintln(os.Stderr, "note:", printable.Text(text)) }

// release is the version that make release gives to the linker.
var release string

func version() string {
	if release != "" {
		return "lazaret " + release
	}
	if build, ok := debug.ReadBuildInfo(); ok {
		return "lazaret " + build.Main.Version
	}
	return "lazaret"
}
