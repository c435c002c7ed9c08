package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"

	"github.com/lazaret-sandbox/lazaret/internal/stack"
)

const (
	stateDir    = ".local"
	envFile     = stateDir + "/env"
	secretsFile = stateDir + "/secrets.json"
	lockFile    = stateDir + "/lock"
	ready       = "ready"
)

// up starts keep in the background, and waits for its word.
func up(ctx context.Context) error {
	if pid, err := keeper(); err != nil {
		return err
	} else if pid != 0 {
		fmt.Println("The stack is already up: source " + envFile + ". To restart it, run make down first.")
		return nil
	}
	signatures, err := chooseSignatures()
	if err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	background := exec.CommandContext(context.WithoutCancel(ctx), self, "keep")
	background.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	output, err := background.StdoutPipe()
	if err != nil {
		return err
	}
	if err := background.Start(); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = background.Process.Signal(syscall.SIGTERM) })()
	if word, _ := io.ReadAll(output); string(word) != ready {
		return errors.Join(fmt.Errorf("the stack did not start: %s", word), background.Wait())
	}
	if signatures == "" {
		fmt.Println("clamd has TEST SIGNATURES, which find only EICAR.")
	}
	fmt.Println("The stack is up. For its address and tokens: source " + envFile + ". To stop it: make down.")
	return nil
}

// chooseSignatures gives their directory, or "" for the test ones.
func chooseSignatures() (string, error) {
	if os.Getenv("SIGNATURES") == "test" {
		return "", nil
	}
	dir, err := filepath.Abs(cmp.Or(os.Getenv("SIGNATURES"), "/var/lib/clamav"))
	if daily, _ := fs.Glob(os.DirFS(dir), "daily.c[lv]d"); err == nil && len(daily) == 0 {
		return "", fmt.Errorf("there are no ClamAV signatures in %s\nhint: fetch them with sudo freshclam, name their directory with "+
			"SIGNATURES=DIR, or try it with make up SIGNATURES=test, which finds only EICAR", dir)
	}
	return dir, err
}

// keep runs the stack until it is told to stop.
func keep(ctx context.Context) error {
	lock, s, err := lockStack()
	if err == nil {
		defer lock.Close()
		defer s.Stop()
		defer os.Remove(envFile) //nolint:errcheck // It may not have been written.
		err = startLocal(ctx, s)
	}
	if err != nil {
		fmt.Print(err)
		return err
	}
	fmt.Print(ready)
	os.Stdout.Close()
	<-ctx.Done()
	return nil
}

func lockStack() (*os.File, *stack.Stack, error) {
	if err := os.MkdirAll(stateDir, 0o700); err != nil {
		return nil, nil, err
	}
	lock, err := os.OpenFile(lockFile, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, nil, err
	}
	if err := syscall.FcntlFlock(lock.Fd(), syscall.F_SETLK, &syscall.Flock_t{Type: syscall.F_WRLCK}); err != nil {
		return nil, nil, fmt.Errorf("another stack is starting: %w", err)
	}
	// The secrets last as long as the database does.
	secrets := stack.NewSecrets()
	saved, err := os.ReadFile(secretsFile)
	if err == nil {
		err = json.Unmarshal(saved, &secrets)
	}
	if all, _ := json.Marshal(secrets); (err == nil || errors.Is(err, fs.ErrNotExist)) && !bytes.Equal(all, saved) {
		err = os.WriteFile(secretsFile, all, 0o600)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", secretsFile, err)
	}
	s, err := newStack(stateDir, secrets)
	return lock, s, err
}

func startLocal(ctx context.Context, s *stack.Stack) error {
	signatures, err := chooseSignatures()
	if err != nil {
		return err
	}
	store, err := s.AddStorage(os.Getenv("CALLBACK_URL"))
	if err != nil {
		return err
	}
	for _, name := range []string{"ALLOW", "DISARM", "AUTO_APPROVE", "MAX_BYTES", "MAX_PAGES", "PICTURES"} {
		if value := os.Getenv("LAZARET_" + name); value != "" {
			s.APIEnv = append(s.APIEnv, "LAZARET_"+name+"="+value)
		}
	}
	api, err := start(ctx, s, signatures)
	if err != nil {
		return err
	}
	var exports []byte
	for _, variable := range [][2]string{
		{"URL", api.URL},
		{"CHECKING_URL", api.CheckingURL},
		{"SCAN_URL", api.URL + stack.ScanPath},
		{"STORE_DIR", store},
		{"SUBMIT_TOKEN", s.Secrets.Submit},
		{"REVIEW_TOKEN", s.Secrets.Review},
		{"INSPECT_SECRET", s.Secrets.Inspect},
		{"SCAN_CALLBACK_SECRET", s.Secrets.Callback},
	} {
		exports = fmt.Appendf(exports, "export LAZARET_%s=%s\n", variable[0], forShell(variable[1]))
	}
	return os.WriteFile(envFile, exports, 0o600)
}

// forShell quotes only where it must, so that a token can be copied from the file as it stands.
func forShell(value string) string {
	if regexp.MustCompile(`^[\w./:-]*$`).MatchString(value) {
		return value
	}
	return "'" + strings.ReplaceAll(value, "'", `'\''`) + "'"
}

// keeper gives the process that holds the lock, or 0. Unlike a number in a file,
// that cannot be stale.
func keeper() (pid int, err error) {
	lock, err := os.Open(lockFile)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	defer lock.Close()
	holder := syscall.Flock_t{Type: syscall.F_WRLCK}
	if err := syscall.FcntlFlock(lock.Fd(), syscall.F_GETLK, &holder); err != nil || holder.Type == syscall.F_UNLCK {
		return 0, err
	}
	if holder.Pid <= 0 {
		return 0, errors.New("the stack is running in another PID namespace")
	}
	return int(holder.Pid), nil
}

func down(ctx context.Context) error {
	pid, err := keeper()
	if err != nil {
		return err
	}
	if pid == 0 {
		fmt.Println("The stack is not running.")
		return nil
	}
	if err := syscall.Kill(pid, syscall.SIGTERM); err != nil {
		return err
	}
	err = stack.Await(ctx, 3*time.Minute, func() error {
		if pid, err := keeper(); err != nil || pid != 0 {
			return cmp.Or(err, errors.New("the stack is still running"))
		}
		return nil
	})
	if err == nil {
		fmt.Println("The stack is down. Its database and logs stay in " + stateDir + ".")
	}
	return err
}
