package main

import (
	"cmp"
	"fmt"

	"github.com/lazaret-sandbox/lazaret/profiles"
	"github.com/lazaret-sandbox/lazaret/sandbox"
	"golang.org/x/sys/unix"
)

// An ending is what run --json writes.
type ending struct {
	// Ending is one of the sandbox's, or "error" if the sandbox could not be set up or the output could not be written.
	Ending   sandbox.Ending `json:"ending"`
	ExitCode exitCode       `json:"exitCode"`
	Message  string         `json:"message"`
	Signal   string         `json:"signal,omitempty"`
	Limit    sandbox.Limit  `json:"limit,omitempty"`
	Call     string         `json:"call,omitempty"`
	Denied   []string       `json:"denied,omitempty"`

	CPUMs      int64 `json:"cpuMs"`
	WallMs     int64 `json:"wallMs"`
	PeakMemory int64 `json:"peakMemoryBytes"`
	Files      int   `json:"files"`
	FileBytes  int64 `json:"fileBytes"`

	Wall          sandbox.Wall `json:"wall,omitempty"`
	ProfileDigest string       `json:"profileDigest,omitempty"`
}

func (e *ending) fillIn(result sandbox.Result) {
	e.Ending, e.Message, e.Limit, e.Signal = result.Ending, result.String(), result.Limit, unix.SignalName(result.Signal)
	e.CPUMs, e.WallMs, e.PeakMemory = result.CPU.Milliseconds(), result.Wall.Milliseconds(), result.PeakBytes
	e.Files, e.FileBytes = result.Files, result.Bytes
	if result.Call != nil {
		e.Call = result.Call.String()
	}
	switch result.Ending {
	case sandbox.Exited:
		e.ExitCode = exitCode(result.Code)
	case sandbox.UnsafeOutput:
		e.ExitCode = exitUnsafeOutput
	default:
		e.ExitCode = exitSignalled + exitCode(result.Signal)
	}
}

// hintFor names the key of the profile that has ended a run.
func hintFor(result sandbox.Result, profile *profiles.Profile) string {
	const orLearn = "if the input is one that you trust, lazaret profile learn --extend can raise it"
	limits := profile.Limits
	bytes, files := profile.ScratchLimits()
	keys := map[sandbox.Limit]string{
		sandbox.CPULimit:         fmt.Sprint("limits.cpu_seconds is ", limits.CPUSeconds.Max),
		sandbox.MemoryLimit:      fmt.Sprintf("limits.address_space_mib is %d, and data_mib is %d", limits.AddressSpaceMiB.Max, limits.DataMiB.Max),
		sandbox.FileSizeLimit:    fmt.Sprint("limits.file_size_mib is ", limits.FileSizeMiB.Max),
		sandbox.OutputLimit:      fmt.Sprint("limits.output_mib is ", limits.OutputMiB.Max),
		sandbox.ScratchSizeLimit: fmt.Sprint("scratch.max_mib is ", bytes>>20),
		sandbox.FileCountLimit:   fmt.Sprintf("scratch.max_files is %d, and directories can be 64 deep", files),
		sandbox.ProcessLimit:     fmt.Sprint("processes.max is ", cmp.Or(profile.Processes.Max, sandbox.DefaultMostTasks)),
		sandbox.ThreadLimit:      fmt.Sprint("threads.max is ", cmp.Or(profile.Threads.Max, sandbox.DefaultMostTasks)),
	}
	switch result.Ending {
	case sandbox.LimitExceeded:
		return keys[result.Limit] + "; " + orLearn
	case sandbox.TimedOut:
		return fmt.Sprint("limits.wall_seconds is ", limits.WallSeconds.Max, "; ", orLearn)
	case sandbox.Violation:
		return "if the input is one that you trust, lazaret profile learn --extend adds what the program needs. Otherwise treat the input as an exploit"
	case sandbox.UnsafeOutput:
		return "no file has come out"
	default:
		return "--explain lists what the profile has denied it"
	}
}
