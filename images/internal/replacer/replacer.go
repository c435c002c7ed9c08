// Package replacer deletes the pod of a checker that has exited after an abnormal job. Its StatefulSet then makes a
// new pod at once, whereas the kubelet would wait longer before each restart.
//
// It is the only part of lazaret with a Kubernetes token. It never sees a file, and only logs what a checker wrote.
package replacer

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// abnormalJob is the supervisor's exit code after an abnormal job.
	abnormalJob = 4
	// overdue is how long after its grace period a pod is taken to be on a lost node.
	overdue = 30 * time.Second
)

// A Replacer watches the checkers' pods, whose names never change.
type Replacer struct {
	Cluster Cluster
	Pods    []string
	Log     *slog.Logger

	followed atomic.Int32
}

// Ready reports whether Kubernetes accepted the latest watch of every pod.
func (r *Replacer) Ready() bool { return int(r.followed.Load()) == len(r.Pods) }

// Run watches the pods, and replaces them as needed, until ctx ends.
func (r *Replacer) Run(ctx context.Context) {
	var followers sync.WaitGroup
	for _, name := range r.Pods {
		followers.Go(func() { r.follow(ctx, name) })
	}
	followers.Wait()
}

// follow watches one pod until ctx ends. It keeps no state, since each new watch begins with the pod's current state.
func (r *Replacer) follow(ctx context.Context, name string) {
	counted := false
	count := func(now bool) {
		if now && !counted {
			r.followed.Add(1)
		} else if counted && !now {
			r.followed.Add(-1)
		}
		counted = now
	}
	for ctx.Err() == nil {
		pause := time.After(time.Second)
		err := r.Cluster.watch(ctx, name, func() { count(true) }, func(p pod) error { return r.consider(ctx, name, p) })
		if err != nil && ctx.Err() == nil {
			count(false)
			r.Log.Warn("a call to Kubernetes failed", "pod", name, "error", err)
		}
		select {
		case <-ctx.Done():
		case <-pause:
		}
	}
}

func (r *Replacer) consider(ctx context.Context, name string, p pod) error {
	if due := p.Metadata.DeletionTimestamp; !due.IsZero() {
		// A grace period of zero says that the deletion has been forced already.
		if time.Since(due) < overdue || p.Metadata.DeletionGracePeriodSeconds == 0 {
			return nil
		}
		r.Log.Warn("forcing an overdue deletion", "pod", name, "node", p.Spec.NodeName)
		return r.Cluster.delete(ctx, name, p.Metadata.UID, new(0))
	}
	end := p.lastEnd()
	if end == nil || (end.ExitCode != abnormalJob && end.Reason != "OOMKilled") {
		return nil
	}
	// The pod's log goes with the pod, so its last lines are kept here.
	r.Log.Info("replacing a checker", "pod", name, "node", p.Spec.NodeName, "exitCode", end.ExitCode, "reason", end.Reason, "lastLines", end.Message)
	// The kubelet may have restarted the container already, so it gets its grace period to finish a job.
	return r.Cluster.delete(ctx, name, p.Metadata.UID, nil)
}
