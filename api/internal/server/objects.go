package server

import (
	"errors"
	"net/http"
	"unicode/utf8"

	"github.com/lazaret-sandbox/lazaret/api/internal/apps"
	"github.com/lazaret-sandbox/lazaret/api/internal/bucket"
	"github.com/lazaret-sandbox/lazaret/api/internal/callback"
	"github.com/lazaret-sandbox/lazaret/api/internal/objects"
)

const objectPath = "/api/cli/apps/{account}/{app}/store/scan/object"

var (
	errNoCallbackHost = newProblem(http.StatusConflict, "no_callback_host", "This app has no callback URL to which the path could belong.")
	errNoCallbackKey  = newProblem(http.StatusConflict, "callbacks_not_configured", "This app has no callback key.")
	errObjectsQueued  = newProblem(http.StatusTooManyRequests, "queue_full", "Too many of this app's objects and callbacks are waiting. Try again later.")
	errStore          = newProblem(http.StatusServiceUnavailable, "store_unreachable", "The app's store gave no answer. The cause is in the server's log.")
)

// ownApp admits the submit token of the app that the path names, within its rate.
func (c *call) ownApp() error {
	if err := token(apps.Submit)(c); err != nil {
		return err
	}
	if account, name := apps.Split(c.app); account != c.r.PathValue("account") || name != c.r.PathValue("app") {
		return errForbidden
	}
	wait, err := c.objects.Spend(c.r.Context(), c.app)
	if err == nil && wait > 0 {
		limited := newProblem(http.StatusTooManyRequests, "rate_limited", "This app has used up this minute's requests for objects.")
		limited.retryAfter = wait
		return limited
	}
	return err
}

func (c *call) callbackPath(text string) (callback.Path, error) {
	path, err := callback.ParsePath(text)
	switch {
	case err != nil:
		return "", invalid(err.Error())
	case path != "" && c.owner.CallbackURL == "":
		return "", errNoCallbackHost
	}
	return path, nil
}

func (c *call) requestScan() error {
	var request struct {
		Key          string `json:"key"`
		CallbackPath string `json:"callback_path"`
	}
	if body, err := readJSON(c, &request); err != nil {
		return err
	} else if !utf8.Valid(body) { // The decoder would make another key of it.
		return invalid("The body is not UTF-8.")
	}
	key, err := bucket.ParseKey(request.Key)
	if err != nil {
		return invalid(err.Error())
	}
	path, err := c.callbackPath(request.CallbackPath)
	if err != nil {
		return err
	}
	status, err := c.objects.Request(c.r.Context(), c.app, key, path)
	if err == nil && status.State == objects.Pending {
		return writeJSON(c, http.StatusAccepted, status)
	}
	return c.writeStatus(status, err)
}

func (c *call) objectStatus() error {
	query := c.query()
	wait := query.wait()
	key, err := bucket.ParseKey(query.once("key", query.values["key"]))
	if query.err != nil {
		return query.err
	} else if err != nil {
		return invalid(err.Error())
	}
	return c.writeStatus(c.objects.Status(c.r.Context(), c.app, key, wait))
}

func (c *call) writeStatus(status objects.Status, err error) error {
	switch {
	case errors.Is(err, objects.ErrQueueFull):
		return errObjectsQueued
	case errors.Is(err, objects.ErrStoreUnreachable):
		c.log.Warn("a store is unreachable", "app", c.app, "error", err)
		return errStore
	case err != nil:
		return err
	}
	return writeJSON(c, http.StatusOK, status)
}
