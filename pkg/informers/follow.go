package informers

import (
	"sync"
	"sync/atomic"
	"time"
)

// A factory cannot announce a change, so it is asked: often while the replica
// waits for it, and otherwise only to learn of informers that start later.
const (
	eagerFollowInterval   = 10 * time.Millisecond
	restingFollowInterval = 250 * time.Millisecond
)

// Factory is a shared informer factory: client-go's typed, dynamic or metadata
// one, or one that was generated for a custom resource.
type Factory[K comparable] interface {
	// WaitForCacheSync is called with a closed channel, and must then return at
	// once, with an entry for each informer that has been started.
	WaitForCacheSync(stop <-chan struct{}) map[K]bool
}

// Follow tracks every informer that the factory starts, now or later. It takes
// the place of [Tracker.Add] and [Tracker.Seal].
//
// The tracker is not ready until the factory has started an informer. Those of
// the factory's first Start count at once, and so do all that start before the
// tracker is first ready. A later one counts once it has synced, so that a new
// CRD does not close every replica. One that has synced does not count while the
// API server no longer serves its resource.
//
// A tracker may follow several factories. Their informers never replace one
// another: the second of a resource is listed as "name#2".
//
// Calling stop removes the factory's informers from the tracker. A program that
// keeps its factory for life need not call it.
func Follow[K comparable](t *Tracker, factory Factory[K]) (stop func()) {
	if t == nil {
		return func() {}
	}
	f := &follower[K]{tracker: t, factory: factory, members: map[K]*member{}}
	f.placeholder = &informerEntry{absent: "the factory has started no informer", feed: &feed{}, origin: byFollow}
	if isNil(factory) {
		f.placeholder.absent = "the factory is nil"
	}
	t.update(func(c *contents) {
		c.factories++
		c.place("informer-factory", f.placeholder)
	})
	if !isNil(factory) {
		f.run()
	}
	return f.stop
}

type follower[K comparable] struct {
	tracker *Tracker
	factory Factory[K]
	// placeholder keeps the tracker unready while the factory is empty.
	placeholder *informerEntry

	mu      sync.Mutex
	members map[K]*member
	stopped bool
}

// member is an informer of a factory, as last seen.
type member struct {
	synced atomic.Bool
	entry  *informerEntry
	name   string
	// certain is set once the name will not change.
	certain bool
}

func (m *member) HasSynced() bool { return m.synced.Load() }

var closedChannel = func() <-chan struct{} {
	c := make(chan struct{})
	close(c)
	return c
}()

func (f *follower[K]) run() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.stopped {
		return
	}
	start, pause := time.Now(), restingFollowInterval
	if awaited := f.refresh(); awaited {
		pause = min(max(eagerFollowInterval, time.Since(start)*pauseToCost), pause)
	}
	time.AfterFunc(pause, f.run)
}

// refresh reports whether the replica is waiting for the factory.
func (f *follower[K]) refresh() (awaited bool) {
	t := f.tracker
	started := f.factory.WaitForCacheSync(closedChannel)
	late := len(f.members) > 0 && t.wasReady.Load()
	// Read after the factory, so that it has the resource of each synced informer.
	requested := sync.OnceValue(t.feeds.names)
	var moved []*member
	for key, synced := range started {
		m := f.members[key]
		if m == nil {
			m = &member{}
			f.members[key] = m
		}
		if !m.certain {
			name, certain := nameInFactory(key, requested)
			if name != m.name {
				moved = append(moved, m)
			}
			m.name, m.certain = name, certain || synced
		}
	}
	// The set is complete before any of it is seen to be synced.
	if len(moved) > 0 {
		t.update(func(c *contents) {
			c.drop(f.placeholder)
			for _, m := range moved {
				f.enter(c, m, late)
			}
		})
	}
	for key, synced := range started {
		m := f.members[key]
		if m.synced.Swap(synced) != synced {
			t.notify()
		}
		awaited = awaited || !synced && !m.entry.late.Load() && !m.entry.optional
	}
	return awaited || len(f.members) == 0 || !t.wasReady.Load() && !t.fitness(everything).ready
}

func (f *follower[K]) enter(c *contents, m *member, late bool) {
	if m.entry != nil {
		late = m.entry.late.Load()
		f.tracker.release(c, m.entry)
	}
	m.entry = f.tracker.entryByName(m, byFollow, m.name)
	m.entry.optional = !f.tracker.counts(m.name)
	m.entry.late.Store(late)
	c.place(m.name, m.entry)
}

func (f *follower[K]) stop() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.stopped {
		return
	}
	f.stopped = true
	f.tracker.update(func(c *contents) {
		c.factories--
		c.drop(f.placeholder)
		for _, m := range f.members {
			f.tracker.release(c, m.entry)
		}
	})
}
