package tests

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lazaret-sandbox/lazaret/internal/stack"
	"github.com/lazaret-sandbox/lazaret/internal/testkit"
	"github.com/lazaret-sandbox/lazaret/internal/testpdf"
	"github.com/lazaret-sandbox/lazaret/sandbox"
	"golang.org/x/sync/errgroup"
)

// recordLeases has the database itself note every lease, since a log loses lines to kill -9.
const recordLeases = `
CREATE TABLE lease_history (job TEXT, taken BIGINT, ends BIGINT);
CREATE FUNCTION note_lease() RETURNS trigger LANGUAGE plpgsql AS $$
	BEGIN INSERT INTO lease_history VALUES (NEW.id, NEW.leased_at, NEW.expires_at); RETURN NEW; END $$;
CREATE TRIGGER note_lease AFTER UPDATE ON jobs FOR EACH ROW
	WHEN (NEW.holder <> '' AND NEW.lease_id <> OLD.lease_id) EXECUTE FUNCTION note_lease();`

// No tool ends abnormally here, so a second lease may only follow the end of the first.
const overlappingLeases = `SELECT COUNT(*) FROM lease_history a JOIN lease_history b
	ON a.job = b.job AND a.ctid <> b.ctid AND a.taken <= b.taken AND b.taken < a.ends`

func newStackOnPostgres(t testing.TB) (parts *stack.Stack, postgres *stack.Process, query func(statement string) string) {
	t.Helper()
	psql := testkit.NeedProgram(t, "psql")
	home, err := os.MkdirTemp("", "lazaret-postgres-") //nolint:usetesting // PostgreSQL's own user must reach it.
	testkit.Must(t, err)
	t.Cleanup(func() { testkit.Must(t, os.RemoveAll(home)) })
	parts = newStack(t)
	parts.Database = "postgres://postgres@/postgres?host=" + home
	query = func(statement string) (answer string) {
		testkit.Eventually(t, "PostgreSQL answers", func() bool {
			got := run(t, command(t, psql, "-XAtq", parts.Database, "-c", statement))
			answer = strings.TrimSpace(got.stdout)
			return got.code == 0
		})
		return answer
	}
	postgres, err = parts.Start("postgres", true, nil, "../scripts/postgres", home)
	testkit.Must(t, err)
	query("SELECT 1")
	return parts, postgres, query
}

func TestFiveHundredUploadsWhileEveryPartIsKilled(t *testing.T) {
	t.Parallel()
	uploadWhileEveryPartIsKilled(t, nil)
}

// uploadWhileEveryPartIsKilled gives the number of blobs that are left.
func uploadWhileEveryPartIsKilled(t *testing.T, apiEnv []string) string {
	scratch := testkit.Scratch(t)
	t.Cleanup(func() { // The last kill may have had no start after it.
		box, err := sandbox.Open(sandbox.Config{Scratch: scratch})
		testkit.Must(t, err)
		testkit.Must(t, box.Close())
	})
	parts, postgres, query := newStackOnPostgres(t)
	parts.APIEnv = apiEnv

	flags := []string{"--inspect-replicas=4", "--inspect-lease=12s"}
	s := serve(t, parts, flags...)
	second, err := s.StartAPI("api2", flags...)
	testkit.Must(t, err)
	awaitReason(t, second, "no_checker")
	query(recordLeases)
	apis, victims := []*stack.API{s.api, second}, []*stack.Process{postgres, s.clamd, s.api.Process, second.Process}
	for i := range 4 {
		supervisor, err := s.StartSupervisor(fmt.Sprint("checker", i), apis[i%2], "LAZARET_SCRATCH="+scratch, "LAZARET_JOBS=1")
		testkit.Must(t, err)
		victims = append(victims, supervisor)
	}
	awaitReason(t, s.api, "")

	// A kill follows every 20 acknowledged uploads, so each part is hit three times.
	var acknowledged atomic.Int32
	random := rand.New(rand.NewPCG(1, 2))
	order := slices.Concat(random.Perm(len(victims)), random.Perm(len(victims)), random.Perm(len(victims)))
	files, proposals := make([][]byte, 500), make([]stack.Proposal, 500)
	var uploads errgroup.Group
	uploads.SetLimit(6)
	for i := range files {
		files[i] = chaosFile(i)
		uploads.Go(func() error {
			// As an app would: the same key again, until it gets an answer.
			err := stack.Await(t.Context(), 5*time.Minute, func() (err error) {
				proposals[i], err = apis[rand.IntN(2)].Propose(t.Context(), fmt.Sprint("user", i%251), fmt.Sprint(i), files[i])
				if err != nil {
					time.Sleep(100 * time.Millisecond)
				}
				return err
			})
			if count := int(acknowledged.Add(1)); count%20 == 0 && count/20 <= len(order) {
				err = errors.Join(err, victims[order[count/20-1]].Kill())
			}
			return err
		})
	}
	testkit.Must(t, uploads.Wait())

	counts := map[string]int{}
	for i, proposal := range proposals {
		testkit.Must(t, stack.Await(t.Context(), 5*time.Minute, func() (err error) {
			if proposal, err = apis[i%2].Get(t.Context(), proposals[i].ID, "5s"); err == nil && proposal.State == "checking" {
				return errors.New("it is still checking")
			}
			return err
		}))
		counts[checkFinal(t, s.api, i, files[i], proposal)]++
	}
	leases, overlaps := query("SELECT COUNT(*) || ' leases of ' || COUNT(DISTINCT job) || ' jobs' FROM lease_history"), query(overlappingLeases)
	t.Log(counts, leases)
	if overlaps != "0" || counts["checked"] < 300 || query("SELECT COUNT(*) FROM proposals") != "500" || strings.HasPrefix(leases, "0 ") {
		t.Errorf("%s leases overlap; %v", overlaps, counts)
	}
	for _, victim := range victims {
		if !slices.Contains(victim.Exits(), -1) {
			t.Errorf("%s was never killed", victim.Log)
		}
	}
	query("UPDATE jobs SET due_at = 0") // A file that was cut off would otherwise be kept for two more minutes.
	testkit.Eventually(t, "no orphan is left", func() bool {
		return query("SELECT (SELECT COUNT(*) FROM jobs) + COUNT(*) FROM blobs WHERE id NOT IN "+
			"(SELECT blob FROM proposals UNION SELECT COALESCE(NULLIF(pictures, '')::json ->> 'blob', '') FROM proposals)") == "0"
	})
	return query("SELECT COUNT(*) FROM blobs")
}

// chaosFile is infected, active or good, by its number's last digit.
func chaosFile(number int) []byte {
	pdf := testpdf.PDF{Catalog: fmt.Sprint("/Number ", number)}
	switch number % 10 {
	case 0:
		pdf.Objects = []string{testpdf.Stream("/Type/EmbeddedFile", string(stack.EICAR()))}
	case 1:
		pdf.Catalog += "/OpenAction<</S/JavaScript/JS(1)>>"
	case 2: // It takes several transactions to store.
		pdf.Objects = []string{testpdf.Stream("", strings.Repeat("x", 1<<20+1))}
	}
	return pdf.Bytes()
}

// checkFinal accepts the file's right answer, or one that says that a kill kept it from being checked.
func checkFinal(t *testing.T, api *stack.API, number int, file []byte, proposal stack.Proposal) string {
	t.Helper()
	allowed := []string{"checked", "blocked scan_unavailable", "failed lease_expired"}
	switch number % 10 {
	case 0:
		allowed = []string{"failed infected", "blocked scan_unavailable"}
	case 1:
		allowed[0] = "failed active_content"
	}
	got := strings.TrimSpace(proposal.State + " " + proposal.Code)
	if !slices.Contains(allowed, got) {
		t.Errorf("file %d is %s", number, got)
	}
	if got == "checked" {
		testkit.Must(t, stack.Await(t.Context(), time.Minute, func() error {
			stored, err := api.Call(t.Context(), api.Secrets.Review, "GET", "/v1/proposals/"+proposal.ID+"/preview", nil, nil)
			if err == nil && !bytes.Equal(stored, file) {
				t.Errorf("file %d has other bytes", number)
			}
			return err
		}))
	}
	return got
}
