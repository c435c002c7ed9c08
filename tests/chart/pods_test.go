//go:build deep

package chart

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/lazaret-sandbox/lazaret/internal/testkit"
	"github.com/lazaret-sandbox/lazaret/profiles"
	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/pod-security-admission/api"
	"k8s.io/pod-security-admission/policy"
	"sigs.k8s.io/yaml"
)

func forbidden(t *testing.T, pod *core.PodTemplateSpec) string {
	t.Helper()
	evaluator, err := policy.NewEvaluator(policy.DefaultChecks(), nil)
	testkit.Must(t, err)
	result := policy.AggregateCheckResults(evaluator.EvaluatePod(api.LevelVersion{Level: api.LevelRestricted, Version: api.LatestVersion()}, &pod.ObjectMeta, &pod.Spec))
	return result.ForbiddenDetail()
}

func is[T comparable](pointer *T, want T) bool { return pointer != nil && *pointer == want }

func TestDeepEveryPodIsRestrictedAndMore(t *testing.T) {
	eachVariant(t, func(t *testing.T, r release) {
		for name, template := range r.pods {
			if why := forbidden(t, &template); why != "" {
				t.Errorf("%s: %s", name, why)
			}
			control := template.DeepCopy()
			if control.Spec.SecurityContext.SeccompProfile = nil; forbidden(t, control) == "" {
				t.Errorf("%s: the control passes too", name)
			}

			pod, container := template.Spec, template.Spec.Containers[0]
			replacer := name == "x-replacer"
			probes := []*core.Probe{container.StartupProbe, container.LivenessProbe, container.ReadinessProbe}
			for what, holds := range map[string]bool{
				"one container":    len(pod.Containers) == 1 && len(pod.InitContainers) == 0 && !is(pod.ShareProcessNamespace, true),
				"its entrypoint":   (container.Command == nil || replacer) && container.Args == nil,
				"a read-only root": is(container.SecurityContext.ReadOnlyRootFilesystem, true),
				"no capability":    container.SecurityContext.Capabilities.Add == nil,
				"RuntimeDefault":   pod.SecurityContext.SeccompProfile.Type == core.SeccompProfileTypeRuntimeDefault,
				"limits":           !container.Resources.Limits.Cpu().IsZero() && !container.Resources.Limits.Memory().IsZero(),
				"no token, but for the replacer": is(pod.AutomountServiceAccountToken, replacer) && (pod.ServiceAccountName == "x-replacer") == replacer &&
					is(r.accounts[pod.ServiceAccountName].AutomountServiceAccountToken, false),
				"no service links": is(pod.EnableServiceLinks, false),
				"HTTP probes only": !slices.ContainsFunc(probes, func(p *core.Probe) bool { return p.HTTPGet == nil }),
				"no exec hook":     container.Lifecycle == nil || (container.Lifecycle.PostStart == nil && container.Lifecycle.PreStop.Exec == nil),
				"bounded volumes, and scratch in memory": !slices.ContainsFunc(pod.Volumes, func(v core.Volume) bool {
					return (v.EmptyDir != nil && v.EmptyDir.SizeLimit == nil) || (v.Name == "scratch" && v.EmptyDir.Medium != core.StorageMediumMemory)
				}),
			} {
				if !holds {
					t.Errorf("%s lacks: %s", name, what)
				}
			}
		}
	})
}

// OpenShift's restricted-v2 refuses a user or an fsGroup from outside the namespace's range.
func TestDeepPodsNameTheirUserUnlessTheClusterAssignsOne(t *testing.T) {
	for variant, flags := range variants {
		for name, template := range render(t, flags...).pods {
			got := template.Spec.SecurityContext
			right := is(got.RunAsUser, 65532) && is(got.RunAsGroup, 65532) && is(got.FSGroup, 65532) == (name == "x-api")
			if variant == "OpenShift" {
				right = got.RunAsUser == nil && got.RunAsGroup == nil && got.FSGroup == nil
			}
			if !right || !is(got.RunAsNonRoot, true) {
				t.Errorf("%s, %s: %v", variant, name, got)
			}
		}
	}
}

// checkerHolds is all that a checker is given.
const checkerHolds = `
containers:
  - env:
      - {name: LAZARET_SECRET, valueFrom: {secretKeyRef: {name: %s, key: %s}}}
      - {name: LAZARET_CHECKING_URL, value: "http://x-checking:8081"}
      - {name: LAZARET_METRICS_LISTEN, value: ":8083"}
      - {name: LAZARET_JOBS, value: "%d"}
      - {name: LAZARET_SCRATCH, value: /scratch}
    volumeMounts: [{name: scratch, mountPath: /scratch}]
volumes: [{name: scratch, emptyDir: {medium: Memory, sizeLimit: %s}}]
`

func TestDeepACheckerIsGivenOnlyThis(t *testing.T) {
	for variant, flags := range variants {
		text := fmt.Sprintf(checkerHolds, "x-secrets", "inspect-1", 2, "48Mi")
		switch variant {
		case "the rest":
			text = fmt.Sprintf(checkerHolds, "ours", "inspect-2", 4, "272Mi")
		case "policy":
			text = fmt.Sprintf(checkerHolds, "x-secrets", "inspect-1", 2, "144Mi")
		}
		var want core.PodSpec
		testkit.Must(t, yaml.UnmarshalStrict([]byte(text), &want))
		pod := render(t, flags...).pods["x-inspect"].Spec
		got := core.PodSpec{Volumes: pod.Volumes}
		for _, c := range pod.Containers {
			got.Containers = append(got.Containers, core.Container{Env: c.Env, EnvFrom: c.EnvFrom, VolumeMounts: c.VolumeMounts, VolumeDevices: c.VolumeDevices})
		}
		if !equality.Semantic.DeepEqual(got, want) {
			shown, _ := yaml.Marshal(got)
			t.Errorf("%s:\n%s", variant, shown)
		}
	}
}

func TestDeepAFetcherHoldsOnlyItsOwnSecret(t *testing.T) {
	r := render(t, variants["apps"]...)
	pod, server := r.pods["x-fetch"].Spec, r.pods["x-api"].Spec
	if env := pod.Containers[0].Env; len(env) != 3 || env[0].ValueFrom.SecretKeyRef.Key != "fetch-1" || len(pod.Volumes) > 0 ||
		!strings.Contains(pod.Containers[0].Image, "/fetcher:") || variable(server, "LAZARET_FETCH_SECRET") != "$(FETCH_SECRET_0)" {
		t.Errorf("%+v", pod)
	}
	if r = render(t); len(r.pods) != 4 || variable(r.pods["x-api"].Spec, "LAZARET_FETCH_SECRET") != "" {
		t.Error("it is on by default")
	}
}

func TestDeepASourceWorkerHasItsVolumeAndRoomForSyft(t *testing.T) {
	syft, err := profiles.Load("syft")
	testkit.Must(t, err)
	pod := render(t, variants["source"]...).pods["x-source"].Spec
	text, err := yaml.Marshal(pod)
	if volume := pod.Volumes[1].EmptyDir; err != nil || strings.Count(string(text), "secretKeyRef") != 1 || len(pod.Volumes) != 2 ||
		volume.Medium != "" || volume.SizeLimit.Value() != 768<<20 ||
		pod.Containers[0].Resources.Limits.Memory().Value() <= int64(syft.Limits.AddressSpaceMiB.Bytes()) || *pod.TerminationGracePeriodSeconds <= 255 {
		t.Errorf("%s", text)
	}
}

func TestDeepASourceWorkerIsToldOfUnprefixedArchives(t *testing.T) {
	for variant, want := range map[string]string{"source": "", "gVisor": "true"} {
		if got := variable(render(t, variants[variant]...).pods["x-source"].Spec, "LAZARET_UNPREFIXED_ARCHIVES"); got != want {
			t.Errorf("%s: %q", variant, got)
		}
	}
}

func variable(pod core.PodSpec, name string) string {
	for _, variable := range pod.Containers[0].Env {
		if variable.Name == name {
			return variable.Value
		}
	}
	return ""
}

func TestDeepThePolicyReachesTheAPI(t *testing.T) {
	const defaults = "   8388608 8388608 20"
	for variant, want := range map[string]string{
		"defaults": defaults, "older values": defaults, "the rest": "   67108864 67108864 20",
		"policy": "invoice-xml,permissions-password true true 8388608 33554432 0",
	} {
		var got []string
		server := render(t, variants[variant]...).pods["x-api"].Spec
		for _, name := range []string{"ALLOW", "DISARM", "AUTO_APPROVE", "MAX_BYTES", "MAX_POLICY_BYTES", "PICTURES"} {
			got = append(got, variable(server, "LAZARET_"+name))
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s: %q", variant, got)
		}
	}
}

func TestDeepTheCheckersAndTheAPIAgree(t *testing.T) {
	eachVariant(t, func(t *testing.T, r release) {
		inspect := r.sets["x-inspect"].Spec
		checker, server := inspect.Template.Spec, r.pods["x-api"].Spec
		var lease, jobs, maxBytes int64
		_, err := fmt.Sscanf(variable(server, "LAZARET_INSPECT_LEASE")+variable(checker, "LAZARET_JOBS")+" "+variable(server, "LAZARET_MAX_POLICY_BYTES"), "%ds%d %d", &lease, &jobs, &maxBytes)
		testkit.Must(t, err)
		if *checker.TerminationGracePeriodSeconds <= lease {
			t.Error("the grace period is no longer than a lease")
		}
		if variable(server, "LAZARET_INSPECT_REPLICAS") != fmt.Sprint(*inspect.Replicas) {
			t.Error("the session cap does not follow the replicas")
		}
		limits, scratch := checker.Containers[0].Resources.Limits, checker.Volumes[0].EmptyDir.SizeLimit.Value()
		if limits.Memory().Value() < (jobs+1)*512<<20+scratch+10*maxBytes+64<<20 || limits.Cpu().Value() != jobs || scratch < 16<<20+4*maxBytes {
			t.Errorf("%v and a volume of %d bytes do not cover %d tools", limits, scratch, jobs)
		}
		spool := server.Volumes[slices.IndexFunc(server.Volumes, func(v core.Volume) bool { return v.Name == "spool" })].EmptyDir
		mounted := slices.ContainsFunc(server.Containers[0].VolumeMounts, func(m core.VolumeMount) bool {
			return m.Name == "spool" && m.MountPath == variable(server, "LAZARET_SPOOL")
		})
		if !mounted || spool.Medium != "" || spool.SizeLimit.Value() < 256*maxBytes {
			t.Errorf("%v is no spool on disk for the uploads in transit", spool)
		}
		if !slices.ContainsFunc(server.Containers[0].Env, func(v core.EnvVar) bool {
			return equality.Semantic.DeepEqual(v.ValueFrom, checker.Containers[0].Env[0].ValueFrom) && strings.Contains(variable(server, "LAZARET_INSPECT_SECRET"), "$("+v.Name+")")
		}) {
			t.Error("the API does not accept the checkers' secret")
		}
	})
}

func TestDeepTheAPIIsToldOfItsBucketAndRetention(t *testing.T) {
	with, without := render(t, variants["bucket"]...).pods["x-api"].Spec, render(t, variants["older values"]...).pods["x-api"].Spec
	for name, want := range map[string]string{
		"LAZARET_BUCKET": "https://s3.eu-west-1.amazonaws.com/acme-lazaret/files", "LAZARET_BUCKET_REGION": "eu-west-1",
		"LAZARET_RETENTION": "24h", "LAZARET_UNDECIDED_RETENTION": "720h", "LAZARET_SNAPSHOT_RETENTION": "2160h",
	} {
		if variable(with, name) != want || variable(without, name) != "" {
			t.Errorf("%s is %q, and by default %q", name, variable(with, name), variable(without, name))
		}
	}
	for _, key := range []string{"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"} {
		fromSecret := func(v core.EnvVar) bool {
			return v.Name == key && v.ValueFrom.SecretKeyRef.Name == "keys" && v.ValueFrom.SecretKeyRef.Key == key
		}
		if !slices.ContainsFunc(with.Containers[0].Env, fromSecret) || slices.ContainsFunc(without.Containers[0].Env, fromSecret) {
			t.Error(key, " does not follow bucket.secret")
		}
	}
}

func TestDeepTheAPIsMemoryFollowsOnlySourceScans(t *testing.T) {
	for variant, want := range map[string]string{"defaults": "768Mi", "the rest": "768Mi", "source": "1Gi"} {
		if got := render(t, variants[variant]...).pods["x-api"].Spec.Containers[0].Resources.Limits.Memory(); got.String() != want {
			t.Errorf("%s: %v", variant, got)
		}
	}
}

func TestDeepClamdHasNoCredential(t *testing.T) {
	eachVariant(t, func(t *testing.T, r release) {
		pod := r.pods["x-clamd"].Spec
		pod.ImagePullSecrets = nil
		if text, err := yaml.Marshal(pod); err != nil || strings.Contains(strings.ToLower(string(text)), "secret") {
			t.Errorf("%v\n%s", err, text)
		}
	})
}

func TestDeepTheGVisorExampleMovesThePodsThatParse(t *testing.T) {
	for name, template := range render(t, variants["gVisor"]...).pods {
		pod := template.Spec
		tolerates := slices.ContainsFunc(pod.Tolerations, func(t core.Toleration) bool { return t.Value == "gvisor" })
		if moved := is(pod.RuntimeClassName, "gvisor") && len(pod.NodeSelector) == 1 && tolerates; moved != (name != "x-api" && name != "x-replacer") {
			t.Errorf("%s: moved is %v", name, moved)
		}
	}
}

func TestDeepSecretsAreRandomAndTheDatabaseIsKept(t *testing.T) {
	seen := map[string]bool{}
	for range 2 {
		r := render(t)
		for _, value := range r.secrets["x-secrets"].Data {
			seen[string(value)] = len(value) >= 32
		}
		if r.claims["x-database"].Annotations["helm.sh/resource-policy"] != "keep" || r.secrets["x-secrets"].Annotations["helm.sh/resource-policy"] != "keep" {
			t.Error("an uninstall would delete the database or its tokens")
		}
	}
	if len(seen) != 2*7 || slices.Contains(slices.Collect(maps.Values(seen)), false) {
		t.Error(seen)
	}
}
