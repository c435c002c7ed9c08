package main

import (
	"context"
	"errors"
	"log/slog"

	"github.com/lazaret-sandbox/lazaret/roles/fetch"
	"github.com/lazaret-sandbox/lazaret/roles/inspect"
	"github.com/lazaret-sandbox/lazaret/roles/source"
	"github.com/lazaret-sandbox/lazaret/sandbox"
	"github.com/lazaret-sandbox/lazaret/sandbox/selftest"
	"github.com/lazaret-sandbox/lazaret/supervisor"
	"github.com/lazaret-sandbox/lazaret/tools/pdf"
	"github.com/lazaret-sandbox/lazaret/tools/sbom"
	"github.com/lazaret-sandbox/lazaret/tools/untar"
)

// A role is what a checker leases.
type role string

const (
	inspectRole role = "inspect"
	fetchRole   role = "fetch"
	sourceRole  role = "source"
)

// sourceFlags are the source role's.
type sourceFlags struct {
	Forge  string `group:"For the role source" env:"LAZARET_FORGE" placeholder:"URL" help:"The one forge that it downloads from."`
	Volume string `group:"For the role source" env:"LAZARET_VOLUME" placeholder:"DIR" help:"A directory with 768 MiB of disk, for an archive and its files."`

	UnprefixedArchives bool `group:"For the role source" env:"LAZARET_UNPREFIXED_ARCHIVES" help:"The forge has PREFIX_ARCHIVE_FILES=false."`

	forge *source.Forge
}

func (f *sourceFlags) check() (err error) {
	if f.Forge == "" || f.Volume == "" {
		return errors.New("the role source needs --forge and --volume")
	}
	f.forge, err = source.NewForge(f.Forge)
	return err
}

// withRole calls supervise with the role's part of the configuration, once it is fit to work.
func (c *superviseCommand) withRole(ctx context.Context, log *slog.Logger, supervise func(supervisor.Config)) error {
	switch c.Role {
	case fetchRole: // It starts no program, so it has nothing to confine.
		supervise(supervisor.Config{Do: fetch.New().Do})
	case inspectRole:
		return c.withProven(ctx, log, pdf.Profiles(), func(box *sandbox.Sandbox) error {
			worker, err := inspect.New(ctx, pdf.NewInspector(box, c.Jobs))
			if err == nil {
				log.Info("the tools start", "tools", worker.Versions, "profiles", worker.ProfileDigests)
				supervise(supervisor.Config{ToolVersions: worker.Versions, Do: worker.Do})
			}
			return err
		})
	case sourceRole:
		return c.withProven(ctx, log, sbom.Profiles(), func(box *sandbox.Sandbox) error {
			lister, err := sbom.New(ctx, box, c.Volume)
			if err == nil {
				if c.UnprefixedArchives {
					lister.Layout = untar.Unprefixed
				}
				log.Info("the tools start", "tools", lister.Versions, "profiles", lister.ProfileDigests)
				supervise(supervisor.Config{ToolVersions: lister.Versions, Do: source.Worker{Forge: c.forge, Lister: lister}.Do})
			}
			return err
		})
	}
	return nil
}

// withProven gives use a sandbox only if every wall holds under those profiles.
func (c *superviseCommand) withProven(ctx context.Context, log *slog.Logger, profileNames []string, use func(*sandbox.Sandbox) error) error {
	under, err := loadProfiles(profileNames)
	if err != nil {
		return err
	}
	return c.with(func(box *sandbox.Sandbox) error {
		report, err := selftest.Gate(ctx, box, under)
		if err != nil {
			return err
		}
		if !report.Passed() {
			for _, row := range report.Rows {
				if row.Status == selftest.Breach || row.Status == selftest.Failed {
					log.Error("self-test", "attempt", row.Attempt, "status", row.Status, "detail", details(row))
				}
			}
			return errors.New("the self-test failed")
		}
		log.Info("the self-test passed", "wall", report.Wall, "stopped", report.Count(selftest.Stopped))
		return use(box)
	})
}
