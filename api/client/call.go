package client

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"
)

const (
	maxBodyBytes = 64 << 10
	// callTime is the timeout of a call, not counting the time for which the call asks lazaret to wait.
	callTime = 45 * time.Second
)

// An Error is lazaret's refusal of a call.
type Error struct {
	Status int    `json:"-"`
	Code   string `json:"code"`
	Detail string `json:"detail"`
	// Reason comes with the code pdf_checking_unavailable.
	Reason string `json:"reason"`
	// RetryAfter is zero unless it is worth calling again.
	RetryAfter time.Duration `json:"-"`
}

func (e *Error) Error() string { return fmt.Sprintf("lazaret: %d %s: %s", e.Status, e.Code, e.Detail) }

// send makes the request, and returns an [*Error] for any answer but a success. It follows no redirect, which could
// take the token elsewhere.
func send(transport http.RoundTripper, request *http.Request, extraTime time.Duration) (*http.Response, error) {
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	response, err := (&http.Client{Transport: transport, CheckRedirect: stay, Timeout: callTime + extraTime}).Do(request)
	if err != nil || response.StatusCode/100 == 2 {
		return response, err
	}
	defer response.Body.Close()
	seconds, _ := strconv.Atoi(response.Header.Get("Retry-After"))
	refusal := &Error{Status: response.StatusCode, RetryAfter: time.Duration(seconds) * time.Second}
	_ = json.NewDecoder(io.LimitReader(response.Body, maxBodyBytes)).Decode(refusal) // A proxy's page has no code.
	return nil, refusal
}

// decode parses a JSON answer. On any error it returns the zero value, so that half an answer never passes for a verdict.
func decode[Answer Status | Proposal | Page | Availability](response *http.Response, err error) (Answer, error) {
	const limit = 16 << 20 // A page of 200 proposals fits.
	var answer, none Answer
	if err != nil {
		return none, err
	}
	defer response.Body.Close()
	if err := json.NewDecoder(io.LimitReader(response.Body, limit)).Decode(&answer); err != nil {
		return none, fmt.Errorf("lazaret: the answer is not JSON: %w", err)
	}
	return answer, nil
}
