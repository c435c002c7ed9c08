package imagetest

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

var shellName = regexp.MustCompile(`^((a|ba|rba|da|k|mk|lk|pdk|z|c|tc|fi|ya|po|sa|hu)?sh|busybox|toybox|pwsh)([-.]static|[-.]?[0-9][0-9.]*)?$`)

// plainImage checks that the image's user is not root, and that no file is setuid, has capabilities or is named like a shell.
func (t *trial) plainImage(context.Context) (string, error) {
	var faults []string
	user, _, _ := strings.Cut(t.Checker.Config.User, ":")
	if id, err := strconv.ParseUint(user, 10, 32); err != nil || id == 0 {
		faults = append(faults, fmt.Sprintf("its user is %q, and must be a number other than 0", user))
	}
	count := 0
	err := filepath.WalkDir(t.Checker.Root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		count++
		_, noCapabilities := unix.Lgetxattr(path, "security.capability", nil)
		switch inside := strings.TrimPrefix(path, t.Checker.Root); {
		case info.Mode()&(fs.ModeSetuid|fs.ModeSetgid) != 0:
			faults = append(faults, inside+" is setuid or setgid")
		case noCapabilities == nil:
			faults = append(faults, inside+" has file capabilities")
		case info.Mode()&0o111 != 0 && shellName.MatchString(entry.Name()):
			faults = append(faults, inside+" is a shell")
		}
		return nil
	})
	if err != nil {
		return "", setup(err)
	}
	return fmt.Sprintf("%d files, user %s", count, user), someOf(faults)
}

// someOf names the first few faults, and is nil if there are none.
func someOf(faults []string) error {
	const shown = 5
	if len(faults) > shown {
		faults = append(faults[:shown:shown], fmt.Sprintf("and %d more", len(faults)-shown))
	}
	if len(faults) > 0 {
		return errors.New(strings.Join(faults, "; "))
	}
	return nil
}
