// Package apiclient is the checker's side of the checking contract, version 1.
//
// Each method makes one call. It follows no redirect, uses no proxy, bounds every
// reply, and never repeats the server's words. Package supervisor decides when to
// call again.
package apiclient

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"
)

const (
	contractVersion = 1
	maxJSONBytes    = 16 << 10
	// callTime is the timeout of a call, not counting the time for which the API may hold it.
	callTime = 10 * time.Second
)

// A Status is an unexpected HTTP status, as an error.
type Status int

// The statuses that have a special meaning. Any other means "try again later".
const (
	Unauthorized Status = http.StatusUnauthorized
	// NotFound means that checking is off, or that the API is too old to have the call.
	NotFound Status = http.StatusNotFound
	// Conflict means that the lease is no longer this session's.
	Conflict Status = http.StatusConflict
)

func (s Status) Error() string {
	return fmt.Sprintf("the API answered %d %s", int(s), http.StatusText(int(s)))
}

// A Client calls one API as one checker.
type Client struct {
	// Transport may be replaced before the first call.
	Transport http.RoundTripper
	// Role, if it is set, makes the API refuse another role's secret, since this checker would spoil that role's jobs.
	Role string

	base, checkerID string
}

// Lengths are checked separately, because compiling a pattern with a large repeat count would slow every start of lazaret.
var (
	checkerIDSyntax  = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*$`)
	credentialSyntax = regexp.MustCompile(`^[A-Za-z0-9._~+/=-]+$`)
)

// New returns a Client for the API whose private listener is at address.
func New(address, checkerID string) (*Client, error) {
	base, err := url.Parse(address)
	if err != nil || (base.Scheme != "http" && base.Scheme != "https") || base.Host == "" || base.User != nil || strings.ContainsAny(address, "?#") {
		return nil, errors.New("the API's address must look like http://host:port, with no user, query or fragment")
	}
	if len(checkerID) > 253 || !checkerIDSyntax.MatchString(checkerID) {
		return nil, fmt.Errorf("the checker id %q must be 1 to 253 letters, digits, dots, hyphens or underscores", checkerID)
	}
	transport := &http.Transport{MaxResponseHeaderBytes: maxJSONBytes, DisableCompression: true, IdleConnTimeout: 90 * time.Second}
	return &Client{Transport: transport, base: strings.TrimSuffix(address, "/") + "/checking/v1/", checkerID: checkerID}, nil
}

// A Secret is a credential. It does not show in logs or formatted text.
type Secret struct{ reveal func() string }

// NewSecret wraps text as a Secret. It fails if text cannot be a bearer token.
func NewSecret(text string) (Secret, error) {
	if len(text) > 512 || !credentialSyntax.MatchString(text) {
		return Secret{}, errors.New("it must be at most 512 hex or base64 characters")
	}
	return Secret{func() string { return text }}, nil
}

// A Session is a checker's open session. Its methods are the calls that need the session token.
type Session struct {
	client *Client
	token  Secret
}

// OpenSession trades the bootstrap secret for a session.
func (c *Client) OpenSession(ctx context.Context, secret Secret) (*Session, error) {
	body, err := json.Marshal(struct {
		CheckerID string `json:"checkerId"`
		Role      string `json:"role,omitempty"`
	}{c.checkerID, c.Role})
	if err != nil {
		return nil, err
	}
	got, err := c.do(ctx, secret, request{method: "POST", path: "session", body: body}, http.StatusOK)
	if errors.Is(err, Status(http.StatusForbidden)) {
		return nil, fmt.Errorf("%w: the secret is not for the role %s", err, c.Role)
	} else if err != nil {
		return nil, err
	}
	var answer struct{ Token string }
	if json.Unmarshal(got.body, &answer) != nil {
		return nil, errMalformed
	}
	token, err := NewSecret(answer.Token)
	if err != nil {
		return nil, errMalformed
	}
	return &Session{c, token}, nil
}

// Renew keeps the session live.
func (s *Session) Renew(ctx context.Context) error {
	_, err := s.client.do(ctx, s.token, request{method: "POST", path: "session/renew"}, http.StatusOK)
	return err
}

// End frees the session's slot.
func (s *Session) End(ctx context.Context) error {
	_, err := s.client.do(ctx, s.token, request{method: "DELETE", path: "session"}, http.StatusNoContent)
	return err
}

var (
	errMalformed = errors.New("the API's answer does not follow the contract")
	errTooLong   = errors.New("the API's answer is too long")
)

type request struct {
	method, path string
	header       http.Header
	body         []byte
	// attached follows the body. It can be many MiB, so it is not joined in memory.
	attached [][]byte
	// held is how long the API may hold the call.
	held time.Duration
	// An answer that is not JSON goes to file, and is at most fileSize bytes.
	file     io.Writer
	fileSize int
}

type reply struct {
	header http.Header
	body   []byte
	size   int
}

func (c *Client) do(ctx context.Context, credential Secret, call request, wanted int) (reply, error) {
	ctx, cancel := context.WithTimeout(ctx, callTime+call.held)
	defer cancel()
	outgoing, err := http.NewRequestWithContext(ctx, call.method, c.base+call.path, bytes.NewReader(call.body))
	if err != nil {
		return reply{}, errMalformed
	}
	if call.attached != nil {
		outgoing.GetBody = func() (io.ReadCloser, error) {
			return io.NopCloser(new(append(net.Buffers{call.body}, call.attached...))), nil
		}
		outgoing.Body, _ = outgoing.GetBody() // It cannot fail.
		for _, part := range call.attached {
			outgoing.ContentLength += int64(len(part))
		}
	}
	outgoing.Header.Set("Authorization", "Bearer "+credential.reveal())
	if call.body != nil {
		outgoing.Header.Set("Content-Type", "application/json")
	}
	maps.Copy(outgoing.Header, call.header)
	// Not an http.Client, which follows redirects and puts the URL's query into its errors.
	response, err := c.Transport.RoundTrip(outgoing)
	if err != nil {
		return reply{}, fmt.Errorf("no answer: %.200w", err)
	}
	defer response.Body.Close()
	if response.StatusCode != wanted {
		return reply{}, Status(response.StatusCode)
	}
	var body bytes.Buffer
	to, limit := io.Writer(&body), int64(maxJSONBytes)
	if call.file != nil {
		to, limit = call.file, int64(call.fileSize)
	}
	size, err := io.Copy(to, io.LimitReader(response.Body, limit+1))
	switch {
	case err != nil:
		return reply{}, fmt.Errorf("no whole answer: %.200w", err)
	case size > limit:
		return reply{}, errTooLong
	}
	return reply{response.Header, body.Bytes(), int(size)}, nil
}
