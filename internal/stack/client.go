package stack

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
)

// A Client calls the public API as an app would.
type Client struct {
	URL     string
	Secrets Secrets
	// Links makes [Client.Availability] ask about links instead of uploads.
	Links bool
}

// A Proposal holds the fields that the demo and the tests look at.
type Proposal struct {
	ID, State, Code, Message, SHA256 string
	Scan                             struct{ Outcome, Engine string }
	Facts                            struct{ Exceptions []string }
	Pictures                         []struct{ Width, Height int }
	Original                         struct {
		SHA256  string
		Removed []string
	}
}

// A Refusal is an error answer from the API.
type Refusal struct {
	Status       int
	Code, Detail string
}

func (r *Refusal) Error() string { return fmt.Sprintf("%d %s: %s", r.Status, r.Code, r.Detail) }

// Call makes a request, and returns the body of a successful answer, or else a [*Refusal].
func (c Client) Call(ctx context.Context, token, method, path string, header http.Header, body []byte) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.URL+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if header != nil {
		request.Header = header
	}
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := http.DefaultTransport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode >= http.StatusMultipleChoices {
		refusal := &Refusal{Status: response.StatusCode}
		_ = json.Unmarshal(answer, refusal) // The status says enough.
		return nil, refusal
	}
	return answer, err
}

func asProposal(answer []byte, err error) (proposal Proposal, _ error) {
	if err == nil {
		err = json.Unmarshal(answer, &proposal)
	}
	return proposal, err
}

// Propose uploads a file, with the key as its subject too.
func (c Client) Propose(ctx context.Context, proposer, key string, file []byte) (Proposal, error) {
	query := url.Values{"subject": {key}, "proposer": {proposer}}.Encode()
	return asProposal(c.Call(ctx, c.Secrets.Submit, "POST", "/v1/proposals?"+query, http.Header{"Idempotency-Key": {key}}, file))
}

// Check is [Client.Propose] that waits for the verdict.
func (c Client) Check(ctx context.Context, key string, file []byte) (Proposal, error) {
	query := url.Values{"subject": {key}, "proposer": {key}, "wait": {"30s"}}.Encode()
	return asProposal(c.Call(ctx, c.Secrets.Submit, "POST", "/v1/proposals?"+query, http.Header{"Idempotency-Key": {key}}, file))
}

// Picture gives the JPEG file of a page.
func (c Client) Picture(ctx context.Context, id string, page int) ([]byte, error) {
	return c.Call(ctx, c.Secrets.Submit, "GET", fmt.Sprint("/v1/proposals/", id, "/pictures/", page), nil, nil)
}

// ProposeLink proposes a link, with the key as its subject and proposer too.
func (c Client) ProposeLink(ctx context.Context, key, link string) (Proposal, error) {
	header := http.Header{"Idempotency-Key": {key}, "Content-Type": {"application/json"}}
	query := url.Values{"subject": {key}, "proposer": {key}}.Encode()
	return asProposal(c.Call(ctx, c.Secrets.Submit, "POST", "/v1/proposals?"+query, header, fmt.Appendf(nil, `{"url":%q}`, link)))
}

// ScanPath is the endpoint for the objects of the app "default".
const ScanPath = "/api/cli/apps/default/default/store/scan/object"

// ScanObject queues an object's scan.
func (c Client) ScanObject(ctx context.Context, key, callbackPath string) error {
	_, err := c.Call(ctx, c.Secrets.Submit, "POST", ScanPath, nil, fmt.Appendf(nil, `{"key":%q,"callback_path":%q}`, key, callbackPath))
	return err
}

// Get returns a proposal. While the proposal is checking, it waits for up to a duration such as "15s".
func (c Client) Get(ctx context.Context, id, wait string) (Proposal, error) {
	return asProposal(c.Call(ctx, c.Secrets.Submit, "GET", "/v1/proposals/"+id+"?wait="+wait, nil, nil))
}

// Approve approves the proposal's bytes.
func (c Client) Approve(ctx context.Context, proposal Proposal) (Proposal, error) {
	body := fmt.Appendf(nil, `{"decision":"approve","sha256":%q}`, proposal.SHA256)
	return asProposal(c.Call(ctx, c.Secrets.Review, "POST", "/v1/proposals/"+proposal.ID+"/decision", nil, body))
}

// Accepted gives the published bytes.
func (c Client) Accepted(ctx context.Context, id string) ([]byte, error) {
	return c.Call(ctx, "", "GET", "/v1/accepted/"+id, nil, nil)
}

// Availability gives "" if a proposal would be admitted, and otherwise the reason.
func (c Client) Availability(ctx context.Context) (reason string, err error) {
	path := "/v1/availability"
	if c.Links {
		path += "?kind=link"
	}
	answer, err := c.Call(ctx, c.Secrets.Submit, "GET", path, nil, nil)
	if err != nil {
		return "", err
	}
	var availability struct{ Reason string }
	err = json.Unmarshal(answer, &availability)
	return availability.Reason, err
}

// Available gives nil if a proposal would be admitted.
func (c Client) Available(ctx context.Context) error {
	reason, err := c.Availability(ctx)
	if err == nil && reason != "" {
		return fmt.Errorf("proposals are not admitted: %s", reason)
	}
	return err
}

// EICAR gives the antivirus test file. It is put together here so that no scanner
// takes this program for a virus.
func EICAR() []byte {
	return []byte(strings.Join([]string{`X5O!P%@AP[4\PZX54(P^)7CC)7}$EICAR`, "STANDARD", "ANTIVIRUS", "TEST", "FILE!$H+H*"}, "-"))
}
