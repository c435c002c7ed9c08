package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// transferTime is how long the API gives a client, by default, to send a request.
const transferTime = time.Minute

// Proposals makes one app's calls about its proposals. It is safe for concurrent use.
type Proposals struct {
	// URL is the address of lazaret's public listener, such as https://lazaret.example.org.
	URL string
	// SubmitToken is needed to propose, and ReviewToken to preview, decide and erase. Either token can read.
	SubmitToken, ReviewToken string
	// Transport is [http.DefaultTransport] if nil. No redirect is followed.
	Transport http.RoundTripper
}

// A Submission says what a file is proposed for. After an error it is safe to send the same submission again: the
// retry finds the same proposal.
type Submission struct {
	// Subject is the app's id for what the file belongs to, and Proposer its id for the user.
	Subject, Proposer string
	// Key must be random, since the proposal's id derives from it, and an approved file is served to whoever has the id.
	Key string
	// Origin and CallbackPath may be empty.
	Origin       string
	CallbackPath string
	// Wait is how long to wait for the verdict, 30 seconds at most. If it runs out, the proposal is returned as still checking.
	Wait time.Duration
}

// Propose uploads a PDF.
func (p Proposals) Propose(ctx context.Context, submission Submission, file io.Reader) (Proposal, error) {
	return p.propose(ctx, submission, "application/pdf", file)
}

// ProposeLink has lazaret download a PDF.
func (p Proposals) ProposeLink(ctx context.Context, submission Submission, link string) (Proposal, error) {
	body, _ := json.Marshal(map[string]string{"url": link}) // Encoding strings cannot fail.
	return p.propose(ctx, submission, "application/json", bytes.NewReader(body))
}

func (p Proposals) propose(ctx context.Context, submission Submission, contentType string, body io.Reader) (Proposal, error) {
	query := url.Values{"subject": {submission.Subject}, "proposer": {submission.Proposer}, "origin": {submission.Origin}, "callback_path": {submission.CallbackPath}}
	return decode[Proposal](p.do(ctx, call{
		method: http.MethodPost, path: "proposals", query: query, token: p.SubmitToken, wait: submission.Wait,
		header: http.Header{"Content-Type": {contentType}, "Idempotency-Key": {submission.Key}}, body: body,
	}))
}

// Get returns a proposal. While the proposal is checking, Get waits for up to wait, which lazaret caps at 30 seconds.
func (p Proposals) Get(ctx context.Context, id string, wait time.Duration) (Proposal, error) {
	return decode[Proposal](p.do(ctx, call{path: pathOf(id), token: p.eitherToken(), wait: wait}))
}

// A Filter selects the proposals to list. An empty field matches every proposal.
type Filter struct {
	State             ProposalState
	Subject, Proposer string
	// After is the [Page.Next] of the previous page.
	After string
	// Limit is the size of a page: 50 by default, and at most 200.
	Limit int
}

// A Page is one page of a list of proposals, newest first.
type Page struct {
	Proposals []Proposal `json:"proposals"`
	// Count is the number of matching proposals on all pages.
	Count int `json:"count"`
	// Next is the [Filter.After] for the following page. It is empty on the last page.
	Next string `json:"next"`
}

// List returns one page of the proposals that match the filter.
func (p Proposals) List(ctx context.Context, filter Filter) (Page, error) {
	query := url.Values{"state": {string(filter.State)}, "subject": {filter.Subject}, "proposer": {filter.Proposer}, "after": {filter.After}}
	if filter.Limit != 0 {
		query.Set("limit", strconv.Itoa(filter.Limit))
	}
	return decode[Page](p.do(ctx, call{path: "proposals", query: query, token: p.eitherToken()}))
}

// A Kind is a way to propose.
type Kind string

// The kinds.
const (
	Upload Kind = "upload"
	Link   Kind = "link"
)

// Availability says whether a proposal would be admitted now.
type Availability struct {
	Available bool `json:"available"`
	// Reason is a stable code, and Message a sentence. Both are empty if Available is true.
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

// Availability asks whether a proposal of that kind would be admitted now. If proposer is not empty, that proposer's
// limits apply too.
func (p Proposals) Availability(ctx context.Context, kind Kind, proposer string) (Availability, error) {
	query := url.Values{"kind": {string(kind)}, "proposer": {proposer}}
	return decode[Availability](p.do(ctx, call{path: "availability", query: query, token: p.eitherToken()}))
}

// A Choice is what a reviewer decides: to approve or to reject.
type Choice string

// The choices.
const (
	Approve Choice = "approve"
	Reject  Choice = "reject"
)

// A Decision is a reviewer's answer to a checked proposal. It is final.
type Decision struct {
	Choice Choice `json:"decision"`
	// SHA256 is the digest of the file that the reviewer saw.
	SHA256 string `json:"sha256"`
	// Reason may be empty, and has at most 1,000 characters.
	Reason string `json:"reason,omitempty"`
}

// Decide approves or rejects a checked proposal.
func (p Proposals) Decide(ctx context.Context, id string, decision Decision) (Proposal, error) {
	body, _ := json.Marshal(decision) // Encoding strings cannot fail.
	return decode[Proposal](p.do(ctx, call{
		method: http.MethodPost, path: pathOf(id) + "/decision", token: p.ReviewToken,
		header: http.Header{"Content-Type": {"application/json"}}, body: bytes.NewReader(body),
	}))
}

// Erase removes a proposal in any state, with its file and its pictures. It can be repeated.
func (p Proposals) Erase(ctx context.Context, id string) error {
	response, err := p.do(ctx, call{method: http.MethodDelete, path: pathOf(id), token: p.ReviewToken})
	if err != nil {
		return err
	}
	return response.Body.Close()
}

func (p Proposals) eitherToken() string { return cmp.Or(p.SubmitToken, p.ReviewToken) }

func pathOf(id string) string { return "proposals/" + url.PathEscape(id) }

// A call describes one request. The method defaults to GET, and empty query parameters are left out.
type call struct {
	method, path, token string
	query               url.Values
	header              http.Header
	body                io.Reader
	wait                time.Duration
}

func (p Proposals) do(ctx context.Context, c call) (*http.Response, error) {
	query := url.Values{}
	for name, values := range c.query {
		if values[0] != "" {
			query[name] = values
		}
	}
	if c.wait > 0 {
		query.Set("wait", c.wait.String())
	}
	request, err := http.NewRequestWithContext(ctx, c.method, strings.TrimSuffix(p.URL, "/")+"/v1/"+c.path, c.body)
	if err != nil {
		return nil, err
	}
	request.URL.RawQuery = query.Encode()
	if maps.Copy(request.Header, c.header); c.token != "" {
		request.Header.Set("Authorization", "Bearer "+c.token)
	}
	return send(p.Transport, request, transferTime+max(c.wait, 0))
}
