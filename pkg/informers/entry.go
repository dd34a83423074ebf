package informers

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"
)

// origin is how an informer came to be tracked. Only an entry of Add is replaced or removed by name.
type origin int

const (
	byAdd origin = iota
	byFollow
	byTrack
	byTransport
)

type informerEntry struct {
	informer Informer
	// absent says why informer is nil.
	absent string
	feed   *feed
	// feedName is set if the feed has all the requests for that name, and not only this informer's.
	feedName string
	optional bool
	origin   origin
	backoff  handOffBackoff
	// late holds while an informer that came after the first set does not count yet.
	late atomic.Bool
	// watched is set for good once the informer is seen synced and watching.
	watched atomic.Bool
}

func newEntry(informer Informer, origin origin, f *feed) *informerEntry {
	if isNil(informer) {
		return &informerEntry{absent: "the informer is nil", origin: origin, feed: f}
	}
	return &informerEntry{informer: informer, origin: origin, feed: f}
}

// entryByName returns an entry that sees the requests for a name. Give it back with release.
func (t *Tracker) entryByName(informer Informer, origin origin, name string) *informerEntry {
	name = feedName(name)
	entry := newEntry(informer, origin, t.feeds.acquire(name))
	entry.feedName = name
	return entry
}

// release takes an entry out for good.
func (t *Tracker) release(c *contents, entry *informerEntry) {
	if c.drop(entry) && entry.feedName != "" {
		t.feeds.release(entry.feed)
		c.forgetObserved(entry.feedName)
	}
}

// sample is an informer's state at one moment.
type sample struct {
	health
	state   State
	counted bool
	// lost is set once its watch is known to be lost, which may be before it is Stale.
	lost bool
	// filling is set while a late informer lists for the first time, with no error so far.
	filling bool
}

// sample allocates nothing.
func (e *informerEntry) sample(staleAfter time.Duration) sample {
	// In this order, the feed has seen the list that filled the cache.
	filled := e.informer != nil && e.informer.HasSynced()
	s := sample{health: e.feed.health(), state: Syncing}
	if filled && !s.awaited && s.watched && !e.watched.Load() {
		e.watched.Store(true)
	}
	synced := filled && (!s.awaited || e.watched.Load())
	// Handlers read a cache that is filled, so one that cannot watch must count.
	if (synced || filled && s.refused) && e.late.Load() {
		e.late.Store(false)
	}
	late := e.late.Load()
	// Nobody can remove an entry that came by itself when its CRD is deleted. And
	// nobody has asked to wait for one that only the transport knows of.
	retired := s.gone && (e.origin == byTransport || e.origin != byAdd && synced)
	s.counted = !e.optional && !late && !retired
	// The client of controller-runtime waits for its informer by itself.
	s.filling = late && !e.optional && e.origin != byTrack && s.message == "" && (s.awaited || s.watched)

	stale := s.downFor >= staleAfter
	if s.message == "" && (stale || filled && !synced) {
		s.message = "no watch has been established"
	}
	if e.informer == nil {
		s.message, s.scope = e.absent, ""
	} else if e.stopped(s.health, synced) {
		stale, s.message, s.scope = true, "the informer has stopped", ""
	}
	// Another replica would not find the resource either.
	s.lost = synced && (stale || s.failing) && !s.gone
	if !s.lost && !s.filling {
		e.backoff.reset()
	}
	switch {
	case synced && stale:
		s.state = Stale
	case synced:
		s.state = Synced
	}
	return s
}

// stopped goes by the informer's own word, or else by its requests, since a factory
// does not tell. One that only the transport knows of is about to be dropped instead.
func (e *informerEntry) stopped(h health, synced bool) bool {
	if informer, ok := e.informer.(interface{ IsStopped() bool }); ok {
		return informer.IsStopped()
	}
	return synced && h.stopped && e.origin != byTransport
}

func (s sample) status(name string) InformerStatus {
	status := InformerStatus{Name: name, State: s.state, Optional: !s.counted, Message: s.message}
	if s.message != "" && s.scope != "" {
		status.Message = shorten(s.scope + ": " + s.message)
	}
	if s.state == Stale {
		status.StaleSeconds = int(s.downFor / time.Second)
	}
	return status
}

// namedEntry is an entry's place in the contents. Entries of one name stand in
// the order in which they came, but for the one of Add, which stands first.
type namedEntry struct {
	name string
	*informerEntry
}

// findInformer finds the entry that was added under a name, or the place for it.
func (c *contents) findInformer(name string) (int, bool) {
	i, found := slices.BinarySearchFunc(c.informers, name, func(e namedEntry, name string) int { return cmp.Compare(e.name, name) })
	return i, found && c.informers[i].origin == byAdd
}

// place puts an entry under a name, beside any others of that name.
func (c *contents) place(name string, entry *informerEntry) {
	i, _ := c.findInformer(name)
	for i < len(c.informers) && c.informers[i].name == name {
		i++
	}
	c.informers = slices.Insert(c.informers, i, namedEntry{name, entry})
}

// drop reports whether the entry was there.
func (c *contents) drop(entry *informerEntry) bool {
	before := len(c.informers)
	c.informers = slices.DeleteFunc(c.informers, func(e namedEntry) bool { return e.informerEntry == entry })
	return len(c.informers) < before
}
