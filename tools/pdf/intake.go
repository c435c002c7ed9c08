package pdf

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"

	"github.com/lazaret-sandbox/lazaret/sandbox"
	"github.com/lazaret-sandbox/lazaret/tools"
)

// A source is a reader that counts its bytes and remembers its error, to tell that error from the scratch volume's.
type source struct {
	io.Reader
	size int
	err  error
}

func (s *source) Read(buffer []byte) (int, error) {
	count, err := s.Reader.Read(buffer)
	if s.size += count; !errors.Is(err, io.EOF) {
		s.err = err
	}
	return count, err
}

func unreadable(err error) error { return tools.Fail(Unreadable, "could not be read: "+err.Error()) }

// takeIn copies the file to where the tools can read it.
func (j *inspection) takeIn(file io.Reader) (err error) {
	hash := sha256.New()
	from := &source{Reader: io.TeeReader(io.LimitReader(file, int64(j.options.MaxBytes)+1), hash)}
	if j.input, err = j.box.NewInput(inputName, from); from.err != nil {
		return unreadable(from.err)
	} else if err != nil {
		return blameHost(err)
	}
	if j.size = from.size; j.size <= j.options.MaxBytes {
		j.report.SHA256 = fmt.Sprintf("%x", hash.Sum(nil))
	}
	return nil
}

// blameHost wraps an error of the scratch volume as a host fault, since it is never the file's fault.
func blameHost(err error) error {
	if err == nil {
		return nil
	}
	return &tools.HostFault{Err: err}
}

// withInput calls use with a temporary sandbox input that holds content.
func (j *inspection) withInput(content io.Reader, use func(*sandbox.Input) error) error {
	input, err := j.box.NewInput(inputName, content)
	if err != nil {
		return blameHost(err)
	}
	return worst(use(input), blameHost(input.Close()))
}

func (j *inspection) repairedContent() io.Reader {
	return io.MultiReader(bytes.NewReader(j.content), bytes.NewReader(j.survey().repair()))
}

// asRepaired calls use, during which the tools read the file with a cross-reference table that is rebuilt from the census.
func (j *inspection) asRepaired(use func() error) error {
	return j.withInput(j.repairedContent(), func(repaired *sandbox.Input) error {
		original := j.input
		defer func() { j.input = original }()
		j.input = repaired
		return use()
	})
}

func (j *inspection) sizeLimit() string {
	if j.options.MaxBytes%(1<<20) == 0 {
		return fmt.Sprint(j.options.MaxBytes>>20, " MiB")
	}
	return counted(j.options.MaxBytes, "byte")
}

// open maps the file into memory, and refuses it if its size or its header is wrong, which needs no parser.
func (j *inspection) open() (err error) {
	if j.size > j.options.MaxBytes {
		return tools.Fail(TooLarge, "larger than "+j.sizeLimit()+": compress its images, or split it")
	} else if j.size == 0 {
		return tools.Fail(NotPDF, "is empty")
	} else if j.content, err = j.input.Map(); err != nil {
		return blameHost(err)
	}
	switch offset := bytes.Index(j.content[:min(j.size, 1024)], []byte("%PDF-")); { // Viewers look this far for the header.
	case offset < 0:
		return tools.Fail(NotPDF, "is not a PDF: it does not begin with %PDF-")
	case offset == 1:
		return j.refuseMendable(NotPDF, "", "1 byte comes before %PDF-: export it again, or "+useDisarm)
	case offset > 1:
		return j.refuseMendable(NotPDF, "", fmt.Sprintf("%d bytes come before %%PDF-: export it again, or "+useDisarm, offset))
	}
	return nil
}
