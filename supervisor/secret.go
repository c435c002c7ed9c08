package supervisor

// static char **environment(void) { extern char **environ; return environ; } /* On arm64, C.environ does not link. */
import "C"

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"unsafe"

	"github.com/lazaret-sandbox/lazaret/apiclient"
	"golang.org/x/sys/unix"
)

// SecretVariable is the only source of the bootstrap secret. A flag would show in
// every process list, and a file could be read by a child.
const SecretVariable = "LAZARET_SECRET"

// TakeSecret makes the process non-dumpable, so that no process of its user can
// read its memory, and moves the secret out of its environment.
func TakeSecret() (apiclient.Secret, error) {
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return apiclient.Secret{}, fmt.Errorf("become non-dumpable: %w", err)
	}
	text := strings.TrimSpace(os.Getenv(SecretVariable)) // This reads Go's own copy, which the overwriting below does not touch.

	// os.Unsetenv leaves the block that the kernel wrote, which /proc/PID/environ shows.
	for entry := C.environment(); *entry != nil; entry = (**C.char)(unsafe.Add(unsafe.Pointer(entry), unsafe.Sizeof(*entry))) {
		if variable := C.GoString(*entry); strings.HasPrefix(variable, SecretVariable+"=") {
			clear(unsafe.Slice(*entry, len(variable))[len(SecretVariable+"="):])
		}
	}
	if err := os.Unsetenv(SecretVariable); err != nil {
		return apiclient.Secret{}, err
	}

	if text == "" {
		return apiclient.Secret{}, errors.New(SecretVariable + " is not set: set it to one of the API's secrets for this role")
	}
	secret, err := apiclient.NewSecret(text)
	if err != nil {
		return secret, fmt.Errorf("%s: %w", SecretVariable, err)
	}
	return secret, nil
}
