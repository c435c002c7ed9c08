// Command vminit is process 1 of a virtual machine whose root is the checker image.
// It prints the self-test's report on the second serial port, and turns the machine off.
package main

import (
	"context"
	"log"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

func main() {
	log.Print("self-test: ", selfTest())
	log.Print(unix.Reboot(unix.LINUX_REBOOT_CMD_POWER_OFF))
}

func selfTest() error {
	for _, mount := range [][2]string{{"proc", "/proc"}, {"sysfs", "/sys"}, {"devtmpfs", "/dev"}, {"tmpfs", "/dev/shm"}} {
		if err := os.MkdirAll(mount[1], 0o755); err != nil {
			return err
		}
		if err := unix.Mount(mount[0], mount[1], mount[0], 0, ""); err != nil {
			return err
		}
	}
	port, err := os.OpenFile("/dev/ttyS1", os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer port.Close() // Waits until all is sent.
	lazaret := exec.CommandContext(context.Background(), "/usr/bin/lazaret", "selftest", "--json")
	lazaret.Stdout, lazaret.Stderr = port, os.Stderr
	lazaret.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65532, Gid: 65532}}
	return lazaret.Run()
}
