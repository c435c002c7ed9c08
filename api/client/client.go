// Package client is for apps. [Proposals] has PDFs checked, reviewed and published, a [Client] asks lazaret to
// scan stored objects, and a [Verifier] checks the callbacks that it sends. It needs only the standard library.
//
// Serve an object only if [State.Safe] says so, and only while its ETag is the one that came with the state.
package client

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"time"
)

// A State is what is known of an object. Later releases may add more.
type State string

// The states.
const (
	Clean    State = "clean"
	Infected State = "infected"
	// Skipped is for an object that is too large, or that the scanner could not open. It comes with a reason.
	Skipped State = "skipped"
	// Failed says that the scanner read the object, and reached no verdict.
	Failed State = "failed"
	// Denied says that the store would not let lazaret read it.
	Denied  State = "denied"
	Pending State = "pending"
	Gone    State = "gone"
	// Unavailable is about the app's whole store, and not about this object. It comes with a reason.
	Unavailable State = "unavailable"
)

// Safe reports whether the object may be served.
func (s State) Safe() bool { return s == Clean }

// A Status is an answer about an object.
type Status struct {
	State State  `json:"state"`
	ETag  string `json:"etag"`
	// Recorded says that the verdict is in the object's tags.
	Recorded bool `json:"recorded"`
	// Reason is a stable code, and Error a sentence. Both come only with [Skipped] and [Unavailable].
	Reason string `json:"reason"`
	Error  string `json:"error"`
}

// A Client requests scans of one app's stored objects. It is safe for concurrent use.
type Client struct {
	// URL ends in /api/cli/apps/{account}/{app}/store/scan/object.
	URL string
	// Token is the app's submit token.
	Token string
	// Transport is [http.DefaultTransport] if nil. No redirect is followed.
	Transport http.RoundTripper
}

// Scan queues the scan of an object. callbackPath may be empty.
func (c Client) Scan(ctx context.Context, key, callbackPath string) (Status, error) {
	body, err := json.Marshal(struct {
		Key          string `json:"key"`
		CallbackPath string `json:"callback_path,omitempty"`
	}{key, callbackPath})
	if err != nil {
		return Status{}, err
	}
	return c.call(ctx, http.MethodPost, "", body, 0)
}

// Status returns what is known of the object that is at key now. While the state is [Pending], it waits for up to
// wait, which lazaret caps at 30 seconds.
func (c Client) Status(ctx context.Context, key string, wait time.Duration) (Status, error) {
	return c.call(ctx, http.MethodGet, "?"+url.Values{"key": {key}, "wait": {wait.String()}}.Encode(), nil, wait)
}

func (c Client) call(ctx context.Context, method, query string, body []byte, held time.Duration) (Status, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.URL+query, bytes.NewReader(body))
	if err != nil {
		return Status{}, err
	}
	request.Header = http.Header{"Authorization": {"Bearer " + c.Token}, "Content-Type": {"application/json"}}
	return decode[Status](send(c.Transport, request, held))
}
