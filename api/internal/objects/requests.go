package objects

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"
	"unicode/utf8"

	"github.com/lazaret-sandbox/lazaret/api/internal/apps"
	"github.com/lazaret-sandbox/lazaret/api/internal/bucket"
	"github.com/lazaret-sandbox/lazaret/api/internal/callbacks"
	"github.com/lazaret-sandbox/lazaret/api/internal/jobs"
	"github.com/lazaret-sandbox/lazaret/api/internal/server"
	"github.com/lazaret-sandbox/lazaret/api/internal/store"
)

const (
	// maxQueued limits one app's queued objects and callbacks together. It is 14 hours of requests at the default rate.
	maxQueued = 100_000
	// maxPaths is how many callbacks can wait for one key.
	maxPaths = 100
	// lookTime is the timeout of each call to an app's storage, except for the download.
	lookTime = 10 * time.Second
	// lookAgain is how often a waiting call polls, to notice a change that no scan announces, such as a deletion.
	lookAgain = 5 * time.Second
)

var (
	errQueueFull        = server.NewProblem(http.StatusTooManyRequests, "queue_full", "Too many of this app's objects and callbacks are waiting. Try again later.")
	errStoreUnreachable = server.NewProblem(http.StatusServiceUnavailable, "store_unreachable", "The app's store gave no answer. The cause is in the server's log.")
)

// spend counts a request against the app's rate limit, or refuses it. The count is in the database, so that the limit
// holds across replicas.
func (s *Service) spend(ctx context.Context, app string) error {
	type window struct {
		WindowEnds store.Time
		Requests   int
	}
	var current window
	read := func(tx *store.Tx) error {
		current = store.Value[window](tx, "SELECT window_ends, requests FROM object_apps WHERE app = $1", app)
		if left := current.WindowEnds.Sub(tx.Now); left <= 0 || left > 2*time.Minute { // The second case is a clock that has gone back.
			current = window{WindowEnds: tx.Now.Add(time.Minute)}
		} else if current.Requests >= s.RequestsPerMinute {
			return errRateLimited.After(left)
		}
		return nil
	}
	// Check without the lock first, so that a flood of refused requests holds up nobody else.
	if err := s.db.Read(ctx, read); err != nil {
		return err
	}
	return s.db.Update(ctx, func(tx *store.Tx) error {
		tx.Lock("object rate", app)
		err := read(tx)
		tx.Exec(`INSERT INTO object_apps (app, window_ends, requests) VALUES ($1, $2, $3)
			ON CONFLICT (app) DO UPDATE SET window_ends = $2, requests = $3`, app, current.WindowEnds, current.Requests+1)
		return err
	})
}

// request queues a scan of what is at the key now or later, and a callback if there is a path.
func (s *Service) request(ctx context.Context, app string, key bucket.Key, path callbacks.Path) (Status, error) {
	if reason := s.obstacle(app); reason != "" {
		return unavailable(reason), nil
	} else if path != "" && len(s.apps[app].CallbackKeys) == 0 {
		return unavailable(NoCallbackKeys), nil
	}
	err := s.enqueue(ctx, app, key, 1, path)
	return s.waiting(ctx), err
}

// status returns what is known of the object that is at the key now. If nothing is known, it queues a scan and waits for it.
func (s *Service) status(ctx context.Context, app string, key bucket.Key, wait time.Duration) (status Status, err error) {
	if reason := s.obstacle(app); reason != "" {
		return unavailable(reason), nil
	}
	err = s.db.Hold(ctx, store.Topic(idOf(app, key)), wait, lookAgain, func() (done bool, err error) {
		if _, status, err = s.known(ctx, app, key, s.MaxBytes); err != nil || status.State != Pending {
			return true, err
		}
		status = s.waiting(ctx)
		return status.State != Pending, s.enqueue(ctx, app, key, 0, "")
	})
	return status, err
}

func (s *Service) waiting(ctx context.Context) Status {
	if s.scanner.ReadyForArchives(ctx) != nil {
		return unavailable(NoEngine)
	}
	return Status{State: Pending}
}

// enqueue queues the key's scan, and adds requests to its count of requests. A status query adds 0.
func (s *Service) enqueue(ctx context.Context, app string, key bucket.Key, requests int, path callbacks.Path) error {
	id := idOf(app, key)
	return s.db.Update(ctx, func(tx *store.Tx) error {
		isQueued := s.engine.Lock(tx, id) != nil
		if (!isQueued || path != "") && s.engine.Queued(tx, jobs.Object, app)+s.engine.Queued(tx, jobs.Callback, app) >= maxQueued ||
			store.Value[int](tx, "SELECT COUNT(*) FROM object_callbacks WHERE job_id = $1", id) >= maxPaths {
			return errQueueFull
		}
		request := store.Value[int64](tx, `INSERT INTO object_requests (id, object_key, requests) VALUES ($1, $2, $3)
			ON CONFLICT (id) DO UPDATE SET requests = object_requests.requests + $3 RETURNING requests`, id, key, requests)
		s.engine.Add(tx, &jobs.Job{ID: id, Kind: jobs.Object, App: app}, 0)
		if path != "" {
			tx.Exec("INSERT INTO object_callbacks (job_id, path, request) VALUES ($1, $2, $3) ON CONFLICT (job_id, path) DO UPDATE SET request = $3", id, path, request)
		}
		return nil
	})
}

func idOf(app string, key bucket.Key) string { return store.Digest(app, string(key)) }

// known returns the status that the object's tags or the database already hold. It changes nothing.
func (s *Service) known(ctx context.Context, app string, key bucket.Key, hashed int64) (bucket.Object, Status, error) {
	ctx, cancel := context.WithTimeout(ctx, lookTime)
	defer cancel()
	object, err := s.buckets[app].Look(ctx, key, hashed)
	status := Status{State: Pending, ETag: object.ETag}
	switch {
	case errors.Is(err, bucket.ErrGone):
		return object, Status{State: Gone}, nil
	case errors.Is(err, bucket.ErrDenied):
		s.engine.Log.Warn("a store denies a read", "app", app, "error", err)
		return object, Status{State: Denied}, nil
	case err != nil:
		return object, Status{}, fmt.Errorf("%w: %w", errStoreUnreachable, err)
	case object.Unsettled:
		return object, status, nil
	}
	// Tags that cannot be read only cost a scan.
	if tags, err := s.buckets[app].Tags(ctx, object); err == nil {
		if verdict := s.verdictIn(tags, app, object); verdict != "" {
			status.State, status.Recorded = verdict, new(true)
			return object, status, nil
		}
	}
	err = s.db.Read(ctx, func(tx *store.Tx) error {
		if stored, found := store.One[Status](tx, `SELECT state, CASE WHEN state = 'skipped' THEN reason ELSE '' END AS reason, engine, signature
			FROM object_results WHERE id = $1 AND identity = CASE WHEN state = 'clean' THEN $2 ELSE $3 END AND expires_at > $4`,
			idOf(app, key), binding(object.Identity, Clean), object.Identity, tx.Now); found {
			status, status.ETag = stored, object.ETag
		}
		return nil
	})
	if status.State.isVerdict() {
		status.Recorded = new(false)
	} else if object.Size > s.MaxBytes {
		status.State, status.Reason = Skipped, TooLarge
	}
	status.Error = sentences[status.Reason]
	return object, status, err
}

var errRateLimited = server.NewProblem(http.StatusTooManyRequests, "rate_limited", "This app has used up this minute's requests for objects.")

// Routes returns the calls for apps. ready is the step that refuses a call until the database is ready.
func (s *Service) Routes(ready server.Step) []server.Route {
	const path = " /api/cli/apps/{account}/{app}/store/scan/object"
	return []server.Route{
		server.On("POST"+path, server.Token(apps.Submit), ready, s.ownApp, server.Taking(), s.requestScan),
		server.On("GET"+path, server.Token(apps.Submit), ready, s.ownApp, server.Taking("key", "wait"), s.objectStatus),
	}
}

// ownApp admits a call only if the path names the caller's own app, and the app is within its rate limit.
func (s *Service) ownApp(c *server.Call) error {
	if account, name := apps.Split(c.App); account != c.R.PathValue("account") || name != c.R.PathValue("app") {
		return server.ErrForbidden
	}
	return s.spend(c.Ctx, c.App)
}

func (s *Service) requestScan(c *server.Call) error {
	var request struct {
		Key          string `json:"key"`
		CallbackPath string `json:"callback_path"`
	}
	if body, err := server.ReadJSON(c, &request); err != nil {
		return err
	} else if !utf8.Valid(body) { // The JSON decoder would silently turn it into a different key.
		return server.Invalid("The body is not UTF-8.")
	}
	key, err := bucket.ParseKey(request.Key)
	if err != nil {
		return server.Invalid(err.Error())
	}
	path, err := callbacks.PathFor(c.Owner, request.CallbackPath)
	if err != nil {
		return err
	}
	status, err := s.request(c.Ctx, c.App, key, path)
	if status.State == Pending {
		return server.WriteJSON(c, http.StatusAccepted, status, err)
	}
	return server.WriteJSON(c, http.StatusOK, status, err)
}

func (s *Service) objectStatus(c *server.Call) error {
	query := c.Query()
	wait := query.Wait()
	key, err := bucket.ParseKey(query.Raw("key"))
	if query.Err != nil {
		return query.Err
	} else if err != nil {
		return server.Invalid(err.Error())
	}
	status, err := s.status(c.Ctx, c.App, key, wait)
	return server.WriteJSON(c, http.StatusOK, status, err)
}
