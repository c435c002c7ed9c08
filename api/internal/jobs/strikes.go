package jobs

import (
	"context"
	"time"

	"github.com/lazaret-sandbox/lazaret/api/internal/store"
)

// An Offender is a kind of thing that gets a strike when a job ends abnormally. The first strike bars it for FirstBar,
// and another strike within Memory bars it for SecondBar.
type Offender struct {
	Name                        string
	Memory, FirstBar, SecondBar time.Duration
}

// The offenders that [Engine.Blame] knows.
var (
	Sender = Offender{Name: "proposer", Memory: 15 * time.Minute, SecondBar: 15 * time.Minute}
	Bytes  = Offender{Name: "bytes", Memory: 24 * time.Hour, SecondBar: 24 * time.Hour}
)

// Blame records strikes against the sender and the bytes of a job that cost a restart of a checker or of clamd.
// Otherwise one sender or one file could stall everybody's checks. It gives up the queued jobs of whoever it bars.
func (e *Engine) Blame(tx *store.Tx, job *Job) {
	if job.Sender == "" {
		return
	}
	// A job counts against its sender once, however many of its attempts end abnormally.
	senderBarred := !job.Blamed && Sender.Strike(tx, job.App, job.Sender)
	bytesBarred := job.SHA256 != "" && Bytes.Strike(tx, job.App, job.SHA256) // A link may have no bytes yet.
	tx.Exec("UPDATE jobs SET blamed = TRUE WHERE id = $1", job.ID)
	for _, queued := range store.All[*Job](tx, `SELECT * FROM jobs WHERE app = $1 AND holder = '' AND ((sender = $2 AND $3) OR (sha256 = $4 AND $5))
		ORDER BY turn FOR UPDATE SKIP LOCKED`, job.App, job.Sender, senderBarred, job.SHA256, bytesBarred) {
		if bytesBarred && queued.SHA256 == job.SHA256 {
			e.GiveUp(tx, queued, BytesBarred)
		} else {
			e.GiveUp(tx, queued, SenderBarred)
		}
	}
}

// Strike records a strike against name, and reports whether name is now barred. It does not lengthen a running bar.
func (o Offender) Strike(tx *store.Tx, app, name string) (barred bool) {
	until := func(bar time.Duration) store.Time {
		if bar == 0 {
			return 0 // Not tx.Now, which may still be in the future by another replica's clock.
		}
		return tx.Now.Add(bar)
	}
	return tx.Now < store.Value[store.Time](tx, `INSERT INTO strikes (app, kind, name, counts_until, barred_until) VALUES ($1, $2, $3, $4, $5)
		ON CONFLICT (app, kind, name) DO UPDATE SET counts_until = $4, barred_until = CASE
			WHEN strikes.barred_until > $7 THEN strikes.barred_until WHEN strikes.counts_until > $7 THEN $6 ELSE $5 END
		RETURNING barred_until`, app, o.Name, store.Digest(name), tx.Now.Add(o.Memory), until(o.FirstBar), until(o.SecondBar), tx.Now)
}

// Record returns how much longer name is barred, or 0, and whether it has a strike that still counts.
func (o Offender) Record(tx *store.Tx, app, name string) (barredFor time.Duration, suspect bool) {
	until, suspect := store.One[store.Time](tx, "SELECT barred_until FROM strikes WHERE app = $1 AND kind = $2 AND name = $3 AND counts_until > $4",
		app, o.Name, store.Digest(name), tx.Now)
	return max(until, tx.Now).Sub(tx.Now), suspect
}

// ForgetStrikes deletes the strikes that no longer count.
func (e *Engine) ForgetStrikes(ctx context.Context) error {
	_, err := e.DB.Exec(ctx, "DELETE FROM strikes WHERE counts_until < $1", store.At(e.DB.Now()))
	return err
}
