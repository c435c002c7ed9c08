package tests

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"testing"

	"github.com/lazaret-sandbox/lazaret/internal/stack"
	"github.com/lazaret-sandbox/lazaret/internal/testkit"
)

// A standInChecker speaks the contract, and runs no tool.
type standInChecker struct {
	client    stack.Client
	ID, Token string
}

type standInLease struct {
	JobID, LeaseID, SHA256, BytesPath string
	Attempt                           int
}

const passedFacts = `"inspection":{"outcome":"passed","pages":2,"renderedPages":2,"encrypted":false,"activeContent":[]}`

func newStandInChecker(t testing.TB, api *stack.API, secret, id string) standInChecker {
	t.Helper()
	c := standInChecker{client: stack.Client{URL: api.CheckingURL}, ID: id}
	answer, err := c.client.Call(t.Context(), secret, "POST", "/checking/v1/session", nil, fmt.Appendf(nil, `{"checkerId":%q}`, id))
	testkit.Must(t, err)
	testkit.Must(t, json.Unmarshal(answer, &c))
	return c
}

// lease gives the zero lease if there is no work.
func (c standInChecker) lease(ctx context.Context, seconds int) (lease standInLease, err error) {
	answer, err := c.client.Call(ctx, c.Token, "POST", "/checking/v1/lease", nil,
		fmt.Appendf(nil, `{"checkerId":%q,"contractVersions":[1],"waitSeconds":%d}`, c.ID, seconds))
	if err == nil && len(answer) > 0 {
		err = json.Unmarshal(answer, &lease)
	}
	return lease, err
}

// report takes the last part of the call's path, and the rest of its body.
func (c standInChecker) report(ctx context.Context, lease standInLease, call, rest string) error {
	_, err := c.client.Call(ctx, c.Token, "POST", "/checking/v1/jobs/"+lease.JobID+"/"+call, nil,
		fmt.Appendf(nil, `{"leaseId":%q,"attempt":%d,"sha256":%q,%s}`, lease.LeaseID, lease.Attempt, lease.SHA256, rest))
	return err
}

// attach reports a result that bytes follow.
func (c standInChecker) attach(ctx context.Context, lease standInLease, rest string, attached []byte) error {
	_, err := c.client.Call(ctx, c.Token, "POST", "/checking/v1/jobs/"+lease.JobID+"/result", http.Header{"Content-Type": {"application/vnd.lazaret.result"}},
		fmt.Appendf(nil, `{"leaseId":%q,"attempt":%d,"sha256":%q,%s}`+"\n%s", lease.LeaseID, lease.Attempt, lease.SHA256, rest, attached))
	return err
}

// passAll downloads and passes every file until ctx ends.
func (c standInChecker) passAll(ctx context.Context) {
	for ctx.Err() == nil {
		if lease, _ := c.lease(ctx, 25); lease.JobID != "" {
			if _, err := c.client.Call(ctx, c.Token, "GET", lease.BytesPath, nil, nil); err == nil {
				_ = c.report(ctx, lease, "result", passedFacts) // A proposal that stays checking shows it.
			}
		}
	}
}
