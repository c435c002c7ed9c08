package server

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"time"

	"github.com/lazaret-sandbox/lazaret/api/internal/store"
)

// A Problem is an answer of type application/problem+json. Its code is stable;
// its detail never repeats what the client sent.
type Problem struct {
	Status int    `json:"status"`
	Code   string `json:"code"`
	Detail string `json:"detail"`
	// Reason says what keeps checking unavailable.
	Reason string `json:"reason,omitempty"`
	Title  string `json:"title"`

	retryAfter time.Duration
}

func (p *Problem) Error() string { return cmp.Or(p.Reason, p.Code) }

// NewProblem returns a problem with an HTTP status, a stable code and a sentence for people.
func NewProblem(status int, code, detail string) *Problem {
	return &Problem{Status: status, Code: code, Detail: detail, Title: http.StatusText(status)}
}

// Invalid returns a 400 problem, for a request that the client must change.
func Invalid(detail string) *Problem {
	return NewProblem(http.StatusBadRequest, "invalid_request", detail)
}

// Unavailable returns a 503 problem, for a part of the service that is not ready.
func Unavailable(reason, detail string) *Problem {
	p := NewProblem(http.StatusServiceUnavailable, "pdf_checking_unavailable", detail)
	p.Reason = reason
	return p
}

// After returns a copy of the problem whose Retry-After is wait.
func (p Problem) After(wait time.Duration) *Problem {
	p.retryAfter = wait
	return &p
}

// The problems that several features share.
var (
	ErrUnauthorized = NewProblem(http.StatusUnauthorized, "unauthorized", "Send a valid credential as Authorization: Bearer.")
	ErrForbidden    = NewProblem(http.StatusForbidden, "forbidden", "This credential is not for this call.")
	ErrNotFound     = NewProblem(http.StatusNotFound, "not_found", "There is no such thing here.")
	ErrIncomplete   = NewProblem(http.StatusBadRequest, "body_incomplete", "The body was cut short, came too slowly, or is no valid form.")
	ErrKeyReused    = NewProblem(http.StatusConflict, "idempotency_key_reused", "This Idempotency-Key was used for another request. Use a new key.")
	ErrQueueFull    = NewProblem(http.StatusTooManyRequests, "queue_full", "Too many files are being checked. Try again shortly.")
	ErrInternal     = NewProblem(http.StatusInternalServerError, "internal_error", "The call failed, and can be repeated. The cause is in the server's log.")

	errMethod = NewProblem(http.StatusMethodNotAllowed, "method_not_allowed", "This path takes another method.")
	errFull   = Unavailable("storage_full", "The database's volume is full. Uploads resume when files are erased or expire, or when it is enlarged.")
)

// AsProblem returns the problem with which to answer an error. An unknown error becomes [ErrInternal].
func AsProblem(err error) *Problem {
	if known, ok := errors.AsType[*Problem](err); ok {
		return known
	} else if errors.Is(err, store.ErrFull) {
		return errFull
	}
	return ErrInternal
}

func (p *Problem) write(c *Call) {
	switch p.Status {
	case http.StatusUnauthorized:
		c.W.Header().Set("WWW-Authenticate", "Bearer")
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		c.W.Header().Set("Retry-After", fmt.Sprint(math.Ceil(cmp.Or(p.retryAfter, 15*time.Second).Seconds())))
	}
	body, _ := json.Marshal(p) // Encoding strings and a number cannot fail.
	_ = c.Write(p.Status, "application/problem+json", append(body, '\n'))
}
