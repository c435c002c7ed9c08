package sbom

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

const example = `{"artifacts": [{"name": "a", "version": "1", "cpes": [{}], "locations": [{"path": "/go.mod"},
	{"path": "/go.sum", "annotations": {"evidence": "supporting"}}]}], "artifactRelationships": [{}],
	"files": [{"location": {"path": "/go.mod"}}], "source": {}, "descriptor": {"version": "1.44.0"}}`

func TestOnlyAWholeListingIsRead(t *testing.T) {
	if found, err := readSyft(strings.NewReader(example)); err != nil || len(found.packages) != 1 || len(found.manifests) != 1 || found.version != "1.44.0" {
		t.Errorf("%+v, %v", found, err)
	}
	for length := range len(example) {
		if _, err := readSyft(strings.NewReader(example[:length])); err == nil {
			t.Errorf("%s is read", example[:length])
		}
	}
	for _, output := range []string{`{}`, `[]`, `{"artifacts": null}`, `{"artifacts": [{"name": "a"}]}`, `{"artifacts": [], "x": "` + strings.Repeat("x", 2*maxEntryBytes) + `"}`} {
		if _, err := readSyft(strings.NewReader(output)); err == nil {
			t.Errorf("%.50s is read", output)
		}
	}
}

func TestTheBoundsOfAListing(t *testing.T) {
	for _, test := range []struct {
		packages, manifests, nameBytes int
		want                           error
	}{
		{maxPackages, maxManifests, 1, nil},
		{maxPackages + 1, 1, 1, errTooMany},
		{maxManifests + 1, maxManifests + 1, 1, errTooMany},
		{maxTextBytes / maxFieldBytes, 1, maxFieldBytes, errTooMany},
	} {
		var entries []string
		for i := range test.packages {
			entries = append(entries, fmt.Sprintf(`{"name":%q,"locations":[{"path":"/%d"}]}`, strings.Repeat("a", test.nameBytes), i%test.manifests))
		}
		if _, err := readSyft(strings.NewReader(`{"artifacts":[` + strings.Join(entries, ",") + `]}`)); !errors.Is(err, test.want) {
			t.Errorf("%+v: %v", test, err)
		}
	}
	found, err := readSyft(strings.NewReader(strings.Replace(example, `"1"`, `"`+strings.Repeat("1", maxFieldBytes+1)+`"`, 1)))
	if err != nil || found.manifests["go.mod"].Status != Broken {
		t.Errorf("a long version: %+v, %v", found.manifests, err)
	}
}

func FuzzReadSyft(f *testing.F) {
	f.Add(example)
	f.Add(`{"files": [{"location": {"path": "/a"}, "unknowns": ["x: unable to determine packages", "é"]}], "artifacts": []}`)
	f.Fuzz(func(t *testing.T, output string) {
		found, _ := readSyft(strings.NewReader(output))
		for _, p := range found.packages {
			if manifest := found.manifests[p.Manifest]; p.Name == "" || manifest.Status == "" || len(manifest.Detail) > maxDetailBytes {
				t.Errorf("%+v in %+v", p, manifest)
			}
		}
	})
}
