//go:build deep

package tests

import (
	"bufio"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/lazaret-sandbox/lazaret/internal/testkit"
)

// A guest is an emulated Debian with systemd and no network. Its agent runs scripts that come over the second serial port.
type guest struct {
	scripts io.Writer
	answers *bufio.Reader
}

const (
	agentUnit = `[Unit]
After=multi-user.target
[Service]
ExecStart=/bin/sh /agent
StandardInput=tty
TTYPath=/dev/ttyS1
`
	agent = `stty raw -echo
echo booted
while read -r script; do
	echo "$script" | base64 -d >/run/script
	sh -eu /run/script </dev/null >/run/output 2>&1
	echo "$? $(base64 -w0 /run/output)"
done
`
)

// startGuest boots a copy of root, which must hold Debian's cloud kernel. That kernel reads NVMe and ext4 without an initramfs.
func startGuest(t *testing.T, root string) *guest {
	t.Helper()
	dir := t.TempDir()
	testkit.Must(t, errors.Join(os.WriteFile(root+"/agent", []byte(agent), 0o600), os.WriteFile(root+"/etc/systemd/system/agent.service", []byte(agentUnit), 0o600)))
	testkit.Output(t, "mke2fs", "-q", "-t", "ext4", "-d", root, dir+"/disk", "3G")
	qemu := command(t, "timeout", "3000", "qemu-system-x86_64", "-m", "3072", "-smp", "2", "-display", "none", "-nic", "none",
		"-serial", "file:"+dir+"/console", "-serial", "stdio", "-kernel", root+"/vmlinuz",
		"-drive", "if=none,id=disk,format=raw,cache=unsafe,file="+dir+"/disk", "-device", "nvme,drive=disk,serial=disk",
		"-append", "root=/dev/nvme0n1 rootwait rw console=ttyS0 quiet cryptomgr.notests systemd.wants=agent.service systemd.firstboot=no")
	qemu.Cancel = func() error { return qemu.Process.Signal(os.Interrupt) } // timeout passes that on, but could not pass on SIGKILL.
	qemu.Stderr = os.Stderr
	scripts, err := qemu.StdinPipe()
	testkit.Must(t, err)
	answers, err := qemu.StdoutPipe()
	testkit.Must(t, errors.Join(err, qemu.Start()))
	t.Cleanup(func() {
		_ = qemu.Wait() // The end of the test's context has stopped it.
		if t.Failed() {
			t.Log(read(t, dir+"/console"))
		}
	})
	g := &guest{scripts, bufio.NewReader(answers)}
	g.awaitBoot(t)
	return g
}

func (g *guest) line(t *testing.T) string {
	t.Helper()
	line, err := g.answers.ReadString('\n')
	if err != nil {
		t.Fatalf("the guest has ended: %v", err)
	}
	return strings.TrimSpace(line)
}

func (g *guest) awaitBoot(t *testing.T) {
	t.Helper()
	for !strings.HasSuffix(g.line(t), "booted") {
	}
}

func (g *guest) send(t *testing.T, script string) {
	t.Helper()
	_, err := fmt.Fprintln(g.scripts, base64.StdEncoding.EncodeToString([]byte(script)))
	testkit.Must(t, err)
}

// try runs a script as root, and returns all that it printed.
func (g *guest) try(t *testing.T, script string) (output string, succeeded bool) {
	t.Helper()
	g.send(t, script)
	code, encoded, _ := strings.Cut(g.line(t), " ")
	printed, err := base64.StdEncoding.DecodeString(encoded)
	testkit.Must(t, err)
	return strings.TrimSpace(string(printed)), code == "0"
}

func (g *guest) run(t *testing.T, script string) string {
	t.Helper()
	output, succeeded := g.try(t, script)
	if !succeeded {
		journal, _ := g.try(t, "journalctl --no-pager --lines 80")
		t.Fatalf("%s\nfailed:\n%s\n\n%s", script, output, journal)
	}
	return output
}

func (g *guest) reboot(t *testing.T) {
	t.Helper()
	g.send(t, "systemctl reboot")
	g.awaitBoot(t)
}
