package informers

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// storeLag allows for the time that an informer takes to store what it has read.
	storeLag = time.Second
	// observedReview is how often an observed informer is asked whether it is still there. The
	// first wait also lets Follow, which learns of an informer late, claim it before it is logged.
	observedReview = 2 * time.Second
)

// FollowRequests makes the tracker find informers by their requests, as
// [Tracker.WrapTransport] sees them, and track those that nothing else does. One
// that starts before the tracker is first ready counts at once, and a later one
// once it has synced. None counts while the API server does not serve its resource.
//
// It is a safety net, and logs what it finds. It cannot wait for an informer that
// has not started, as [Follow] does, and it takes one for synced a second after
// its watch is established.
func (t *Tracker) FollowRequests() {
	if t != nil {
		t.observer.on.Store(true)
	}
}

// observer finds informers by their requests.
type observer struct {
	on atomic.Bool
	// mu keeps an informer from being dropped just as its next request begins.
	mu sync.Mutex
	// logged has the names that were logged, and unlogged the informers that wait for it.
	logged   map[string]bool
	unlogged []*observed
}

// observed is an informer that is known only by its requests.
type observed struct {
	namedEntry
	request *apiRequest
	foundAt time.Time
	// afterReady is set if the tracker was ready before the informer started.
	afterReady bool
	synced     atomic.Bool
}

// HasSynced is also true of one whose watch is refused, which lists before it asks for a watch.
func (o *observed) HasSynced() bool {
	if o.synced.Load() {
		return true
	}
	if o.feed.watchedFor(storeLag) {
		o.synced.Store(true)
		return true
	}
	return o.feed.health().refused
}

// observe gives a request to the informer that it belongs to, which it may be the first sign of.
func (t *Tracker) observe(e *exchange) {
	if !t.observer.on.Load() {
		return
	}
	t.observer.mu.Lock()
	defer t.observer.mu.Unlock()
	c := t.load()
	i := slices.IndexFunc(c.observed, func(o *observed) bool { return o.request.resource == e.resource && o.request.key == e.key })
	switch {
	case i >= 0:
		e.join(c.observed[i].feed)
	case e.byInformer:
		t.addObserved(e)
	case e.kind != plainList && t.observer.firstLog("watch "+e.resource):
		t.logger().Warn("Not tracking a watch that is no informer's; add a check for any cache that it fills", "resource", e.resource)
	}
}

func (t *Tracker) addObserved(e *exchange) {
	names := e.informerNames()
	o := &observed{request: e.apiRequest, foundAt: time.Now(), afterReady: t.wasReady.Load()}
	o.namedEntry = namedEntry{names[len(names)-1], newEntry(o, byTransport, &feed{})}
	o.optional = !t.counts(o.name)
	o.late.Store(o.afterReady)
	e.join(o.feed)
	t.update(func(c *contents) { c.observed = append(c.observed, o) })

	time.AfterFunc(observedReview, func() { t.reviewObserved(o) })
	if t.observer.unlogged = append(t.observer.unlogged, o); len(t.observer.unlogged) == 1 {
		time.AfterFunc(observedReview, t.logObserved)
	}
}

// reviewObserved drops an informer that has stopped.
func (t *Tracker) reviewObserved(o *observed) {
	t.observer.mu.Lock()
	defer t.observer.mu.Unlock()
	if o.feed.inUse(time.Now()) {
		time.AfterFunc(observedReview, func() { t.reviewObserved(o) })
		return
	}
	t.update(func(c *contents) {
		c.observed = slices.DeleteFunc(c.observed, func(other *observed) bool { return other == o })
	})
}

func (t *Tracker) logObserved() {
	t.observer.mu.Lock()
	defer t.observer.mu.Unlock()
	c := t.load()
	var inTime, late []string
	var young []*observed
	for _, o := range t.observer.unlogged {
		switch {
		case time.Since(o.foundAt) < observedReview/2:
			young = append(young, o)
		case o.optional || !slices.Contains(c.informers, o.namedEntry) || !t.observer.firstLog(o.name):
		case o.afterReady:
			late = append(late, o.name)
		default:
			inTime = append(inTime, o.name)
		}
	}
	if t.observer.unlogged = young; len(young) > 0 {
		time.AfterFunc(observedReview, t.logObserved)
	}
	if len(inTime) > 0 {
		t.logger().Info("Tracking informers that are known only by their requests", "informers", inTime)
	}
	if len(late) > 0 {
		t.logger().Warn("Informers started after the replica was ready, so it could not wait for them; if a handler reads them, follow their factory", "informers", late)
	}
}

func (o *observer) firstLog(name string) bool {
	if o.logged == nil {
		o.logged = map[string]bool{}
	}
	first := !o.logged[name]
	o.logged[name] = true
	return first
}

// listObserved lists the observed informers whose requests no other entry sees. The rest
// stay hidden and are not dropped, because an entry of Track sees all only for a moment.
func (c *contents) listObserved() {
	c.informers = slices.DeleteFunc(c.informers, func(e namedEntry) bool { return e.origin == byTransport })
	if len(c.observed) == 0 {
		return
	}
	seen := map[string]bool{}
	for _, entry := range c.informers {
		seen[entry.feedName] = true
	}
	for _, o := range c.observed {
		if !seen[o.name] && !seen[o.request.resource] {
			c.informers = append(c.informers, o.namedEntry)
		}
	}
	slices.SortStableFunc(c.informers, func(a, b namedEntry) int { return cmp.Compare(a.name, b.name) })
}

// forgetObserved keeps an informer that was taken out from coming back as an observed one.
func (c *contents) forgetObserved(name string) {
	c.observed = slices.DeleteFunc(c.observed, func(o *observed) bool { return o.name == name || o.request.resource == name })
}
