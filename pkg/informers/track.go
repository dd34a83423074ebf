package informers

import (
	"context"
	"path"
	"sync"
)

// Track tracks an informer until ctx ends, and returns the context to run it
// with. It is for code that makes informers on behalf of others, such as the
// adapter for controller-runtime.
//
// Unlike [Tracker.Add], it replaces nothing: the second informer of a name is
// listed as "name#2". If the informer's requests carry the context, as they can
// since client-go 0.33, only those bear on it, and its namespace is appended to
// the name if it has one. The informer counts as it would with Add, except while
// the API server no longer serves its resource.
func (t *Tracker) Track(ctx context.Context, name string, informer Informer) context.Context {
	own := &tracked{tracker: t, name: name}
	t.update(func(c *contents) {
		own.entry = t.entryByName(informer, byTrack, name)
		own.entry.optional = !t.counts(name)
		own.entry.late.Store(t.pastFirstSet(c))
		c.place(name, own.entry)
	})
	context.AfterFunc(ctx, func() { t.update(func(c *contents) { t.release(c, own.entry) }) })
	return context.WithValue(ctx, trackedKey{t}, own)
}

type trackedKey struct{ tracker *Tracker }

// tracked travels in the context of an informer's requests.
type tracked struct {
	tracker *Tracker
	name    string
	entry   *informerEntry // guarded by the tracker's mu
	feed    feed
	seen    sync.Once
}

// feedFor returns the informer's own feed, to which its entry moves at the first request.
func (o *tracked) feedFor(request *apiRequest) *feed {
	o.seen.Do(func() {
		o.tracker.update(func(c *contents) {
			old := o.entry
			if !c.drop(old) {
				return
			}
			o.tracker.feeds.release(old.feed)
			o.entry = newEntry(old.informer, byTrack, &o.feed)
			o.entry.optional = old.optional
			o.entry.late.Store(old.late.Load())
			c.place(path.Join(o.name, request.key.namespace), o.entry)
		})
	})
	return &o.feed
}
