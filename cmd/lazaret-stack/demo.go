package main

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"

	"github.com/lazaret-sandbox/lazaret/internal/stack"
)

func demo(ctx context.Context) (err error) {
	good, goodErr := os.ReadFile("samples/report.pdf")
	active, activeErr := os.ReadFile("samples/script.pdf")
	dir, dirErr := os.MkdirTemp("", "lazaret-demo-")
	if err := errors.Join(goodErr, activeErr, dirErr); err != nil {
		return err
	}
	s, err := newStack(dir, stack.NewSecrets())
	if err != nil {
		return err
	}
	defer func() {
		if s.Stop(); err == nil { // Otherwise the logs are wanted.
			err = os.RemoveAll(dir)
		}
	}()
	fmt.Println("Starting a throw-away clamd, API and supervisor. clamd has TEST SIGNATURES, which find only EICAR.")
	disarming, err := s.AddApp("disarming", "disarm = true")
	if err != nil {
		return err
	}
	api, err := start(ctx, s, "")
	if err != nil {
		return err
	}

	for _, upload := range []struct {
		name    string
		content []byte
		want    string
	}{{"samples/script.pdf", active, "active_content"}, {"the EICAR test file", stack.EICAR(), "infected"}, {"samples/report.pdf", good, ""}} {
		fmt.Printf("\nUploading %s\n  sha256     %x\n", upload.name, sha256.Sum256(upload.content))
		proposal, err := api.Propose(ctx, "demo", upload.name, upload.content)
		if err == nil {
			proposal, err = api.Get(ctx, proposal.ID, "30s")
		}
		if err != nil {
			return err
		}
		fmt.Printf("  scan       %s (%s)\n  %-9s  %s\n", proposal.Scan.Outcome, proposal.Scan.Engine, proposal.State, proposal.Message)
		if _, err := api.Accepted(ctx, proposal.ID); err == nil || proposal.Code != upload.want {
			return fmt.Errorf("%s should have the code %q, and not be published yet", upload.name, upload.want)
		}
		if upload.want == "" {
			if err := publish(ctx, api, proposal, upload.content); err != nil {
				return err
			}
		}
	}
	if err := disarm(ctx, api.As(disarming), active); err != nil {
		return err
	}
	fmt.Println("\nOnly approved files are served, byte for byte. To try your own: make up.")
	return nil
}

func disarm(ctx context.Context, app stack.Client, active []byte) error {
	fmt.Println("\nUploading samples/script.pdf again, for an app whose policy has disarm")
	proposal, err := app.Check(ctx, "demo", active)
	if err != nil {
		return err
	}
	fmt.Printf("  copy       %s\n  %-9s  %s\n", proposal.SHA256, proposal.State, proposal.Message)
	if proposal.State != "checked" || proposal.Original.SHA256 == "" {
		return errors.New("samples/script.pdf should have a checked copy")
	}
	return nil
}

func publish(ctx context.Context, api *stack.API, proposal stack.Proposal, uploaded []byte) error {
	proposal, err := api.Approve(ctx, proposal)
	if err != nil {
		return err
	}
	served, err := api.Accepted(ctx, proposal.ID)
	if err != nil {
		return err
	}
	fmt.Printf("  %-9s  %s\n  served     %x\n", proposal.State, proposal.Message, sha256.Sum256(served))
	if !bytes.Equal(served, uploaded) {
		return errors.New("the served bytes are not the uploaded ones")
	}
	return nil
}
