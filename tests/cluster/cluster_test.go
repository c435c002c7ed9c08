//go:build deep

package cluster

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lazaret-sandbox/lazaret/internal/stack"
	"github.com/lazaret-sandbox/lazaret/internal/testkit"
	"github.com/lazaret-sandbox/lazaret/internal/testpdf"
	core "k8s.io/api/core/v1"
)

const (
	chartDir = "../../images/chart"
	wait     = " --wait --timeout 4m"
	chart    = " lazaret " + chartDir + wait
	// olderChartVariable can name the directory of an older chart. That is installed first, and upgraded under load.
	olderChartVariable = "OLDER_CHART"
	// ClamAV's own signatures cannot be fetched from here.
	testSignatures = " --set clamd.signatures.volume.configMap.name=signatures"
)

// A release is the chart, installed, and an app that uses it through its Service.
type release struct {
	*node
	app       stack.Client
	proposals atomic.Int32
}

func TestDeepOnAOneNodeCluster(t *testing.T) {
	state := os.Getenv(stateVariable)
	if state == "" {
		rerunIsolated(t)
		return
	}
	r := &release{node: startNode(t, state)}
	defer func() {
		for _, line := range []string{"get pods -o wide", "get events --field-selector type=Warning", "logs --tail 8 --prefix -l app.kubernetes.io/name=lazaret"} {
			if t.Failed() {
				t.Log(r.try(t, "kubectl "+line))
			}
		}
	}()
	for _, step := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"helm install works in a restricted namespace", r.install},
		{"an upload is checked and approved", r.approve},
		{"SHUTDOWN restarts clamd", r.shutDownClamd},
		{"a rotation and an upgrade lose no job", r.rotateAndUpgrade},
		{"the runbook's self-test pod runs", r.runSelfTestPod},
		{"the replacer may delete only checkers", r.limitTheReplacer},
		{"abnormal files get new pods, and hold up no honest upload", r.outlastAbnormalFiles},
		{"an app uses a link, a stored object and a callback", r.serveAnApp},
		{"source scans are rolled out and back", r.scanSource},
		{"the database and the tokens outlast an uninstall", r.reinstall},
		{"after a move, two replicas on PostgreSQL lose no job in an upgrade", r.usePostgres},
		{"freshclam asks a private mirror", r.useMirror},
	} {
		if !t.Run(step.name, step.run) {
			return
		}
	}
}

func (r *release) pods(t *testing.T, component string) []core.Pod {
	t.Helper()
	var list core.PodList
	testkit.Must(t, json.Unmarshal([]byte(r.run(t, "kubectl get pods -o json -l app.kubernetes.io/component="+component)), &list))
	return list.Items
}

// exits gives the code with which each of a component's containers last ended, once all run again.
func (r *release) exits(t *testing.T, component string) (codes []int32, err error) {
	t.Helper()
	for _, pod := range r.pods(t, component) {
		for _, status := range pod.Status.ContainerStatuses {
			if !status.Ready {
				err = errors.New(pod.Name + " is not ready")
			} else if last := status.LastTerminationState.Terminated; last != nil && status.RestartCount > 0 {
				codes = append(codes, last.ExitCode)
			}
		}
	}
	return codes, err
}

func (r *release) awaitRestart(t *testing.T, component string, want int32) {
	t.Helper()
	await(t, component+" has restarted", func() error {
		codes, err := r.exits(t, component)
		if err == nil && (len(codes) == 0 || slices.ContainsFunc(codes, func(code int32) bool { return code != want })) {
			err = fmt.Errorf("its exit codes are %v", codes)
		}
		return err
	})
}

func (r *release) secret(t *testing.T) map[string][]byte {
	t.Helper()
	var secret core.Secret
	testkit.Must(t, json.Unmarshal([]byte(r.run(t, "kubectl get secret lazaret-secrets -o json")), &secret))
	return secret.Data
}

func (r *release) connect(t *testing.T) {
	t.Helper()
	secret := r.secret(t)
	r.app = stack.Client{
		URL:     "http://" + r.run(t, "kubectl get service lazaret-api -o jsonpath={.spec.clusterIP}") + ":8080",
		Secrets: stack.Secrets{Submit: string(secret["submit-token"]), Review: string(secret["review-token"])},
	}
	await(t, "proposals are admitted", func() error { return r.app.Available(t.Context()) })
}

// propose repeats a call that was not acknowledged, as an app would.
func (r *release) propose(ctx context.Context, file []byte) (proposal stack.Proposal, err error) {
	key := fmt.Sprint("file-", r.proposals.Add(1))
	err = stack.Await(ctx, 4*time.Minute, func() (err error) {
		ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
		proposal, err = r.app.Propose(ctx, key, key, file)
		return err
	})
	return proposal, err
}

func (r *release) expect(t *testing.T, proposal stack.Proposal, want string) {
	t.Helper()
	await(t, "there is a verdict", func() error {
		got, err := r.app.Get(t.Context(), proposal.ID, "10s")
		if err == nil && got.State == "checking" {
			return errors.New("it is checking")
		} else if err == nil && strings.TrimSpace(got.State+" "+got.Code) != want {
			t.Fatalf("got %+v, want %s", got, want)
		}
		return err
	})
}

func (r *release) check(t *testing.T, file []byte, want string) stack.Proposal {
	t.Helper()
	proposal, err := r.propose(t.Context(), file)
	testkit.Must(t, err)
	r.expect(t, proposal, want)
	return proposal
}

func (r *release) helmInstall(t *testing.T, dir string) {
	t.Helper()
	output, err := r.try(t, "helm install lazaret "+dir+wait+" --set image.repository=$REGISTRY/lazaret"+testSignatures)
	if err != nil || strings.Contains(strings.ToLower(output), "warning") {
		t.Fatal(output, err)
	}
	r.connect(t)
}

func (r *release) install(t *testing.T) {
	signatures, err := stack.TestSignatures(t.Context(), r.dir)
	testkit.Must(t, errors.Join(err, os.Mkdir(r.dir+"/disk", 0o755)))
	r.run(t, "kubectl apply -f $DIR/objects.yaml")
	r.run(t, "kubectl create configmap signatures --from-file "+signatures)
	r.awaitSuccess(t, "kubectl get serviceaccount default")
	if _, err := r.try(t, "kubectl run control --image $REGISTRY/pause:1"); err == nil || !strings.Contains(err.Error(), "violates PodSecurity") {
		t.Fatal("the namespace does not refuse an ordinary pod: ", err)
	}
	r.helmInstall(t, cmp.Or(os.Getenv(olderChartVariable), chartDir))
	if log := r.run(t, "kubectl logs --tail=-1 -l app.kubernetes.io/component=inspect"); !strings.Contains(log, `"wall":"landlock"`) {
		t.Error(log)
	}
}

func (r *release) approve(t *testing.T) {
	file := testpdf.PDF{}.Bytes()
	approved, err := r.app.Approve(t.Context(), r.check(t, file, "checked"))
	testkit.Must(t, err)
	if served, err := r.app.Accepted(t.Context(), approved.ID); err != nil || !bytes.Equal(served, file) {
		t.Errorf("%q, %v", served, err)
	}
	r.check(t, testpdf.PDF{Catalog: "/OpenAction<</S/JavaScript/JS(1)>>"}.Bytes(), "failed active_content")
	r.check(t, stack.EICAR(), "failed infected")
}

// runScript runs the shell block of a manual page that begins with those words.
func runScript(t *testing.T, page, beginning string) string {
	t.Helper()
	text, err := os.ReadFile("../../docs/" + page)
	testkit.Must(t, err)
	script := regexp.MustCompile("(?s)```sh\n(" + regexp.QuoteMeta(beginning) + ".*?)```").FindSubmatch(text)[1]
	return testkit.Output(t, "bash", "-euo", "pipefail", "-c", string(script))
}

func (*release) runSelfTestPod(t *testing.T) {
	if output := runScript(t, "runbook.md", "kubectl get statefulset"); !strings.Contains(output, "0 breached; 0 failed to run") {
		t.Error(output)
	}
}

func (r *release) shutDownClamd(t *testing.T) {
	connection, err := new(net.Dialer).DialContext(t.Context(), "tcp", r.pods(t, "clamd")[0].Status.PodIP+":3310")
	testkit.Must(t, err)
	defer connection.Close()
	fmt.Fprint(connection, "zSHUTDOWN\x00")
	r.awaitRestart(t, "clamd", 0)
	service := r.run(t, "kubectl get service lazaret-clamd -o jsonpath={.spec.clusterIP}") + ":3310"
	testkit.Eventually(t, "its Service leads to it", func() bool { return stack.Listens(t.Context(), service) })
	r.check(t, testpdf.PDF{}.Bytes(), "checked")
}

// underLoad uploads while the changes are made. Every upload that was acknowledged must be checked.
func (r *release) underLoad(t *testing.T, change func()) {
	var proposals []stack.Proposal
	var uploading sync.WaitGroup
	var changed atomic.Bool
	defer uploading.Wait()
	defer changed.Store(true)
	uploading.Go(func() {
		for ; !changed.Load(); time.Sleep(200 * time.Millisecond) {
			proposal, err := r.propose(t.Context(), testpdf.PDF{ExtraPages: 40}.Bytes())
			if err != nil {
				t.Error(err)
				return
			}
			proposals = append(proposals, proposal)
		}
	})
	change()
	changed.Store(true)
	uploading.Wait()
	for _, proposal := range proposals {
		r.expect(t, proposal, "checked")
	}
	if t.Log(len(proposals), "uploads were checked"); len(proposals) < 5 {
		t.Error("that shows nothing")
	}
}

// upgrade returns once the old pods have ended too.
func (r *release) upgrade(t *testing.T, flags string) {
	t.Helper()
	r.run(t, "helm upgrade"+chart+" --reuse-values "+flags)
	await(t, "the old pods have ended", func() error {
		if pods := r.run(t, "kubectl get pods"); strings.Contains(pods, "Terminating") {
			return errors.New(pods)
		}
		return nil
	})
}

func (r *release) refuse(t *testing.T, flags, want string) {
	t.Helper()
	if _, err := r.try(t, "helm upgrade"+chart+" --reuse-values "+flags); err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("%s: %v", flags, err)
	}
}

func (r *release) rotateAndUpgrade(t *testing.T) {
	before := r.secret(t)
	r.underLoad(t, func() {
		r.refuse(t, "--set secrets.inspect={inspect-1,inspect-2},inspect.secret=inspect-2", "does not accept inspect-2 yet")
		// The digests are those of the archives, and change every pod.
		r.upgrade(t, "-f $IMAGES/values.yaml --set image.repository=$REGISTRY/lazaret,secrets.inspect={inspect-1,inspect-2}")
		r.refuse(t, "--set secrets.inspect={inspect-2},inspect.secret=inspect-2", "still holds inspect-1")
		r.upgrade(t, "--set inspect.secret=inspect-2")
		r.upgrade(t, "--set secrets.inspect={inspect-2}")
		if log := r.run(t, "kubectl logs --tail=-1 -l app.kubernetes.io/component=inspect"); strings.Contains(log, "refuses the bootstrap secret") {
			t.Error(log)
		}
	})

	after := r.secret(t)
	if len(after) != len(before) || after["inspect-1"] != nil || !bytes.Equal(after["submit-token"], before["submit-token"]) {
		t.Errorf("the keys are %v", slices.Collect(maps.Keys(after)))
	}
	private := stack.Client{URL: "http://" + r.pods(t, "api")[0].Status.PodIP + ":8081"}
	_, err := private.Call(t.Context(), string(before["inspect-1"]), "POST", "/checking/v1/session", nil, []byte(`{"checkerId":"old"}`))
	if refusal, ok := errors.AsType[*stack.Refusal](err); !ok || refusal.Status != http.StatusUnauthorized {
		t.Error("the old secret got ", err)
	}
}

func (r *release) reinstall(t *testing.T) {
	approved, err := r.app.Approve(t.Context(), r.check(t, testpdf.PDF{}.Bytes(), "checked"))
	testkit.Must(t, err)
	r.run(t, "helm uninstall lazaret --wait --cascade foreground")
	tokens := r.app.Secrets
	r.helmInstall(t, chartDir)
	if _, err := r.app.Accepted(t.Context(), approved.ID); err != nil || r.app.Secrets != tokens {
		t.Fatal("the file or the tokens are gone: ", err)
	}
}

func (r *release) usePostgres(t *testing.T) {
	home, err := os.MkdirTemp("/run", "") //nolint:usetesting // Its user must be able to reach it.
	testkit.Must(t, err)
	r.start(t, "../../scripts/postgres "+home+" $NODE")
	testkit.Eventually(t, "PostgreSQL listens", func() bool { return stack.Listens(t.Context(), nodeAddress+":5432") })
	r.run(t, "kubectl create secret generic lazaret-database --from-literal url=postgres://postgres@$NODE/postgres")
	approved, err := r.app.Approve(t.Context(), r.check(t, testpdf.PDF{}.Bytes(), "checked"))
	testkit.Must(t, err)
	runScript(t, "deploying.md", "kubectl exec deployment/lazaret-api")
	if backup, err := os.ReadFile(r.dir + "/disk/backup.db"); err != nil || !bytes.Contains(backup, []byte(approved.ID)) {
		t.Error("the backup lacks the proposal: ", err)
	}
	t.Log(runScript(t, "deploying.md", "move="))
	r.upgrade(t, "-f ../../images/chart/examples/postgres.yaml")
	await(t, "the approved file has moved", func() error { _, err := r.app.Accepted(t.Context(), approved.ID); return err })
	r.underLoad(t, func() { r.upgrade(t, "--set limits.maxPages=199,inspect.cpus=1") })
	if replicas := len(r.pods(t, "api")); replicas != 2 {
		t.Error(replicas, " replicas")
	}
}

// Only ClamAV can sign what freshclam takes. So the new clamd never starts, and the old one serves on.
func (r *release) useMirror(t *testing.T) {
	var asked atomic.Bool
	serve(t, nodeAddress+":8000", func(w http.ResponseWriter, request *http.Request) {
		asked.CompareAndSwap(false, request.URL.Path == "/daily.cvd")
		http.NotFound(w, request)
	})
	r.run(t, `helm upgrade lazaret ../../images/chart -f ../../images/chart/examples/postgres.yaml
		--set image.repository=$REGISTRY/lazaret,limits.maxPages=199,inspect.cpus=1,clamd.signatures.mirror=http://$NODE:8000`)
	testkit.Eventually(t, "freshclam has asked", asked.Load)
	r.check(t, testpdf.PDF{}.Bytes(), "checked")
}
