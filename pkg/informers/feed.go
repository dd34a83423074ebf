package informers

import (
	"sync"
	"sync/atomic"
	"time"
)

// forgetAfter is twice the longest that a reflector backs off. A stream with no
// request for this long has no informer behind it.
const forgetAfter = 2 * time.Minute

// feeds holds a feed for each name that is tracked or was asked for of late, so
// an informer may start before it is added.
type feeds struct {
	mu      sync.Mutex
	byName  map[string]*feed
	sweptAt time.Time
}

func (fs *feeds) acquire(name string) *feed {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if now := time.Now(); now.Sub(fs.sweptAt) > forgetAfter {
		fs.sweptAt = now
		for name, f := range fs.byName {
			if active := f.sweep(now); !active && f.users == 0 {
				delete(fs.byName, name)
			}
		}
	}
	f := fs.byName[name]
	if f == nil {
		if fs.byName == nil {
			fs.byName = map[string]*feed{}
		}
		f = &feed{}
		fs.byName[name] = f
	}
	f.users++
	return f
}

func (fs *feeds) release(f *feed) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	f.users--
}

// forget drops what is known of a name, unless it is in use.
func (fs *feeds) forget(name string) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if f := fs.byName[name]; f != nil && f.users == 0 {
		delete(fs.byName, name)
	}
}

func (fs *feeds) names() []string {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	names := make([]string, 0, len(fs.byName))
	for name := range fs.byName {
		names = append(names, name)
	}
	return names
}

// health is the state of a feed's worst stream.
type health struct {
	// watched is set if some watch has been established.
	watched bool
	// awaited is set while a stream has yet to get its first watch, and refused
	// once it has asked for it in vain.
	awaited, refused bool
	// failing is set from an error until there is a watch again.
	failing bool
	// stopped is set if the informer has cancelled its watch, and asked for no other.
	stopped bool
	// gone is set if the API server does not serve the resource.
	gone    bool
	downFor time.Duration
	message string
	// scope names the stream, if the feed has several.
	scope string
}

// The two states that do not change with time alone.
var unobserved, allWatching = health{}, health{watched: true}

// feed is what the transport has seen of the requests behind one entry.
type feed struct {
	users int // guarded by feeds.mu
	// settled spares Guard the lock. Every change clears it.
	settled atomic.Pointer[health]

	mu      sync.Mutex
	streams map[streamKey]*stream
	// other takes the lists that belong to no stream, whose errors are still worth showing.
	other stream
}

// begin returns the stream that a request belongs to. Call end when it is over.
func (f *feed) begin(r *apiRequest) *stream {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.settled.Store(nil)
	s := f.streams[r.key]
	switch {
	case s != nil:
	case r.kind == plainList && !r.byInformer:
		s = &f.other
	default:
		if f.streams == nil {
			f.streams = map[streamKey]*stream{}
		}
		s = &stream{scope: r.key.scope()}
		f.streams[r.key] = s
	}
	s.requested(r.kind)
	return s
}

func (s *stream) end() {
	s.requests--
	s.activeAt = time.Now()
}

func (f *feed) change(s *stream, event func(*stream)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.settled.Store(nil)
	event(s)
}

func (f *feed) health() health {
	if settled := f.settled.Load(); settled != nil {
		return *settled
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	now := time.Now()
	latest := f.prune(now)
	var worst *stream
	var watched, following, awaited, refused bool
	for _, s := range f.streams {
		watched = watched || !s.openedAt.IsZero()
		if s.following(now) {
			following = true
		} else if s.expected(now) {
			awaited = awaited || s.openedAt.IsZero()
			refused = refused || s.openedAt.IsZero() && s.last.kind == plainWatch
			if worst == nil || s.worseThan(worst) {
				worst = s
			}
		}
	}
	switch {
	case worst != nil:
	case following:
		f.settled.Store(&allWatching)
		return allWatching
	case latest != nil:
		worst = latest
	case f.other.last.message == "":
		f.settled.Store(&unobserved)
		return unobserved
	default:
		worst = &f.other
	}
	h := worst.health(now)
	h.watched, h.awaited, h.refused = watched, awaited, refused
	if len(f.streams) > 1 {
		h.scope = worst.scope
	}
	return h
}

// worseThan puts a stream with an error first, and then the one that is down longer.
func (s *stream) worseThan(other *stream) bool {
	if failed := s.last.message != ""; failed != (other.last.message != "") {
		return failed
	}
	return !s.downSince.IsZero() && (other.downSince.IsZero() || s.downSince.Before(other.downSince))
}

// prune drops the streams that nobody asks for, and returns the latest. That one
// stays, so that an informer that has fallen silent is not taken for healthy.
func (f *feed) prune(now time.Time) (latest *stream) {
	for _, s := range f.streams {
		if s.requests > 0 {
			s.activeAt = now
		}
		if latest == nil || s.activeAt.After(latest.activeAt) {
			latest = s
		}
	}
	for key, s := range f.streams {
		if s != latest && now.Sub(s.activeAt) > forgetAfter {
			delete(f.streams, key)
		}
	}
	return latest
}

// sweep prunes the feed, and reports whether it has had a request of late.
func (f *feed) sweep(now time.Time) (active bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	latest := f.prune(now)
	return latest != nil && now.Sub(latest.activeAt) <= forgetAfter
}

// inUse reports whether an informer is still behind the feed: one that has a
// request under way, has just had one, or is backing off.
func (f *feed) inUse(now time.Time) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, s := range f.streams {
		if idle := now.Sub(s.activeAt); s.requests > 0 || idle < watchFollowsList || s.expected(now) && idle < forgetAfter {
			return true
		}
	}
	return false
}

// watchedFor reports whether a watch has been open for that long.
func (f *feed) watchedFor(d time.Duration) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, s := range f.streams {
		if s.watches > 0 && time.Since(s.openedAt) >= d {
			return true
		}
	}
	return false
}
