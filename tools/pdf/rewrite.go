package pdf

import (
	"bytes"
	"cmp"
	"context"
	"io"

	"github.com/lazaret-sandbox/lazaret/sandbox"
	"github.com/lazaret-sandbox/lazaret/tools"
)

// mostOutput is the most that is read from qpdf. It is within the profile's limit on output.
const mostOutput = 255 << 20

// A rewriting is what one run of qpdf wrote. content is nil if it failed, or wrote too much.
type rewriting struct {
	qpdfWarnings
	content  []byte
	tooLarge bool
}

// rewrite has qpdf write a file anew, with only the objects that its trailer leads to.
func (j *inspection) rewrite(ctx context.Context, input *sandbox.Input, limit int, options ...string) (written rewriting, err error) {
	output := bytes.NewBuffer(make([]byte, 0, j.size+j.size/4+bytes.MinRead))
	code, err := j.qpdf.run(ctx, invocation{
		inputs: []*sandbox.Input{input}, codes: qpdfCodes, stderr: written.readWarning,
		args:   append(options, "--decode-level=none", "--newline-before-endstream", inputName, "-"),
		stdout: func(untrusted io.Reader) { _, _ = output.ReadFrom(io.LimitReader(untrusted, int64(limit)+1)) }, // A short copy is refused.
	})
	if written.tooLarge = output.Len() > limit; err == nil && code != qpdfFailed && !written.tooLarge {
		written.content = output.Bytes()
	}
	return written, err
}

// normalise has qpdf rewrite the file as a [normalFile], which is larger because its object streams are unpacked.
func (j *inspection) normalise(ctx context.Context) ([]byte, error) {
	limit, options := min(2*j.options.MaxBytes+(8<<20), mostOutput), []string{"--decrypt", "--object-streams=disable", "--compress-streams=n", "--deterministic-id"}
	written, err := j.rewrite(ctx, j.input, limit, options...)
	if err == nil && (written.content == nil || written.rebuilt) && !written.tooLarge && !j.survey().encrypted {
		err = j.withInput(j.repairedContent(), func(repaired *sandbox.Input) error {
			again, err := j.rewrite(ctx, repaired, limit, options...)
			if again.content != nil && !again.rebuilt {
				written = again
			}
			return err
		})
	}
	switch {
	case err != nil || written.content != nil:
		return written.content, err
	case written.needsPassword:
		return nil, errPassword
	case written.tooLarge:
		return nil, tools.Fail(TooLarge, "holds too many objects to be disarmed: print it to a new PDF, which keeps only the pages")
	}
	return nil, cmp.Or[error](j.qpdf.tooOld(), errDamaged)
}

// writeCopy has qpdf drop what the edits have cut off. It packs objects only if the original did, since PDF/A-1 forbids that.
func (j *inspection) writeCopy(ctx context.Context, edited []byte) (written rewriting, err error) {
	packing := "--object-streams=disable"
	if j.survey().hasObjectStreams {
		packing = "--object-streams=generate"
	}
	err = j.withInput(bytes.NewReader(edited), func(input *sandbox.Input) (err error) {
		written, err = j.rewrite(ctx, input, j.options.MaxBytes, packing, "--compress-streams=y", "--deterministic-id")
		return err
	})
	return written, err
}
