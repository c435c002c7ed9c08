package sbom

import (
	"io/fs"
	"path"
	"regexp"
	"strings"
	"testing"
)

var madeUpDigest = strings.Repeat("0f", 32)

func lineFor(name string) string {
	return `{"Path":"` + name + `","SHA256":"` + madeUpDigest + `","Traits":{"ByteOrderMark":false,"MergeConflict":false,` +
		`"LockfileVersion1":false,"Editable":false,"Blank":false,"Ambiguous":false}}` + "\n"
}

func askingFor(name string) *findings {
	return &findings{manifests: map[string]Manifest{name: {Path: name, Status: Parsed}}}
}

func TestOnlyWhatWasAskedForIsRead(t *testing.T) {
	good := lineFor("yarn.lock")
	if manifests, err := askingFor("yarn.lock").readExamined(strings.NewReader(good + lineFor("a/go.mod"))); err != nil || len(manifests) != 2 {
		t.Errorf("%+v, %v", manifests, err)
	}
	for name, output := range map[string]string{
		"another path":    lineFor("a/yarn.lock"),
		"a path twice":    good + good,
		"a parent path":   lineFor("../go.mod"),
		"a rooted path":   lineFor("/go.mod"),
		"a zero byte":     lineFor(`\u0000/go.mod`),
		"a long path":     lineFor(strings.Repeat("a/", 1022) + "go.mod"),
		"a long line":     good + strings.Repeat(" ", maxLineBytes+1),
		"a short digest":  strings.Replace(good, "0f", "", 1),
		"a capital digit": strings.Replace(good, "0f0f", "0F0f", 1),
		"another word":    strings.Replace(good, "{", `{"Detail":"a",`, 1),
		"a missing word":  strings.Replace(good, `"Blank":false,`, "", 1),
		"half a line":     good[:len(good)/2],
	} {
		if manifests, err := askingFor("yarn.lock").readExamined(strings.NewReader(output)); err == nil {
			t.Errorf("%s is read: %+v", name, manifests)
		}
	}
}

func FuzzReadExamined(f *testing.F) {
	f.Add(lineFor("yarn.lock") + lineFor("a/go.mod"))
	f.Add(strings.ReplaceAll(lineFor("yarn.lock"), "false", "true"))
	digest := regexp.MustCompile(`^[0-9a-f]{64}$`)
	f.Fuzz(func(t *testing.T, output string) {
		manifests, _ := askingFor("yarn.lock").readExamined(strings.NewReader(output))
		seen := map[string]bool{}
		for _, m := range manifests {
			allowed := m.Path == "yarn.lock" || (path.Base(m.Path) == goMod && fs.ValidPath(m.Path))
			if !allowed || seen[m.Path] || !digest.MatchString(m.SHA256) || m.Status == "" {
				t.Errorf("%+v", m)
			}
			seen[m.Path] = true
		}
	})
}
