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
	// Owner is the app whose token came, and App its id.
	Owner apps.App
	App   string
	// Session is a checker's. Its ID is the hash of its token.
	Session struct{ ID, Role, CheckerID string }
	// Job begins as the id in the path.
	Job, SHA256, Decision string
	// ShowProblem, if it is set, answers a person in place of the problem document.
	ShowProblem func(*Problem) error

	server Server
	status int
}

// Bearer gives the credential, or "".
func (c *Call) Bearer() string {
	scheme, credential, _ := strings.Cut(c.R.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(credential)
}

// Token admits an app's tokens of the wanted scopes.
func Token(wanted apps.Scope) Step {
	return func(c *Call) error { return c.Identify(apps.Hash(c.Bearer()), wanted) }
}

// Identify sets the call's app.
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

// ReadJSON fills in request, and gives the body as it came.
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

// ParseJSON fills in request, or gives a problem that repeats nothing of the body.
func ParseJSON[T any](body []byte, request *T) error {
	err := json.Unmarshal(body, request)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		field, _, _ := strings.Cut(wrong.Field, ".") // The rest may be the client's own key.
		return Invalid(cmp.Or(field, "The body") + " has the wrong type.")
	} else if err != nil {
		return Invalid("The body is not valid JSON.")
	}
	return nil
}

// WriteJSON answers, unless there is an error.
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

// Write answers. Like the next two, it gives nil so that a step can end with it.
func (c *Call) Write(status int, contentType string, body []byte) error {
	c.W.Header().Set("Content-Type", contentType)
	c.W.Header().Set("Content-Length", strconv.Itoa(len(body)))
	c.begin(status)
	_, _ = c.W.Write(body) // The client may have gone.
	return nil
}

// NoContent is the last step of a call that has nothing to say.
func NoContent(c *Call) error {
	c.begin(http.StatusNoContent)
	return nil
}

// Redirect sends a browser on.
func (c *Call) Redirect(to string) error {
	c.W.Header().Set("Location", to)
	c.begin(http.StatusSeeOther)
	return nil
}

func (c *Call) begin(status int) {
	c.status = status
	c.W.WriteHeader(status)
}
