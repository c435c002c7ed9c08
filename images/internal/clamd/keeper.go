// Package clamd keeps one clamd: it updates the signatures, runs clamd for a
// bounded time, and returns when clamd has ended, so that its container restarts.
//
// It trusts nothing that clamd says, since a file may have taken clamd over.
package clamd

import (
	"context"
	_ "embed" // For the configuration.
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

//go:embed clamd.conf
var clamdConf string

// stopTime lets the scans that are under way finish: the API gives up on them sooner.
const stopTime = 20 * time.Second

// A Keeper runs once.
type Keeper struct {
	Listen netip.AddrPort
	// Socket is the path of a Unix socket. If it is set, clamd listens there and on no port.
	Socket string
	// Signatures is their directory. With Update, freshclam fills one in it, from Mirror if that is set.
	Signatures  string
	Update      bool
	Mirror      string
	UpdateEvery time.Duration
	// Work is a directory of the keeper's own, which it empties.
	Work string
	Life time.Duration
	// ReloadTime is how long clamd may answer nothing, as it does while it reloads.
	ReloadTime time.Duration
	// StallTime is how long it may also use no CPU.
	StallTime time.Duration
	Log       *slog.Logger

	listening, stalled atomic.Bool
}

var errOld = errors.New("it has run for its time")

// Run gives an error only if clamd could not start, or failed.
func (k *Keeper) Run(ctx context.Context) (err error) {
	if err := k.configure(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(k.Work)) }()
	refresh := k.keepLinking
	if k.Update {
		refresh, err = k.keepUpdating, k.updateBeforeStart(ctx)
	} else {
		err = k.link()
	}
	if err == nil {
		err = k.addOwnSignatures()
	}
	if err != nil {
		return err
	}

	var helpers sync.WaitGroup
	defer helpers.Wait()
	ctx, end := context.WithTimeoutCause(ctx, k.Life, errOld)
	defer end()
	ctx, kill := context.WithCancelCause(ctx)
	defer kill(nil)
	helpers.Go(func() { refresh(ctx) })

	clamd := k.command(ctx, "clamd")
	clamd.WaitDelay = stopTime
	clamd.Cancel = func() error {
		if why := context.Cause(ctx); errors.Is(why, errDeaf) || errors.Is(why, errMute) || errors.Is(why, errStalled) {
			return clamd.Process.Kill()
		}
		return clamd.Process.Signal(syscall.SIGTERM)
	}
	err = run(clamd, func() { helpers.Go(func() { k.watch(ctx, clamd.Process.Pid, kill) }) })
	if ctx.Err() != nil {
		k.Log.Info("ended clamd", "why", context.Cause(ctx).Error())
		return nil
	} else if err != nil {
		return fmt.Errorf("clamd: %w", err)
	}
	k.Log.Info("clamd has shut down")
	return nil
}

// configure also removes what a killed clamd had unpacked.
func (k *Keeper) configure() error {
	unpacked := filepath.Join(k.Work, "unpacked")
	if err := errors.Join(os.RemoveAll(k.Work), os.Mkdir(k.Work, 0o700), os.Mkdir(unpacked, 0o700)); err != nil {
		return err
	}
	listener := fmt.Sprintf("TCPAddr %s\nTCPSocket %d", k.Listen.Addr(), k.Listen.Port())
	if k.Socket != "" {
		listener = fmt.Sprintf("LocalSocket \"%s\"\nLocalSocketMode 660", k.Socket)
	}
	config := fmt.Appendf([]byte(clamdConf), "%s\nDatabaseDirectory \"%s\"\nTemporaryDirectory \"%s\"\n", listener, k.loaded(), unpacked)
	return errors.Join(os.WriteFile(k.configFile("clamd"), config, 0o600), os.WriteFile(k.configFile("freshclam"), k.freshclamConf(), 0o600))
}

func (k *Keeper) configFile(program string) string { return filepath.Join(k.Work, program+".conf") }

func (k *Keeper) command(ctx context.Context, program string) *exec.Cmd {
	command := exec.CommandContext(ctx, program, "--config-file="+k.configFile(program))
	command.Env = append(os.Environ(), "TZ=UTC") // clamd gives the signatures' date in local time, with no zone.
	command.Stdout, command.Stderr = os.Stdout, os.Stderr
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return command
}

func run(command *exec.Cmd, started func()) error {
	runtime.LockOSThread() // The parent-death signal follows the thread.
	defer runtime.UnlockOSThread()
	if err := command.Start(); err != nil {
		return err
	}
	started()
	return command.Wait()
}

func sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(duration):
		return true
	}
}
