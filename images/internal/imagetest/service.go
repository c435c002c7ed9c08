package imagetest

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/lazaret-sandbox/lazaret/apiclient"
	"github.com/lazaret-sandbox/lazaret/internal/container"
	"github.com/lazaret-sandbox/lazaret/internal/stack"
)

const (
	usualLease = 55 * time.Second
	checkerID  = "under-test"

	sessionCall = "POST /checking/v1/session"
	leaseCall   = "POST /checking/v1/lease"
	bytesCall   = "GET /checking/v1/jobs/{id}/bytes"
	resultCall  = "POST /checking/v1/jobs/{id}/result"
)

// A service is the API and clamd, from their images. It admits proposals before any checker runs.
type service struct {
	stack.Client
	trial       *trial
	api         *container.Container
	checkingURL string
}

func (t *trial) serve(ctx context.Context, lease time.Duration) (_ *service, err error) {
	defer func() { err = setup(err) }()
	signatures, err := stack.TestSignatures(ctx, t.dir)
	if err != nil {
		return nil, err
	}
	address := stack.FreeAddress()
	clamd, err := t.start(ctx, container.Libcontainer{}, t.Clamd, container.Options{
		Env:             []string{"LAZARET_LISTEN=" + address, "LAZARET_PROBE_LISTEN=" + stack.FreeAddress(), "LAZARET_UPDATE=false", "LAZARET_SCRATCH=/dev/shm"},
		ReadOnlyVolumes: map[string]string{"/var/lib/clamav": signatures},
	})
	if err == nil {
		err = await(ctx, clamd, "it listens", func() bool { return stack.Listens(ctx, address) })
	}
	if err != nil {
		return nil, fmt.Errorf("the clamd image: %w", err)
	}

	public, private, secrets := stack.FreeAddress(), stack.FreeAddress(), stack.NewSecrets()
	s := &service{Client: stack.Client{URL: "http://" + public, Secrets: secrets}, trial: t, checkingURL: "http://" + private}
	s.api, err = t.start(ctx, container.Libcontainer{}, t.API, container.Options{
		Env: append(secrets.APIEnv(), "LAZARET_DATABASE=/dev/shm/lazaret.db", "LAZARET_SPOOL=/dev/shm",
			"LAZARET_CLAMD="+address, "LAZARET_INSPECT_LEASE="+lease.String(),
			"LAZARET_LISTEN="+public, "LAZARET_CHECKING_LISTEN="+private, "LAZARET_METRICS_LISTEN="+stack.FreeAddress()),
	})
	if err == nil {
		err = await(ctx, s.api, "it admits proposals", func() bool { return s.heartbeat(ctx) == nil && s.Available(ctx) == nil })
	}
	if err != nil {
		return nil, fmt.Errorf("the api image: %w", err)
	}
	return s, nil
}

// heartbeat polls as a checker would, so that jobs can be queued before the real one starts.
func (s *service) heartbeat(ctx context.Context) error {
	client, clientErr := apiclient.New(s.checkingURL, "image-test")
	secret, secretErr := apiclient.NewSecret(s.Secrets.Inspect)
	if err := errors.Join(clientErr, secretErr); err != nil {
		return err
	}
	session, err := client.OpenSession(ctx, secret)
	if err != nil {
		return err
	}
	_, err = session.Lease(ctx, map[string]string{}, 0)
	return errors.Join(err, session.End(ctx))
}

// supervise starts the image by its own entrypoint, and returns once it has a session.
func (s *service) supervise(ctx context.Context, act ...string) (*container.Container, error) {
	before := s.calls(sessionCall)
	checker, err := s.trial.startChecker(ctx, container.Options{Env: []string{
		"LAZARET_SECRET=" + s.Secrets.Inspect, "LAZARET_CHECKING_URL=" + s.checkingURL,
		"LAZARET_CHECKER_ID=" + checkerID, "LAZARET_METRICS_LISTEN=" + stack.FreeAddress(),
	}}, act...)
	if err == nil {
		err = await(ctx, checker, "it asks for a session", func() bool { return s.calls(sessionCall) > before })
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errNoStart, err)
	}
	return checker, nil
}

// calls counts those of the checker's calls that the API's audit log shows to have succeeded.
func (s *service) calls(call string) (count int) {
	for _, line := range logOf(s.api) {
		if line.Msg == "audit" && line.Checker == checkerID && line.Call == call && line.Status < 300 && (call != leaseCall || line.Status == 200) {
			count++
		}
	}
	return count
}

// queue proposes each file for a proposer of its own.
func (s *service) queue(ctx context.Context, files ...[]byte) (proposals []stack.Proposal, err error) {
	for i, file := range files {
		proposal, err := s.Propose(ctx, fmt.Sprint("proposer-", i), fmt.Sprint("file-", i), file)
		if err != nil {
			return nil, setup(err)
		}
		proposals = append(proposals, proposal)
	}
	return proposals, nil
}

// verdict waits for a proposal's verdict, and returns its state and code.
func (s *service) verdict(ctx context.Context, checker *container.Container, proposal stack.Proposal) (string, error) {
	err := await(ctx, checker, "there is a verdict", func() bool {
		got, err := s.Get(ctx, proposal.ID, "1s")
		if err == nil {
			proposal = got
		}
		return proposal.State != "checking"
	})
	return strings.TrimSpace(proposal.State + " " + proposal.Code), err
}
