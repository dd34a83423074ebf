package decision

import (
	"maps"
	"slices"
	"time"

	"syncgate.dev/syncgate/internal/controller/evidence"
	"syncgate.dev/syncgate/internal/gatedpod"
)

// serviceMemory may be lost at any time. What must outlast a controller is read from the pods.
type serviceMemory struct {
	// tallies has one for each check, and byClaim finds it.
	tallies []*tally
	byClaim map[string]*tally
	// since is when this controller first decided for the Service, and watched that it has sent its calls before.
	since   time.Time
	watched bool
	// lostAt is when the last serving replica went. It is zero while one serves, or if none is known to have.
	lostAt    time.Time
	wasServed bool
	evicted   eviction

	// The rest holds for one decision. callable counts the serving replicas whose certificate is not refused, and
	// spent the gates that are closed from the budget.
	now                      time.Time
	report                   *Report
	pods                     []*pod
	serving, callable, spent int
	disagreements            []disagreement
}

func (s *Service) begin(report *Report, in Input) {
	if s.byClaim == nil {
		s.byClaim, s.since = map[string]*tally{}, in.Now
	}
	// Time alone makes no check unused: a Service at rest is not decided for hours.
	unused := func(t *tally) bool { return s.now.Sub(t.usedAt) > MemorySpan }
	maps.DeleteFunc(s.byClaim, func(_ string, t *tally) bool { return unused(t) })
	s.tallies = slices.DeleteFunc(s.tallies, unused)
	s.now, s.report, s.pods, s.serving, s.callable, s.spent = in.Now, report, nil, 0, 0, 0
	s.watched = s.watched && in.Role != Follow
}

// end lets go of all that only this decision needed.
func (s *Service) end(role Role) {
	for _, t := range s.tallies {
		t.votes = votes{}
	}
	s.watched = role != Follow && (s.watched || s.report.Replicas > 0)
	s.report, s.pods, s.disagreements = nil, nil, nil
}

func (s *Service) count(p *pod, passes, unreachable bool) {
	s.pods = append(s.pods, p)
	s.report.Replicas++
	// A new controller finds the loss in the gates of the pods that last served.
	if s.since.Equal(s.now) && !p.Gate.Open && !p.Gate.Covers.IsZero() {
		s.lostAt = evidence.Latest(s.lostAt, p.Gate.Since)
	}
	if !p.serving {
		return
	}
	s.addServing(p, 1)
	s.report.Serving++
	if passes {
		s.report.Passing++
	} else if unreachable {
		s.report.Unreachable++
	}
}

func (s *Service) addServing(p *pod, n int) {
	if s.serving += n; !p.refused {
		s.callable += n
	}
}

// others counts the replicas that serve besides the pod. One that cannot be called is no match for one that can.
func (s *Service) others(p *pod) int {
	n := s.serving
	if p.verified && !p.refused {
		n = s.callable
	}
	if p.serving {
		n--
	}
	return n
}

func (s *Service) noteLoss(now time.Time) {
	if s.callable > 0 {
		s.lostAt = time.Time{}
	} else if s.wasServed {
		s.lostAt = now
	}
	s.wasServed = s.callable > 0
}

// anyRegistration stands for the one that a stored gate was closed for, which it does not say.
const anyRegistration = "*"

// replicaMemory is about the containers that run now.
type replicaMemory struct {
	incarnation string
	// seen is the gate as the last decision found it.
	seen         gatedpod.Gate
	reasonSeenAt time.Time
	flaps        flaps
	// failingSince is when the pod began to fail without saying so itself.
	failingSince time.Time
	// unproven means that it was let in without passing, and has not passed since.
	unproven bool
	// closedBy is the registration of the check that the gate is closed for, and vanishedAt when that went.
	closedBy   string
	vanishedAt time.Time

	passedCanaries []string
	answers        map[string]*history
}

// recall starts the memory of new containers. For those that ran before the controller did, it reads from the stored
// gate how long they have been failing, so that a new controller does not start a wait over.
func (r *Replica) recall(now time.Time) {
	if !r.Containers.Running || r.incarnation == r.Containers.Incarnation {
		return
	}
	first := r.incarnation == "" && r.FoundRunning
	r.replicaMemory = replicaMemory{incarnation: r.Containers.Incarnation, seen: r.Gate, reasonSeenAt: now, closedBy: r.closedBy, vanishedAt: r.vanishedAt}
	switch info := r.Gate.Reason.Info(); {
	case !first:
	case r.Gate.Open:
		r.failingSince = r.Containers.NewestStart
	case info.Closes == gatedpod.ClosesWithWitness || info.Closes == gatedpod.ClosesNever || r.Gate.Witnessed:
		r.failingSince = evidence.Latest(r.Gate.Since, r.Containers.NewestStart)
	}
}

// remember notes what has become of the gate and of the checks since the last decision.
func (p *pod) remember(now time.Time) {
	switch {
	case p.seen.Open && !p.Gate.Open && !p.Gate.Covers.IsZero() && p.Gate.Reason != gatedpod.Overridden:
		p.flaps.closed(now)
	case !p.seen.Open && p.Gate.Open:
		p.flaps.openedAt = now
	}
	if p.Gate.Reason != p.seen.Reason {
		p.reasonSeenAt = now
	}
	if info := p.Gate.Reason.Info(); p.Gate.Open {
		p.closedBy = ""
	} else if (info.Certificate || info.Call) && p.closedBy == "" && p.reasonSeenAt.Equal(now) {
		p.closedBy = anyRegistration
	}
	p.seen = p.Gate
	// The stored gate has the last word, since a pod may fail again while its pass is being written.
	if reason := p.Gate.Reason; p.covered() && (reason == gatedpod.Ready || reason == gatedpod.OpenedAsLastResort || reason == gatedpod.OpenedAfterTimeout) {
		p.unproven = reason != gatedpod.Ready
	}
	switch {
	case p.passes():
		p.failingSince, p.unproven = time.Time{}, false
	case p.saysNotReady():
		// A slow start must not use up the wait. But a gate that has opened without evidence does so again after a blip.
		if !p.unproven {
			p.failingSince = time.Time{}
		}
	case len(p.failures) > 0 && p.failingSince.IsZero():
		p.failingSince = now
	}
}

// flaps is the recent closes of one set of containers.
type flaps struct {
	// closes has the newest first.
	closes   [3]time.Time
	openedAt time.Time
	delay    time.Duration
}

func (f *flaps) closed(now time.Time) {
	f.closes = [3]time.Time{now, f.closes[0], f.closes[1]}
	switch {
	case now.Sub(f.openedAt) >= flapWindow:
		f.delay = 0
	case f.delay > 0:
		f.delay = min(3*f.delay, longestFlapDelay)
	case now.Sub(f.closes[2]) < flapWindow:
		f.delay = firstFlapDelay
	}
}

// reopenAt never makes a pod that passes wait longer than one that fails would for a last resort.
func (f *flaps) reopenAt(config gatedpod.Config) time.Time {
	if config.LastResort != nil && config.AllowsLastResort() {
		return f.closes[0].Add(min(f.delay, *config.LastResort))
	}
	return f.closes[0].Add(f.delay)
}
