//go:build deep

package chart

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/lazaret-sandbox/lazaret/internal/testkit"
	networking "k8s.io/api/networking/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// An end is a pod, or an address outside the cluster.
type end struct {
	namespace string
	labels    labels.Set
	address   netip.Addr
}

// network reads the policies as a CNI would. Nothing here sends a packet.
type network struct {
	*testing.T
	release
}

func (n network) selects(selector *meta.LabelSelector, set labels.Set) bool {
	parsed, err := meta.LabelSelectorAsSelector(selector)
	testkit.Must(n, err)
	return parsed.Matches(set)
}

func (n network) admits(peers []networking.NetworkPolicyPeer, ports []networking.NetworkPolicyPort, other end, port int) bool {
	within := func(cidr string) bool { return netip.MustParsePrefix(cidr).Contains(other.address) }
	onPort := len(ports) == 0 || slices.ContainsFunc(ports, func(p networking.NetworkPolicyPort) bool { return p.Port.IntValue() == port })
	return onPort && (len(peers) == 0 || slices.ContainsFunc(peers, func(peer networking.NetworkPolicyPeer) bool {
		switch {
		case peer.IPBlock != nil:
			return within(peer.IPBlock.CIDR) && !slices.ContainsFunc(peer.IPBlock.Except, within)
		case other.namespace == "" || (peer.PodSelector != nil && !n.selects(peer.PodSelector, other.labels)):
			return false
		case peer.NamespaceSelector == nil:
			return other.namespace == "default"
		}
		return n.selects(peer.NamespaceSelector, labels.Set{"kubernetes.io/metadata.name": other.namespace})
	}))
}

// passes reports whether one end's policies let a connection out or in.
func (n network) passes(direction networking.PolicyType, own, other end, port int) bool {
	isolated := false
	for _, policy := range n.policies {
		if own.namespace != "default" || !n.selects(&policy.Spec.PodSelector, own.labels) || !slices.Contains(policy.Spec.PolicyTypes, direction) {
			continue
		}
		isolated = true
		if direction == networking.PolicyTypeEgress {
			if slices.ContainsFunc(policy.Spec.Egress, func(r networking.NetworkPolicyEgressRule) bool { return n.admits(r.To, r.Ports, other, port) }) {
				return true
			}
		} else if slices.ContainsFunc(policy.Spec.Ingress, func(r networking.NetworkPolicyIngressRule) bool { return n.admits(r.From, r.Ports, other, port) }) {
			return true
		}
	}
	return !isolated
}

// open lists every connection to or from our pods that the policies allow.
func (n network) open() (connections []string) {
	outside := func(address string) end { return end{address: netip.MustParseAddr(address)} }
	ends := map[string]end{
		"dns":                  {namespace: "kube-system", labels: labels.Set{"k8s-app": "kube-dns"}},
		"openshift-dns":        {namespace: "openshift-dns", labels: labels.Set{"dns.operator.openshift.io/daemonset-dns": "default"}},
		"openshift-prometheus": {namespace: "openshift-user-workload-monitoring"},
		"prometheus":           {namespace: "monitoring"},
		"shop":                 {namespace: "shop"},
		"forge":                {namespace: "forge", labels: labels.Set{"app.kubernetes.io/name": "forgejo"}},
		"neighbour":            {namespace: "default", labels: labels.Set{"app.kubernetes.io/name": "lazaret", "app.kubernetes.io/component": "inspect"}},
		"impostor":             {namespace: "other", labels: n.pods["x-inspect"].Labels},
		"internet":             outside("203.0.113.1"), "internet6": outside("2001:db8::1"),
		"private-a": outside("10.0.0.1"), "private-b": outside("172.31.0.1"), "private-c": outside("192.168.0.1"), "private6": outside("fd00::1"),
		"link-local": outside("169.254.0.1"), "carrier": outside("100.64.0.1"),
	}
	others := slices.Collect(maps.Keys(ends))
	for name, template := range n.pods {
		ends[strings.TrimPrefix(name, "x-")] = end{namespace: "default", labels: template.Labels}
	}
	reaches := func(from, to string, port int) bool {
		return from != to && n.passes(networking.PolicyTypeEgress, ends[from], ends[to], port) && n.passes(networking.PolicyTypeIngress, ends[to], ends[from], port)
	}
	for name := range n.pods {
		ours := strings.TrimPrefix(name, "x-")
		for _, port := range []int{53, 80, 443, 3000, 3310, 5353, 5432, 6443, 8000, 8080, 8081, 8082, 8083, 8084, 8085} {
			to := slices.DeleteFunc(slices.Sorted(maps.Keys(ends)), func(other string) bool { return !reaches(ours, other, port) })
			from := slices.DeleteFunc(slices.Sorted(slices.Values(others)), func(other string) bool { return !reaches(other, ours, port) })
			for arrow, names := range map[string][]string{"to": to, "from": from} {
				peers := strings.Join(names, ",")
				if len(names) == len(others) {
					peers = "anyone"
				}
				if len(names) > 0 {
					connections = append(connections, fmt.Sprint(ours, " ", arrow, " ", peers, " on ", port))
				}
			}
		}
	}
	return connections
}

func TestDeepThePoliciesAllowOnlyTheseConnections(t *testing.T) {
	always := []string{
		"inspect to dns on 53", "inspect to api on 8081", "inspect from prometheus on 8083",
		"api to dns on 53", "api to clamd on 3310", "api from anyone on 8080", "api from prometheus on 8082",
	}
	for variant, more := range map[string][]string{
		"defaults": {"clamd to dns on 53", "clamd to internet,internet6 on 443"},
		"postgres": {"clamd to dns on 53", "clamd to anyone on 8000", "api to anyone on 5432"},
		"apps": {
			"clamd to dns on 53", "clamd to internet,internet6 on 443", "api to shop on 8000",
			"fetch to dns on 53", "fetch to api on 8081", "fetch from prometheus on 8083", "fetch to internet,internet6 on 80", "fetch to internet,internet6 on 443",
		},
		"source": {
			"clamd to dns on 53", "clamd to internet,internet6 on 443",
			"source to dns on 53", "source to api on 8081", "source from prometheus on 8083", "source to forge on 3000",
		},
		"older values": {"clamd to dns on 53", "clamd to internet,internet6 on 443"},
		"no replacer":  {"clamd to dns on 53", "clamd to internet,internet6 on 443"},
		"the rest":     {"replacer to private-a on 6443"},
	} {
		if variant != "no replacer" && variant != "the rest" {
			more = append(more, "replacer to anyone on 443", "replacer to anyone on 6443")
		}
		got, want := network{t, render(t, variants[variant]...)}.open(), slices.Concat(always, more)
		if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
			t.Errorf("%s:\n%s", variant, strings.Join(got, "\n"))
		}
	}
}

func TestDeepOnOpenShiftEveryPodReachesItsDNSPods(t *testing.T) {
	r := render(t, variants["OpenShift"]...)
	open := network{t, r}.open()
	for name := range r.pods {
		if want := strings.TrimPrefix(name, "x-") + " to openshift-dns on 5353"; name != "x-replacer" && !slices.Contains(open, want) {
			t.Error("lacking: ", want)
		}
	}
	if !slices.Contains(open, "api from openshift-prometheus on 8082") || slices.ContainsFunc(open, func(c string) bool { return strings.HasSuffix(c, " on 53") }) {
		t.Error(strings.Join(open, "\n"))
	}
}

func TestDeepThePrivatePortHasAServiceOfItsOwn(t *testing.T) {
	eachVariant(t, func(t *testing.T, r release) {
		want := map[string]int32{"x-api": 8080, "x-checking": 8081, "x-clamd": 3310}
		for name, service := range r.services {
			if ports := service.Spec.Ports; len(r.services) != len(want) || len(ports) != 1 || ports[0].Port != want[name] || service.Spec.Type != "" {
				t.Errorf("%s: %+v", name, service.Spec)
			}
		}
	})
}
