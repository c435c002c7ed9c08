// Package learn drafts a profile by watching a program, and explains what a profile denies one.
//
// The program always runs in the sandbox. While it is learned, it can read the places that lint knows to be harmless
// and make the calls of lint's ceiling, so it has no network and writes only to its scratch directory.
// No confinement depends on this package.
package learn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lazaret-sandbox/lazaret/profiles"
	"github.com/lazaret-sandbox/lazaret/profiles/review"
	"github.com/lazaret-sandbox/lazaret/sandbox"
)

// A Sample is one command, with inputs that its user trusts. It is run several times.
type Sample struct {
	Box     *sandbox.Sandbox
	Program string
	Args    []string
	Inputs  []*sandbox.Input
	// Stdin gives the same bytes each time. It can be nil.
	Stdin func() io.Reader
	// Locale has the variables that choose the user's language and encoding, by name.
	Locale map[string]string
}

// A Draft is a profile for a person to review.
type Draft struct {
	Text []byte
	// Refused names what the program has asked for, and a profile cannot safely grant.
	Refused []string
	// Failure says how the sample ended under the draft, unless it exited with 0. Complaints is the end of what it wrote to stderr.
	Failure    string
	Complaints []byte
}

// mostRounds bounds the runs that each find another helper or another call to answer.
const mostRounds = 64

// Learn adds what the sample needs to a profile's text, or to the base profile if that is empty.
// name is the file that the text came from, and is where a relative extends starts.
func Learn(ctx context.Context, sample Sample, name string, text []byte) (Draft, error) {
	if sample.Box.Wall() == sandbox.Broker {
		return Draft{}, &sandbox.HostError{
			Err:  errors.New("learning needs threads and processes, which the broker wall cannot hold"),
			Hint: "learn on a host with Landlock or user namespaces. A profile for one thread then runs under the broker too",
		}
	}
	d, err := newDraft(cmp.Or(name, "the learned profile"), text, sample)
	if err != nil {
		return Draft{}, err
	}
	seen, err := d.explore(ctx)
	if err != nil {
		return Draft{}, err
	}
	// A program can take another path once it is given less, so the sample must also work under the draft itself.
	for round, before := 0, []byte(nil); ; round++ {
		if err := d.grant(seen); err != nil {
			return Draft{}, err
		}
		profile, err := d.effective()
		if err != nil || string(d.text()) == string(before) || round == mostRounds {
			return d.finish(seen), err
		}
		before = d.text()
		if seen, err = sample.run(ctx, profile); err != nil {
			return Draft{}, err
		}
	}
}

func (d *draft) finish(last *record) Draft {
	result := Draft{Text: d.text(), Refused: slices.Sorted(maps.Keys(d.refused))}
	if !last.succeeded() {
		result.Failure, result.Complaints = last.String(), last.complaints
	}
	return result
}

// explore runs the sample under the widest profile that is safe, until it asks for nothing new.
func (d *draft) explore(ctx context.Context) (*record, error) {
	var helpers []string
	var answered []profiles.SyscallRule
	for range mostRounds {
		profile, err := d.widest(helpers, answered)
		if err != nil {
			return nil, err
		}
		seen, err := d.run(ctx, profile)
		if err != nil {
			return nil, err
		}
		before := len(helpers) + len(answered)
		for path := range seen.executed {
			if !slices.Contains(helpers, path) && d.mayExecute(path) {
				helpers = append(helpers, path)
			}
		}
		for _, made := range seen.calls {
			if review.Decide(profile, made.name, made.args) == review.Forbids {
				answered = append(answered, answerFor(made))
			}
		}
		if len(helpers)+len(answered) == before {
			return seen, nil
		}
	}
	return nil, fmt.Errorf("%s asked for something new in each of %d runs", d.Program, mostRounds)
}

// widest has limits that no sample should meet.
func (d *draft) widest(helpers []string, answered []profiles.SyscallRule) (*profiles.Profile, error) {
	own, err := d.effective()
	if err != nil {
		return nil, err
	}
	const tables = "extends = 'base'\n[threads]\nmax = 4096\n[processes]\nmax = 512\n[scratch]\nwritable = true\nmax_mib = 16384\nmax_files = 1000000"
	p, err := profiles.Parse("the profile for learning", []byte(tables))
	if err != nil {
		return nil, err
	}
	p.Limits = profiles.Limits{
		AddressSpaceMiB: profiles.Limit{Max: 1 << 20}, DataMiB: profiles.Limit{Max: 1 << 15}, CPUSeconds: profiles.Limit{Max: 3600}, WallSeconds: profiles.Limit{Max: 3600},
		FileSizeMiB: profiles.Limit{Max: 1 << 14}, OpenFiles: profiles.Limit{Max: 4096}, OutputMiB: profiles.Limit{Max: 1 << 14},
	}
	p.Env, p.Paths = own.Env, append(slices.Clone(own.Paths), profiles.PathRule{Read: d.harmlessPlaces()})
	p.Processes.Execute = slices.Clone(own.Processes.Execute)
	for _, helper := range helpers {
		p.Processes.Execute = append(p.Processes.Execute, profiles.Path(helper))
	}
	p.Syscalls = slices.Concat(p.Syscalls, d.ceiling.Syscalls, locking)
	// A rule of the profile that is being extended counts too, unless the ceiling allows that call anyway.
	allowed := review.Allowed(p, profiles.Native)
	for _, rule := range slices.Concat(own.Syscalls, answered) {
		rule.Names = slices.DeleteFunc(slices.Clone(rule.Names), func(name profiles.Syscall) bool {
			return rule.Errno != "" && slices.Contains(allowed, name)
		})
		if len(rule.Names) > 0 {
			p.Syscalls = append(p.Syscalls, rule)
		}
	}
	p.Declined = append(p.Declined, profiles.DeclinedRule{Names: slices.Collect(maps.Keys(distinctArguments))})
	return p, nil
}

// harmlessPlaces are those of lint that this host has.
func (d *draft) harmlessPlaces() (places []profiles.Path) {
	for _, pattern := range review.Harmless {
		found, _ := filepath.Glob(d.resolved.Expand(string(pattern))) // The patterns are valid.
		for _, path := range found {
			if !strings.Contains(path, "$") {
				places = append(places, profiles.Path(path))
			}
		}
	}
	for _, device := range profiles.Devices {
		places = append(places, profiles.Path(device))
	}
	return places
}
