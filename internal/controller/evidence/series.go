package evidence

import (
	"context"
	"sync"
	"time"

	"syncgate.dev/syncgate/internal/probe"
)

// Stake is what depends on a check's next result. It sets the pace of the tries.
type Stake int

const (
	// GateClosed means that a pass may open the gate.
	GateClosed Stake = iota
	// GateOpen means that a failure may close it.
	GateOpen
	// SetAside means that its failure counts for nothing.
	SetAside
)

// Series is where one check's worker and the reconciler meet. A check whose key changes gets a new series,
// so a late result lands in the old one, which no one reads.
type Series struct {
	wake chan struct{}

	mu                          sync.Mutex
	latest                      *Observation
	wantedAfter, forgivenBefore time.Time
	// answered is nil unless a Want is unanswered.
	answered chan struct{}
	stake    Stake
	// interrupt ends the context that UntilWanted last returned.
	interrupt context.CancelFunc
}

// NewSeries returns a series with no answer yet.
func NewSeries() *Series {
	return &Series{wake: make(chan struct{}, 1), latest: None, interrupt: func() {}}
}

// Latest returns the newest observation.
func (s *Series) Latest() *Observation {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.latest
}

// Record stores a result, and reports whether a verdict could depend on it.
func (s *Series) Record(result probe.Result, began, ended time.Time) (news bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	before, wanted := s.latest, s.answered != nil
	history := *before
	if before.Began.Before(s.forgivenBefore) {
		history.Wrong = nil
	}
	s.latest = history.then(result, began, ended)
	if wanted && began.After(s.wantedAfter) {
		close(s.answered)
		s.answered = nil
	}
	return wanted || !before.SameFinding(s.latest)
}

// Want asks for a try that begins after the given time, which must have passed. The channel closes when that
// try has ended. It is nil if there has been one already.
func (s *Series) Want(after time.Time) <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.latest.Began.After(after) {
		return nil
	}
	if s.answered == nil {
		s.answered = make(chan struct{})
	}
	s.wantedAfter = Latest(s.wantedAfter, after)
	s.interrupt()
	s.wakeWorker()
	return s.answered
}

// UntilWanted returns a context that ends when a try is wanted. The worker holds one at a time.
func (s *Series) UntilWanted(ctx context.Context) (context.Context, context.CancelFunc) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if ctx, s.interrupt = context.WithCancel(ctx); s.answered != nil {
		s.interrupt()
	}
	return ctx, s.interrupt
}

// Forgive keeps a wrong answer from before the given time from counting against later ones.
func (s *Series) Forgive(before time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.forgivenBefore = before
}

func (s *Series) wakeWorker() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// Wanted reports whether a Want is unanswered.
func (s *Series) Wanted() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.answered != nil
}

// Wake receives when Wanted may have become true, or Stake has changed.
func (s *Series) Wake() <-chan struct{} {
	return s.wake
}

// SetStake tells the worker how much hurry there is. It starts no try.
func (s *Series) SetStake(stake Stake) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stake != stake {
		s.stake = stake
		s.wakeWorker()
	}
}

// Stake returns what SetStake last set.
func (s *Series) Stake() Stake {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.stake
}
