package builder

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"os"
)

// An Architecture has the same name in Go, Debian and OCI.
type Architecture string

var machines = map[Architecture]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64}

// ArchitectureOf tells what a program runs on. It reads only the ELF header, because package
// elf cannot open conda-forge's Go programs, whose section headers were rewritten.
func ArchitectureOf(program string) (Architecture, error) {
	file, err := os.Open(program)
	if err != nil {
		return "", err
	}
	defer file.Close()
	var header elf.Header64
	if err := binary.Read(file, binary.LittleEndian, &header); err != nil || !bytes.HasPrefix(header.Ident[:], []byte(elf.ELFMAG)) {
		return "", fmt.Errorf("%s is no Linux program: name the real one, and not a script that starts it", program)
	}
	for architecture, machine := range machines {
		if elf.Machine(header.Machine) == machine {
			return architecture, nil
		}
	}
	return "", fmt.Errorf("%s is for neither amd64 nor arm64", program)
}
