// Command syft stands in for a Syft that a repository has taken over. It does what
// the file "act" in the tree says, and without one finds a package in go.mod.
package main

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"os"
	"strings"
	"time"
)

func main() {
	text, _ := os.ReadFile("tree/act")
	manifest, more := "/go.mod", 0
	switch act, object, _ := strings.Cut(string(text), " "); act {
	case "connect":
		_, _ = new(net.Dialer).DialContext(context.Background(), "tcp", object)
	case "write":
		_ = os.WriteFile("tree/go.mod", nil, 0o600)
	case "read":
		if _, err := os.ReadFile(object); err == nil {
			os.Exit(42)
		}
	case "name":
		manifest = object
	case "many":
		more = 50_000
	case "fill-memory":
		for kept := [][]byte{}; ; {
			kept = append(kept, bytes.Repeat([]byte{1}, 16<<20))
			_ = kept
		}
	case "hang":
		time.Sleep(time.Hour)
	case "crash":
		panic(act)
	case "stammer":
		fmt.Print(`{"artifacts": [`)
		return
	}
	entry := fmt.Sprintf(`{"name": "a", "version": "1", "locations": [{"path": %q}]}`, manifest)
	fmt.Printf(`{"artifacts": [%s], "descriptor": {"version": "0.1"}}`, entry+strings.Repeat(","+entry, more))
}
