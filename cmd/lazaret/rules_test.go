package main

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/lazaret-sandbox/lazaret/internal/testkit"
)

func TestEveryFailureCodeHasADocumentedSARIFRule(t *testing.T) {
	page, err := os.ReadFile("../../docs/ci.md")
	testkit.Must(t, err)
	var rules []string
	for _, rule := range sarifRules() {
		if rules = append(rules, rule.ID); !strings.Contains(string(page), "`"+rule.ID+"`") {
			t.Errorf("docs/ci.md lacks %s", rule.ID)
		}
	}
	codes := []string{string(notChecked)}
	sources := testkit.Output(t, "sh", "-c", "cat ../../tools/*.go ../../tools/pdf/*.go")
	for _, match := range regexp.MustCompile(`FailureCode = "(\w+)"`).FindAllStringSubmatch(sources, -1) {
		codes = append(codes, match[1])
	}
	slices.Sort(rules)
	if slices.Sort(codes); !slices.Equal(rules, codes) {
		t.Errorf("the rules are %q, and the codes are %q", rules, codes)
	}
}
