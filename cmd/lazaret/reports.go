package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/lazaret-sandbox/lazaret/internal/junit"
	"github.com/lazaret-sandbox/lazaret/internal/printable"
	"github.com/lazaret-sandbox/lazaret/internal/sarif"
	"github.com/lazaret-sandbox/lazaret/tools/pdf"
	"golang.org/x/sys/unix"
)

// A report is a file that tells a CI system the results of check.
type report struct {
	flag   string
	path   fileName
	encode func(findings) ([]byte, error)
	file   *os.File
}

// findings has a result for every file, whether or not the command got to it.
type findings struct {
	results []*checked
	// failure says why the command stopped early, if it did.
	failure string
}

// createReports empties each report before any file is checked. A bad path then fails at once, and no earlier pass
// outlives a killed run. For the same reason, it goes on after an error.
func createReports(inputs []candidate, offered ...*report) (created []*report, firstErr error) {
	for _, each := range offered {
		if each.path == "" {
			continue
		} else if err := each.create(inputs, created); err != nil {
			firstErr = cmp.Or(firstErr, fmt.Errorf("%s: %w", each.flag, err))
		} else {
			created = append(created, each)
		}
	}
	return created, firstErr
}

func (r *report) create(inputs []candidate, others []*report) (err error) {
	path := string(r.path)
	if path == standardInput {
		return errors.New("it takes a file, since standard output has the results")
	} else if hasPDFName(path) { // "--junit *.pdf" would otherwise destroy the first PDF.
		return fmt.Errorf("%s is named like a PDF: give the report a file of its own", path)
	}
	if existing, err := os.Stat(path); err == nil {
		isAt := func(other string) bool {
			info, err := os.Stat(other)
			if other == standardInput {
				info, err = os.Stdin.Stat()
			}
			return err == nil && os.SameFile(existing, info)
		}
		for _, input := range inputs {
			if isAt(input.path) {
				return fmt.Errorf("%s is also a file to check", path)
			}
		}
		for _, other := range others {
			if isAt(string(other.path)) {
				return fmt.Errorf("%s is also the file of %s", path, other.flag)
			}
		}
	}
	if holdsOtherData(path) { // "--junit upload*" would otherwise destroy the first upload.
		return fmt.Errorf("%s exists, and is not a report: remove it, or choose another name", path)
	}
	dir, _ := filepath.Split(path) // filepath.Dir would drop "link/..".
	if err := makeReportDirectory(dir + "."); err != nil {
		return err
	}
	// An untrusted checkout can hold a link under the report's name.
	r.file, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0o666)
	if errors.Is(err, unix.ELOOP) {
		return fmt.Errorf("%s is a symbolic link, which a report does not follow", path)
	}
	return err
}

// holdsOtherData is true for a regular file that is not empty, and does not begin as one of the reports does.
func holdsOtherData(path string) bool {
	if info, err := os.Lstat(path); err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
		return false
	}
	file, err := openRegular(path)
	if err != nil {
		return true
	}
	defer file.Close()
	start, _ := io.ReadAll(io.LimitReader(file, 256)) // After an error, too little is read to match.
	return !bytes.Contains(start, []byte("<testsuite")) && !bytes.Contains(start, []byte("sarif-schema"))
}

// makeReportDirectory does not let a link in an untrusted checkout lead a relative path out of it.
func makeReportDirectory(dir string) error {
	if !filepath.IsLocal(dir) {
		return os.MkdirAll(dir, 0o777)
	}
	here, err := os.OpenRoot(".")
	if err != nil {
		return err
	}
	defer here.Close()
	err = here.MkdirAll(dir, 0o777)
	if _, fromKernel := errors.AsType[unix.Errno](err); err != nil && !fromKernel {
		return fmt.Errorf("%w; a relative path must not follow an absolute link, or a link out of the working directory", err)
	}
	return err
}

func (r *report) write(found findings) error {
	content, err := r.encode(found)
	if err == nil {
		_, err = r.file.Write(content)
	}
	return errors.Join(err, r.file.Close())
}

func (f findings) junit() ([]byte, error) {
	suite := junit.Suite{Name: "lazaret check", Properties: []junit.Property{{Name: "version", Value: version()}}}
	for _, result := range f.results {
		test := junit.Case{Class: "lazaret.check", Name: printable.Text(result.File), Seconds: float64(result.Durations.Total) / 1000}
		text := printable.Text(result.Message)
		why := &junit.Message{Text: text, Type: string(result.FailureCode), Detail: test.Name + ": " + text}
		switch result.Outcome {
		case pdf.Passed:
			test.Output = text
		case pdf.Refused:
			test.Failure = why
		default:
			test.Error = why
		}
		suite.Cases = append(suite.Cases, test)
	}
	return suite.Encode()
}

func (f findings) sarif() ([]byte, error) {
	run := sarif.Run{
		Tool: "lazaret", Version: strings.TrimPrefix(version(), "lazaret "), Homepage: "https://github.com/lazaret-sandbox/lazaret",
		Rules: sarifRules(), Failure: printable.Text(f.failure),
	}
	here := findWorkingDirectory()
	for _, result := range f.results {
		if result.Outcome == pdf.Passed {
			continue
		}
		path, _ := here.locate(result.File)
		if result.File == standardInput {
			path = "stdin"
		}
		run.Findings = append(run.Findings, sarif.Finding{RuleID: string(result.FailureCode), Path: path, Message: printable.Text(result.Message)})
	}
	return run.Encode()
}
