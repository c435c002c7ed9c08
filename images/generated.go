package images

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

const fontCache = "/var/cache/fontconfig"

// addFontCache runs the packages' own fc-cache over the fonts that the image has
// taken. Without a cache, fontconfig reads every font in every sandbox.
func addFontCache(ctx context.Context, t *tree) (err error) {
	root, err := os.MkdirTemp("", "lazaret-fonts-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(root)) }()
	// A cache holds the times of the directories, so they must be the image's.
	withTool := &tree{debian: t.debian, files: maps.Clone(t.files), packages: map[string]bool{}}
	var archive bytes.Buffer
	if err := errors.Join(withTool.add("/usr/bin/fc-cache"), withTool.files.writeTar(&archive)); err != nil {
		return err
	}
	untar := exec.CommandContext(ctx, "tar", "-x", "-C", root)
	untar.Stdin = &archive
	if _, err := output(untar); err != nil {
		return err
	}
	if err := os.MkdirAll(root+fontCache, 0o700); err != nil {
		return err
	}
	// With its own --sysroot, fc-cache would list this machine's font directories.
	fcCache := exec.CommandContext(ctx, "unshare", "--map-root-user", "--root", root, "/usr/bin/fc-cache", "--system-only")
	fcCache.Env = []string{}
	if _, err := output(fcCache); err != nil {
		return fmt.Errorf("the font cache needs user namespaces, or root: %w", err)
	}
	caches, _ := os.ReadDir(root + fontCache)
	for _, cache := range caches {
		if !strings.Contains(cache.Name(), ".cache-") {
			continue
		}
		content, err := os.ReadFile(filepath.Join(root, fontCache, cache.Name()))
		if err != nil {
			return err
		}
		t.files[fontCache+"/"+cache.Name()] = file{content: content}
	}
	if len(caches) == 0 {
		return errors.New("fc-cache wrote no cache")
	}
	return nil
}

// addCertificates joins the certificate authorities into the one file that Go and curl read.
func addCertificates(_ context.Context, t *tree) error {
	var bundle []byte
	for _, name := range t.debian.matches("/usr/share/ca-certificates/mozilla/*.crt") {
		certificate, err := os.ReadFile(t.debian.onDisk(name))
		if err != nil {
			return err
		}
		bundle = append(append(bundle, bytes.TrimSpace(certificate)...), '\n')
	}
	if len(bundle) == 0 {
		return errors.New("the package ca-certificates is missing")
	}
	t.files["/etc/ssl/certs/ca-certificates.crt"], t.packages["ca-certificates"] = file{content: bundle}, true
	return nil
}
