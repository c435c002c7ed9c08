package tests

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/lazaret-sandbox/lazaret/internal/testkit"
)

// checkout gives a function that runs shell commands in a directory that is like
// the checkout, with the program behind make up on PATH as stack.
func checkout(t *testing.T) (dir string, shell func(script string) outcome) {
	t.Helper()
	needClamd(t)
	dir = filepath.Join(t.TempDir(), "Zoë's checkout")
	testkit.Must(t, os.CopyFS(dir+"/samples", os.DirFS("../samples")))
	if got := run(t, command(t, "go", "-C", "..", "build", noDebugInfo, "-o", filepath.Dir(lazaret)+"/stack", "./cmd/lazaret-stack")); got.code != 0 {
		t.Fatalf("%+v", got)
	}
	t.Setenv("PATH", filepath.Dir(lazaret)+":"+os.Getenv("PATH"))
	return dir, func(script string) outcome {
		commands := command(t, "bash", "-euo", "pipefail", "-c", script)
		commands.Dir = dir
		return run(t, commands)
	}
}

func TestTheDemo(t *testing.T) {
	_, shell := checkout(t)
	got := shell("stack demo; sha256sum <samples/report.pdf")
	words := strings.Fields(got.stdout)
	if got.code != 0 || !strings.Contains(got.stdout, "TEST SIGNATURES") || !strings.Contains(got.stdout, "served     "+words[len(words)-2]) ||
		!strings.Contains(got.stdout, "disarmed copy, without JavaScript") {
		t.Errorf("%+v", got)
	}
}

func TestTheAppDevelopersPageOnTheLocalStack(t *testing.T) {
	testkit.NeedProgram(t, "curl")
	testkit.NeedProgram(t, "jq")
	dir, shell := checkout(t)
	if got := shell("SIGNATURES=samples stack up"); got.code == 0 || !strings.Contains(got.stderr, "hint: fetch them with") {
		t.Fatalf("without signatures: %+v", got)
	}
	defer shell("stack down")

	examples := slices.Concat(blocks(t, "../docs/apps.md", "sh"), blocks(t, "../docs/objects.md", "sh"))
	const want = `checked: The file passed every check, and waits for review.
{"width":396,"height":512}
approved
["failed","active_content",["JavaScript"]]
[2,"failed","approved"]
{"available":true}
{"state":"pending"}
clean
`
	if got := shell("SIGNATURES=test stack up >&2; stack up >&2\n" + strings.Join(examples, "")); got.code != 0 || got.stdout != want {
		t.Fatalf("%+v", got)
	}
	if info, err := os.Stat(dir + "/.local/env"); err != nil || info.Mode().Perm() != 0o600 {
		t.Error(info, err)
	}

	// What is stored, and the tokens for it, outlast a restart.
	got := shell(`. .local/env; token=$LAZARET_REVIEW_TOKEN; stack down >&2; if curl -s "$LAZARET_URL"; then exit 1; fi
		SIGNATURES=test LINKS=on LAZARET_DISARM=true LAZARET_AUTO_APPROVE=true stack up >&2; . .local/env; curl -sS "$LAZARET_URL/v1/proposals" -H "Authorization: Bearer $token" | jq .count
		curl -sS "$LAZARET_URL/v1/availability?kind=link" -H "Authorization: Bearer $token" | jq .available
		curl -sS "$LAZARET_URL/v1/proposals?subject=s&proposer=p&wait=30s" -H "Authorization: Bearer $LAZARET_SUBMIT_TOKEN" -H "Idempotency-Key: k" \
			-F file=@samples/script.pdf | jq -r .state`)
	if got.code != 0 || got.stdout != "1\ntrue\napproved\n" { // The page has erased the other.
		t.Errorf("%+v", got)
	}
}
