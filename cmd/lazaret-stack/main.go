// Command stack is behind make up, make down and make demo. Run it in the checkout.
package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/lazaret-sandbox/lazaret/internal/stack"
)

// startTime allows for clamd, which takes a while over ClamAV's real signatures.
const startTime = 3 * time.Minute

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	commands := map[string]func(context.Context) error{"up": up, "keep": keep, "down": down, "demo": demo}
	err := errors.New("usage: stack up|down|demo")
	if len(os.Args) == 2 && commands[os.Args[1]] != nil {
		err = commands[os.Args[1]](ctx)
	}
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func newStack(dir string, secrets stack.Secrets) (*stack.Stack, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	dir, err = filepath.Abs(dir)
	return &stack.Stack{Bin: filepath.Dir(self), Dir: dir, Secrets: secrets}, err
}

// start returns when a proposal would be admitted. Without signatures it uses the test ones.
func start(ctx context.Context, s *stack.Stack, signatures string) (api *stack.API, err error) {
	if signatures == "" {
		if signatures, err = stack.TestSignatures(ctx, s.Dir); err != nil {
			return nil, err
		}
	}
	clamd, err := s.StartClamd(signatures)
	if err != nil {
		return nil, err
	}
	checkers, err := addRoles(s)
	if err != nil {
		return nil, err
	}
	if api, err = s.StartAPI("api", "--inspect-replicas=4"); err != nil {
		return nil, err
	}
	parts := []*stack.Process{clamd, api.Process}
	// await gives up as soon as a part has exited, and shows what it said.
	await := func(check func() error) (failure error) {
		err := stack.Await(ctx, startTime, func() error {
			for _, part := range parts {
				if len(part.Exits()) > 0 {
					log, _ := os.ReadFile(part.Log)
					failure = fmt.Errorf("%s ends:\n%s", part.Log, log[max(len(log)-1000, 0):])
					return nil
				}
			}
			return check()
		})
		if err != nil {
			return fmt.Errorf("%w; see the logs in %s", err, s.Dir)
		}
		return failure
	}
	// A supervisor that finds no API waits 15 s before it asks again.
	if err := await(func() error { _, err := api.Availability(ctx); return err }); err != nil {
		return nil, err
	}
	earlier, _ := os.ReadFile(api.Log)
	logged := len(earlier)
	for name, env := range checkers {
		checker, err := s.StartSupervisor(name, api, append(env, "LAZARET_WALL="+os.Getenv("LAZARET_WALL"))...)
		if err != nil {
			return nil, err
		}
		parts = append(parts, checker)
	}
	_, api.Links = checkers["fetcher"]
	return api, await(func() error {
		// Availability says nothing of a source worker.
		if log, _ := os.ReadFile(api.Log); checkers["source"] != nil && !bytes.Contains(log[min(logged, len(log)):], []byte(`"role":"source"`)) {
			return errors.New("the source worker has no session")
		}
		return api.Available(ctx)
	})
}

// addRoles gives, by name, the environment of each checker that make was asked for.
func addRoles(s *stack.Stack) (checkers map[string][]string, err error) {
	checkers = map[string][]string{"supervisor": nil}
	switch links, forge, organisation := os.Getenv("LINKS"), os.Getenv("FORGE"), os.Getenv("FORGE_ORG"); {
	case links != "" && links != "on":
		return nil, errors.New("LINKS must be on, or not be set")
	case (forge == "") != (organisation == ""):
		return nil, errors.New("give FORGE and FORGE_ORG together")
	case forge != "":
		checkers["source"], _, err = s.AddSources(forge, organisation)
	}
	if os.Getenv("LINKS") == "on" {
		s.AddLinks()
		checkers["fetcher"] = []string{"LAZARET_ROLE=fetch", "LAZARET_SECRET=" + s.Secrets.Fetch}
	}
	return checkers, err
}
