package server

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/lazaret-sandbox/lazaret/api/internal/apps"
)

// MaxJSONBytes bounds a body, unless its call says otherwise.
const MaxJSONBytes = 16 << 10

// A Call is one request, and what the audit log says of it.
type Call struct {
	W   http.ResponseWriter
	R   *http.Request
	Ctx context.Context
	// Owner is the app whose token the request carried, and App is its id.
	Owner apps.App
	App   string
	// Session is set for a checker's call. Its ID is the hash of the session token.
	Session struct{ ID, Role, CheckerID string }
	// Job, SHA256 and Decision go into the audit log. Job starts as the id in the path.
	Job, SHA256, Decision string
	// ShowProblem, if it is set, renders a problem for a person, in place of the JSON document.
	ShowProblem func(*Problem) error

	server Server
	status int
}

// Bearer returns the bearer token of the Authorization header, or "".
func (c *Call) Bearer() string {
	scheme, credential, _ := strings.Cut(c.R.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(credential)
}

// Token returns a step that admits an app's token if it has one of the wanted scopes.
func Token(wanted apps.Scope) Step {
	return func(c *Call) error { return c.Identify(apps.Hash(c.Bearer()), wanted) }
}

// Identify finds the app that owns a token, and records it in the call. It fails unless the token has one of the wanted scopes.
func (c *Call) Identify(presented apps.TokenHash, wanted apps.Scope) error {
	owner, has := apps.Identify(c.server.Apps, presented)
	if has == 0 {
		return ErrUnauthorized
	}
	if c.Owner, c.App = owner, owner.ID(); has&wanted == 0 {
		return ErrForbidden
	}
	return nil
}

// ReadJSON decodes the body into request, and also returns the raw body.
func ReadJSON[T any](c *Call, request *T) ([]byte, error) {
	return ReadJSONUpTo(c, request, MaxJSONBytes)
}

// ReadJSONUpTo is [ReadJSON] with another limit.
func ReadJSONUpTo[T any](c *Call, request *T, limit int64) ([]byte, error) {
	body, err := io.ReadAll(http.MaxBytesReader(c.W, c.R.Body, limit))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, NewProblem(http.StatusRequestEntityTooLarge, "body_too_large", fmt.Sprintf("This JSON body is at most %d KiB.", limit>>10))
	} else if err != nil {
		return nil, ErrIncomplete
	}
	return body, ParseJSON(body, request)
}

// ParseJSON decodes body into request. The problem that it returns quotes nothing from the body.
func ParseJSON[T any](body []byte, request *T) error {
	err := json.Unmarshal(body, request)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		field, _, _ := strings.Cut(wrong.Field, ".") // The rest may be a map key that the client chose.
		return Invalid(cmp.Or(field, "The body") + " has the wrong type.")
	} else if err != nil {
		return Invalid("The body is not valid JSON.")
	}
	return nil
}

// WriteJSON sends answer as JSON. If err is not nil, it sends nothing and returns err.
func WriteJSON[T any](c *Call, status int, answer T, err error) error {
	if err != nil {
		return err
	}
	body, err := json.Marshal(answer)
	if err != nil {
		return err
	}
	return c.Write(status, "application/json", append(body, '\n'))
}

// Write sends an answer. Like [NoContent] and [Call.Redirect], it returns nil so that a step can end with it.
func (c *Call) Write(status int, contentType string, body []byte) error {
	c.W.Header().Set("Content-Type", contentType)
	c.W.Header().Set("Content-Length", strconv.Itoa(len(body)))
	c.begin(status)
	_, _ = c.W.Write(body) // The client may have gone.
	return nil
}

// NoContent answers 204. It is the last step of a call whose answer has no body.
func NoContent(c *Call) error {
	c.begin(http.StatusNoContent)
	return nil
}

// Redirect answers 303 See Other.
func (c *Call) Redirect(to string) error {
	c.W.Header().Set("Location", to)
	c.begin(http.StatusSeeOther)
	return nil
}

func (c *Call) begin(status int) {
	c.status = status
	c.W.WriteHeader(status)
}
