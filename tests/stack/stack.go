// Package stack runs clamd, lazaret-api and supervisors on loopback, from built
// binaries. It serves make up, make demo and the end-to-end tests.
package stack

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"net"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Secrets are a stack's credentials.
type Secrets struct{ Inspect, Submit, Review string }

// NewSecrets makes random ones.
func NewSecrets() Secrets {
	secret := func() string { return rand.Text() + rand.Text() }
	return Secrets{secret(), secret(), secret()}
}

// A Stack is a set of processes that share a directory. Fill in its fields, and
// start clamd, an API and a supervisor, in that order.
type Stack struct {
	// Source is the checkout, Bin holds the two binaries, and Dir the state and logs.
	Source, Bin, Dir string
	Secrets          Secrets
	// Database is an SQLite file in Dir by default.
	Database string

	clamd     string
	processes []*Process
}

// An API is one replica.
type API struct {
	*Process
	Client
	CheckingURL, MetricsURL string
}

var usedPorts sync.Map

// FreeAddress picks a port below those that outgoing connections get, so that it
// is still free when a process restarts.
func FreeAddress() string {
	for {
		address := fmt.Sprint("127.0.0.1:", 10_000+mathrand.IntN(20_000))
		if _, used := usedPorts.LoadOrStore(address, true); used {
			continue
		}
		if listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", address); err == nil {
			_ = listener.Close()
			return address
		}
	}
}

// Start adds a process, whose log is NAME.log.
func (s *Stack) Start(name string, again bool, env []string, words ...string) (*Process, error) {
	process, err := Start(filepath.Join(s.Dir, name+".log"), again, env, words...)
	if err == nil {
		s.processes = append(s.processes, process)
	}
	return process, err
}

// Stop stops every process, the last first.
func (s *Stack) Stop() {
	for _, process := range slices.Backward(s.processes) {
		process.Stop()
	}
}

// TestSignatures writes a database that finds only EICAR, and gives its directory.
func (s *Stack) TestSignatures(ctx context.Context) (string, error) {
	dir := filepath.Join(s.Dir, "test-signatures")
	if output, err := exec.CommandContext(ctx, s.Source+"/scripts/test-signatures", dir).CombinedOutput(); err != nil {
		return "", fmt.Errorf("write test signatures: %w: %s", err, output)
	}
	return dir, nil
}

// StartClamd takes the directory of its signatures.
func (s *Stack) StartClamd(signatures string) (*Process, error) {
	s.clamd = FreeAddress()
	_, port, _ := strings.Cut(s.clamd, ":")
	process, err := s.Start("clamd", true, nil, s.Source+"/scripts/clamd", s.Dir, port, signatures)
	if err == nil {
		go killOnceDeaf(process, s.clamd)
	}
	return process, err
}

// killOnceDeaf ends a clamd that has closed its port. After SHUTDOWN it would
// finish its scans first, and some files keep it busy for minutes.
func killOnceDeaf(clamd *Process, address string) {
	for listened := 0; ; {
		select {
		case <-clamd.ended:
			return
		case <-time.After(time.Second):
		}
		pid := clamd.PID()
		connection, err := new(net.Dialer).DialContext(context.Background(), "tcp", address)
		if err == nil {
			listened = pid
			connection.Close()
		} else if listened == pid && pid == clamd.PID() && errors.Is(err, syscall.ECONNREFUSED) {
			_ = clamd.Kill() // It may have exited by itself.
		}
	}
}

// StartAPI takes flags for lazaret-api.
func (s *Stack) StartAPI(name string, flags ...string) (*API, error) {
	public, private, metrics := FreeAddress(), FreeAddress(), FreeAddress()
	env := []string{
		"LAZARET_INSPECT_SECRET=" + s.Secrets.Inspect, "LAZARET_SUBMIT_TOKEN=" + s.Secrets.Submit, "LAZARET_REVIEW_TOKEN=" + s.Secrets.Review,
		"LAZARET_DATABASE=" + cmp.Or(s.Database, s.Dir+"/lazaret.db"), "LAZARET_CLAMD=" + s.clamd,
		"LAZARET_LISTEN=" + public, "LAZARET_CHECKING_LISTEN=" + private, "LAZARET_METRICS_LISTEN=" + metrics,
	}
	process, err := s.Start(name, true, env, append([]string{s.Bin + "/lazaret-api"}, flags...)...)
	return &API{process, Client{"http://" + public, s.Secrets}, "http://" + private, "http://" + metrics}, err
}

// SupervisorEnv is all that lazaret supervise needs.
func (s *Stack) SupervisorEnv(name string, api *API) []string {
	return []string{
		"LAZARET_SECRET=" + s.Secrets.Inspect, "LAZARET_CHECKING_URL=" + api.CheckingURL,
		"LAZARET_CHECKER_ID=" + name, "LAZARET_METRICS_LISTEN=" + FreeAddress(),
	}
}

// StartSupervisor takes more of its environment.
func (s *Stack) StartSupervisor(name string, api *API, env ...string) (*Process, error) {
	return s.Start(name, true, append(s.SupervisorEnv(name, api), env...), s.Bin+"/lazaret", "supervise")
}

// Await calls check until it succeeds, and otherwise gives its last error.
func Await(ctx context.Context, patience time.Duration, check func() error) error {
	for deadline := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
		if err := check(); err == nil || ctx.Err() != nil || time.Now().After(deadline) {
			return err
		}
	}
}
