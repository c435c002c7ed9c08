// Command lazaret-imagetest shows that a checker image still isolates, under runc's
// libcontainer and under gVisor. Build it with -tags seccomp. See docs/images.md.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/alecthomas/kong"
	"github.com/lazaret-sandbox/lazaret/images/internal/imagetest"
	"github.com/lazaret-sandbox/lazaret/internal/container"
	"github.com/lazaret-sandbox/lazaret/internal/corpus"
	"github.com/lazaret-sandbox/lazaret/internal/printable"
	"github.com/lazaret-sandbox/lazaret/sandbox"
	"github.com/opencontainers/runc/libcontainer/seccomp"
)

const (
	exitFailed  = 1
	exitTrouble = 2
)

type commandLine struct {
	Image string `arg:"" help:"The checker image: an OCI or Docker archive, or a reference that names its registry."`

	API       string            `default:"dist/images/api.tar" placeholder:"IMAGE" help:"The api image to test it against (default: ${default})."`
	Clamd     string            `default:"dist/images/clamd.tar" placeholder:"IMAGE" help:"The clamd image (default: ${default})."`
	Runtime   []string          `enum:"libcontainer,no-landlock,runsc" default:"libcontainer,no-landlock,runsc" help:"The runtimes to test under. no-landlock is libcontainer as on a kernel without Landlock."`
	Runsc     string            `default:"runsc" placeholder:"PROGRAM" help:"gVisor's runsc (default: from PATH)."`
	RunscFlag []string          `sep:"none" placeholder:"FLAG" help:"A flag that your nodes give runsc. Repeat it for more."`
	RunscWall sandbox.Wall      `enum:",landlock,namespaces,broker" default:"" placeholder:"WALL" help:"The file wall to expect in gVisor (default: any, since it depends on the release and its flags)."`
	Only      []imagetest.Check `enum:"process,selftest,secret,abnormal,files,corpus" placeholder:"CHECK" help:"Run only these of: ${enum}."`
	Corpus    string            `type:"existingdir" placeholder:"DIR" help:"Also score these PDFs inside the image, by DIR/manifest.tsv."`
	JUnit     string            `name:"junit" type:"path" placeholder:"FILE" help:"Also write the rows there, as JUnit XML."`
}

func main() {
	var line commandLine
	parser := kong.Must(&line, kong.Name("lazaret-imagetest"), kong.Description(
		"Shows that a checker image isolates. It exits 0 if every row passes, 1 if one fails, and 2 if it could not test."))
	if _, err := parser.Parse(os.Args[1:]); err != nil {
		fmt.Fprintf(os.Stderr, "error: %s\nhint: see lazaret-imagetest --help\n", printable.Text(err.Error()))
		os.Exit(exitTrouble)
	}
	syscall.Umask(0o022) // The containers' user must be able to read their volumes.
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	half := line.prepare
	if os.Getenv(planVariable) != "" {
		half = line.test
	}
	code, err := half(ctx)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "error:", printable.Text(err.Error()))
		code = exitTrouble
	}
	os.Exit(code)
}

// check finds what is missing before anything is pulled.
func (c *commandLine) check() error {
	if !seccomp.Enabled {
		return errors.New("this program was built without -tags seccomp")
	}
	if os.Geteuid() != 0 {
		return errors.New("running containers takes root: use sudo")
	}
	if len(c.Runtime) == 0 {
		return errors.New("--runtime names none")
	}
	if _, err := exec.LookPath("gcc"); err != nil {
		return errors.New("gcc is needed, to compile the stand-ins")
	}
	if _, err := exec.LookPath(c.Runsc); err != nil && slices.Contains(c.Runtime, "runsc") {
		return fmt.Errorf("%w: name it with --runsc, or leave gVisor out with --runtime=libcontainer", err)
	}
	if c.Corpus != "" {
		if _, err := corpus.Read(c.Corpus); err != nil {
			return err
		}
	} else if slices.Contains(c.Only, imagetest.Corpus) {
		return errors.New("--only=corpus needs --corpus")
	}
	if c.JUnit != "" && !strings.EqualFold(filepath.Ext(c.JUnit), ".xml") {
		return errors.New("--junit overwrites its file, whose name must end in .xml")
	} else if c.JUnit != "" { // Empty the file now, so that an aborted run leaves no earlier run's results.
		return os.WriteFile(c.JUnit, nil, 0o666)
	}
	return nil
}

// prepare unpacks the images, which may need the network, and then runs the tests in a child process that has none.
func (c *commandLine) prepare(ctx context.Context) (code int, err error) {
	if err := c.check(); err != nil {
		return 0, err
	}
	plan := imagetest.Plan{Only: c.Only, CorpusDir: c.Corpus}
	if plan.Work, err = os.MkdirTemp("", "lazaret-imagetest-"); err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(plan.Work)) }()
	if plan.Checker, err = container.Unpack(ctx, c.Image, filepath.Join(plan.Work, "checker")); err != nil {
		return 0, err
	}
	if plan.API, err = container.Unpack(ctx, c.API, filepath.Join(plan.Work, "api")); err != nil {
		return 0, fmt.Errorf("--api, which make images builds: %w", err)
	}
	if plan.Clamd, err = container.Unpack(ctx, c.Clamd, filepath.Join(plan.Work, "clamd")); err != nil {
		return 0, fmt.Errorf("--clamd, which make images builds: %w", err)
	}
	return runIsolated(ctx, plan)
}

func (c *commandLine) test(ctx context.Context) (int, error) {
	plan, err := enterIsolation()
	if err != nil {
		return 0, err
	}
	table := newTable(plan.Checker)
	for _, under := range []struct {
		runtime container.Runtime
		wall    sandbox.Wall
	}{
		{container.Libcontainer{}, sandbox.Landlock},
		{container.Libcontainer{NoLandlock: true}, sandbox.Broker},
		{container.Runsc{Path: c.Runsc, Flags: c.RunscFlag}, c.RunscWall},
	} {
		if !slices.Contains(c.Runtime, under.runtime.Name()) {
			continue
		}
		if err := plan.Run(ctx, under.runtime, under.wall, table.add); err != nil {
			return 0, err
		}
	}
	return table.finish(c.JUnit)
}
