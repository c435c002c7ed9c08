package main

import (
	"fmt"

	"github.com/lazaret-sandbox/lazaret/images/internal/imagetest"
	"github.com/lazaret-sandbox/lazaret/internal/container"
	"github.com/lazaret-sandbox/lazaret/internal/junit"
	"github.com/lazaret-sandbox/lazaret/internal/printable"
)

const rowFormat = "%-6s  %-12s  %-8s  %-57s  %s\n"

// A table prints each row when it is known, since a run takes minutes.
type table struct {
	suite  junit.Suite
	failed int
}

func newTable(image *container.Image) *table {
	fmt.Printf("image   %s\ndigest  %s\n\n", printable.Text(image.Source), image.Digest)
	fmt.Printf(rowFormat, "RESULT", "RUNTIME", "CHECK", "CLAIM", "SEEN")
	return &table{suite: junit.Suite{
		Name: "lazaret-imagetest", Properties: []junit.Property{{Name: "image", Value: image.Source}, {Name: "digest", Value: image.Digest}},
	}}
}

func (t *table) add(row imagetest.Row) {
	result, detail := "ok", printable.Text(row.Detail)
	test := junit.Case{Class: row.Runtime + "." + string(row.Check), Name: row.Claim, Output: detail}
	if !row.Passed {
		result, test.Failure = "FAILED", &junit.Message{Text: detail}
		t.failed++
	}
	fmt.Printf(rowFormat, result, row.Runtime, row.Check, row.Claim, detail)
	t.suite.Cases = append(t.suite.Cases, test)
}

// finish prints the totals, writes the JUnit file if there is one, and returns the exit code.
func (t *table) finish(junitFile string) (code int, err error) {
	passed := len(t.suite.Cases) - t.failed
	fmt.Printf("\n%d passed, %d failed\n", passed, t.failed)
	if junitFile != "" {
		err = t.suite.Write(junitFile)
	}
	if t.failed > 0 || passed == 0 {
		return exitFailed, err
	}
	return 0, err
}
