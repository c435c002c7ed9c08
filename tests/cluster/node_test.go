//go:build deep

package cluster

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/lazaret-sandbox/lazaret/internal/stack"
	"github.com/lazaret-sandbox/lazaret/internal/standin"
	"github.com/lazaret-sandbox/lazaret/internal/testimage"
	"github.com/lazaret-sandbox/lazaret/internal/testkit"
)

// These addresses exist only inside the test's network namespace.
const (
	nodeName     = "node"
	nodeAddress  = "10.200.0.1"
	serviceRange = "10.201.0.0/24"
	// webAddress is on its loopback interface, and passes for a public one.
	webAddress = "93.184.215.14"
	registry   = "localhost:5000"
)

// A node is the whole cluster. Its programs end with the test's PID namespace.
type node struct {
	dir    string
	expand func(string) string
}

func await(t *testing.T, what string, check func() error) {
	t.Helper()
	if err := stack.Await(t.Context(), 4*time.Minute, func() error { defer time.Sleep(100 * time.Millisecond); return check() }); err != nil {
		t.Fatalf("gave up waiting until %s: %v", what, err)
	}
}

// try runs a command line, whose words have no spaces, and gives what it printed.
func (n *node) try(t *testing.T, line string) (string, error) {
	words := strings.Fields(n.expand(line))
	output, err := exec.CommandContext(t.Context(), words[0], words[1:]...).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", line, err, output)
	}
	return string(output), nil
}

func (n *node) run(t *testing.T, line string) string {
	t.Helper()
	return testkit.Output(t, strings.Fields(n.expand(line))...)
}

func (n *node) awaitSuccess(t *testing.T, line string) {
	t.Helper()
	await(t, "it succeeds", func() error { _, err := n.try(t, line); return err })
}

func (n *node) start(t *testing.T, line string) {
	t.Helper()
	words := strings.Fields(n.expand(line))
	process, err := stack.Start(filepath.Join(n.dir, filepath.Base(words[0])+".log"), false, nil, words...)
	testkit.Must(t, err)
	t.Cleanup(func() {
		if log, _ := os.ReadFile(process.Log); t.Failed() {
			t.Logf("%s ends:\n%s", words[0], log[max(len(log)-1200, 0):])
		}
	})
}

func startNode(t *testing.T, dir string) *node {
	t.Helper()
	debian := testkit.NeedPath(t, "UNPACKED")
	t.Setenv("PATH", strings.Join([]string{
		testkit.NeedPath(t, "KUBERNETES", "bin"), debian + "/containerd/usr/bin", debian + "/runc/usr/sbin", os.Getenv("PATH"), "/usr/sbin",
	}, ":"))
	t.Setenv("HOME", dir)
	t.Setenv("KUBECONFIG", dir+"/kubeconfig.yaml")
	becomeAMachine(t, dir)

	n := &node{dir, strings.NewReplacer("$DIR", dir, "$NODE", nodeAddress, "$WEB", webAddress, "$SERVICES", serviceRange, "$REGISTRY", registry,
		"$DEBIAN", debian, "$IMAGES", testkit.NeedPath(t, "IMAGES"), "$TOKEN", rand.Text()).Replace}
	n.configure(t)
	n.start(t, "etcd --data-dir /run/etcd --unsafe-no-fsync")
	n.start(t, `kube-apiserver --etcd-servers http://localhost:2379 --cert-dir $DIR --advertise-address $NODE --authorization-mode RBAC
		--token-auth-file $DIR/tokens.csv --service-cluster-ip-range $SERVICES --kubelet-preferred-address-types InternalIP
		--service-account-issuer test --service-account-key-file $DIR/accounts.key --service-account-signing-key-file $DIR/accounts.key`)
	n.start(t, "containerd --config $DIR/containerd.toml")
	n.fillRegistry(t)

	n.awaitSuccess(t, "kubectl get --raw /readyz")
	const alone = " --kubeconfig $DIR/kubeconfig.yaml --leader-elect=false --secure-port 0"
	n.start(t, "kube-scheduler"+alone)
	n.start(t, "kube-controller-manager --root-ca-file $DIR/apiserver.crt --flex-volume-plugin-dir /run/plugins"+alone)
	n.start(t, "kubelet --config $DIR/kubelet.yaml --kubeconfig $DIR/kubeconfig.yaml --root-dir $DIR/kubelet --node-ip $NODE")
	n.awaitSuccess(t, "kubectl wait --for condition=Ready --timeout 1s node/"+nodeName)
	n.start(t, "kube-proxy --config $DIR/kube-proxy.yaml")
	n.start(t, "coredns -conf $DIR/Corefile")
	return n
}

func (n *node) configure(t *testing.T) {
	t.Helper()
	files, _ := filepath.Glob("testdata/*")
	for _, file := range files {
		text, err := os.ReadFile(file)
		testkit.Must(t, err)
		testkit.Must(t, os.WriteFile(filepath.Join(n.dir, filepath.Base(file)), []byte(n.expand(string(text))), 0o600))
	}
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	testkit.Must(t, err)
	testkit.Must(t, os.WriteFile(n.dir+"/accounts.key", pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}), 0o600))
}

// fillRegistry takes our archives through containerd, so that the kubelet has to pull them.
func (n *node) fillRegistry(t *testing.T) {
	t.Helper()
	_, err := stack.StartRegistry(t.Context(), n.expand("$DEBIAN/docker-registry/usr/bin/docker-registry"), n.dir, registry)
	testkit.Must(t, err)
	n.awaitSuccess(t, "ctr version")
	for _, image := range []string{"checker", "api", "fetcher", "source", "clamd"} {
		n.run(t, "ctr images import --all-platforms --no-unpack $IMAGES/"+image+".tar")
		n.run(t, "ctr images push --plain-http $REGISTRY/lazaret/"+image+":latest localhost/lazaret/"+image+":latest")
	}

	// Each pod needs a program that holds its namespaces.
	testkit.Must(t, standin.Compile(t.Context(), n.dir+"/pause", []string{"sleep"}, "-static"))
	pause, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: runtime.GOARCH, RootFS: v1.RootFS{Type: "layers"}, Config: v1.Config{Entrypoint: []string{"/pause"}},
	})
	testkit.Must(t, err)
	pause, err = testimage.WithFiles(pause, map[string]testimage.File{"pause": {Source: n.dir + "/pause", Mode: 0o755}})
	testkit.Must(t, err)
	testkit.Must(t, remote.Write(name.MustParseReference(registry+"/pause:1"), pause))
}
