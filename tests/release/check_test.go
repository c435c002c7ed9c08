package release

import (
	"os"
	"strings"
	"testing"

	"github.com/lazaret-sandbox/lazaret/internal/testkit"
)

func TestAReleaseRefusesBadInputBeforeItBuilds(t *testing.T) {
	// This checkout has no source, so nothing can be installed or built if a check lets bad input through.
	checkout, key := commitCopy(t, "Makefile", "scripts/release-check"), t.TempDir()+"/key"
	testkit.Must(t, os.WriteFile(key, nil, 0o600))
	expectRefusal := func(want, change string) {
		t.Helper()
		output, err := shell(t, checkout, `make release COSIGN=/none SYFT=/none VERSION=1.2.3 REGISTRY=localhost:1/lazaret KEY="$1" "$2"`, key, change)
		if err == nil || !strings.Contains(output, want) || !strings.Contains(output, "hint: ") {
			t.Errorf("%s: %v: %s", change, err, output)
		}
	}
	for want, changes := range map[string][]string{
		"the version is missing":     {"VERSION="},
		"is not a version":           {"VERSION=v1.2.3", "VERSION=1.2", "VERSION=01.2.3", "VERSION=1.2.3+4", "VERSION=1.2.3-rc.01", "VERSION=1.2.3/.."},
		"the registry is missing":    {"REGISTRY="},
		"is not a registry":          {"REGISTRY=lazaret", "REGISTRY=team/lazaret", "REGISTRY=http://localhost/a", "REGISTRY=localhost/A", "REGISTRY=localhost/a/"},
		"the signing key is missing": {"KEY="},
		"cannot read the key":        {"KEY=/none", "KEY=/"},
	} {
		for _, change := range changes {
			expectRefusal(want, change)
		}
	}
	mustShell(t, checkout, `scripts/release-check 1.2.3 localhost:1/lazaret "$1"; scripts/release-check 0.10.0-rc.1 registry.example.org/a/b-c`, key)

	mustShell(t, checkout, "touch new")
	expectRefusal("uncommitted changes:\n?? new", "KEY="+key)
	mustShell(t, checkout, "rm new; echo >>Makefile")
	expectRefusal("uncommitted changes:\n M Makefile", "KEY="+key)
	mustShell(t, checkout, "rm -rf .git")
	expectRefusal("not a git checkout", "KEY="+key)
}
