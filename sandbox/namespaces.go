package sandbox

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lazaret-sandbox/lazaret/profiles"
)

// namespaceScratch is the working directory under the namespace wall.
const namespaceScratch = "/lazaret-scratch"

// A rootLayout is what the namespace wall's root holds: the directories to make,
// parents first, and the host's paths to bind, each in its usual place.
type rootLayout struct{ directories, binds []string }

func layOutRoot(grants []profiles.Grant) rootLayout {
	var layout rootLayout
	directories := map[string]bool{namespaceScratch: true}
	for _, grant := range grants {
		covers := func(outer profiles.Grant) bool {
			return outer.Access == profiles.ReadTree && strings.HasPrefix(grant.Path, outer.Path+"/")
		}
		if slices.ContainsFunc(grants, covers) {
			continue
		}
		layout.binds = append(layout.binds, grant.Path)
		directory := grant.Path
		if grant.Access != profiles.ReadTree {
			directory = filepath.Dir(directory)
		}
		for ; directory != "/"; directory = filepath.Dir(directory) {
			directories[directory] = true
		}
	}
	layout.directories = slices.Sorted(maps.Keys(directories))
	return layout
}

// mounts gives the plan's strings for a new root that is mounted at root.
func (p *Program) mounts(root string, inputs []*Input) (head, directories, binds []string) {
	mostBytes, _ := p.profile.ScratchLimits()
	options := fmt.Sprintf("mode=0700,size=%d", mostBytes+1<<20) // With this much more, a program that fills it is seen to exceed the limit.
	for _, directory := range p.root.directories {
		directories = append(directories, root+directory)
	}
	for _, path := range p.root.binds {
		binds = append(binds, path, root+path)
	}
	for _, input := range inputs {
		binds = append(binds, input.path, filepath.Join(root, namespaceScratch, input.name))
	}
	return []string{root, root + namespaceScratch, options}, directories, binds
}
