package informers

import (
	"net/http"
	"time"
)

const (
	// briefWatch is the time within which a watch that ends was never established.
	// The API server reports some failures as a 200 followed by an error event.
	briefWatch = time.Second
	// watchFollowsList is far longer than an informer takes from its first list to
	// asking for its watch.
	watchFollowsList = 5 * time.Second
)

// requestKind is the part that a request plays for an informer.
type requestKind int

const (
	plainList requestKind = iota
	// streamingList is a watch that first sends every object. If it fails, the
	// informer tries a plain list.
	streamingList
	plainWatch
)

type failure struct {
	kind    requestKind
	code    int // the HTTP status, or 0 if there was no reply
	message string
}

// stream is the lists and watches of one resource with one namespace, selector
// and encoding: in practice, those of one informer. Its feed's lock guards it.
type stream struct {
	// scope is the namespace and selectors, for messages.
	scope    string
	requests int
	activeAt time.Time
	// firstListed is when a list ended that a watch should follow.
	firstListed time.Time

	// wanted is set from a request for a watch until a watch ends in good order.
	wanted   bool
	watches  int
	openedAt time.Time
	// byInformer is set from an informer's watch until the informer stops it.
	byInformer bool
	// stopped is set from then until the next request.
	stopped bool
	// wasBrief is set when the last watch ended at once; the next must prove itself.
	wasBrief bool
	// downSince is when a watch was first wanted and not had.
	downSince time.Time
	last      failure
}

func (s *stream) following(now time.Time) bool {
	return s.watches > 0 && (!s.wasBrief || now.Sub(s.openedAt) >= briefWatch)
}

// expected tells a stream that should have a watch from one whose user has left.
func (s *stream) expected(now time.Time) bool {
	if s.openedAt.IsZero() && !s.wanted {
		return s.requests > 0 || s.last.message != "" || now.Sub(s.firstListed) < watchFollowsList
	}
	return s.wanted || s.requests > 0
}

func (s *stream) health(now time.Time) health {
	h := health{message: s.last.message, stopped: s.stopped, gone: s.last.code == http.StatusNotFound}
	if !s.downSince.IsZero() {
		h.downFor = now.Sub(s.downSince)
	}
	h.failing = s.last.message != "" && (s.wanted || !s.openedAt.IsZero())
	return h
}

func (s *stream) requested(kind requestKind) {
	s.requests++
	s.stopped = false
	// An informer lists again only if it has missed events.
	if kind != plainWatch && s.byInformer && s.watches == 0 && s.last.message == "" {
		s.last = failure{kind: kind, message: "the informer is listing again"}
	}
	if kind == plainList {
		return
	}
	s.wanted = true
	if s.downSince.IsZero() {
		s.downSince = time.Now()
	}
}

func (s *stream) watchOpened() {
	if s.watches++; s.watches == 1 {
		s.openedAt = time.Now()
	}
}

// watchEnd is how a watch ended.
type watchEnd struct {
	// message is the error that broke it, if any.
	message string
	// cancelled is set if its user stopped it.
	cancelled bool
	// byInformer is set if its user will ask again.
	byInformer bool
	// silence is how long it had been dead before that was noticed.
	silence time.Duration
}

func (s *stream) watchEnded(end watchEnd) {
	if s.watches--; s.watches > 0 {
		return
	}
	s.wasBrief = !end.cancelled && time.Since(s.openedAt) < briefWatch
	s.byInformer = end.byInformer && !end.cancelled
	s.wanted = end.message != "" || s.wasBrief && end.byInformer
	if !s.wasBrief {
		s.downSince = time.Now().Add(-end.silence)
	} else if end.message == "" {
		end.message = "watch failed: the API server ended it at once"
	}
	s.last = failure{kind: plainWatch, message: end.message}
}

func (s *stream) listed(first bool) {
	if first && s.firstListed.IsZero() {
		s.firstListed = time.Now()
	}
	// A list that works says nothing about a watch that does not. And it may be
	// only one page, so a cache that is behind stays so until its next watch.
	if s.last.message != "" && s.last.kind != plainWatch && !s.byInformer {
		s.last, s.downSince = failure{}, time.Time{}
	}
}

func (s *stream) failed(next failure) {
	if s.watches > 0 && next.kind == plainList {
		return
	}
	// After a watch, a list is the informer's way back to the next one.
	s.wanted = s.wanted || !s.openedAt.IsZero()
	// Each retry is a streaming list and then a plain one. Keeping the plain
	// request's error stops the message from alternating between the two.
	sameCause := next.code == s.last.code || next.code == http.StatusOK
	if next.kind == streamingList && s.last.kind != streamingList && s.last.code != 0 && sameCause {
		return
	}
	s.last = next
}
