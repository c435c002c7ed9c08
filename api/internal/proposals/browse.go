package proposals

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/lazaret-sandbox/lazaret/api/internal/store"
	"github.com/lazaret-sandbox/lazaret/api/internal/verdict"
)

// MostSiblings is where the count of a subject's proposals stops.
const MostSiblings = 100

// A Position is a proposal's place in a list. It stays valid when the proposal is erased.
type Position struct {
	// Decided is 0 in a list that is ordered by upload.
	Decided store.Time
	Seq     int64
}

// Compare orders two positions. The result is negative if p is the older.
func (p Position) Compare(other Position) int {
	return cmp.Or(cmp.Compare(p.Decided, other.Decided), cmp.Compare(p.Seq, other.Seq))
}

// An Entry is a proposal, with what a reviewer must know about its subject.
type Entry struct {
	Proposal
	Seq int64
	// Published is the id of the subject's latest approval, or "".
	Published string
	// Siblings counts the subject's proposals, this one included.
	Siblings int
}

// Overtaken reports whether the subject's approved file has changed, so that approving would fail with subject_changed.
func (e Entry) Overtaken() bool {
	return (e.State == verdict.Checking && !e.Policy.AutoApprove || e.State == verdict.Checked) && e.Replaces != e.Published
}

// A Selection chooses among an app's proposals for a reviewer. Empty fields choose all.
type Selection struct {
	App, Subject, Search string
	States               []verdict.State
	// ByDecision puts the latest decision first, and not the latest upload.
	ByDecision bool
	After      Position
	Limit      int
}

// parameters collects a query's arguments.
type parameters []any

func (p *parameters) add(value any) string {
	*p = append(*p, value)
	return fmt.Sprint("$", len(*p))
}

func (s Selection) where(args *parameters) string {
	where := "WHERE app = " + args.add(s.App)
	if s.Subject != "" {
		where += " AND subject = " + args.add(s.Subject)
	}
	if s.Search != "" {
		where += " AND " + matching(s.Search, args)
	}
	return where
}

// Browse returns one page of a selection. Unless the selection is a subject's history, it also counts the matches in
// each state.
func (s *Service) Browse(ctx context.Context, chosen Selection) (entries []Entry, counts map[verdict.State]int, err error) {
	type count struct {
		State verdict.State
		Total int
	}
	var args parameters
	where, order, counts := chosen.where(&args), "seq DESC", map[verdict.State]int{}
	err = s.db.Read(ctx, func(tx *store.Tx) error {
		if chosen.Subject == "" {
			for _, each := range store.All[count](tx, "SELECT state, COUNT(*) AS total FROM proposals "+where+" GROUP BY state", args...) {
				counts[each.State] = each.Total
			}
		}
		// The states are written out, because a partial index is not used for parameters.
		var states []string
		for _, state := range chosen.States {
			states = append(states, "'"+string(state)+"'")
		}
		if len(states) > 0 {
			where += " AND state IN (" + strings.Join(states, ", ") + ")"
		}
		if chosen.ByDecision {
			order = "updated_at DESC, seq DESC"
		}
		if after := chosen.After; after.Seq != 0 && chosen.ByDecision {
			where += fmt.Sprintf(" AND (updated_at, seq) < (%s, %s)", args.add(after.Decided), args.add(after.Seq))
		} else if after.Seq != 0 {
			where += " AND seq < " + args.add(after.Seq)
		}
		entries = s.entries(tx, s.query(tx, fmt.Sprintf("%s ORDER BY %s LIMIT %d", where, order, chosen.Limit), args...))
		return nil
	})
	return entries, counts, err
}

// Entries returns an entry for each id that is one of the app's proposals.
func (s *Service) Entries(ctx context.Context, app string, ids []string) ([]Entry, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	return store.Ask(ctx, s.db, func(tx *store.Tx) (own []Entry) {
		var args parameters
		for _, entry := range s.entries(tx, s.query(tx, whereIDs(ids, &args), args...)) {
			if entry.App == app {
				own = append(own, entry)
			}
		}
		return own
	})
}

// Erased returns the ids, out of those given, whose proposals the app has erased.
func (s *Service) Erased(ctx context.Context, app string, ids []string) ([]string, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	var args parameters
	query := "SELECT id FROM erasures " + whereIDs(ids, &args) + " AND app = " + args.add(app)
	return store.Ask(ctx, s.db, func(tx *store.Tx) []string { return store.All[string](tx, query, args...) })
}

func whereIDs(ids []string, args *parameters) string {
	var list []string
	for _, id := range ids {
		list = append(list, args.add(id))
	}
	return "WHERE id IN (" + strings.Join(list, ", ") + ")"
}

// entries adds the facts about its subject to each proposal. It leaves out a proposal that has been erased meanwhile.
func (s *Service) entries(tx *store.Tx, found []Proposal) (entries []Entry) {
	if len(found) == 0 {
		return nil
	}
	var ids []string
	for _, p := range found {
		ids = append(ids, p.ID)
	}
	var args parameters
	query := fmt.Sprintf(`SELECT id, seq,
			COALESCE((SELECT proposal_id FROM approvals WHERE app = p.app AND subject = p.subject), '') AS published,
			(SELECT COUNT(*) FROM (SELECT 1 FROM proposals WHERE app = p.app AND subject = p.subject LIMIT %d) AS siblings) AS siblings
		FROM proposals p %s`, MostSiblings, whereIDs(ids, &args))
	byID := map[string]Entry{}
	for _, entry := range store.All[Entry](tx, query, args...) {
		byID[entry.ID] = entry
	}
	for _, p := range found {
		if entry, exists := byID[p.ID]; exists {
			entry.Proposal = p
			entries = append(entries, entry)
		}
	}
	return entries
}

// Revision returns a string that changes whenever one of the app's proposals is made, scanned, disarmed, judged,
// decided or erased. Counts are enough, since no proposal returns to a state. Its cost does not grow with the decided or stopped
// proposals.
func (s *Service) Revision(ctx context.Context, app string) (string, error) {
	type revision struct{ Newest, Checking, Scanned, Disarmed, Checked, Erased int64 }
	return store.Ask(ctx, s.db, func(tx *store.Tx) string {
		return fmt.Sprint(store.Value[revision](tx, `SELECT
			(SELECT COALESCE(MAX(seq), 0) FROM proposals WHERE app = $1) AS newest,
			(SELECT COUNT(*) FROM proposals WHERE app = $1 AND state = 'checking') AS checking,
			(SELECT COUNT(*) FROM proposals JOIN scans ON proposal_id = id WHERE app = $1 AND state = 'checking') AS scanned,
			(SELECT COUNT(*) FROM proposals WHERE app = $1 AND state = 'checking' AND original <> '') AS disarmed,
			(SELECT COUNT(*) FROM proposals WHERE app = $1 AND state = 'checked') AS checked,
			(SELECT COUNT(*) FROM erasures WHERE app = $1) AS erased`, app))
	})
}
