package clamd

import (
	"context"
	"embed"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// ownSignatures make clamd name what it cannot open.
//
//go:embed unopened.ndb unopened.cdb
var ownSignatures embed.FS

// ownPrefix keeps their files apart from an operator's.
const ownPrefix = "lazaret-"

// loaded is the one directory that clamd loads. An operator's own may be read-only, so clamd gets links to its files.
func (k *Keeper) loaded() string {
	if k.Update {
		return k.databases()
	}
	return filepath.Join(k.Work, "signatures")
}

// addOwnSignatures must follow [Keeper.removeUnsigned], so that no copy which clamd has changed outlasts it.
func (k *Keeper) addOwnSignatures() error {
	entries, err := ownSignatures.ReadDir(".")
	for _, entry := range entries {
		content, readErr := ownSignatures.ReadFile(entry.Name())
		err = errors.Join(err, readErr, os.WriteFile(filepath.Join(k.loaded(), ownPrefix+entry.Name()), content, 0o600))
	}
	return err
}

func isOwn(name string) bool {
	bare, prefixed := strings.CutPrefix(name, ownPrefix)
	_, err := fs.Stat(ownSignatures, bare)
	return prefixed && err == nil
}

// link gives each of the operator's files a link, and removes the links to those that have gone.
func (k *Keeper) link() error {
	source, err := filepath.Abs(k.Signatures)
	if err != nil {
		return err
	}
	wanted, err := os.ReadDir(source)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(k.loaded(), 0o700); err != nil {
		return err
	}
	have, err := os.ReadDir(k.loaded())
	for _, entry := range wanted {
		if !holds(have, entry.Name()) {
			err = errors.Join(err, os.Symlink(filepath.Join(source, entry.Name()), filepath.Join(k.loaded(), entry.Name())))
		}
	}
	for _, entry := range have {
		if entry.Type() == fs.ModeSymlink && !holds(wanted, entry.Name()) {
			err = errors.Join(err, os.Remove(filepath.Join(k.loaded(), entry.Name())))
		}
	}
	return err
}

func holds(entries []fs.DirEntry, name string) bool {
	return slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return entry.Name() == name })
}

// keepLinking follows a refresh that changes a name, as from daily.cvd to daily.cld.
func (k *Keeper) keepLinking(ctx context.Context) {
	for sleep(ctx, time.Second) {
		if err := k.link(); err != nil {
			k.Log.Warn("the signatures were not linked", "error", err)
		}
	}
}
