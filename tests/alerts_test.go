package tests

import (
	"regexp"
	"strings"
	"testing"

	"github.com/lazaret-sandbox/lazaret/internal/stack"
	"github.com/lazaret-sandbox/lazaret/internal/testkit"
)

const alertRules, alertCases = "../images/chart/alerts.yaml", "testdata/alerts.yaml"

func TestEachAlertFiresAndRoutineEventsRaiseNone(t *testing.T) {
	t.Parallel()
	promtool := testkit.NeedPath(t, "UNPACKED", "prometheus/usr/bin/promtool")
	testkit.Output(t, promtool, "check", "rules", alertRules)
	testkit.Output(t, promtool, "test", "rules", alertCases)

	alerts := regexp.MustCompile(`- alert: (\w+)`).FindAllStringSubmatch(read(t, alertRules), -1)
	for _, alert := range alerts {
		if !strings.Contains(read(t, alertCases), `{alertname="`+alert[1]+`"`) {
			t.Errorf("no case shows %s firing", alert[1])
		}
		if !strings.Contains(read(t, "../docs/runbook.md"), "\n### "+alert[1]+"\n") {
			t.Errorf("the runbook lacks %s", alert[1])
		}
	}
	if len(alerts) == 0 {
		t.Error("there are no alerts")
	}
}

func TestAlertsUseSeriesThatExistFromTheStart(t *testing.T) {
	s := serve(t, newStack(t))
	checker := stack.FreeAddress()
	s.once(t, "supervisor", []string{"LAZARET_METRICS_LISTEN=" + checker}, lazaret, "supervise")
	awaitReason(t, s.api, "")
	var exposed []byte
	for _, url := range []string{s.api.MetricsURL, "http://" + checker} {
		page, err := stack.Client{URL: url}.Call(t.Context(), "", "GET", "/metrics", nil, nil)
		testkit.Must(t, err)
		exposed = append(exposed, page...)
	}
	used := regexp.MustCompile(`(lazaret_\w+)(?:\{(.*?)\})?`).FindAllStringSubmatch(read(t, alertRules), -1)
	for _, series := range used {
		if !regexp.MustCompile(`\n` + series[1] + `\b.*` + series[2]).Match(exposed) {
			t.Errorf("there is no %s", series[0])
		}
	}
	if len(used) == 0 {
		t.Error("the rules use no series")
	}
}
