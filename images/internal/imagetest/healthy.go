package imagetest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/lazaret-sandbox/lazaret/internal/container"
	"github.com/lazaret-sandbox/lazaret/internal/corpus"
	"github.com/lazaret-sandbox/lazaret/internal/testpdf"
	"github.com/lazaret-sandbox/lazaret/profiles"
	"github.com/lazaret-sandbox/lazaret/sandbox/selftest"
	"github.com/lazaret-sandbox/lazaret/tools/pdf"
)

// leastStopped is the fewest attempts that the self-test must stop, so that a gutted self-test cannot pass.
const leastStopped = 40

func (t *trial) supervisorIsPID1(ctx context.Context) (string, error) {
	s, err := t.serve(ctx, usualLease)
	if err != nil {
		return "", err
	}
	checker, err := s.supervise(ctx)
	if err != nil {
		return "", err
	}
	names, err := checker.Processes(ctx)
	if err != nil {
		return "", err
	} else if !slices.Equal(names, []string{"lazaret"}) {
		return "", fmt.Errorf("from PID 1 on, the processes are %q", names)
	}
	if err := checker.Signal(syscall.SIGTERM); err != nil {
		return "", err
	}
	if code, err := awaitExit(ctx, checker, patience); err != nil {
		return "", err
	} else if code != 0 {
		return "", fmt.Errorf("on SIGTERM it exited with code %d", code)
	}
	return "exit code 0", nil
}

// run runs the image's entrypoint, with other arguments, to its end.
func (t *trial) run(ctx context.Context, within time.Duration, volumes map[string]string, args ...string) (*container.Container, int, error) {
	words := slices.Concat(t.Checker.Config.Entrypoint, t.Checker.Config.Cmd)
	lazaret, err := t.startChecker(ctx, container.Options{Entrypoint: words[:min(len(words), 1)], Args: args, ReadOnlyVolumes: volumes})
	if err != nil {
		return nil, 0, err
	}
	code, err := awaitExit(ctx, lazaret, within)
	return lazaret, code, err
}

func (t *trial) selfTest(ctx context.Context) (string, error) {
	lazaret, code, err := t.run(ctx, patience, nil, "selftest", "--json")
	if err != nil {
		return "", err
	}
	var report selftest.Report
	if err := json.Unmarshal(lazaret.Stdout(), &report); err != nil {
		return "", fmt.Errorf("it exited with code %d: %s", code, lastWords(lazaret))
	}
	var faults []string
	for _, row := range report.Rows {
		if row.Status != selftest.Stopped && row.Status != selftest.AlreadyForbidden {
			faults = append(faults, fmt.Sprintf("%s: %s", row.Status, row.Attempt))
		}
	}
	if t.wall != "" && report.Wall != t.wall {
		faults = append(faults, fmt.Sprintf("the wall is %s, not %s", report.Wall, t.wall))
	}
	// The self-test checks a profile against the profile's own limits and paths, so it would not notice if those were widened.
	for _, name := range pdf.Profiles() {
		profile, err := profiles.Load(name)
		if err != nil {
			return "", setup(err)
		}
		if !slices.Contains(report.Profiles, selftest.Tested{Name: name, Digest: profile.Digest()}) {
			faults = append(faults, fmt.Sprintf("its %s profile is not that of the source that this test was built from", name))
		}
	}
	stopped := report.Count(selftest.Stopped)
	if faults == nil && (code != 0 || stopped < leastStopped) {
		faults = append(faults, fmt.Sprintf("it stopped %d attempts, and exited with code %d", stopped, code))
	}
	return fmt.Sprintf("%s: %d stopped, %d forbidden by the runtime", report.Wall, stopped, len(report.Rows)-stopped), someOf(faults)
}

var samples = []struct {
	name, want string
	pdf        testpdf.PDF
}{
	{"one page", "checked", testpdf.PDF{}},
	{"twelve pages of text", "checked", testpdf.PDF{Content: testpdf.Stream("", "BT /F1 24 Tf 72 700 Td (Text) Tj ET"), ExtraPages: 11}},
	{"a script", "failed active_content", testpdf.PDF{Catalog: "/OpenAction<</S/JavaScript/JS(1)>>"}},
	{"a launch action", "failed active_content", testpdf.PDF{Page: "/Annots[<</Subtype/Link/Rect[0 0 9 9]/A<</S/Launch/F(a)>>>>]"}},
	{"an attachment", "failed active_content", testpdf.PDF{
		Catalog: "/Names<</EmbeddedFiles<</Names[(a)<</Type/Filespec/F(a)/EF<</F 6 0 R>>>>]>>>>", Objects: []string{testpdf.Stream("/Type/EmbeddedFile", "a")},
	}},
}

func (t *trial) filesGetTheirVerdicts(ctx context.Context) (string, error) {
	s, err := t.serve(ctx, usualLease)
	if err != nil {
		return "", err
	}
	var files [][]byte
	for _, sample := range samples {
		files = append(files, sample.pdf.Bytes())
	}
	proposals, err := s.queue(ctx, files...)
	if err != nil {
		return "", err
	}
	checker, err := s.supervise(ctx)
	if err != nil {
		return "", err
	}
	var faults []string
	for i, sample := range samples {
		got, err := s.verdict(ctx, checker, proposals[i])
		if err != nil {
			return "", fmt.Errorf("%s: %w", sample.name, err)
		} else if got != sample.want {
			faults = append(faults, fmt.Sprintf("%s: %s, not %s", sample.name, got, sample.want))
		}
	}
	return fmt.Sprint(len(samples), " verdicts"), someOf(faults)
}

func (t *trial) scoreCorpus(ctx context.Context) (string, error) {
	entries, err := corpus.Read(t.CorpusDir)
	if err != nil {
		return "", setup(err)
	}
	// Copies, since the container's user may not be able to read the originals.
	copies := filepath.Join(t.dir, "corpus")
	args := []string{"check", "--json"}
	for i, path := range corpus.Paths(t.CorpusDir, entries) {
		content, err := os.ReadFile(path)
		name := fmt.Sprint(i, ".pdf")
		if err := errors.Join(err, os.MkdirAll(copies, 0o755), os.WriteFile(filepath.Join(copies, name), content, 0o644)); err != nil {
			return "", setup(err)
		}
		args = append(args, "/corpus/"+name)
	}
	lazaret, _, err := t.run(ctx, patience+time.Duration(len(entries))*5*time.Second, map[string]string{"/corpus": copies}, args...)
	if err != nil {
		return "", err
	}
	wrong := corpus.Wrong(entries, lazaret.Stdout())
	if len(lazaret.Stdout()) == 0 {
		return "", fmt.Errorf("no answer: %s", lastWords(lazaret))
	}
	return fmt.Sprintf("0 wrong of %d", len(entries)), someOf(wrong)
}
