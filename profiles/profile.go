// Package profiles holds lazaret's policy as data: one TOML file for each tool,
// on top of base.toml.
//
// [Load] reads a profile, [Profile.Filter] compiles its system call rules, and
// [Profile.Resolve] finds the files that it grants to one program. Package sandbox
// enforces the result, and package review shows, compares and lints it.
package profiles

import (
	"cmp"
	"crypto/sha256"
	"fmt"
)

// A Profile says all that a confined program may do.
type Profile struct {
	Name        string `toml:"-" json:"name"`
	Description string `toml:"description" json:"description"`
	// Extends names the built-in profile or the file whose rules this one adds to.
	Extends string `toml:"extends" json:"extends,omitempty"`
	// Program is the command that the profile was written for, if there is one.
	Program string  `toml:"program" json:"program,omitempty"`
	Limits  Limits  `toml:"limits" json:"limits"`
	Scratch Scratch `toml:"scratch" json:"scratch"`
	// Threads bounds those that the program can have besides the first of each process.
	Threads   Limit          `toml:"threads" json:"threads,omitzero"`
	Processes Processes      `toml:"processes" json:"processes,omitzero"`
	Env       []Variable     `toml:"env" json:"env"`
	Paths     []PathRule     `toml:"paths" json:"paths"`
	Syscalls  []SyscallRule  `toml:"syscalls" json:"syscalls"`
	Declined  []DeclinedRule `toml:"declined" json:"declined,omitempty"`
}

// Limits bound one run. None can be left out or be unlimited.
type Limits struct {
	AddressSpaceMiB Limit `toml:"address_space_mib" json:"addressSpaceMiB"`
	// DataMiB counts only the private memory that can be written.
	DataMiB     Limit `toml:"data_mib" json:"dataMiB"`
	CPUSeconds  Limit `toml:"cpu_seconds" json:"cpuSeconds"`
	WallSeconds Limit `toml:"wall_seconds" json:"wallSeconds"`
	FileSizeMiB Limit `toml:"file_size_mib" json:"fileSizeMiB"`
	OpenFiles   Limit `toml:"open_files" json:"openFiles"`
	OutputMiB   Limit `toml:"output_mib" json:"outputMiB"`
}

// A Limit is a number in the unit that its key names.
type Limit struct {
	Max uint32 `toml:"max" json:"max"`
	Why string `toml:"why" json:"why"`
}

// Bytes gives a limit that is stated in MiB.
func (l Limit) Bytes() uint64 { return uint64(l.Max) << 20 }

// MemoryBytes is the lower of the two limits on memory.
func (l Limits) MemoryBytes() uint64 { return min(l.AddressSpaceMiB.Bytes(), l.DataMiB.Bytes()) }

// A KeyedLimit is a limit with its name in a profile.
type KeyedLimit struct {
	Key string
	*Limit
}

// ByKey lists the limits.
func (l *Limits) ByKey() []KeyedLimit {
	return []KeyedLimit{
		{"address_space_mib", &l.AddressSpaceMiB},
		{"data_mib", &l.DataMiB},
		{"cpu_seconds", &l.CPUSeconds},
		{"wall_seconds", &l.WallSeconds},
		{"file_size_mib", &l.FileSizeMiB},
		{"open_files", &l.OpenFiles},
		{"output_mib", &l.OutputMiB},
	}
}

// Scratch describes the working directory of a run.
type Scratch struct {
	Writable bool `toml:"writable" json:"writable"`
	// MaxMiB and MaxFiles bound all that the program writes there. See [Profile.ScratchLimits].
	MaxMiB   uint32 `toml:"max_mib" json:"maxMiB,omitempty"`
	MaxFiles uint32 `toml:"max_files" json:"maxFiles,omitempty"`
	Why      string `toml:"why" json:"why,omitempty"`
}

// ScratchLimits fills in the defaults. Files on a tmpfs are memory, so they get as much as the program itself.
func (p *Profile) ScratchLimits() (bytes int64, files int) {
	return int64(cmp.Or(uint64(p.Scratch.MaxMiB)<<20, p.Limits.MemoryBytes())), int(cmp.Or(p.Scratch.MaxFiles, 10_000))
}

// A Variable is one entry of the environment. Its value may hold $SCRATCH,
// $ORIGIN and $PREFIX.
type Variable struct {
	Name  string `toml:"name" json:"name"`
	Value string `toml:"value" json:"value"`
	Why   string `toml:"why" json:"why"`
}

// A PathRule makes files, or directories with all beneath them, readable.
type PathRule struct {
	Read []Path `toml:"read" json:"read"`
	Reason
}

// A Reason is for the reviewer, and changes nothing that is enforced.
type Reason struct {
	Why string `toml:"why" json:"why"`
	// OnlyFor names who needs the rule, if Debian 12 on an ordinary kernel does not.
	OnlyFor string `toml:"only_for" json:"onlyFor,omitempty"`
}

// Digest identifies the rules of the profile. Names, reasons, comments and the
// host's files have no part in it.
func (p *Profile) Digest() string {
	rules := fmt.Appendln(nil, "scratch", p.Scratch.Writable)
	if bounds := [4]uint32{p.Scratch.MaxMiB, p.Scratch.MaxFiles, p.Threads.Max, p.Processes.Max}; bounds != [4]uint32{} {
		rules = fmt.Appendf(rules, "bounds %d execute %q\n", bounds, p.Processes.Execute)
	}
	for _, limit := range p.Limits.ByKey() {
		rules = fmt.Appendln(rules, limit.Key, limit.Max)
	}
	for _, variable := range p.Env {
		rules = fmt.Appendf(rules, "env %q %q\n", variable.Name, variable.Value)
	}
	for _, rule := range p.Paths {
		rules = fmt.Appendf(rules, "read %q\n", rule.Read)
	}
	for _, rule := range p.Syscalls {
		rules = fmt.Appendln(rules, rule)
	}
	for _, rule := range p.Declined {
		rules = fmt.Appendln(rules, "decline", rule.Names)
	}
	return fmt.Sprintf("sha256:%x", sha256.Sum256(rules))
}
