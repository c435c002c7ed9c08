// Package junit writes the JUnit XML that CI systems show.
package junit

import (
	"encoding/xml"
	"fmt"
	"os"
)

// A Suite is one file.
type Suite struct {
	Name       string     `xml:"name,attr"`
	Properties []Property `xml:"properties>property"`
	Cases      []Case     `xml:"testcase"`
}

// A Property says what was tested, or where.
type Property struct {
	Name  string `xml:"name,attr"`
	Value string `xml:"value,attr"`
}

// A Case has passed unless it has a Failure or an Error, or is Skipped.
type Case struct {
	Class   string   `xml:"classname,attr"`
	Name    string   `xml:"name,attr"`
	Seconds float64  `xml:"time,attr,omitempty"`
	Failure *Message `xml:"failure"`
	// Error says that the test reached no answer.
	Error   *Message `xml:"error"`
	Skipped *Message `xml:"skipped"`
	Output  string   `xml:"system-out,omitempty"`
}

// A Message says why.
type Message struct {
	Text string `xml:"message,attr"`
	Type string `xml:"type,attr,omitempty"`
	// Detail is all that some CI systems show.
	Detail string `xml:",chardata"`
}

// Write creates or replaces the file.
func (s Suite) Write(path string) error {
	encoded, err := s.Encode()
	if err != nil {
		return err
	}
	return os.WriteFile(path, encoded, 0o666)
}

// Encode adds the counts.
func (s Suite) Encode() ([]byte, error) {
	counted := struct {
		XMLName xml.Name `xml:"testsuite"`
		Suite
		Tests    int `xml:"tests,attr"`
		Failures int `xml:"failures,attr"`
		Errors   int `xml:"errors,attr"`
		Skipped  int `xml:"skipped,attr"`
	}{Suite: s, Tests: len(s.Cases)}
	for _, test := range s.Cases {
		switch {
		case test.Failure != nil:
			counted.Failures++
		case test.Error != nil:
			counted.Errors++
		case test.Skipped != nil:
			counted.Skipped++
		}
	}
	encoded, err := xml.MarshalIndent(counted, "", "  ")
	return fmt.Appendf(nil, "%s%s\n", xml.Header, encoded), err
}
