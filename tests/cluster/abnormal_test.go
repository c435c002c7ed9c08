//go:build deep

package cluster

import (
	"bytes"
	"cmp"
	"compress/zlib"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/lazaret-sandbox/lazaret/internal/stack"
	"github.com/lazaret-sandbox/lazaret/internal/testkit"
	"github.com/lazaret-sandbox/lazaret/internal/testpdf"
	core "k8s.io/api/core/v1"
)

// siegeVariable can hold a duration, such as 5m, for which an abnormal file is sent every 20 s.
const siegeVariable = "ABNORMAL_FOR"

const verdictTime = 30 * time.Second

// hungry saves the graphics state until the renderer has no memory left.
// Each number gives other bytes, since the API would not check a known abnormal file again.
func hungry(t *testing.T, number int) []byte {
	t.Helper()
	var packed bytes.Buffer
	packer := zlib.NewWriter(&packed)
	_, err := packer.Write(bytes.Repeat([]byte("q "), 3_000_000+number))
	testkit.Must(t, errors.Join(err, packer.Close()))
	return testpdf.PDF{Content: testpdf.Stream("/Filter/FlateDecode", packed.String())}.Bytes()
}

func (r *release) limitTheReplacer(t *testing.T) {
	const replacer, checker = " --as system:serviceaccount:lazaret:lazaret-replacer", "pod/lazaret-inspect-1"
	for question, want := range map[string]bool{
		"delete " + checker + replacer:                                         true,
		"delete pod/" + r.pods(t, "api")[0].Name + replacer:                    false,
		"delete pod/" + r.pods(t, "clamd")[0].Name + replacer:                  false,
		"create " + checker + " --subresource exec" + replacer:                 false,
		"get secret/lazaret-secrets" + replacer:                                false,
		"delete " + checker + strings.TrimSuffix(replacer, "replacer") + "api": false,
	} {
		_, err := r.try(t, "kubectl auth can-i "+question)
		if (err == nil) != want || (err != nil && !strings.HasSuffix(err.Error(), ": no\n")) {
			t.Errorf("%s: %v", question, err)
		}
	}
}

// timeReplacements follows the checkers until stop is called. That gives the time from each exit with code 4
// until a new pod of that name was ready, which can span a retry's exit too. Kubernetes rounds an exit's time down to a second.
func timeReplacements(t *testing.T) (stop func() []time.Duration) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	watch := exec.CommandContext(ctx, "kubectl", "get", "pods", "--watch", "-o", "json", "-l", "app.kubernetes.io/component=inspect")
	changes, err := watch.StdoutPipe()
	testkit.Must(t, errors.Join(err, watch.Start()))
	result := make(chan []time.Duration, 1)
	go func() {
		type exit struct {
			uid string
			at  time.Time
		}
		var times []time.Duration
		defer func() { _ = watch.Wait(); result <- times }()
		exits := map[string]exit{}
		for pods := json.NewDecoder(changes); ; {
			var pod core.Pod
			if pods.Decode(&pod) != nil {
				return
			}
			for _, status := range pod.Status.ContainerStatuses {
				last, down := exits[pod.Name]
				if end := cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated); !down && end != nil && end.ExitCode == 4 {
					exits[pod.Name] = exit{string(pod.UID), end.FinishedAt.Time}
				} else if down && status.Ready && last.uid != string(pod.UID) {
					times = append(times, time.Since(last.at))
					delete(exits, pod.Name)
				}
			}
		}
	}()
	return func() []time.Duration { cancel(); return <-result }
}

// timeHonestUploads sends one a second until stop is called, and repeats no call. It gives the time to each verdict.
func (r *release) timeHonestUploads(t *testing.T) (stop func() []time.Duration) {
	var times []time.Duration
	var lock sync.Mutex
	var uploads sync.WaitGroup
	upload := func(key string) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), verdictTime)
		defer cancel()
		sent := time.Now()
		proposal, err := r.app.Propose(ctx, key, key, testpdf.PDF{}.Bytes())
		for err == nil && proposal.State == "checking" {
			proposal, err = r.app.Get(ctx, proposal.ID, "10s")
		}
		if err != nil || proposal.State != "checked" {
			t.Errorf("%s, after %s: %+v, %v", key, time.Since(sent), proposal, err)
		}
		lock.Lock()
		defer lock.Unlock()
		times = append(times, time.Since(sent))
	}
	sending, cancel := context.WithCancel(t.Context())
	uploads.Go(func() {
		for i := 0; sending.Err() == nil; i++ {
			uploads.Go(func() { upload(fmt.Sprint("honest-", i)) })
			time.Sleep(time.Second)
		}
	})
	return func() []time.Duration { cancel(); uploads.Wait(); return times }
}

func summary(times []time.Duration) string {
	if slices.Sort(times); len(times) == 0 {
		return "none"
	}
	return fmt.Sprintf("%d, median %.2f s, worst %.2f s", len(times), times[len(times)/2].Seconds(), times[len(times)-1].Seconds())
}

func (r *release) outlastAbnormalFiles(t *testing.T) {
	files, pause := 3, 2*time.Second
	if text := os.Getenv(siegeVariable); text != "" {
		duration, err := time.ParseDuration(text)
		testkit.Must(t, err)
		pause = 20 * time.Second
		files = max(int(duration/pause), 1)
	}
	stopWatching, stopUploading := timeReplacements(t), r.timeHonestUploads(t)
	defer stopUploading()

	var abnormal []stack.Proposal
	for i := range files {
		proposal, err := r.app.Propose(t.Context(), fmt.Sprint("hostile-", i), fmt.Sprint("hungry-", i), hungry(t, i))
		testkit.Must(t, err)
		abnormal = append(abnormal, proposal)
		time.Sleep(pause)
	}
	for _, proposal := range abnormal {
		r.expect(t, proposal, "failed limit_exceeded")
	}
	verdicts := stopUploading()
	await(t, "no checker is in a pod in which one has exited", func() error {
		codes, err := r.exits(t, "inspect")
		if ready := r.run(t, "kubectl get statefulset lazaret-inspect -o jsonpath={.status.readyReplicas}"); err == nil && (len(codes) > 0 || ready != "2") {
			err = fmt.Errorf("%s are ready, and the exit codes are %v", ready, codes)
		}
		return err
	})
	replacements := stopWatching()
	t.Logf("%d abnormal files; honest verdicts: %s; replacements: %s", files, summary(verdicts), summary(replacements))

	if len(replacements) == 0 || len(verdicts) < files {
		t.Error("that shows too little")
	}
	// The runbook finds the job there, once the checker's own log has gone.
	if log := r.run(t, "kubectl logs deployment/lazaret-replacer"); !strings.Contains(log, `"exitCode":4`) || !strings.Contains(log, abnormal[0].ID) ||
		strings.Contains(log, "a call to Kubernetes failed") {
		t.Error(log)
	}
}
