package builder

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
)

// Packages are Debian packages, unpacked into one directory but not installed.
type Packages struct {
	architecture Architecture
	root         string
	// owners maps each path, except directories, to its package.
	owners   map[string]string
	controls map[string][]byte
}

// Unpack unpacks every .deb file of the directory debs into root. It runs none of the packages' scripts.
func Unpack(ctx context.Context, architecture Architecture, debs, root string) (*Packages, error) {
	archives, _ := filepath.Glob(filepath.Join(debs, "*.deb"))
	if len(archives) == 0 {
		return nil, fmt.Errorf("%s holds no .deb file", debs)
	}
	p := &Packages{architecture: architecture, root: root, owners: map[string]string{}, controls: map[string][]byte{}}
	for _, archive := range archives {
		control, err := output(exec.CommandContext(ctx, "dpkg-deb", "--field", "--", archive))
		if err != nil {
			return nil, err
		}
		_, name, _ := strings.Cut("\n"+string(control), "\nPackage: ")
		name, _, _ = strings.Cut(name, "\n")
		if p.controls[name] != nil {
			return nil, fmt.Errorf("%s holds two versions of %s", debs, name)
		}
		p.controls[name] = control

		extract := exec.CommandContext(ctx, "dpkg-deb", "--vextract", "--", archive, root)
		extract.Env = append(extract.Environ(), "LC_ALL=C.UTF-8") // In another locale, tar escapes some names.
		listing, err := output(extract)
		if err != nil {
			return nil, err
		}
		for entry := range strings.SplitSeq(string(listing), "\n") {
			if entry != "" && !strings.HasSuffix(entry, "/") {
				p.owners[path.Join("/", entry)] = name
			}
		}
	}
	return p, nil
}

func (p *Packages) onDisk(path string) string { return filepath.Join(p.root, path) }

// matches gives the paths that fit a pattern, in order.
func (p *Packages) matches(pattern string) []string {
	paths, _ := fs.Glob(os.DirFS(p.root), strings.TrimPrefix(pattern, "/"))
	for i := range paths {
		paths[i] = "/" + paths[i]
	}
	return paths
}

// command returns a command that runs one of the packages' programs with their own loader and libraries. Unlike a
// chroot, that needs no privilege.
func (p *Packages) command(ctx context.Context, program string, args ...string) (*exec.Cmd, error) {
	loaders := p.matches("/usr/lib/*-linux-gnu/ld-linux-*")
	if len(loaders) == 0 {
		return nil, fmt.Errorf("the package libc6 is missing for %s", p.architecture)
	}
	loader := p.onDisk(loaders[0])
	command := exec.CommandContext(ctx, loader, append([]string{p.onDisk(program)}, args...)...)
	command.Env = []string{"LD_LIBRARY_PATH=" + filepath.Dir(loader)}
	return command, nil
}

func output(command *exec.Cmd) ([]byte, error) {
	var stderr bytes.Buffer
	command.Stderr = &stderr
	stdout, err := command.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w: %s", command, err, bytes.TrimSpace(stderr.Bytes()))
	}
	return stdout, nil
}
