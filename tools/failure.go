// Package tools runs a confined tool and says what its ending means, in the same way for every tool.
// Package pdf inspects PDFs with it, and package sbom scans source archives.
package tools

// A FailureCode says why a job did not succeed. Each job has codes of its own besides those below.
type FailureCode string

// The codes for a tool that gave no answer.
const (
	Timeout          FailureCode = "timeout"
	Crashed          FailureCode = "crashed"
	LimitExceeded    FailureCode = "limit_exceeded"
	SandboxViolation FailureCode = "sandbox_violation"
	ToolUnavailable  FailureCode = "tool_unavailable"
)

// Abnormal reports whether a tool ended in a way that could mean that it was compromised.
func (c FailureCode) Abnormal() bool {
	return c == Timeout || c == Crashed || c == LimitExceeded || c == SandboxViolation
}

// A Reason tells apart the causes that share a [FailureCode].
type Reason string

// A Failure ends a job. Its message holds no text from the job's input or from a tool.
type Failure struct {
	Code    FailureCode
	Reason  Reason
	Message string
}

// Fail gives a failure that needs no [Reason].
func Fail(code FailureCode, message string) *Failure { return &Failure{Code: code, Message: message} }

func (f *Failure) Error() string { return f.Message }

// A HostFault says that this host could not run a tool, as when its scratch volume is full
// or gone. That says nothing about the job, which another host can do.
type HostFault struct{ Err error }

func (f *HostFault) Error() string { return "the sandbox failed: " + f.Err.Error() }
func (f *HostFault) Unwrap() error { return f.Err }

// Provenance records the wall, the tools and the profiles that a job ran with.
type Provenance struct {
	Wall string
	// Versions and ProfileDigests are keyed by the tools' names.
	Versions, ProfileDigests map[string]string
}
