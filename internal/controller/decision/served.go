package decision

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"syncgate.dev/syncgate/internal/controller/evidence"
	"syncgate.dev/syncgate/internal/gatedpod"
)

// servedGate is for containers that have been let in, and now fail a check or have yet to answer one. They are
// kept out only while a sibling can take their place.
func (d *decider) servedGate(p *pod) gatedpod.Gate {
	needed := !p.Gate.Open && p.unserved() != nil
	if p.Config.Invalid != "" {
		if p.Gate.Open || needed && !p.saysNotReady() {
			return d.held(p, &p.failures[0], "a bad annotation closes no gate")
		}
		return p.shutFor(&p.failures[0])
	}
	var first *failure
	because, undecided := "", p.pending && (!needed || p.pendingFirst)
	// A gate keeps its reason while that may hold. It is all that a new controller knows, and a failure that took
	// its place might be suspended next.
	keepsReason := p.Gate.Witnessed && undecided
	if i := slices.IndexFunc(p.failures, func(f failure) bool { return p.isClosedFor(f.Reason) }); i > 0 {
		p.failures[0], p.failures[i] = p.failures[i], p.failures[0]
	}
	for i := range p.failures {
		f := &p.failures[i]
		if !p.isClosedFor(f.Reason) && (keepsReason || !f.confirmed && !needed) {
			undecided = true
			continue
		}
		why := p.whyNotClose(f)
		if why == "" {
			if p.staysClosedFor(f) || d.isWitnessed(p, f, time.Time{}) {
				return p.closeFor(f)
			}
			undecided = undecided || !isStale(f) && !d.reached(f.since().Add(witnessWait))
			why = noWitness
		}
		if first == nil {
			first, because = f, why
		}
	}
	switch {
	case first == nil, undecided && (!p.Gate.Open || p.Gate.Reason == gatedpod.Held || !p.suspends(first)):
		if p.Gate.Witnessed && !p.Gate.Reason.Info().Certificate {
			p.spend()
		}
		return p.Gate
	case p.Gate.Reason == gatedpod.OpenedUnverified && first.Reason == gatedpod.CABundleMissing:
		return p.Gate
	default:
		return d.held(p, first, because)
	}
}

const (
	noWitness       = "no other replica is proven to work"
	canarySuspended = "the canary is suspended"
)

// whyNotClose is empty if the failure closes the gate, given a witness.
func (p *pod) whyNotClose(f *failure) string {
	if f.Reason == gatedpod.InvalidConfig {
		return canarySuspended
	}
	for t := range p.tallies(f.check, f.claim) {
		// A wrong answer is not made right by the others falling silent.
		if p.suspends(f) || !isWrongAnswer(f) && !t.mayHaveWitness(p) {
			return noWitness
		}
	}
	for _, s := range p.Services {
		switch {
		case s.others(p) == 0:
			return "it is the last replica of one of its Services"
		// These are certain to fail, and a pod that has never passed gets no benefit of the doubt.
		case isCertificate(f) || p.Gate.Reason == gatedpod.OpenedAsLastResort:
		case f.NoReply && p.ReachedByAnother:
			return "another replica of the controller reaches the pod"
		case s.spent >= (s.report.Replicas+1)/2:
			return "half of the replicas are already closed, and the fault may be the controller's"
		}
	}
	return ""
}

func isCertificate(f *failure) bool {
	return f.Reason.Info().Certificate
}

func isWrongAnswer(f *failure) bool {
	return f.Reason == gatedpod.CanaryFailed || f.difference != nil
}

func isStale(f *failure) bool {
	return f.Reason == gatedpod.InformersStale || f.HandedOff
}

func (f *failure) since() time.Time {
	switch {
	case f.difference != nil:
		return f.difference.since
	case f.check != nil:
		return f.check.Since
	default:
		return time.Time{}
	}
}

// isClosedFor reports whether the gate was closed on a witness's word, and for that reason.
func (p *pod) isClosedFor(reason gatedpod.Reason) bool {
	return p.Gate.Witnessed && p.Gate.Reason == reason
}

// staysClosedFor reports whether the gate was closed on a witness already, and so needs no new one.
func (p *pod) staysClosedFor(f *failure) bool {
	return p.isClosedFor(f.Reason) || p.Gate.Witnessed && !isStale(f) && f.Reason != gatedpod.CanaryFailed
}

// isWitnessed reports whether every Service that the check is about has a witness, on tries that began after
// notBefore. It asks for those that are missing.
func (d *decider) isWitnessed(p *pod, f *failure, notBefore time.Time) bool {
	after, witnessed := f.since(), true
	// Some frameworks deny with the code 500, so a replica that passes may be one that has missed a policy.
	if f.Reason == gatedpod.CanaryFailed || f.MaybeOurFault {
		after = after.Add(spreadWait)
		notBefore = evidence.Latest(notBefore, after)
	}
	if f.check != nil && (!d.triedAfter(f.check, notBefore) || f.check.Inconclusive || isWrongAnswer(f) && f.check.NoReply) {
		witnessed = false
	}
	var relies []*corev1.Pod
	for t := range p.tallies(f.check, f.claim) {
		candidates, found := t.witnesses(p), false
		if isWrongAnswer(f) || f.MaybeOurFault {
			candidates = d.majorityAgainst(t, f, evidence.Latest(after, notBefore))
		}
		for _, w := range candidates {
			if !found && d.overlaps(w.check, f, evidence.Latest(after, notBefore)) {
				relies, found = append(relies, w.Pod), true
			}
		}
		witnessed = witnessed && found
	}
	if witnessed {
		p.Relies = append(relies, p.standIns()...)
	}
	return witnessed
}

// overlaps asks that the pass and the failure overlap. The witness must have passed since the pod began to fail,
// or it may be about to fail too. And the pod must have failed since the witness began to pass, or a shared
// failure may just have ended, with the witness merely tried first.
func (d *decider) overlaps(witness *Check, f *failure, after time.Time) bool {
	if isStale(f) {
		after = evidence.Latest(after, evidence.Latest(f.since(), witness.Since).Add(staleWait))
	}
	return d.triedAfter(witness, after) && (f.check == nil || witness.Fixed != nil || d.triedAfter(f.check, witness.Since))
}

// standIns returns a serving pod of each Service, for a pod that has several.
func (p *pod) standIns() (pods []*corev1.Pod) {
	for _, s := range p.Services {
		if i := slices.IndexFunc(s.pods, func(other *pod) bool { return other.serving && other != p }); i >= 0 && len(p.Services) > 1 {
			pods = append(pods, s.pods[i].Pod)
		}
	}
	return pods
}

// closeFor closes the gate on a witness's word.
func (p *pod) closeFor(f *failure) gatedpod.Gate {
	if !isCertificate(f) {
		p.spend()
	}
	for _, s := range p.Services {
		if p.serving {
			s.addServing(p, -1)
		}
	}
	p.serving, p.closedFor = false, f
	gate := p.shutFor(f)
	gate.Witnessed = !gate.Covers.IsZero()
	return gate
}

// spend takes the pod from the budget of each of its Services.
func (p *pod) spend() {
	for _, s := range p.Services {
		s.spent++
	}
}
