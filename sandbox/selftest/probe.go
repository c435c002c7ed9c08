package selftest

// #cgo CFLAGS: -Wall -Wextra -Wno-unused-parameter
import "C"

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/lazaret-sandbox/lazaret/profiles"
	seccomp "github.com/seccomp/libseccomp-golang"
	"golang.org/x/sys/unix"
)

const probeFlag = "--self-test-probe"

// A probe is what probe.c is asked to do: one of its modes, and words for it.
type probe struct {
	mode  string
	words []word
	// syscall is the call that the attempt consists of, if it is one.
	syscall profiles.Syscall
}

// A word is an argument for the probe. Its first letter says how to decode it.
type word string

const (
	zeroed     word = "z" // a pointer to zeroed memory
	probeArgv  word = "v" // the argv of a probe that only reports success
	oneByteIOV word = "i" // an iovec for one byte
	decoyPID   word = "n$DECOY"
)

func number(n int) word  { return word("n" + strconv.Itoa(n)) }
func text(s string) word { return word("s" + s) }

// structure is a pointer to 64-bit fields.
func structure(fields ...uint64) word {
	encoded := "w"
	for _, field := range fields {
		encoded += fmt.Sprint(field, ",")
	}
	return word(strings.TrimSuffix(encoded, ","))
}

func mode(name string, words ...word) probe { return probe{mode: name, words: words} }

// call is a probe that makes one system call. One that this architecture lacks
// has a negative number, and fails like any unknown call.
func call(name profiles.Syscall, args ...word) probe {
	id, err := seccomp.GetSyscallFromName(string(name))
	if err != nil {
		return mode("unknown system call") // Never prints "ready", so the row fails.
	}
	return callNumber(name, int(id), args...)
}

func callNumber(name profiles.Syscall, id int, args ...word) probe {
	words := append([]word{number(id)}, args...)
	for len(words) < 7 {
		words = append(words, number(0))
	}
	return probe{mode: "call", words: words, syscall: name}
}

func (p probe) args(fill *strings.Replacer) []string {
	args := []string{probeFlag, p.mode}
	for _, word := range p.words {
		args = append(args, fill.Replace(string(word)))
	}
	return args
}

// An answer is what a probe printed.
type answer struct {
	started, finished bool
	errno             unix.Errno
}

func (a answer) succeeded() bool { return a.finished && a.errno == 0 }

func parseAnswer(output []byte) answer {
	lines := strings.Fields(string(output))
	if len(lines) == 0 || lines[0] != "ready" {
		return answer{}
	}
	errno, err := strconv.ParseUint(lines[len(lines)-1], 10, 16)
	return answer{started: true, finished: err == nil, errno: unix.Errno(errno)}
}
