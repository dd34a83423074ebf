package decision

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"syncgate.dev/syncgate/internal/controller/evidence"
	"syncgate.dev/syncgate/internal/gatedpod"
	"syncgate.dev/syncgate/internal/probe"
	"syncgate.dev/syncgate/internal/webhooks"
)

// newGate is for containers that have not been let in, and do not pass.
func (d *decider) newGate(p *pod) gatedpod.Gate {
	confirmed := p.ownWord != nil || slices.ContainsFunc(p.failures, func(f failure) bool { return f.confirmed })
	blocking := p.blocking()
	unanswered := p.ownWord == nil && (p.pendingFirst || p.pending && len(blocking) == 0)
	switch {
	// The gate is open for containers that are gone. If that happened while no controller watched, the new ones
	// have been serving since, and may all be fine: only a result that is theirs beyond doubt closes it.
	case p.Gate.Open && p.FoundRunning && (!confirmed || unanswered):
		return p.Gate
	case unanswered && p.Gate.Open:
		return p.shut(gatedpod.ContainersNotReady, "a container has restarted, and its new process is not checked yet")
	case unanswered:
		return p.Gate
	}
	first := p.ownWord
	if first == nil || p.Config.Invalid != "" && !p.Gate.Open {
		first = cmp.Or(append(blocking, &p.failures[0])...)
	}
	if gate, opens := d.withoutEvidence(p, first, blocking); opens {
		// If only a leader listens, its followers are Held while there is none, and must still time out afterwards.
		p.unproven = p.unproven || first.NoReply && (p.Config.OpenAfter != nil || p.Config.Automatic)
		return gate
	}
	return p.shutFor(first)
}

// blocking returns the failures that hold back a new pod: all but those of suspended checks.
func (p *pod) blocking() (found []*failure) {
	for i := range p.failures {
		// Opening in spite of a certificate helps no one. A canary that cannot be used says nothing of the pod.
		f := &p.failures[i]
		if !p.suspends(f) || isCertificate(f) || !p.Config.AllowsLastResort() && f.Reason != gatedpod.InvalidConfig {
			found = append(found, f)
		}
	}
	return found
}

// withoutEvidence goes through the ways in which a pod that does not pass can open.
func (d *decider) withoutEvidence(p *pod, first *failure, blocking []*failure) (_ gatedpod.Gate, opens bool) {
	if !p.Containers.Running || p.Config.TLS == gatedpod.TLSStrict && (!p.verified || slices.ContainsFunc(blocking, isCertificate)) {
		return gatedpod.Gate{}, false
	}
	sinceStart := func(wait time.Duration) bool {
		return p.Config.Invalid == "" && !p.covered() && d.reached(p.Containers.NewestStart.Add(wait))
	}
	onlyBundles := !slices.ContainsFunc(blocking, func(f *failure) bool { return f.Reason != gatedpod.CABundleMissing })
	switch {
	case p.Config.OpenAfter != nil && sinceStart(*p.Config.OpenAfter):
		return p.openInSpiteOf(first, gatedpod.OpenedAfterTimeout, fmt.Sprintf("opened because %s (%s) ran out", gatedpod.KeyOpenAfter, *p.Config.OpenAfter)), true
	case p.ownWord != nil:
	case len(blocking) == 0:
		return d.held(p, first, canarySuspended), first.Reason == gatedpod.InvalidConfig || !p.saysNotReady()
	// No sibling can pass an empty bundle, so they do not matter.
	case onlyBundles:
		return p.open(gatedpod.OpenedUnverified, "opened unverified, since some charts fill the caBundle only once the pods are Ready: "+first.Message),
			!p.pending && d.reached(p.lastChange().Add(bundleWait))
	case p.saysNotReady():
	case d.reached(p.lastResortAt(blocking)):
		return p.lastResort(first), true
	case p.Config.Automatic && p.Config.AllowsLastResort() && !slices.ContainsFunc(p.Services, func(s *Service) bool { return s.report.Passing >= 2 }):
		return p.openInSpiteOf(first, gatedpod.OpenedAfterTimeout, "opened because the gate is automatic and fewer than two replicas pass"), sinceStart(automaticWait)
	}
	return gatedpod.Gate{}, false
}

// lastResortAt is when the pod has waited out each of its failures, or zero if it may not open so.
func (p *pod) lastResortAt(blocking []*failure) (at time.Time) {
	s := p.unserved()
	if s == nil || p.failingSince.IsZero() || !p.Config.AllowsLastResort() || !p.mayBeOfUse() {
		return time.Time{}
	}
	for _, f := range blocking {
		// One crash must not complete a rollout that has halted on a pod that is known to be bad.
		from, wait := evidence.Latest(p.failingSince, s.lostAt), lastResortWait
		if f.NoReply {
			from = p.failingSince
		}
		if f.WronglyAllowed && f.check.Registrations[0].Weight == webhooks.FailClosed {
			for t := range p.tallies(f.check, f.claim) {
				if t.canary.passed {
					wait = uncheckedWait
				}
			}
		}
		at = evidence.Latest(at, from.Add(ptr.Deref(p.Config.LastResort, wait)))
	}
	return at
}

// mayBeOfUse is false if every registration refuses the certificate and the pod has no other traffic. It is also
// false until the status endpoint and the handshakes have answered, since they could forbid a last resort.
func (p *pod) mayBeOfUse() bool {
	accepted := false
	for _, c := range p.Checks {
		if c.Kind.Basic && !c.Known() {
			return false
		}
		accepted = accepted || c.Kind == probe.Handshake && len(c.Registrations) > 0 && !c.LastConfirmed().Reason.Info().Certificate
	}
	return !p.refused || accepted || slices.ContainsFunc(p.Match.Services, (*webhooks.Service).HasOtherTraffic)
}

func (p *pod) lastResort(f *failure) gatedpod.Gate {
	return p.openInSpiteOf(f, gatedpod.OpenedAsLastResort, "opened because no other pod serves its Service")
}

// lastResortGate closes such a gate again once the pod has a witness.
func (d *decider) lastResortGate(p *pod) gatedpod.Gate {
	blocking := p.blocking()
	for _, f := range blocking {
		if f.confirmed && f.check != nil && p.whyNotClose(f) == "" && d.isWitnessed(p, f, time.Time{}) {
			return p.shutFor(f)
		}
	}
	switch {
	case len(blocking) > 0 && blocking[0].confirmed:
		return p.lastResort(blocking[0])
	case len(blocking) > 0 || p.pending:
		return p.Gate
	default:
		return d.held(p, &p.failures[0], canarySuspended)
	}
}
