package objects

import (
	"time"

	"github.com/lazaret-sandbox/lazaret/api/internal/jobs"
	"github.com/lazaret-sandbox/lazaret/api/internal/store"
)

// longestWaiting leaves out the apps whose scans are switched off, since their objects wait on purpose.
func (s *Service) longestWaiting(tx *store.Tx) (age time.Duration) {
	for _, tally := range s.engine.Count(tx, "", jobs.Object) {
		if s.obstacle(tally.App) == "" {
			age = max(age, tx.Now.Sub(tally.Oldest))
		}
	}
	return age
}
