package replacer

import (
	"cmp"
	"time"
)

// A pod has those fields of a Kubernetes pod that the replacer reads.
type pod struct {
	Metadata struct {
		UID string
		// DeletionTimestamp is the end of the grace period.
		DeletionTimestamp          time.Time
		DeletionGracePeriodSeconds int
	}
	Spec   struct{ NodeName string }
	Status struct {
		ContainerStatuses []struct {
			State, LastState struct{ Terminated *end }
		}
	}
}

type end struct {
	ExitCode        int
	Reason, Message string
}

// lastEnd returns how the pod's one container last ended, or nil if it never has.
func (p pod) lastEnd() *end {
	for _, container := range p.Status.ContainerStatuses {
		if last := cmp.Or(container.State.Terminated, container.LastState.Terminated); last != nil {
			return last
		}
	}
	return nil
}
