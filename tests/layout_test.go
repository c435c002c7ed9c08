package tests

import (
	"os"
	"slices"
	"strings"
	"testing"
)

// mayImport gives, for each top-level folder, the others that its code may use.
var mayImport = map[string][]string{
	"profiles":   {},
	"sandbox":    {"profiles"},
	"tools":      {"profiles", "sandbox"},
	"apiclient":  {},
	"supervisor": {"apiclient"},
	"roles":      {"apiclient", "tools"},
	"cmd":        {"profiles", "sandbox", "tools", "apiclient", "supervisor", "roles", "internal"},
	"images":     {},
	"internal":   {"sandbox"},
	"tests":      {"profiles", "sandbox", "tools", "apiclient", "images", "internal"},
}

func TestTheCommandLinksNoDatabaseAndNeitherModuleNeedsTheOther(t *testing.T) {
	linked := run(t, command(t, "go", "list", "-deps", module+"/cmd/lazaret")).stdout
	for _, unwanted := range []string{"pgx", "sqlite", module + "/api/", "containerregistry", "opencontainers", "k8s.io", module + "/internal/test", module + "/internal/standin"} {
		if !strings.Contains(linked, module+"/sandbox") || strings.Contains(linked, unwanted) {
			t.Errorf("it links %s", unwanted)
		}
	}
	if text, err := os.ReadFile("../go.mod"); err != nil || strings.Contains(string(text), "replace") || strings.Contains(string(text), module+"/api") {
		t.Errorf("go.mod has a replace, or needs the API: %v", err)
	}
}

func TestPackagesImportOnlyWhatTheyMay(t *testing.T) {
	folder := func(path string) string {
		first, _, _ := strings.Cut(strings.TrimPrefix(path, module+"/"), "/")
		return first
	}
	listing := run(t, command(t, "go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, module+"/..."))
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
