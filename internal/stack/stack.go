// Package stack runs clamd, lazaret-api and supervisors on loopback, from built
// binaries. It serves make up, make demo and the end-to-end tests.
package stack

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	_ "embed" // For the script.
	"fmt"
	mathrand "math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"time"
)

// Secrets are a stack's credentials.
type Secrets struct{ Inspect, Fetch, Source, Tag, Submit, Review, Callback string }

// NewSecrets returns random credentials.
func NewSecrets() Secrets {
	secret := func() string { return fmt.Sprintf("%x", sha256.Sum256([]byte(rand.Text()+rand.Text()))) }
	return Secrets{secret(), secret(), secret(), secret(), secret(), secret(), secret()}
}

// APIEnv returns the credentials that every API needs, as environment variables.
func (s Secrets) APIEnv() []string {
	return []string{"LAZARET_INSPECT_SECRET=" + s.Inspect, "LAZARET_SUBMIT_TOKEN=" + s.Submit, "LAZARET_REVIEW_TOKEN=" + s.Review}
}

// A Stack is a set of processes that share a directory. Fill in its fields, and
// start clamd, an API and a supervisor, in that order.
type Stack struct {
	// ClamdPath, if it is set, is the PATH on which the keeper looks for clamd.
	ClamdPath string
	// Bin holds the binaries, and Dir the state and logs.
	Bin, Dir string
	Secrets  Secrets
	// Database is an SQLite file in Dir by default.
	Database string
	// Clamd is clamd's address, once it has been started.
	Clamd string
	// APIEnv holds extra environment variables for the API.
	APIEnv []string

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

// Listens reports whether the address takes a connection.
func Listens(ctx context.Context, address string) bool {
	connection, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	return err == nil && connection.Close() == nil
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

//go:embed test-signatures
var testSignatures string

// TestSignatures writes, beneath parent, a signature database that finds only EICAR, and returns its directory.
func TestSignatures(ctx context.Context, parent string) (string, error) {
	dir := filepath.Join(parent, "test-signatures")
	if output, err := exec.CommandContext(ctx, "sh", "-c", testSignatures, "test-signatures", dir).CombinedOutput(); err != nil {
		return "", fmt.Errorf("write test signatures: %w: %s", err, output)
	}
	return dir, nil
}

// StartClamd starts lazaret-clamd with flags, on the signatures in a directory. It does not update them.
func (s *Stack) StartClamd(signatures string, flags ...string) (*Process, error) {
	s.Clamd = FreeAddress()
	env := []string{
		"PATH=" + cmp.Or(s.ClamdPath, os.Getenv("PATH")+":/usr/sbin"), "LAZARET_LISTEN=" + s.Clamd, "LAZARET_PROBE_LISTEN=" + FreeAddress(),
		"LAZARET_SIGNATURES=" + signatures, "LAZARET_UPDATE=false", "LAZARET_SCRATCH=" + s.Dir,
	}
	return s.Start("clamd", true, env, append([]string{s.Bin + "/lazaret-clamd"}, flags...)...)
}

// AddStorage gives the app a directory for its objects, and callbacks if there is a URL. Call it before [Stack.StartAPI].
func (s *Stack) AddStorage(callbackURL string) (dir string, err error) {
	dir = filepath.Join(s.Dir, "store")
	s.APIEnv = append(s.APIEnv, "LAZARET_STORE_DIR="+dir, "LAZARET_TAG_SECRET="+s.Secrets.Tag,
		"LAZARET_CALLBACK_URL="+callbackURL, "LAZARET_CALLBACK_KEY="+s.Secrets.Callback)
	return dir, os.MkdirAll(dir, 0o700)
}

// AddLinks enables links in the API. Call it before [Stack.StartAPI].
func (s *Stack) AddLinks() { s.APIEnv = append(s.APIEnv, "LAZARET_FETCH_SECRET="+s.Secrets.Fetch) }

// StartAPI starts a replica of lazaret-api with flags.
func (s *Stack) StartAPI(name string, flags ...string) (*API, error) {
	public, private, metrics := FreeAddress(), FreeAddress(), FreeAddress()
	env := append(s.Secrets.APIEnv(), "LAZARET_DATABASE="+cmp.Or(s.Database, s.Dir+"/lazaret.db"), "LAZARET_CLAMD="+s.Clamd,
		"LAZARET_LISTEN="+public, "LAZARET_CHECKING_LISTEN="+private, "LAZARET_METRICS_LISTEN="+metrics)
	process, err := s.Start(name, true, append(env, s.APIEnv...), append([]string{s.Bin + "/lazaret-api"}, flags...)...)
	return &API{process, Client{URL: "http://" + public, Secrets: s.Secrets}, "http://" + private, "http://" + metrics}, err
}

// SupervisorEnv returns the environment that lazaret supervise needs.
func (s *Stack) SupervisorEnv(name string, api *API) []string {
	return []string{
		"LAZARET_SECRET=" + s.Secrets.Inspect, "LAZARET_CHECKING_URL=" + api.CheckingURL,
		"LAZARET_CHECKER_ID=" + name, "LAZARET_METRICS_LISTEN=" + FreeAddress(),
	}
}

// StartSupervisor starts lazaret supervise, with extra environment variables.
func (s *Stack) StartSupervisor(name string, api *API, env ...string) (*Process, error) {
	return s.Start(name, true, append(s.SupervisorEnv(name, api), env...), s.Bin+"/lazaret", "supervise")
}

// Await calls check until it succeeds. If patience runs out or ctx ends first, it returns the last error.
func Await(ctx context.Context, patience time.Duration, check func() error) error {
	for deadline := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
		if err := check(); err == nil || ctx.Err() != nil || time.Now().After(deadline) {
			return err
		}
	}
}
