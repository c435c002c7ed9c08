package tests

import (
	"slices"
	"strings"
	"testing"
)

// mayImport gives, for each top-level folder, the others that its code may use.
var mayImport = map[string][]string{
	"profiles":   {},
	"sandbox":    {"profiles", "internal"},
	"tools":      {"profiles", "sandbox"},
	"apiclient":  {},
	"supervisor": {"apiclient"},
	"roles":      {"apiclient", "tools"},
	"cmd":        {"profiles", "sandbox", "tools", "apiclient", "supervisor", "roles", "internal"},
	"images":     {"profiles", "sandbox", "tools", "apiclient", "internal"},
	"internal":   {"sandbox", "tools"},
}

func TestTheCommandLinksNoDatabaseAndNeitherModuleNeedsTheOther(t *testing.T) {
	linked := run(t, command(t, "go", "-C", "..", "list", "-deps", module+"/cmd/lazaret")).stdout
	for _, unwanted := range []string{"pgx", "sqlite", module + "/api/", "containerregistry", "opencontainers", "k8s.io", module + "/internal/test", module + "/internal/standin", module + "/internal/stack", module + "/images"} {
		if !strings.Contains(linked, module+"/sandbox") || strings.Contains(linked, unwanted) {
			t.Errorf("it links %s", unwanted)
		}
	}
	for _, unwanted := range []string{"replace", module + "/api", "k8s.io", "chromedp"} {
		if strings.Contains(read(t, "../go.mod"), unwanted) {
			t.Errorf("go.mod names %s", unwanted)
		}
	}
}

func TestOnlyTheLibrariesCanBeImported(t *testing.T) {
	const want = "api/client apiclient profiles profiles/review roles/fetch roles/inspect roles/source " +
		"sandbox sandbox/learn sandbox/selftest supervisor tools tools/pdf tools/sbom tools/untar"
	var public []string
	for _, dir := range []string{"..", "../api"} {
		listing := run(t, command(t, "go", "-C", dir, "list", "-f", `{{if ne .Name "main"}}{{.ImportPath}}{{end}}`, "./..."))
		for path := range strings.FieldsSeq(listing.stdout) {
			if !strings.Contains(path, "/internal/") {
				public = append(public, strings.TrimPrefix(path, module+"/"))
			}
		}
	}
	if slices.Sort(public); strings.Join(public, " ") != want {
		t.Errorf("these can be imported: %q", public)
	}
}

func TestAPatternThatMatchesNothingFails(t *testing.T) {
	for flags, want := range map[string]int{"-run TestDigestFollows": 0, "-run Nonesuch": 1, "-run TestDigestFollows -bench Nonesuch": 1} {
		if got := run(t, command(t, append([]string{"../scripts/gotest", "../profiles"}, strings.Fields(flags)...)...)); got.code != want {
			t.Errorf("%s: %+v", flags, got)
		}
	}
}

func TestPackagesImportOnlyWhatTheyMay(t *testing.T) {
	folder := func(path string) string {
		first, _, _ := strings.Cut(strings.TrimPrefix(path, module+"/"), "/")
		return first
	}
	listing := run(t, command(t, "go", "-C", "..", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, module+"/..."))
	if listing.code != 0 || listing.stdout == "" {
		t.Fatalf("%+v", listing)
	}
	for line := range strings.Lines(listing.stdout) {
		paths := strings.Fields(line)
		allowed, known := mayImport[folder(paths[0])]
		if !known {
			t.Errorf("%s has no rule", paths[0])
		}
		for _, path := range paths[1:] {
			if strings.HasPrefix(path, module) && folder(path) != folder(paths[0]) && !slices.Contains(allowed, folder(path)) {
				t.Errorf("%s imports %s", paths[0], path)
			}
			if paths[0] == module+"/roles/fetch" && (path == "os/exec" || strings.HasPrefix(path, module+"/tools")) {
				t.Errorf("the fetcher imports %s", path)
			}
		}
	}
}
