package reconcile

import (
	"slices"
	"time"

	"syncgate.dev/syncgate/internal/controller/decision"
	"syncgate.dev/syncgate/internal/controller/evidence"
	"syncgate.dev/syncgate/internal/probe"
	"syncgate.dev/syncgate/internal/webhooks"
)

func (r *Reconciler) plan(t *tracked) {
	if t.Config.Override != "" && t.hasGate {
		r.runChecks(t, nil)
		return
	}
	// A pod that has served keeps its evidence through a failed readinessProbe, to be Held again at once.
	starting := t.Config.Status == nil && !t.Containers.Ready && !t.stored.Covers.Equal(t.Containers.NewestStart)
	match := t.Match
	match.Services = slices.Clone(match.Services)
	for _, g := range t.groups {
		if i := slices.IndexFunc(match.Services, func(s *webhooks.Service) bool { return s.Name == g.key.Service }); i >= 0 {
			match.Services[i] = g.withGoodCanaries(match.Services[i])
		}
	}
	plan := probe.Plan(probe.Target{
		Pod: t.Pod, Config: t.Config, Containers: t.Containers, Match: match,
		TestCalls: r.world.TestCalls, Compare: r.world.Compare, StatusOnly: starting || t.Config.Invalid != "",
	})
	// Calls are not free, so a follower sends them only to a pod that it may have to open.
	quiet := r.role() == decision.Follow && !decision.LooksCutOff(t.stored) || !t.Gated && !t.Ready
	r.runChecks(t, slices.DeleteFunc(plan, func(c probe.Check) bool {
		isLeftAlone := c.Service != "" && !slices.ContainsFunc(t.groups, func(g *group) bool { return g.key.Service == c.Service })
		return isLeftAlone || quiet && c.Kind.IsCall()
	}))
}

// runChecks keeps the checks that are still planned, starts the new ones and stops the rest.
func (r *Reconciler) runChecks(t *tracked, plan []probe.Check) {
	checks, stops := make([]decision.Check, len(plan)), make([]func(), len(plan))
	for n, check := range plan {
		if i := slices.IndexFunc(t.Checks, func(c decision.Check) bool { return c.Key == check.Key }); i >= 0 {
			checks[n], stops[n], t.stops[i] = t.Checks[i], t.stops[i], nil
			continue
		}
		c := decision.Check{Check: new(check), Observation: evidence.None, Series: evidence.NewSeries()}
		if now := r.world.Clock.Now(); check.Fixed != nil {
			c.Series.Record(*check.Fixed, now, now)
		} else {
			stops[n] = r.world.Prober.Start(t.key, c.Check, c.Series, func() {
				r.mu.Lock()
				defer r.mu.Unlock()
				r.queueGroups(t)
			})
		}
		checks[n] = c
	}
	for _, stop := range t.stops {
		if stop != nil {
			stop()
		}
	}
	t.Checks, t.stops, t.decidedFor = checks, stops, nil
}

// gather takes the latest observations. One that is void counts as no answer, and is asked for again.
func (t *tracked) gather(now time.Time) {
	if t.Closing = now.Before(t.closingUntil); t.Gated {
		t.Gate = t.stored
	}
	if t.restartedUnseen {
		t.Gate.Covers = time.Time{}
	}
	isNew := t.Gated && !t.Gate.Open && !t.Gate.Covers.Equal(t.Containers.NewestStart)
	changedAt := t.voidBefore
	for i := range t.Checks {
		c := &t.Checks[i]
		c.Observation = c.Series.Latest()
		voidAt := time.Time{}
		switch expiry := c.ValidUntil(); {
		case c.Fixed != nil || !c.Known():
		case c.Passes() && !expiry.IsZero() && now.After(expiry):
			// The pod may serve a renewed certificate by now.
			voidAt = expiry
		case !c.Began.Before(changedAt):
		case (isNew || c.Kind.IsCall()) && !c.Passes() && !c.Ignorable, isNew && c.Kind == probe.Sample:
			// Many webhooks start to listen, or to answer rightly, only once they have synced.
			if voidAt = changedAt; isNew {
				c.Series.Forgive(changedAt)
			}
		}
		if !voidAt.IsZero() {
			c.Series.Want(voidAt)
			c.Observation = evidence.None
		}
		changedAt = laterRecovery(changedAt, c)
	}
}

// laterRecovery moves the time on if the check is one that later kinds build on, and has since begun to pass.
func laterRecovery(changedAt time.Time, c *decision.Check) time.Time {
	if c.Changed && c.Passes() && c.Kind.Basic {
		return evidence.Latest(changedAt, c.Since)
	}
	return changedAt
}
