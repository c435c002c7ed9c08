// Command lazaret-api quarantines uploads, scans them with clamd, offers them to
// checkers, and alone gives the verdict. See docs/operating.md.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/alecthomas/kong"
)

type commandLine struct {
	Serve   serveCommand   `cmd:"" default:"withargs" help:"Serve apps and checkers. This is the default."`
	Migrate migrateCommand `cmd:"" help:"Bring the database's schema up to date, and exit."`
	Backup  backupCommand  `cmd:"" help:"Write a copy of the SQLite database, also while the API runs."`
	Move    moveCommand    `cmd:"" help:"Copy a stopped SQLite installation to an empty PostgreSQL database, and its files to a bucket if one is given."`

	Version kong.VersionFlag `env:"-" help:"Print the version."`
}

// A hinted error says what to change.
type hinted struct {
	error
	hint string
}

// release is the version that make release gives to the linker.
var release string

func main() {
	version := "lazaret-api"
	if build, ok := debug.ReadBuildInfo(); ok {
		version += " " + cmp.Or(release, build.Main.Version)
	}
	parser := kong.Must(&commandLine{}, kong.Name("lazaret-api"), kong.DefaultEnvars("LAZARET"), kong.Vars{"version": version},
		kong.Description("Quarantines uploads, scans them, has them checked, and gives the verdict.\n\n"+
			"Secrets come from the environment: "+inspectSecretVariable+", and "+submitTokenVariable+" with "+reviewTokenVariable+". "+
			"Links need "+fetchSecretVariable+", stored objects "+tagSecretVariable+", callbacks "+callbackKeyVariable+
			", and source scans "+sourceSecretVariable+"."))
	command, err := parser.Parse(os.Args[1:])
	if err != nil {
		err = hinted{err, "see lazaret-api serve --help"}
	} else {
		ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
		context.AfterFunc(ctx, stop) // A second signal ends the process at once.
		command.BindTo(ctx, (*context.Context)(nil))
		err = command.Run(slog.New(slog.NewJSONHandler(os.Stderr, nil)))
	}
	if err == nil {
		return
	}
	fmt.Fprintln(os.Stderr, "error:", err)
	if known, ok := errors.AsType[hinted](err); ok {
		fmt.Fprintln(os.Stderr, "hint:", known.hint)
	}
	os.Exit(2)
}
