package testkit

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/lazaret-sandbox/lazaret/api/internal/clamd"
)

// EICAR is the antivirus test file, put together here so that no scanner finds this source.
var EICAR = strings.Join([]string{`X5O!P%@AP[4\PZX54(P^)7CC)7}$EICAR`, "STANDARD", "ANTIVIRUS", "TEST", "FILE!$H+H*"}, "-")

// RAR is the start of a RAR archive, and the scanner's second canary.
const RAR = "Rar!\x1a\x07\x00\xcf\x90\x73\x00\x00\x0d\x00\x00\x00\x00\x00\x00\x00"

// Signatures writes a signature database that finds only EICAR. date is in any form that date -d accepts.
func Signatures(t testing.TB, dir, date string) {
	t.Helper()
	Must(t, exec.CommandContext(t.Context(), Checkout("internal/stack/test-signatures"), dir, date).Run())
}

// RealClamd starts clamd, with the project's configuration, on the signatures in dir and the project's own.
func RealClamd(t testing.TB, dir string) clamd.Address {
	t.Helper()
	Need(t, "clamd", "/usr/sbin/clamd")
	Must(t, exec.CommandContext(t.Context(), "cp", Checkout("images/internal/clamd/unopened.ndb"), Checkout("images/internal/clamd/unopened.cdb"), dir).Run())
	port := freePort(t)
	address := "127.0.0.1:" + port
	stop, err := start("clamd", t.TempDir(), port, dir)
	Must(t, err)
	t.Cleanup(stop)
	Eventually(t, "clamd has started", func() bool { _, err := clamd.Address(address).Version(t.Context()); return err == nil })
	return clamd.Address(address)
}

// Replies with a meaning of their own to a [FakeClamd].
const (
	// Silence keeps the connection open, and says nothing.
	Silence = "(silence)"
	// Cut is half an answer, and then the end of the connection.
	Cut = "stream: OK(cut)"
)

// A FakeClamd is a clamd whose replies a test can override. By default it has fresh signatures, and finds EICAR.
type FakeClamd struct {
	Address clamd.Address

	now      func() time.Time
	mutex    sync.Mutex
	answer   func(command string, content []byte) string
	commands map[string]int
}

// NewFakeClamd starts a FakeClamd on loopback. It dates its signatures by now.
func NewFakeClamd(t Failer, now func() time.Time) *FakeClamd {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
	Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	fake := &FakeClamd{Address: clamd.Address(listener.Addr().String()), now: now, commands: map[string]int{}}
	go func() {
		for {
			connection, err := listener.Accept()
			if err != nil {
				return
			}
			go fake.serve(connection)
		}
	}()
	return fake
}

// Answer overrides the fake's replies. If answer is nil or returns "", the fake replies normally.
func (f *FakeClamd) Answer(answer func(command string, content []byte) string) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.answer = answer
}

// AnswerScans overrides the reply to every scan except those of the canaries.
func (f *FakeClamd) AnswerScans(reply string) {
	f.Answer(func(command string, content []byte) string {
		if command == "INSTREAM" && string(content) != EICAR && string(content) != RAR {
			return reply
		}
		return ""
	})
}

// Count returns how often the fake has received a command.
func (f *FakeClamd) Count(command string) int {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	return f.commands[command]
}

// Version is a reply to VERSION for signatures of that date.
func Version(date time.Time) string { return "ClamAV 1.4.6/27000/" + date.UTC().Format(time.ANSIC) }

func (f *FakeClamd) serve(connection net.Conn) {
	defer connection.Close()
	input := bufio.NewReader(connection)
	command, _ := input.ReadString(0)
	command = strings.Trim(command, "z\x00")
	var content bytes.Buffer
	for size := uint32(1); command == "INSTREAM" && size > 0; {
		if binary.Read(input, binary.BigEndian, &size) != nil {
			return
		}
		_, _ = io.CopyN(&content, input, int64(size))
	}
	f.mutex.Lock()
	f.commands[command]++
	answer := f.answer
	f.mutex.Unlock()

	reply := ""
	if answer != nil {
		reply = answer(command, content.Bytes())
	}
	switch {
	case command == "SHUTDOWN":
	case reply == Silence:
		_, _ = io.Copy(io.Discard, input)
	case reply == Cut:
		fmt.Fprint(connection, "stream: OK")
	case reply != "":
		fmt.Fprint(connection, reply+"\x00")
	case command == "VERSION":
		fmt.Fprint(connection, Version(f.now().Add(-time.Hour))+"\x00")
	case bytes.Contains(content.Bytes(), []byte(EICAR)):
		fmt.Fprint(connection, "stream: Eicar-Test-Signature FOUND\x00")
	case content.String() == RAR:
		fmt.Fprint(connection, "stream: Heuristics.Unsupported.RAR.UNOFFICIAL FOUND\x00")
	default:
		fmt.Fprint(connection, "stream: OK\x00")
	}
}
