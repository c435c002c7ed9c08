package tools

import (
	"cmp"
	"context"
	"errors"
	"io"
	"regexp"
	"strings"
	"time"

	"github.com/lazaret-sandbox/lazaret/profiles"
)

// Provenance says what an [Inspector] works with.
type Provenance struct {
	Wall string
	// Versions and ProfileDigests are by the tools' names.
	Versions, ProfileDigests map[string]string
}

// versionTime is ample for a tool that only has to load.
const versionTime = 2 * time.Second

// Provenance asks each tool, in its sandbox, for its version. It fails if one is
// missing or cannot start. One that gives no version has "unknown".
func (i *Inspector) Provenance(ctx context.Context) (_ Provenance, err error) {
	found := Provenance{string(i.box.Wall()), map[string]string{}, map[string]string{}}
	nothing, err := i.box.NewInput(inputName, strings.NewReader(""))
	if err != nil {
		return found, err
	}
	defer func() { err = errors.Join(err, nothing.Close()) }()

	versionLine := regexp.MustCompile(`^\w+ version ([0-9][0-9A-Za-z.+~_-]{0,63})$`)
	for tool, flag := range map[*tool]string{i.qpdf: "--version", i.pdfinfo: "-v", i.pdftoppm: "-v"} {
		profile, err := profiles.Load(tool.name)
		if err != nil {
			return found, err
		}
		var onStdout, onStderr string
		keep := func(version *string) func([]byte) {
			return func(line []byte) {
				if len(line) < 100 && versionLine.Match(line) {
					*version = string(versionLine.FindSubmatch(line)[1])
				}
			}
		}
		ctx, cancel := context.WithTimeout(ctx, versionTime)
		_, err = tool.run(ctx, invocation{
			input: nothing, args: []string{flag}, codes: []int{0},
			stdout: func(untrusted io.Reader) { eachLine(untrusted, keep(&onStdout)) }, stderr: keep(&onStderr),
		})
		cancel()
		if err != nil && !asFailure(err).code.Abnormal() {
			return found, err
		}
		found.Versions[tool.name], found.ProfileDigests[tool.name] = cmp.Or(onStdout, onStderr, "unknown"), profile.Digest()
	}
	return found, nil
}
