package builder

import (
	"bytes"
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
)

const (
	fontConfiguration = "/etc/fonts/fonts.conf"
	fontCache         = "/var/cache/fontconfig"
)

// fontDirectories are in the order in which fontconfig would find them, which breaks a tie between fonts.
var fontDirectories = []string{"/usr/share/fonts/opentype/urw-base35", "/usr/share/fonts/truetype/dejavu"}

func addFonts(ctx context.Context, t *tree) error {
	for _, directory := range fontDirectories {
		if err := t.add(directory); err != nil {
			return err
		}
	}
	if err := addFontConfiguration(t); err != nil {
		return err
	}
	return addFontCache(ctx, t)
}

// fontconfigFile is one of fontconfig's XML files, read only as deep as its top-level elements.
type fontconfigFile struct {
	XMLName  xml.Name            `xml:"fontconfig"`
	Elements []fontconfigElement `xml:",any"`
}

type fontconfigElement struct {
	XMLName    xml.Name
	Attributes []xml.Attr `xml:",any,attr"`
	Content    string     `xml:",innerxml"`
}

// addFontConfiguration joins Debian's rules into one file, in their order, and names only the directories
// that the image has. Each pdftoppm would otherwise open over a hundred files, which is slow in gVisor.
func addFontConfiguration(t *tree) error {
	joined := fontconfigFile{Elements: []fontconfigElement{{XMLName: xml.Name{Local: "cachedir"}, Content: fontCache}}}
	for _, directory := range fontDirectories {
		joined.Elements = append(joined.Elements, fontconfigElement{XMLName: xml.Name{Local: "dir"}, Content: directory})
	}
	for _, name := range append([]string{fontConfiguration}, t.debian.matches("/etc/fonts/conf.d/[0-9]*.conf")...) {
		name, _, err := t.resolve(name)
		if err != nil {
			return err
		}
		text, err := os.ReadFile(t.debian.onDisk(name))
		if err != nil {
			return err
		}
		var rules fontconfigFile
		if err := xml.Unmarshal(text, &rules); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		joined.Elements = append(joined.Elements, slices.DeleteFunc(rules.Elements, func(element fontconfigElement) bool {
			return slices.Contains([]string{"dir", "cachedir", "include", "description"}, element.XMLName.Local)
		})...)
		t.packages[t.debian.owners[name]] = true
	}
	text, err := xml.MarshalIndent(joined, "", "\t")
	t.files[fontConfiguration] = file{content: text}
	return err
}

// addFontCache runs Debian's fc-cache over the fonts that the image has taken. Without a cache,
// fontconfig reads every font in every sandbox. The format depends only on the word size and the byte
// order, which amd64 and arm64 share, so this machine's fc-cache serves both.
func addFontCache(ctx context.Context, t *tree) (err error) {
	root, err := os.MkdirTemp("", "lazaret-fonts-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(root)) }()
	// A cache holds the times of the directories, so they must be the image's.
	var archive bytes.Buffer
	if err := t.files.writeTar(&archive); err != nil {
		return err
	}
	untar := exec.CommandContext(ctx, "tar", "-x", "-C", root)
	untar.Stdin = &archive
	if _, err := output(untar); err != nil {
		return err
	}

	fcCache, err := t.native.command(ctx, "/usr/bin/fc-cache", "--system-only", "--sysroot", root)
	if err != nil {
		return err
	}
	if _, err := output(fcCache); err != nil {
		return err
	}
	caches, _ := filepath.Glob(root + fontCache + "/*.cache-*")
	if len(caches) != len(fontDirectories) {
		return fmt.Errorf("fc-cache wrote %d caches for %d directories", len(caches), len(fontDirectories))
	}
	for _, cache := range caches {
		content, err := os.ReadFile(cache)
		if err != nil {
			return err
		}
		t.files[fontCache+"/"+filepath.Base(cache)] = file{content: content}
	}
	return nil
}
