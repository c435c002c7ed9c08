package tests

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/lazaret-sandbox/lazaret/internal/stack"
	"github.com/lazaret-sandbox/lazaret/internal/testkit"
)

func apiCommand(t *testing.T, env []string, words ...string) outcome {
	t.Helper()
	api := command(t, append([]string{filepath.Dir(lazaret) + "/lazaret-api"}, words...)...)
	api.Env = env
	return run(t, api)
}

// restart gives the same service with another API, whose database has been set meanwhile.
func (s service) restart(t *testing.T, name string) service {
	t.Helper()
	var err error
	s.api, err = s.StartAPI(name)
	testkit.Must(t, err)
	testkit.Eventually(t, "it answers", func() bool { _, err := s.api.Availability(t.Context()); return err == nil })
	return s
}

func TestABackupUnderLoadRestoresWhole(t *testing.T) {
	s := serve(t, newStack(t))
	go newStandInChecker(t, s.api, s.Secrets.Inspect, "checker").passAll(t.Context())
	awaitReason(t, s.api, "")
	load, files := loadedAPI{s, new(atomic.Int64)}, [][]byte{incompressible(3 << 20), incompressible(2000), incompressible(600_000)}
	var published sync.Map
	var count atomic.Int32
	var done atomic.Bool
	var uploading sync.WaitGroup
	for _, file := range files {
		uploading.Go(func() {
			for !done.Load() {
				proposal, err := load.upload(t.Context(), file)
				if err == nil {
					_, err = s.api.Approve(t.Context(), proposal)
				}
				if err != nil {
					t.Error(err)
					return
				}
				published.Store(proposal.ID, file)
				count.Add(1)
			}
		})
	}
	testkit.Eventually(t, "files are published", func() bool { return count.Load() >= 20 })
	before, backup := map[string][]byte{}, s.Dir+"/a 'backup'.db"
	for id, file := range published.Range {
		before[id.(string)] = file.([]byte)
	}
	got := apiCommand(t, nil, "backup", "--database", s.Dir+"/lazaret.db", backup)
	done.Store(true)
	uploading.Wait()
	if info, err := os.Stat(backup); got.code != 0 || err != nil || info.Mode().Perm() != 0o600 {
		t.Fatalf("%+v, %v", got, err)
	}

	s.api.Stop()
	s.Database = backup
	s = s.restart(t, "restored")
	for id, file := range before {
		if served, err := s.api.Accepted(t.Context(), id); err != nil || !bytes.Equal(served, file) {
			t.Errorf("%s: %v", id, err)
		}
	}
}

func TestAnInstallationMovesToPostgreSQL(t *testing.T) { moveAnInstallation(t, nil) }

func moveAnInstallation(t *testing.T, bucketEnv []string) {
	parts, _, query := newStackOnPostgres(t)
	target, source, file := parts.Database, parts.Dir+"/lazaret.db", incompressible(1<<20)
	parts.Database = source
	s := serve(t, parts)
	checker := newStandInChecker(t, s.api, s.Secrets.Inspect, "checker")
	_, err := checker.lease(t.Context(), 0)
	testkit.Must(t, err)
	approved, leased := s.propose(t, "approved", file), s.propose(t, "leased", goodPDF)
	first, _ := checker.lease(t.Context(), 0)
	testkit.Must(t, checker.attach(t.Context(), first, passedFacts+`,"pictures":[{"width":1,"height":1}]`, []byte("rgb")))
	_, err = s.api.Approve(t.Context(), approved)
	testkit.Must(t, err)
	second, _ := checker.lease(t.Context(), 0)
	list := func() string {
		answer, err := s.api.Call(t.Context(), s.Secrets.Review, "GET", "/v1/proposals", nil, nil)
		testkit.Must(t, err)
		return string(answer)
	}
	before := list()

	move := func(code int, want string) {
		t.Helper()
		if got := apiCommand(t, bucketEnv, "move", "--database", source, "--to", target); got.code != code || !strings.Contains(got.stdout+got.stderr, want) {
			t.Fatalf("%+v", got)
		}
	}
	move(2, "stop the API first")
	s.api.Stop()
	move(0, "with 2 files")
	move(2, "not empty")

	s.Database, s.APIEnv = target, bucketEnv
	s = s.restart(t, "moved")
	if served, err := s.api.Accepted(t.Context(), approved.ID); err != nil || !bytes.Equal(served, file) || list() != before {
		t.Errorf("%v: %s", err, list())
	}
	_, err = s.api.Picture(t.Context(), approved.ID, 1)
	testkit.Must(t, err)
	checker.client = stack.Client{URL: s.api.CheckingURL}
	testkit.Must(t, checker.report(t.Context(), second, "result", passedFacts))
	s.expect(t, leased, "0s", "checked")
	if inDatabase := query("SELECT COUNT(*) > 0 FROM pieces"); inDatabase != fmt.Sprint(bucketEnv == nil)[:1] {
		t.Error("the bytes are in the database: ", inDatabase)
	}
}
