package scanner

import (
	"context"
	"errors"
	"strings"

	"github.com/lazaret-sandbox/lazaret/api/internal/verdict"
)

// unopened returns the outcome for an alert that only says that clamd could not open something, and "" for any other
// alert. clamd raises such an alert only if it has found no malware in the rest.
func unopened(threat string) verdict.ScanOutcome {
	switch {
	case strings.HasPrefix(threat, "Heuristics.Encrypted."):
		return verdict.ScanEncrypted
	case strings.HasPrefix(threat, "Heuristics.Unsupported."), threat == "Heuristics.XZ.DicSizeLimit":
		return verdict.ScanUnsupported
	}
	return ""
}

// emptyRAR is the canary for the signatures that lazaret-clamd adds.
const emptyRAR = "Rar!\x1a\x07\x00\xcf\x90\x73\x00\x00\x0d\x00\x00\x00\x00\x00\x00\x00"

var errSaysOK = errors.New("clamd says OK for an archive that it cannot open: run the lazaret-clamd of this release")

// ReadyForArchives returns nil if clamd is ready, and also flags archives that it cannot open. A clamd that an earlier
// release set up answers OK for those, which must not become an object's verdict.
func (s *Scanner) ReadyForArchives(ctx context.Context) error {
	ctx = context.WithoutCancel(ctx)
	incident, err := s.ready(ctx)
	last := s.probed.Load()
	if err != nil || (last != nil && last.namesUnopened.Load()) {
		return err
	}
	_, threat, err := s.ask(ctx, incident, strings.NewReader(emptyRAR), func() bool { return true })
	switch {
	case err != nil:
		s.probed.Store(nil)
		return err
	case unopened(threat) == "":
		if last == nil || !last.warned.Swap(true) {
			s.Log.Warn("the scanner is not ready for objects", "error", errSaysOK)
		}
		return errSaysOK
	case last != nil:
		last.namesUnopened.Store(true)
	}
	return nil
}
