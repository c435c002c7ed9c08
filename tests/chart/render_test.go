//go:build deep

package chart

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/lazaret-sandbox/lazaret/internal/testkit"
	apps "k8s.io/api/apps/v1"
	core "k8s.io/api/core/v1"
	networking "k8s.io/api/networking/v1"
	policy "k8s.io/api/policy/v1"
	rbac "k8s.io/api/rbac/v1"
	"sigs.k8s.io/yaml"
)

const chart = "../../images/chart"

// variants between them take every branch of the templates.
var variants = map[string][]string{
	"defaults":  {},
	"gVisor":    {"-f", chart + "/examples/gvisor.yaml", "-f", chart + "/examples/source.yaml", "--set", "fetch.enabled=true,source.certificates=ca,source.unprefixedArchives=true"},
	"postgres":  {"-f", chart + "/examples/postgres.yaml", "--set", "clamd.signatures.mirror=http://mirror.example.org:8000"},
	"apps":      {"-f", chart + "/examples/apps.yaml"},
	"policy":    {"-f", chart + "/examples/policy.yaml", "--set", "fetch.enabled=true,limits.pictures=0,policy.allow={invoice-xml,permissions-password}"},
	"source":    {"-f", chart + "/examples/source.yaml"},
	"OpenShift": {"-f", chart + "/examples/openshift.yaml", "-f", chart + "/examples/source.yaml", "--set", "fetch.enabled=true"},
	// helm upgrade --reuse-values gives none of the values that are newer than the installed release.
	"older values": {
		"--set", "assignedUser=null,networkPolicy.dnsPort=null,source.unprefixedArchives=null",
		"--set", "replacer=null,bucket=null,retention=null,api.accountAnnotations=null,networkPolicy.kubernetes=null,networkPolicy.kubernetesPorts=null",
		"--set", "policy=null,limits.maxPolicyMiB=null,limits.pictures=null",
	},
	"bucket":      {"-f", chart + "/examples/bucket.yaml", "--set", "bucket.secret=keys,retention.unwanted=24h,retention.undecided=720h,retention.snapshots=2160h"},
	"no replacer": {"--set", "replacer.enabled=false"},
	"the rest": {
		"--set", "secrets.existing=ours,secrets.apps=apps,secrets.inspect={inspect-1,inspect-2},inspect.secret=inspect-2,checking=false",
		"--set", "clamd.signatures.volume.persistentVolumeClaim.claimName=signatures,database.storageClassName=fast",
		"--set", "image.pullSecrets={pull},image.tag=v7,image.digests.checker=sha256:" + strings.Repeat("a", 64),
		"--set", "monitoring.prometheusOperator=true,monitoring.labels.release=prometheus",
		"--set", "inspect.replicas=5,inspect.cpus=4,inspect.leaseSeconds=120,limits.maxMiB=64",
		"--set", "networkPolicy.kubernetes[0].ipBlock.cidr=10.0.0.1/32,networkPolicy.kubernetesPorts={6443}",
	},
}

// A release is what was rendered, by the names of its objects.
type release struct {
	// pods are those of the Deployments and the StatefulSets.
	pods        map[string]core.PodTemplateSpec
	deployments map[string]apps.Deployment
	sets        map[string]apps.StatefulSet
	roles       map[string]rbac.Role
	bindings    map[string]rbac.RoleBinding
	policies    map[string]networking.NetworkPolicy
	services    map[string]core.Service
	accounts    map[string]core.ServiceAccount
	claims      map[string]core.PersistentVolumeClaim
	secrets     map[string]core.Secret
	budgets     map[string]policy.PodDisruptionBudget
	// monitoring is by kind.
	monitoring map[string]string
}

func helmTemplate(t *testing.T, flags ...string) []string {
	t.Helper()
	return append([]string{testkit.NeedPath(t, "KUBERNETES", "bin/helm"), "template", "x", chart, "--set", "image.repository=registry.example.org/lazaret"}, flags...)
}

// render fails on a field that Kubernetes does not know, and on a kind that is not expected, such as a ClusterRole or an Ingress.
func render(t *testing.T, flags ...string) release {
	t.Helper()
	r := release{pods: map[string]core.PodTemplateSpec{}, monitoring: map[string]string{}}
	for document := range strings.SplitSeq(testkit.Output(t, helmTemplate(t, flags...)...), "\n---\n") {
		var object struct {
			Kind     string
			Metadata struct{ Name string }
		}
		testkit.Must(t, yaml.Unmarshal([]byte(document), &object))
		switch name := object.Metadata.Name; object.Kind {
		case "Deployment":
			decode(t, document, name, &r.deployments)
			r.pods[name] = r.deployments[name].Spec.Template
		case "StatefulSet":
			decode(t, document, name, &r.sets)
			r.pods[name] = r.sets[name].Spec.Template
		case "Role":
			decode(t, document, name, &r.roles)
		case "RoleBinding":
			decode(t, document, name, &r.bindings)
		case "NetworkPolicy":
			decode(t, document, name, &r.policies)
		case "Service":
			decode(t, document, name, &r.services)
		case "ServiceAccount":
			decode(t, document, name, &r.accounts)
		case "PersistentVolumeClaim":
			decode(t, document, name, &r.claims)
		case "Secret":
			decode(t, document, name, &r.secrets)
		case "PodDisruptionBudget":
			decode(t, document, name, &r.budgets)
		case "PodMonitor", "PrometheusRule":
			r.monitoring[object.Kind] = document
		default:
			t.Errorf("unexpected:\n%s", document)
		}
	}
	if len(r.pods) < 3 || len(r.policies) != len(r.pods) {
		t.Fatalf("%d kinds of pod, and %d policies", len(r.pods), len(r.policies))
	}
	return r
}

func decode[Object any](t *testing.T, document, name string, into *map[string]Object) {
	t.Helper()
	var object Object
	testkit.Must(t, yaml.UnmarshalStrict([]byte(document), &object))
	if *into == nil {
		*into = map[string]Object{}
	}
	(*into)[name] = object
}

func eachVariant(t *testing.T, test func(*testing.T, release)) {
	t.Helper()
	for name, flags := range variants {
		t.Run(name, func(t *testing.T) { test(t, render(t, flags...)) })
	}
}

func TestDeepWrongValuesAreRefusedByName(t *testing.T) {
	for set, want := range map[string]string{
		"image.repository=":                         "set image.repository",
		"image.repository=https://example.org/x":    "/image/repository",
		"image.tag=":                                "image.digests has no",
		"image.digests.api=latest":                  "/image/digests/api",
		"inspect.replica=3":                         "replica",
		"inspect.replicas=0":                        "/inspect/replicas",
		"inspect.securityContext.runAsUser=0":       "securityContext",
		"clamd.resources.limits=null":               "limits",
		"image.tag=20260301":                        "/image/tag",
		"clamd.resources.limits.memory=0":           "/clamd/resources/limits/memory",
		"clamd.resources.limits.cpu=0m":             "/clamd/resources/limits/cpu",
		"api.replicas=2":                            "needs PostgreSQL",
		"fetch.enabled=true,fetch.secret=inspect-1": "secrets.fetch does not list",
		"secrets.tag={inspect-1}":                   "/secrets/tag",
		"callbacks.url=https://app.example.org":     "networkPolicy.fromApi",
		"source.enabled=true,source.forge=https://example.org,source.organisation=acme": "networkPolicy.forge",
		"networkPolicy.dnsPort=0":                "/networkPolicy/dnsPort",
		"bucket.url=https://example.org/files":   "networkPolicy.fromApi",
		"bucket.secret=keys":                     "need bucket.url",
		"retention.undecided=30d":                "/retention/undecided",
		"retention.unwanted=":                    "/retention/unwanted",
		"checking=off":                           "/checking",
		"limits.maxMiB=65":                       "/limits/maxMiB",
		"limits.maxPolicyMiB=65":                 "/limits/maxPolicyMiB",
		"limits.maxPolicyMiB=7":                  "at least limits.maxMiB",
		"limits.pictures=21":                     "/limits/pictures",
		"policy.allow={javascript}":              "/policy/allow",
		"policy.auto_approve=true":               "auto_approve",
		"inspect.secret=inspect-2":               "secrets.inspect does not list",
		"secrets.inspect={review-token}":         "/secrets/inspect",
		"clamd.signatures.volume.hostPath.path=": "hostPath",
		"clamd.signatures.mirror=http://a,clamd.signatures.volume.configMap.name=b": "not both",
	} {
		words := helmTemplate(t, "--set", set)
		if output, err := exec.CommandContext(t.Context(), words[0], words[1:]...).CombinedOutput(); err == nil || !strings.Contains(string(output), want) {
			t.Errorf("%s: %.300s", set, output)
		}
	}
}

func TestDeepHelmLintPasses(t *testing.T) {
	testkit.Output(t, testkit.NeedPath(t, "KUBERNETES", "bin/helm"), "lint", "--strict", chart, "-f", testkit.NeedPath(t, "IMAGES", "values.yaml"))
}

func TestDeepMonitoringIsOptional(t *testing.T) {
	with := render(t, variants["the rest"]...).monitoring
	if !strings.Contains(with["PrometheusRule"], "alert: LazaretSandboxViolation") || !strings.Contains(with["PodMonitor"], "release: prometheus") {
		t.Error(with)
	}
	if without := render(t).monitoring; len(without) > 0 {
		t.Error(without)
	}
}
