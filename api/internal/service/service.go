// Package service wires the features into one replica of the API. Its tests cover the rules of the whole API.
package service

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/lazaret-sandbox/lazaret/api/internal/apps"
	"github.com/lazaret-sandbox/lazaret/api/internal/blobs"
	"github.com/lazaret-sandbox/lazaret/api/internal/callbacks"
	"github.com/lazaret-sandbox/lazaret/api/internal/checkers"
	"github.com/lazaret-sandbox/lazaret/api/internal/jobs"
	"github.com/lazaret-sandbox/lazaret/api/internal/objects"
	"github.com/lazaret-sandbox/lazaret/api/internal/proposals"
	"github.com/lazaret-sandbox/lazaret/api/internal/review"
	"github.com/lazaret-sandbox/lazaret/api/internal/scanner"
	"github.com/lazaret-sandbox/lazaret/api/internal/server"
	"github.com/lazaret-sandbox/lazaret/api/internal/sources"
	"github.com/lazaret-sandbox/lazaret/api/internal/store"
	"github.com/prometheus/client_golang/prometheus"
)

const upkeepEvery = 2 * time.Second

// Config is all that a replica starts with.
type Config struct {
	Apps      []apps.App
	Scanner   scanner.Config
	Checkers  checkers.Settings
	Proposals proposals.Settings
	Objects   objects.Settings
	Sources   sources.Settings
	Spool     blobs.Spool
	// Bucket is nil if files go into the database.
	Bucket *blobs.Bucket
}

// A Service is one replica.
type Service struct {
	// These are the three listeners' handlers. api/openapi.yaml describes the first two.
	Public, Checking, Operations http.Handler
	Engine                       *jobs.Engine
	Outbox                       *callbacks.Outbox
	// Chores are the periodic background tasks. Any number of replicas can run them.
	Chores []func(context.Context) error
}

// New builds a replica and records its checking switch. No background work starts before [Service.Run].
func New(ctx context.Context, db *store.DB, log *slog.Logger, config Config) (*Service, error) {
	trial, err := config.Spool.Create()
	if err != nil {
		return nil, fmt.Errorf("the spool: %w", err)
	}
	trial.Close()
	config.Scanner.Now, config.Scanner.Log = db.Now, log
	engine, scans := &jobs.Engine{DB: db, Log: log, Rules: map[jobs.Kind]*jobs.Rules{}}, scanner.New(db, config.Scanner)
	staff, files, outbox := checkers.New(engine, config.Checkers), blobs.New(engine, config.Spool, config.Bucket), callbacks.New(engine, config.Apps)
	proposed, snapshots := proposals.New(engine, files, staff, scans, outbox, config.Proposals), sources.New(engine, staff, config.Spool, config.Sources)
	stored, err := objects.New(engine, config.Spool, scans, outbox, config.Apps, config.Objects)
	if err != nil {
		return nil, err
	}
	if current, err := db.Current(ctx); err != nil {
		return nil, err
	} else if !current {
		log.Warn("the schema is behind: nothing is admitted until lazaret-api migrate has run")
	} else if err := files.CheckBucket(ctx); err != nil {
		return nil, err
	} else if err := staff.RecordSwitch(ctx); err != nil {
		return nil, err
	}

	registry, routing := prometheus.NewRegistry(), server.Server{Apps: config.Apps, Log: log}
	registry.MustRegister(outbox.Attempts, snapshots.Ingests, server.Metrics(scans.Collect), server.Metrics(staff.Collect),
		server.Metrics(proposed.Collect), server.Metrics(stored.Collect), storageMetrics(db, config))
	// Asking whether the scanner is ready keeps the signatures' age current. It logs its own failures.
	watchScanner := func(ctx context.Context) error {
		if !staff.Off {
			_ = scans.Ready(ctx)
		}
		return nil
	}
	return &Service{
		Public:     routing.Handler(slices.Concat(proposed.Routes(), stored.Routes(staff.Ready), snapshots.Routes(), review.Routes(db, staff, proposed))),
		Checking:   routing.Handler(slices.Concat(staff.Routes(), proposed.CheckingRoutes(), snapshots.CheckingRoutes())),
		Operations: server.Operations(db.Ping, registry), Engine: engine, Outbox: outbox,
		Chores: []func(context.Context) error{staff.Upkeep, engine.Expire, engine.ForgetStrikes, proposed.Purge, snapshots.Purge, stored.Purge, watchScanner},
	}, nil
}

// Run does the jobs and the chores until ctx ends. Each chore has its own loop, so that one that is stuck delays no other.
func (s *Service) Run(ctx context.Context) {
	var running sync.WaitGroup
	running.Go(func() { s.Engine.Run(ctx) })
	running.Go(func() { s.Engine.DB.Listen(ctx, s.Engine.Log) })
	for _, chore := range s.Chores {
		running.Go(func() {
			for ticks := time.Tick(upkeepEvery); ctx.Err() == nil; {
				current, err := s.Engine.DB.Current(ctx)
				if current {
					err = chore(ctx)
				}
				if err != nil && ctx.Err() == nil {
					s.Engine.Log.Error("upkeep failed", "error", err)
				}
				select {
				case <-ctx.Done():
				case <-ticks:
				}
			}
		})
	}
	running.Wait()
}
