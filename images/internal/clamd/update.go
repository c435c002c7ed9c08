package clamd

import (
	"context"
	_ "embed" // For the configuration.
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"
)

//go:embed freshclam.conf
var freshclamConf string

const (
	officialMirror = "database.clamav.net"
	// downloadTime is for some 250 MB, on a slow line.
	downloadTime = 30 * time.Minute
	// catchUpTime bounds how long a mirror that is down can delay a clamd that has signatures.
	catchUpTime = time.Minute
)

func (k *Keeper) freshclamConf() []byte {
	mirror := "DatabaseMirror " + officialMirror
	if k.Mirror != "" {
		mirror = "PrivateMirror " + k.Mirror
	}
	return fmt.Appendf([]byte(freshclamConf), "DatabaseDirectory \"%s\"\n%s\n", k.databases(), mirror)
}

// databases is freshclam's own directory, from which anything can be removed.
func (k *Keeper) databases() string { return filepath.Join(k.Signatures, "official") }

// updateBeforeStart fails unless every database is there: clamd would start on some, and find less.
func (k *Keeper) updateBeforeStart(ctx context.Context) error {
	if err := k.removeUnsigned(); err != nil {
		return err
	}
	if len(k.missing()) == 0 {
		k.update(ctx, catchUpTime)
	} else {
		k.update(ctx, downloadTime)
	}
	if missing := k.missing(); len(missing) > 0 && ctx.Err() == nil {
		return fmt.Errorf("these signatures could not be fetched: %s", strings.Join(missing, ", "))
	}
	return nil
}

var freshclamWrites = regexp.MustCompile(`^((main|daily|bytecode)\.c[lv]d|freshclam\.dat)$`)

// removeUnsigned is needed because clamd can write where freshclam can. An allow-list that it
// left there would outlast its restart.
func (k *Keeper) removeUnsigned() error {
	if err := os.MkdirAll(k.databases(), 0o755); err != nil {
		return err
	}
	entries, err := os.ReadDir(k.databases())
	for _, entry := range entries {
		if !entry.Type().IsRegular() || (!freshclamWrites.MatchString(entry.Name()) && !k.signsADatabase(entry.Name())) {
			if !isOwn(entry.Name()) { // Those are written afresh at each start.
				k.Log.Warn("removing a file that freshclam does not keep", "name", entry.Name())
			}
			err = errors.Join(err, os.RemoveAll(filepath.Join(k.databases(), entry.Name())))
		}
	}
	return err
}

var signatureName = regexp.MustCompile(`^(main|daily|bytecode)-([0-9]+)\.cvd\.sign$`)

// signsADatabase reports whether name is the detached signature that ClamAV 1.5 looks for beside a database.
// A forged one gains nothing: ClamAV loads no rule from it, and checks it against its own certificates.
func (k *Keeper) signsADatabase(name string) bool {
	parts := signatureName.FindStringSubmatch(name)
	if parts == nil {
		return false
	}
	// clamd may have left a link or a FIFO under that name.
	database, err := os.OpenFile(filepath.Join(k.databases(), parts[1]+".cvd"), os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return false
	}
	defer database.Close()
	header := make([]byte, 512)
	_, err = database.ReadAt(header, 0)
	fields := strings.Split(string(header), ":") // The third is the version.
	return err == nil && len(fields) > 2 && fields[2] == parts[2]
}

func (k *Keeper) missing() []string {
	return slices.DeleteFunc([]string{"main", "daily", "bytecode"}, func(name string) bool {
		found, _ := fs.Glob(os.DirFS(k.databases()), name+".c[lv]d")
		return len(found) > 0
	})
}

func (k *Keeper) keepUpdating(ctx context.Context) {
	for sleep(ctx, k.UpdateEvery) {
		k.update(ctx, downloadTime, "--daemon-notify="+k.configFile("clamd"))
	}
}

// update only logs a failure: the API blocks on stale signatures.
func (k *Keeper) update(ctx context.Context, patience time.Duration, flags ...string) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	freshclam := k.command(ctx, "freshclam")
	freshclam.Args = append(freshclam.Args, flags...)
	// On SIGTERM it removes its partial download.
	freshclam.Cancel, freshclam.WaitDelay = func() error { return freshclam.Process.Signal(syscall.SIGTERM) }, 5*time.Second
	if err := run(freshclam, func() {}); err != nil {
		k.Log.Warn("the signatures were not updated", "error", err)
	}
}
