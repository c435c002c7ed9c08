package server

import (
	"context"
	"net/http"
	"sync"
	"time"
)

const placeWait = 10 * time.Second

var errBusy = NewProblem(http.StatusServiceUnavailable, "busy", "Too many files are in transit. Try again shortly.")

// Places is a set of semaphores, by name, that limits each caller's concurrent calls. The zero value is ready to use.
type Places struct {
	mutex  sync.Mutex
	byName map[string]*places
}

type places struct {
	taken chan struct{}
	users int
}

// Take waits for one of name's places, of which there are limit. It fails if none is free within [placeWait].
func (p *Places) Take(ctx context.Context, name string, limit int) (release func(), err error) {
	own := p.use(name, limit, 1)
	select {
	case own.taken <- struct{}{}:
		return func() { <-own.taken; p.use(name, limit, -1) }, nil
	case <-time.After(placeWait):
	case <-ctx.Done():
	}
	p.use(name, limit, -1)
	return nil, errBusy
}

// use counts a name's users, and forgets a name that has none.
func (p *Places) use(name string, limit, change int) *places {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.byName == nil {
		p.byName = map[string]*places{}
	}
	own := p.byName[name]
	if own == nil {
		own = &places{taken: make(chan struct{}, limit)}
		p.byName[name] = own
	}
	if own.users += change; own.users == 0 {
		delete(p.byName, name)
	}
	return own
}
