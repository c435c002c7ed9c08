package sandbox

import (
	"errors"
	"fmt"
	"os"

	"github.com/landlock-lsm/go-landlock/landlock"
	ll "github.com/landlock-lsm/go-landlock/landlock/syscall"
	"github.com/lazaret-sandbox/lazaret/profiles"
)

// landlockVersions restrict all that each ABI can: files, then also the network
// and signals. They are exact, since best effort may enforce nothing.
var landlockVersions = []landlock.Config{
	landlock.V1, landlock.V2, landlock.V3, landlock.V4, landlock.V5, landlock.V6,
	landlock.V7, landlock.V8, landlock.V9, landlock.V10, landlock.V11,
}

var landlockRights = map[profiles.Access]landlock.AccessFSSet{
	profiles.Execute:  ll.AccessFSReadFile | ll.AccessFSExecute,
	profiles.ReadFile: ll.AccessFSReadFile,
	profiles.ReadTree: ll.AccessFSReadFile | ll.AccessFSReadDir,
	profiles.Device:   ll.AccessFSReadFile | ll.AccessFSWriteFile,
}

const writableScratchRights = ll.AccessFSWriteFile | ll.AccessFSTruncate | ll.AccessFSMakeReg |
	ll.AccessFSMakeDir | ll.AccessFSRemoveFile | ll.AccessFSRemoveDir | ll.AccessFSRefer

func (s *Sandbox) tryLandlock() (err error) {
	if s.landlockABI, err = ll.LandlockGetABIVersion(); err != nil {
		return fmt.Errorf("no Landlock (%w)", err)
	}
	ruleset, err := s.landlockRuleset(nil, s.workspace.lock.Name(), false)
	if err != nil {
		return err
	}
	defer ruleset.Close()
	return tryRuleset(ruleset)
}

// landlockRuleset gives one run's ruleset.
func (s *Sandbox) landlockRuleset(grants []profiles.Grant, scratch string, writable bool) (*os.File, error) {
	config := landlockVersions[min(s.landlockABI, len(landlockVersions))-1]
	scratchRights := landlockRights[profiles.ReadTree]
	if writable {
		scratchRights |= writableScratchRights & config.HandledAccessFS
	}
	rules := []landlock.Rule{landlock.PathAccess(scratchRights, scratch)}
	for _, grant := range grants {
		rules = append(rules, landlock.PathAccess(landlockRights[grant.Access], grant.Path))
	}
	fd, _, err := config.NewRulesetFD(rules...)
	if err != nil {
		return nil, err
	}
	if fd < 0 {
		return nil, errors.New("the Landlock ruleset would restrict nothing")
	}
	return os.NewFile(uintptr(fd), "ruleset"), nil
}
