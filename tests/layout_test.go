package tests

import (
	"slices"
	"strings"
	"testing"
)

// mayImport gives, for each top-level folder, the others that its code may use.
var mayImport = map[string][]string{
	"profiles": {},
	"sandbox":  {"profiles"},
	"tools":    {"profiles", "sandbox"},
	"cmd":      {"profiles", "sandbox", "tools"},
	"internal": {"sandbox"},
	"tests":    {},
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
		}
	}
}
