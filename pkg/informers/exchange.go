package informers

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"
)

// exchange is one list or watch, from its request to the end of its reply.
type exchange struct {
	*apiRequest
	tracker *Tracker
	ctx     context.Context
	// named are the feeds that were acquired by name.
	named   []*feed
	streams map[*feed]*stream

	mu    sync.Mutex
	phase phase
}

// phase is how far a watch has come.
type phase int

const (
	// opening lasts until the reply begins, or until a streaming list has sent every object.
	opening phase = iota
	watching
	// silent is open, on a connection that brings no answers.
	silent
	finished
)

func (t *Tracker) beginExchange(ctx context.Context, request *apiRequest) *exchange {
	e := &exchange{apiRequest: request, tracker: t, ctx: ctx, streams: map[*feed]*stream{}}
	for _, name := range request.informerNames() {
		f := t.feeds.acquire(name)
		e.named = append(e.named, f)
		e.join(f)
	}
	if own, ok := ctx.Value(trackedKey{t}).(*tracked); ok {
		e.join(own.feedFor(request))
	} else {
		t.observe(e)
	}
	t.notify()
	return e
}

func (e *exchange) join(f *feed) { e.streams[f] = f.begin(e.apiRequest) }

func (e *exchange) record(event func(*stream)) {
	for f, s := range e.streams {
		f.change(s, event)
	}
	e.tracker.notify()
}

func (e *exchange) release() {
	e.record((*stream).end)
	for _, f := range e.named {
		e.tracker.feeds.release(f)
	}
}

// advance records an event if the watch is in the phase from.
func (e *exchange) advance(from, to phase, event func(*stream)) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.phase == from {
		e.phase = to
		e.record(event)
	}
}

// cancelled tells an informer that is stopping from one that timed out.
func (e *exchange) cancelled() bool { return errors.Is(e.ctx.Err(), context.Canceled) }

func (e *exchange) fail(code int, what string) {
	if e.cancelled() {
		if e.kind != plainList {
			e.record(func(s *stream) { s.wanted, s.byInformer, s.last = false, false, failure{} })
		}
		return
	}
	kind, verb := e.kind, "list "
	if kind == plainWatch || e.phase == silent {
		kind, verb = plainWatch, "watch "
	}
	e.record(func(s *stream) { s.failed(failure{kind: kind, code: code, message: shorten(verb + what)}) })
}

// finish records the end of a 200 reply, when the API server has not been heard
// for silence. err is nil if it ended in good order.
func (e *exchange) finish(err error, silence time.Duration) {
	defer e.release()
	e.mu.Lock()
	defer e.mu.Unlock()
	switch {
	case e.phase == watching:
		// A deadline that its user set ends a watch as a cancellation does.
		end := watchEnd{cancelled: e.ctx.Err() != nil, byInformer: e.byInformer}
		if err != nil && !end.cancelled {
			end.message, end.silence = shorten("watch failed: "+err.Error()), silence
		}
		e.record(func(s *stream) { s.watchEnded(end); s.stopped = e.byInformer && e.cancelled() && s.watches == 0 })
	case err != nil:
		e.fail(0, "failed: "+err.Error())
	case e.kind == plainList:
		e.record(func(s *stream) { s.listed(e.byInformer) })
	default:
		e.fail(http.StatusOK, "failed: it ended early")
	}
	e.phase = finished
}
