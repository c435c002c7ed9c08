package clamd

import (
	"context"
	_ "embed" // For the configuration.
	"fmt"
	"io/fs"
	"os"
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
	return fmt.Appendf([]byte(freshclamConf), "DatabaseDirectory \"%s\"\n%s\n", k.Signatures, mirror)
}

func (k *Keeper) updateBeforeStart(ctx context.Context) {
	if daily, _ := fs.Glob(os.DirFS(k.Signatures), "daily.c[lv]d"); len(daily) > 0 {
		k.update(ctx, catchUpTime)
	} else {
		k.update(ctx, downloadTime)
	}
}

func (k *Keeper) keepUpdating(ctx context.Context) {
	for sleep(ctx, k.UpdateEvery) {
		k.update(ctx, downloadTime, "--daemon-notify="+k.configFile("clamd"))
	}
}

// update only logs a failure: clamd does not start without signatures, and the API blocks on stale ones.
func (k *Keeper) update(ctx context.Context, patience time.Duration, flags ...string) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	freshclam := k.command(ctx, "freshclam")
	freshclam.Args = append(freshclam.Args, flags...)
	// On SIGTERM it removes its partial download.
	freshclam.Cancel, freshclam.WaitDelay = func() error { return freshclam.Process.Signal(syscall.SIGTERM) }, 5*time.Second
	if err := run(freshclam); err != nil {
		k.Log.Warn("the signatures were not updated", "error", err)
	}
}
