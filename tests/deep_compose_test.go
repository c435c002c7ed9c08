//go:build deep

package tests

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/lazaret-sandbox/lazaret/internal/testkit"
)

type composeProject struct {
	Services map[string]struct {
		User        string
		ReadOnly    bool     `json:"read_only"`
		CapDrop     []string `json:"cap_drop"`
		SecurityOpt []string `json:"security_opt"`
		MemLimit    string   `json:"mem_limit"`
		Environment map[string]string
		Networks    map[string]struct {
			Address string `json:"ipv4_address"`
		}
		Ports []struct {
			HostIP    string `json:"host_ip"`
			Published int    `json:"published,string"`
			Target    int
		}
	}
	Networks map[string]struct{ Internal bool }
}

// There is no Docker engine to run the file, so this checks what Compose makes of it.
func TestDeepTheComposeFileIsValidAndRestricted(t *testing.T) {
	compose := testkit.NeedPath(t, "COMPOSE", "bin", "docker-compose")
	config := func(variables []string) outcome {
		return run(t, command(t, slices.Concat([]string{"env", "-i"}, variables,
			[]string{compose, "--file", "../images/machine/compose.yaml", "config", "--format", "json"})...))
	}
	required := []string{
		"LAZARET_IMAGES=localhost/lazaret", "LAZARET_SUBMIT_TOKEN=secret-submit", "LAZARET_REVIEW_TOKEN=secret-review", "LAZARET_INSPECT_SECRET=secret-inspect",
	}
	for i, variable := range required {
		name, _, _ := strings.Cut(variable, "=")
		if got := config(slices.Delete(slices.Clone(required), i, i+1)); got.code == 0 || !strings.Contains(got.stderr, name) {
			t.Errorf("without %s: %+v", name, got)
		}
	}
	digest := "@sha256:" + strings.Repeat("a", 64)
	changed := config(append(required, "LAZARET_TAG=7", "LAZARET_TAG_checker=1.2.3"+digest, "LAZARET_MAX_POLICY_BYTES=33554432", "LAZARET_CHECKER_SCRATCH=144m"))
	for _, want := range []string{`/api:7"`, "/checker:1.2.3" + digest, `"LAZARET_MAX_POLICY_BYTES": "33554432"`, "size=144m"} {
		if !strings.Contains(changed.stdout, want) {
			t.Errorf("no %s in %+v", want, changed)
		}
	}
	var project composeProject
	got := config(required)
	if err := json.Unmarshal([]byte(got.stdout), &project); err != nil || got.code != 0 || got.stderr != "" || len(project.Services) != 3 {
		t.Fatalf("%v: %+v", err, got)
	}

	for name, want := range map[string]struct{ secrets, networks string }{
		"api":     {"secret-inspect secret-review secret-submit", "checking public scanning"},
		"checker": {"secret-inspect", "checking"},
		"clamd":   {"", "scanning updates"},
	} {
		service := project.Services[name]
		if service.User != "65532:65532" || !service.ReadOnly || service.MemLimit == "" ||
			!slices.Equal(service.CapDrop, []string{"ALL"}) || !slices.Equal(service.SecurityOpt, []string{"no-new-privileges:true"}) {
			t.Errorf("%s is not restricted: %+v", name, service)
		}
		secrets := slices.DeleteFunc(slices.Sorted(maps.Values(service.Environment)), func(value string) bool { return !strings.HasPrefix(value, "secret-") })
		networks := slices.Sorted(maps.Keys(service.Networks))
		if strings.Join(secrets, " ") != want.secrets || strings.Join(networks, " ") != want.networks {
			t.Errorf("%s has %q, and is on %q", name, secrets, networks)
		}
		for _, port := range service.Ports {
			if name != "api" || port.HostIP != "127.0.0.1" || port.Target == 8081 || port.Published == 0 || port.Published > 1023 {
				t.Errorf("%s publishes %+v", name, port)
			}
		}
	}
	if !project.Networks["checking"].Internal || !project.Networks["scanning"].Internal {
		t.Errorf("a private network has a way out: %+v", project.Networks)
	}
	api, checker, clamd := project.Services["api"], project.Services["checker"], project.Services["clamd"]
	for _, pair := range [][2]string{
		{api.Environment["LAZARET_LISTEN"], api.Networks["public"].Address + ":8080"},
		{api.Environment["LAZARET_METRICS_LISTEN"], api.Networks["public"].Address + ":8082"},
		{api.Environment["LAZARET_CHECKING_LISTEN"], api.Networks["checking"].Address + ":8081"},
		{checker.Environment["LAZARET_CHECKING_URL"], "http://" + api.Environment["LAZARET_CHECKING_LISTEN"]},
		{clamd.Environment["LAZARET_LISTEN"], clamd.Networks["scanning"].Address + ":3310"},
		{api.Environment["LAZARET_CLAMD"], clamd.Environment["LAZARET_LISTEN"]},
	} {
		if pair[0] != pair[1] {
			t.Errorf("got the address %q, want %q", pair[0], pair[1])
		}
	}
}
