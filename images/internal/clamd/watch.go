package clamd

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"syscall"
	"time"
)

// suspectTime is how long clamd may neither answer nor compute before the probes say so.
const suspectTime = 3 * time.Second

// The reasons for which a keeper kills clamd, which would not act on SIGTERM in time.
var (
	errDeaf    = errors.New("it has closed its port")
	errMute    = errors.New("it has answered nothing for longer than a reload may take")
	errStalled = errors.New("it neither answers nor uses the CPU")
)

// Listening reports whether clamd took a connection a moment ago.
func (k *Keeper) Listening() bool { return k.listening.Load() }

// Stalled reports whether clamd has neither answered nor used the CPU for some seconds.
// A clamd that loads its signatures is silent too, but it is busy.
func (k *Keeper) Stalled() bool { return k.stalled.Load() }

// watch ends a clamd that has stopped listening. After SHUTDOWN it would
// finish its scans first, and some files keep it busy for minutes.
// It also ends one that stays silent, which would read no SHUTDOWN.
func (k *Keeper) watch(ctx context.Context, pid int, kill context.CancelCauseFunc) {
	defer k.listening.Store(false)
	dialer := net.Dialer{Timeout: time.Second}
	network, address := "tcp", k.Listen.String()
	if k.Socket != "" {
		network, address = "unix", k.Socket
	}
	var heard time.Time
	active, used := time.Now(), ""
	for sleep(ctx, time.Second) {
		connection, err := dialer.DialContext(ctx, network, address)
		if err == nil {
			if first := !k.listening.Swap(true); answers(connection) || first {
				heard, active = time.Now(), time.Now()
			}
			connection.Close()
		} else if k.listening.Load() && (errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, syscall.ENOENT)) {
			kill(errDeaf)
		}
		if now := cpuTime(pid); now != used {
			active, used = time.Now(), now
		}
		k.stalled.Store(time.Since(active) > suspectTime)
		if time.Since(active) > k.StallTime {
			kill(errStalled)
		} else if k.listening.Load() && time.Since(heard) > k.ReloadTime {
			kill(errMute)
		}
	}
}

func answers(connection net.Conn) bool {
	err := connection.SetDeadline(time.Now().Add(time.Second))
	if err == nil {
		_, err = io.WriteString(connection, "zPING\x00")
	}
	if err == nil {
		_, err = io.ReadFull(connection, make([]byte, len("PONG\x00")))
	}
	return err == nil
}

// cpuTime gives a text that changes whenever the process has used the CPU. If /proc cannot be read, it never changes.
func cpuTime(pid int) string {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	// The process chooses its own name, so the fields are counted from the end of that.
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	const user, system = 11, 12
	if len(fields) <= system {
		return ""
	}
	return fields[user] + " " + fields[system]
}
