package decision

import (
	"slices"
	"time"

	"syncgate.dev/syncgate/internal/controller/evidence"
	"syncgate.dev/syncgate/internal/gatedpod"
)

// canaryMemory is what a Service remembers of one version of a canary.
type canaryMemory struct {
	// suspendedAt is zero while it is in force.
	suspendedAt time.Time
	// passed means that the replicas which last served passed it.
	passed bool
	// sawItSet means that this controller has asked it from the start, and regressed that a replica has gone
	// from passing it to failing it.
	sawItSet, regressed bool
	// halfIsEnough holds while the replicas that fail it cannot be the ones that have followed a new policy.
	halfIsEnough bool
}

// judgeCanary suspends a canary unless most replicas pass it. A stale cache does not change its answer, but the
// policy does, so the last replica to pass may be the wrong one.
func (d *decider) judgeCanary(s *Service, t *tally) {
	m := &t.canary
	var right, wrong int
	var pending, passedAnew bool
	wrongAreClosed := true
	for _, v := range t.served {
		switch c := v.check; {
		case !c.Known():
			pending = true
		case c.Wrong != nil:
			wrong++
			m.regressed = m.regressed || slices.Contains(v.passedCanaries, t.claim)
			wrongAreClosed = wrongAreClosed && v.isClosedFor(gatedpod.CanaryFailed)
		case c.Passes() && !c.Skipped:
			right++
			passedAnew = passedAnew || c.Since.After(m.suspendedAt)
			if !slices.Contains(v.passedCanaries, t.claim) {
				v.passedCanaries = append(v.passedCanaries, t.claim)
			}
		}
	}
	m.halfIsEnough = m.sawItSet && !m.regressed || wrongAreClosed
	switch {
	case pending || right+wrong == 0:
	case !t.isMajority(right, right+wrong):
		if m.passed = false; m.suspendedAt.IsZero() {
			m.suspendedAt = d.Now
		}
	// That the failing replicas have gone does not make the remaining ones right.
	case passedAnew:
		m.suspendedAt, m.passed = time.Time{}, true
	}
	if !m.suspendedAt.IsZero() && right > 0 && wrong > 0 && d.reached(t.failedAt.Add(witnessWait)) {
		for _, v := range t.failing {
			s.disagree(v.pod, "some replicas pass a canary, but too few to close the others: "+failureOf(v.check).Message)
		}
	}
}

func (t *tally) isMajority(some, of int) bool {
	return 2*some > of || 2*some == of && t.canary.halfIsEnough
}

// majorityAgainst returns the serving replicas that answer otherwise than the failing pod, provided that most
// replicas have done so since the given time, and about as lately as it has answered.
func (d *decider) majorityAgainst(t *tally, f *failure, after time.Time) (serving []voter) {
	others := slices.DeleteFunc(slices.Clone(t.served), func(v voter) bool { return !v.check.Passes() || v.check.Skipped })
	if f.difference != nil {
		others = others[:0]
		for _, other := range f.difference.others {
			others = append(others, other.voter)
		}
	}
	after = evidence.Latest(after, f.check.Began.Add(-freshFor))
	others = slices.DeleteFunc(others, func(v voter) bool { return !d.triedAfter(v.check, after) })
	if 2*len(others) > len(t.served) || f.difference == nil && t.isMajority(len(others), len(t.served)) {
		return firstServing(&others)
	}
	return nil
}
