package decision

import (
	"cmp"
	"slices"
	"time"

	"syncgate.dev/syncgate/internal/controller/evidence"
	"syncgate.dev/syncgate/internal/probe"
)

// samplesPerMinute is the most sample calls that a Service at rest gets.
const samplesPerMinute = 12

// turnMemory paces a call for a whole Service, since real webhooks log each denial, and some write an Event.
type turnMemory struct {
	// askedAt is when a replica last had its turn, and changedAt when the try began that found a new answer.
	askedAt, changedAt time.Time
}

// noteChange has every replica asked. What that round finds in turn starts no other.
func (m *turnMemory) noteChange(at time.Time) {
	if at.After(m.changedAt.Add(spreadWait)) {
		m.changedAt = at
	}
}

// takeTurns asks one replica at a time, and the rest only when an answer has changed.
func (d *decider) takeTurns(s *Service) {
	for _, t := range s.tallies {
		if len(t.served) == 0 || d.Role == Follow {
			continue
		}
		calls := 1
		for _, v := range t.served {
			if c := v.check; c.Changed && c.Confirmed() && c.Since.After(v.Gate.Since.Add(time.Second)) {
				t.turns.noteChange(evidence.Earliest(c.Since, c.Began).Add(-time.Nanosecond))
			}
			calls = max(calls, v.check.Calls)
		}
		for _, v := range t.served {
			if v.check.Known() {
				d.triedAfter(v.check, t.turns.changedAt)
			}
		}
		next := slices.MinFunc(t.served, func(a, b voter) int { return a.check.Began.Compare(b.check.Began) }).check
		pace := cmp.Or(s.AskEvery, defaultPace(next.Kind, calls))
		if t.turns.askedAt = cmp.Or(t.turns.askedAt, d.Now); d.reached(t.turns.askedAt.Add(pace)) {
			t.turns.askedAt = d.Now
			d.triedAfter(next, d.Now)
			d.reached(d.Now.Add(pace))
		}
	}
}

// defaultPace keeps samples within their limit in any minute, given the calls of one try.
func defaultPace(kind *probe.Kind, calls int) time.Duration {
	switch {
	case kind != probe.Sample:
		return kind.Interval
	case calls <= samplesPerMinute:
		return time.Minute / time.Duration(samplesPerMinute/calls)
	default:
		return time.Duration(calls) * time.Minute / samplesPerMinute
	}
}
