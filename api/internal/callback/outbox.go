// Package callback sends apps signed notices. A notice is stored in the
// transaction of the change that it tells of, so that no restart loses one.
package callback

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/lazaret-sandbox/lazaret/api/internal/apps"
	"github.com/lazaret-sandbox/lazaret/api/internal/queue"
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

// An Outbox is safe for concurrent use.
type Outbox struct {
	queue.Queue
	// Attempts counts them by result.
	Attempts *prometheus.CounterVec
	// Timeout is for one attempt.
	Timeout time.Duration

	receivers map[string]apps.App
	transport http.RoundTripper
}

// New gives an outbox that sends nothing until [Outbox.Run].
func New(db *store.DB, all []apps.App, now func() time.Time, log *slog.Logger) *Outbox {
	o := &Outbox{
		Timeout: 10 * time.Second, receivers: map[string]apps.App{},
		Attempts: prometheus.NewCounterVec(prometheus.CounterOpts{Name: "lazaret_callbacks_total", Help: "Attempts to deliver a callback."}, []string{"result"}),
		// Not an http.Client, which follows redirects and puts the URL's query into its errors.
		transport: &http.Transport{MaxResponseHeaderBytes: 16 << 10, DisableCompression: true, MaxIdleConnsPerHost: workersPerApp, IdleConnTimeout: time.Second},
	}
	o.Queue = queue.Queue{DB: db, Table: "deliveries", Now: now, Log: log, Do: o.deliver}
	for _, app := range all {
		if app.CallbackURL != "" && len(app.CallbackKeys) > 0 {
			o.receivers[app.ID()] = app
		}
	}
	for _, result := range []result{delivered, refused, retried, abandoned} {
		o.Attempts.WithLabelValues(string(result))
	}
	return o
}

// Run delivers until ctx ends.
func (o *Outbox) Run(ctx context.Context) {
	o.Work(ctx, slices.Collect(maps.Keys(o.receivers)), workersPerApp)
}

// An Addressee begins the body of every notice.
type Addressee struct {
	Account string `json:"account"`
	App     string `json:"app"`
}

// To takes an app's id.
func To(app string) Addressee {
	account, name := apps.Split(app)
	return Addressee{account, name}
}

func (a Addressee) id() string { return apps.App{Account: a.Account, Name: a.App}.ID() }

// A Notice is a struct that embeds an [Addressee].
type Notice interface{ id() string }

// Add stores a notice, if there is a path.
func (o *Outbox) Add(tx *store.Tx, path Path, notice Notice) {
	if path == "" {
		return
	}
	body, err := json.Marshal(notice)
	tx.Fail(err)
	tx.Exec("INSERT INTO deliveries (id, app, due_at, path, body) VALUES ($1, $2, $3, $4, $5)", rand.Text(), notice.id(), store.At(o.Now()), path, string(body))
	tx.Announce(o.Topic(notice.id()))
}

func (o *Outbox) deliver(ctx context.Context, item queue.Item) error {
	var path, body string
	err := o.DB.View(ctx, func(tx *store.Tx) {
		tx.Query("SELECT path, body FROM deliveries WHERE id = $1", item.ID).Scan(&path, &body)
	})
	if err != nil || path == "" {
		return err
	}
	status, err := o.post(ctx, o.receivers[item.App], path, body)
	ending := abandoned
	switch {
	case status >= 200 && status < 300:
		ending = delivered
	case err == nil && status < 500 && status != http.StatusTooManyRequests:
		ending = refused
	case item.Failures < len(retryAfter):
		ending = retried
	}
	o.Attempts.WithLabelValues(string(ending)).Inc()
	if ending != delivered {
		o.Log.Warn("a callback was not delivered", "app", item.App, "delivery", item.ID, "result", ending, "status", status, "error", err)
	}
	return o.DB.Update(ctx, func(tx *store.Tx) {
		if item.Failures++; ending == retried {
			o.Release(tx, item, retryAfter[item.Failures-1])
		} else {
			tx.Exec("DELETE FROM deliveries WHERE id = $1", item.ID)
		}
	})
}

// post goes on through a shutdown, which must not cost an attempt.
func (o *Outbox) post(ctx context.Context, app apps.App, path, body string) (status int, err error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), o.Timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, "POST", strings.TrimSuffix(app.CallbackURL, "/")+path, strings.NewReader(body))
	if err != nil {
		return 0, err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "lazaret")
	request.Header.Set("Carlos-Signature", sign(app.CallbackKeys, o.Now(), body))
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
