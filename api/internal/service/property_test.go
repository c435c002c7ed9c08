package service_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lazaret-sandbox/lazaret/api/internal/testkit"
	"github.com/lazaret-sandbox/lazaret/api/internal/verdict"
	"pgregory.net/rapid"
)

// A model knows, without asking the API, what each proposal has earned.
type model struct {
	*world
	// replicas are one that is off, and then one for each of the policies.
	replicas []*world
	// policy is that of the replica that was last mended.
	policy    verdict.Policy
	checkers  []checker
	proposals []*modelProposal
	leases    []modelLease
	// lastLease is the one that each job was last given.
	lastLease map[string]string
	// clamdWorks is false while it errs, lies, or has stale signatures.
	clamdWorks bool
	seen       map[string]int
}

type modelProposal struct {
	answer
	// content and the answer's SHA256 are the copy's once the API has taken one.
	content string
	policy  verdict.Policy
	isCopy  bool
	// scannedClean is set if a working clamd could have called it clean.
	scannedClean bool
	// passed is set once an honest pass was sent on its current lease.
	passed, approved bool
	state            string
}

type modelLease struct {
	answer
	holder checker
	ends   time.Time
}

var policies = []verdict.Policy{
	{}, {Disarm: true}, {Disarm: true, AutoApprove: true, Allow: []verdict.Exception{"invoice-xml"}}, {MaxPages: 1, AutoApprove: true},
}

var lies = []string{
	refused, crashed, `"state":"checked"`, passed + `,"failureCode":"malformed"`, passed + `,"sha256":"` + digestOf("other") + `"`,
	strings.Replace(passed, "false", "true", 1), strings.Replace(passed, "[]", `["Launch"]`, 1),
	strings.Replace(passed, `"renderedPages":2`, `"renderedPages":1`, 1), strings.ReplaceAll(passed, "2", "201"), passed + `,"attempt":3`,
	using("permissions-password"), using("content-credentials"),
}

var follows = map[string][]string{
	"":         {"checking", "failed", "blocked"},
	"checking": {"checked", "approved", "failed", "blocked"},
	"checked":  {"approved", "rejected"},
}

func TestOnlyAScannedAndPassedDigestIsEverCheckedOrServed(t *testing.T) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.steps": "50", "rapid.nofailfile": "true"} {
		if setting := flag.Lookup(name); setting.Value.String() == setting.DefValue {
			testkit.Must(t, setting.Value.Set(value))
		}
	}
	seen, scratch := map[string]int{}, t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		dir, err := os.MkdirTemp(scratch, "") //nolint:usetesting // A property test has none of its own.
		testkit.Must(t, err)
		w := newWorld(t, filepath.Join(dir, "db"))
		m := &model{replicas: []*world{w.start(off)}, lastLease: map[string]string{}, seen: seen}
		for _, each := range policies {
			m.replicas = append(m.replicas, w.start(policy(each)))
		}
		m.mend(t)
		m.checkers = []checker{w.polling("a"), {"a", w.openSession(fetchSecret, "a").Token}}
		t.Repeat(map[string]func(*rapid.T){
			"propose": m.upload, "lease": m.takeLease, "report": m.sendReport, "copy": m.sendCopy, "disarm": m.disarm,
			"decide": m.sendDecision, "disturb": m.disturb, "": m.check,
		})
	})
	// Or the sequences would prove nothing.
	for _, state := range []string{"checked", "approved", "rejected", "failed", "blocked", "copy", "served copy", "picture", "unreviewed"} {
		if seen[state] < 5 {
			t.Errorf("%s was reached only %d times", state, seen[state])
		}
	}
}

// recent prefers the last of a list, and can give any.
func recent[T any](t *rapid.T, list []T, name string) T {
	if len(list) == 0 {
		t.Skip("no ", name)
	}
	if rapid.IntRange(0, 3).Draw(t, name+" is old") < 3 {
		return list[len(list)-1]
	}
	return list[rapid.IntRange(0, len(list)-1).Draw(t, name)]
}

func (m *model) upload(t *rapid.T) {
	content := fmt.Sprint("file ", len(m.proposals)%5)
	infected := rapid.IntRange(0, 4).Draw(t, "infected") == 4
	if infected {
		content += testkit.EICAR
	}
	proposer := rapid.SampledFrom([]string{"ann", "bob", "cy"}).Draw(t, "proposer")
	if got := m.send(submit, upload(proposer, proposer, fmt.Sprint(len(m.proposals)), content)); got.status == 202 {
		m.proposals = append(m.proposals, &modelProposal{answer: got, content: content, policy: m.policy, scannedClean: m.clamdWorks && !infected})
	}
}

func (m *model) takeLease(t *rapid.T) {
	c := recent(t, m.checkers, "checker")
	got := m.lease(c)
	if got.status == 401 || c == m.checkers[1] {
		if got.status == 200 {
			t.Fatalf("another role got a lease")
		}
		id := rapid.SampledFrom([]string{"a", "b"}).Draw(t, "id")
		if opened := m.openSession(inspectSecret, id); opened.status == 200 {
			m.checkers = append(m.checkers, checker{id, opened.Token})
		}
	}
	if got.status != 200 {
		return
	}
	proposal := m.find(got.JobID)
	if bytes := m.call(c.token, "GET", got.BytesPath, ""); !proposal.scannedClean || bytes.body != proposal.content {
		t.Fatalf("a checker got %q for %+v", bytes.body, proposal)
	}
	m.leases, m.lastLease[got.JobID] = append(m.leases, modelLease{got, c, m.Now().Add(55 * time.Second)}), got.LeaseID
}

func (m *model) find(id string) *modelProposal {
	return m.proposals[slices.IndexFunc(m.proposals, func(p *modelProposal) bool { return p.ID == id })]
}

func (m *model) sendReport(t *rapid.T) {
	lease := recent(t, m.leases, "lease")
	sender, sent, facts := lease.holder, lease.answer, passed
	switch rapid.IntRange(0, 5).Draw(t, "forgery") {
	case 2:
		facts = using("invoice-xml")
	case 3:
		facts = rapid.SampledFrom(lies).Draw(t, "lie")
	case 4:
		sender = rapid.SampledFrom(m.checkers).Draw(t, "sender")
	case 5:
		target := rapid.SampledFrom(m.proposals).Draw(t, "target")
		sent.JobID, sent.SHA256 = target.ID, target.SHA256
	}
	proposal := m.find(sent.JobID)
	isHonest := (facts == passed || (facts == using("invoice-xml") && len(proposal.policy.Allow) > 0)) && proposal.policy.MaxPages != 1
	if m.attach(sender, sent, facts+onePicture, "rgb").status == 204 && isHonest && sender == lease.holder && m.isCurrent(modelLease{sent, sender, lease.ends}) {
		proposal.passed, proposal.approved = true, proposal.approved || proposal.policy.AutoApprove
	}
}

func (m *model) isCurrent(lease modelLease) bool {
	return m.lastLease[lease.JobID] == lease.LeaseID && m.Now().Before(lease.ends) && m.find(lease.JobID).state == "checking"
}

// sendCopy sends one whatever the lease asks for.
func (m *model) sendCopy(t *rapid.T) {
	lease := recent(t, m.leases, "lease")
	proposal, content := m.find(lease.JobID), "copy of "+m.find(lease.JobID).content
	fault := rapid.SampledFrom([]string{"", "", "", "infected", "other bytes", "passed"}).Draw(t, "fault")
	if fault == "infected" {
		content += testkit.EICAR
	}
	facts, sent := active+announcing(content), content
	switch fault {
	case "other bytes":
		sent = strings.ToUpper(content)
	case "passed":
		facts = strings.Replace(facts, "refused", "passed", 1)
	}
	if m.attach(lease.holder, lease.answer, facts, sent).status != 204 || !m.isCurrent(lease) {
		return
	}
	if m.lastLease[lease.JobID] = ""; proposal.policy.Disarm && !proposal.isCopy && fault != "other bytes" && fault != "passed" {
		proposal.content, proposal.SHA256, proposal.isCopy = content, digestOf(content), true
		proposal.scannedClean, proposal.passed = m.clamdWorks && fault == "", false
		m.seen["copy"]++
	}
}

// disarm takes in one go the steps that chance would seldom put in a row.
func (m *model) disarm(t *rapid.T) {
	for _, step := range []func(*rapid.T){m.upload, m.takeLease, m.sendCopy, m.takeLease, m.sendReport} {
		step(t)
		m.check(t)
	}
}

func (m *model) mend(t *rapid.T) {
	chosen := rapid.IntRange(0, len(policies)-1).Draw(t, "policy")
	m.world, m.policy, m.clamdWorks = m.replicas[1+chosen], policies[chosen], true
	m.clamd.Answer(nil)
}

func (m *model) sendDecision(t *rapid.T) {
	proposal := m.find(recent(t, m.leases, "lease").JobID)
	if rapid.Bool().Draw(t, "any") {
		proposal = rapid.SampledFrom(m.proposals).Draw(t, "proposal")
	}
	decision, digest := rapid.SampledFrom([]string{"approve", "reject"}).Draw(t, "decision"), proposal.SHA256
	if rapid.IntRange(0, 3).Draw(t, "other digest") == 3 {
		digest = rapid.SampledFrom(m.proposals).Draw(t, "digest of").SHA256
	}
	if m.decide(answer{ID: proposal.ID, SHA256: digest}, decision).status == 200 {
		proposal.approved = decision == "approve" && digest == proposal.SHA256
	}
}

func (m *model) disturb(t *rapid.T) {
	switch rapid.SampledFrom([]string{"mend", "mend", "clock", "clock", "upkeep", "clamd", "switch"}).Draw(t, "disturbance") {
	case "mend":
		m.mend(t)
		m.Advance(2 * time.Second)
	case "clock":
		m.Advance(rapid.SampledFrom([]time.Duration{
			time.Second, 30 * time.Second, 55 * time.Second, -time.Minute, 3 * time.Minute, 11 * time.Minute, 8 * 24 * time.Hour,
		}).Draw(t, "jump"))
	case "upkeep":
		m.upkeep()
	case "clamd":
		fault := rapid.SampledFrom([][2]string{
			{"INSTREAM", "ERROR"},
			{"INSTREAM", testkit.Cut},
			{"INSTREAM", "stream: OK?"},
			{"VERSION", "ClamAV 1.4.6"},
			{"VERSION", testkit.Version(m.Now().Add(-400 * time.Hour))},
		}).Draw(t, "fault")
		m.clamdWorks = false
		m.clamd.Answer(func(command string, _ []byte) string { return map[string]string{fault[0]: fault[1]}[command] })
	case "switch":
		m.world = m.replicas[0]
		m.upkeep()
	}
}

// check asks through the replica that calls go to, so as not to move the switch.
func (m *model) check(t *rapid.T) {
	listed := m.call(review, "GET", "/v1/proposals?limit=200", "").is("200").Proposals
	if len(listed) != len(m.proposals) {
		t.Fatalf("%d of %d acknowledged proposals are there", len(listed), len(m.proposals))
	}
	for _, got := range listed {
		proposal := m.find(got.ID)
		if got.SHA256 != digestOf(proposal.content) || (got.Original != nil) != proposal.isCopy {
			t.Fatalf("it has the file %s: %+v", got.SHA256, proposal)
		}
		if got.State == proposal.state && got.State != "checking" {
			continue
		}
		if got.State != proposal.state && !slices.Contains(follows[proposal.state], got.State) {
			t.Fatalf("it went from %q to %s", proposal.state, got.State)
		}
		proposal.state = got.State
		m.seen[got.State]++

		earned := proposal.scannedClean && proposal.passed
		preview, accepted := m.call(review, "GET", "/v1/proposals/"+got.ID+"/preview", ""), m.call("", "GET", "/v1/accepted/"+got.ID, "")
		picture := m.picture(got.ID, "1")
		for what, happened := range map[string]bool{
			"served copy": proposal.isCopy && accepted.status == 200, "picture": picture.status == 200, "unreviewed": proposal.policy.AutoApprove && accepted.status == 200,
		} {
			if happened {
				m.seen[what]++
			}
		}
		switch {
		case picture.status == 200 && (!earned || preview.status != 200):
			t.Fatalf("it has a picture: %+v", proposal)
		case !earned && slices.Contains([]string{"checked", "approved", "rejected"}, got.State):
			t.Fatalf("it is %s: %+v", got.State, proposal)
		case preview.status == 200 && (!earned || preview.body != proposal.content):
			t.Fatalf("it is previewed: %+v", proposal)
		case (accepted.status == 200) != proposal.approved || (proposal.approved && accepted.body != proposal.content):
			t.Fatalf("published: %d: %+v", accepted.status, proposal)
		}
	}
}
