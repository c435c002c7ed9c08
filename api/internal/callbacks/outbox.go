// Package callbacks sends signed notices to apps. A notice is stored in the same transaction as the change that it
// reports, so that a restart loses no notice.
package callbacks

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/lazaret-sandbox/lazaret/api/internal/apps"
	"github.com/lazaret-sandbox/lazaret/api/internal/jobs"
	"github.com/lazaret-sandbox/lazaret/api/internal/server"
	"github.com/lazaret-sandbox/lazaret/api/internal/store"
	"github.com/prometheus/client_golang/prometheus"
)

const (
	workersPerApp = 4
	maxReplyBytes = 4 << 10
)

var retryAfter = []time.Duration{time.Second, 4 * time.Second, 16 * time.Second}

// A result is how one attempt ended.
type result string

const (
	delivered result = "delivered"
	refused   result = "refused"
	retried   result = "retried"
	abandoned result = "abandoned"
)

// An Outbox stores notices and delivers them. It is safe for concurrent use.
type Outbox struct {
	// Attempts counts delivery attempts, by result.
	Attempts *prometheus.CounterVec
	// Timeout is for one attempt.
	Timeout time.Duration

	engine    *jobs.Engine
	receivers map[string]apps.App
	transport http.RoundTripper
}

// New returns an Outbox, and registers the job that delivers a notice with the engine.
func New(engine *jobs.Engine, all []apps.App) *Outbox {
	o := &Outbox{
		Timeout: 10 * time.Second, engine: engine, receivers: map[string]apps.App{},
		Attempts: server.NewCounter("callbacks", "Attempts to deliver a callback.", "result"),
		// Not an http.Client, which follows redirects and puts the URL's query into its errors.
		transport: &http.Transport{MaxResponseHeaderBytes: 16 << 10, DisableCompression: true, MaxIdleConnsPerHost: workersPerApp, IdleConnTimeout: time.Second},
	}
	rules := &jobs.Rules{
		Attempts: len(retryAfter) + 1, Work: o.deliver, Workers: workersPerApp, Lanes: []string{},
		GiveUp: func(tx *store.Tx, job *jobs.Job, _ jobs.Cause) { tx.Exec("DELETE FROM notices WHERE id = $1", job.ID) },
	}
	engine.Rules[jobs.Callback] = rules
	for _, app := range all {
		if app.CallbackURL != "" && len(app.CallbackKeys) > 0 {
			o.receivers[app.ID()], rules.Lanes = app, append(rules.Lanes, app.ID())
		}
	}
	for _, result := range []result{delivered, refused, retried, abandoned} {
		o.Attempts.WithLabelValues(string(result))
	}
	return o
}

// An Addressee names the app that a notice is for. Its fields come first in every notice.
type Addressee struct {
	Account string `json:"account"`
	App     string `json:"app"`
}

// To returns the Addressee for an app's id.
func To(app string) Addressee {
	account, name := apps.Split(app)
	return Addressee{account, name}
}

func (a Addressee) id() string { return apps.App{Account: a.Account, Name: a.App}.ID() }

// A Notice is a struct that embeds an [Addressee].
type Notice interface{ id() string }

// Add stores a notice.
func (o *Outbox) Add(tx *store.Tx, path Path, notice Notice) {
	job := &jobs.Job{ID: rand.Text(), Kind: jobs.Callback, App: notice.id()}
	tx.Exec("INSERT INTO notices (id, app, path, body) VALUES ($1, $2, $3, $4)", job.ID, job.App, path, store.JSON[Notice]{V: notice})
	o.engine.Add(tx, job, 0)
}

// Withdraw deletes an app's undelivered notices whose body contains text. text must have no wildcard of SQL's LIKE.
func (o *Outbox) Withdraw(tx *store.Tx, app, text string) {
	for _, id := range store.All[string](tx, "SELECT id FROM notices WHERE app = $1 AND body LIKE $2", app, "%"+text+"%") {
		o.engine.GiveUp(tx, &jobs.Job{ID: id, Kind: jobs.Callback}, "")
	}
}

func (o *Outbox) deliver(ctx context.Context, job *jobs.Job) error {
	type stored struct{ Path, Body string }
	notice, err := store.Ask(ctx, o.engine.DB, func(tx *store.Tx) stored {
		return store.Value[stored](tx, "SELECT path, body FROM notices WHERE id = $1", job.ID)
	})
	if err != nil || notice.Path == "" {
		return err
	}
	status, err := o.post(ctx, o.receivers[job.App], notice.Path, notice.Body)
	ending := abandoned
	switch {
	case status >= 200 && status < 300:
		ending = delivered
	case err == nil && status < 500 && status != http.StatusTooManyRequests:
		ending = refused
	case job.Attempts < len(retryAfter):
		ending = retried
	}
	if o.Attempts.WithLabelValues(string(ending)).Inc(); ending != delivered {
		o.engine.Log.Warn("a callback was not delivered", "app", job.App, "delivery", job.ID, "result", ending, "status", status, "error", err)
	}
	return o.engine.Settle(ctx, job, func(tx *store.Tx, job *jobs.Job) {
		if ending == retried {
			o.engine.Fail(tx, job, "", retryAfter[job.Attempts])
		} else { // Whether or not it was delivered, the notice is deleted with the job.
			o.engine.GiveUp(tx, job, "")
		}
	})
}

// post makes one delivery attempt. A shutdown does not cancel it, since that would waste the attempt.
func (o *Outbox) post(ctx context.Context, app apps.App, path, body string) (status int, err error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), o.Timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, "POST", strings.TrimSuffix(app.CallbackURL, "/")+path, strings.NewReader(body))
	if err != nil {
		return 0, err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "lazaret")
	request.Header.Set("Carlos-Signature", sign(app.CallbackKeys, o.engine.DB.Now(), body))
	response, err := o.transport.RoundTrip(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	_, _ = io.CopyN(io.Discard, response.Body, maxReplyBytes) // Only so that the connection can be used again.
	return response.StatusCode, nil
}

func sign(hexKeys []string, at time.Time, body string) string {
	header := fmt.Sprint("t=", at.Unix())
	for _, text := range hexKeys {
		key, _ := hex.DecodeString(text) // The app has been validated.
		id, mac := sha256.Sum256(key), hmac.New(sha256.New, key)
		fmt.Fprint(mac, at.Unix(), ".", body)
		header += fmt.Sprintf(",v1=%x:%x", id[:8], mac.Sum(nil))
	}
	return header
}
