package release

import (
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/lazaret-sandbox/lazaret/internal/stack"
	"github.com/lazaret-sandbox/lazaret/internal/testkit"
)

// packChart packs a checkout's chart around one image, and gives the directory of its layout and its digest.
func packChart(t *testing.T, checkout, imageDigest string) (layouts, digest string) {
	t.Helper()
	testkit.NeedProgram(t, "jq")
	layouts = t.TempDir()
	return layouts, mustShell(t, checkout, `echo "localhost:1/lazaret/checker:1.2.3@$2" >"$1/digests"
		SOURCE_DATE_EPOCH=1 scripts/release-chart 1.2.3 localhost:1/lazaret "$1/digests" "$1/chart.tgz" "$1/lazaret"
		jq -j '.manifests[0].digest' "$1/lazaret/index.json"`, layouts, imageDigest)
}

var someDigest, otherDigest = "sha256:" + strings.Repeat("a", 64), "sha256:" + strings.Repeat("b", 64)

func TestTheReleasedChartPinsItsImagesAndIsReproducible(t *testing.T) {
	layouts, digest := packChart(t, "../..", someDigest)
	values := testkit.Output(t, "tar", "-xOf", layouts+"/chart.tgz", "lazaret/values.yaml")
	if !strings.Contains(values, `repository: "localhost:1/lazaret"`+"\n"+`  tag: ""`) || !strings.Contains(values, "  digests:\n    checker: "+someDigest+"\n") {
		t.Error(values)
	}
	other := commitCopy(t, "scripts/release-chart", "images/chart")
	mustShell(t, other, "chmod -R go= images; touch images/chart/*")
	if _, again := packChart(t, other, someDigest); again != digest {
		t.Errorf("%s, and then %s", digest, again)
	}
}

func TestATagIsSetOnlyOnRequestAndNeverMoves(t *testing.T) {
	tag, bin := startRegistry(t)+"/charts/lazaret:1.2.3", t.TempDir()
	t.Setenv("DOCKER_CONFIG", bin)
	testkit.Output(t, "go", "-C", "../..", "build", "-o", bin, "./images/cmd/lazaret-push")
	layouts, digest := packChart(t, "../..", someDigest)
	changedLayouts, changed := packChart(t, "../..", otherDigest)

	const push = `./lazaret-push "$@"`
	mustShell(t, bin, push, "check", tag)
	mustShell(t, bin, push, "upload", "--layouts", layouts, tag+"@"+digest)
	mustShell(t, bin, push, "upload", "--layouts", changedLayouts, tag+"@"+changed)
	if _, err := digestOf(tag); err == nil {
		t.Error("an upload set the tag")
	}
	for range 2 {
		mustShell(t, bin, push, "tag", tag+"@"+digest)
	}
	for _, refused := range []struct {
		want string
		args []string
	}{
		{"already released", []string{"tag", tag + "@" + changed}},
		{"already released", []string{"upload", "--layouts", changedLayouts, tag + "@" + changed}},
		{"cannot push to", []string{"check", stack.FreeAddress() + "/lazaret:1"}},
	} {
		if output, err := shell(t, bin, push, refused.args...); err == nil || !strings.Contains(output, refused.want) {
			t.Errorf("%q: %v: %s", refused.args, err, output)
		}
	}
	if got, err := digestOf(tag); got != digest {
		t.Errorf("the tag names %q: %v", got, err)
	}
}

func digestOf(tag string) (string, error) {
	parsed, err := name.NewTag(tag, name.StrictValidation)
	if err != nil {
		return "", err
	}
	found, err := remote.Head(parsed)
	if err != nil {
		return "", err
	}
	return found.Digest.String(), nil
}
