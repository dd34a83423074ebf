package decision

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"syncgate.dev/syncgate/internal/controller/evidence"
	"syncgate.dev/syncgate/internal/gatedpod"
	"syncgate.dev/syncgate/internal/probe"
)

// decider is one call of Decide.
type decider struct {
	Input
	out  Output
	pods []pod
}

// pod is a replica within one decision.
type pod struct {
	*Replica
	*Verdict
	findings
	// serving turns false as soon as the decision closes the gate.
	serving bool
	// closedFor is set if the gate is closed on a witness's word.
	closedFor *failure
}

// Decide returns what should be so, and updates the memory of the Services and replicas.
func Decide(in Input) Output {
	d := &decider{Input: in, pods: make([]pod, len(in.Replicas))}
	d.out = Output{Verdicts: make([]Verdict, len(in.Replicas)), Reports: make([]Report, len(in.Services))}
	for i, s := range in.Services {
		s.begin(&d.out.Reports[i], in)
	}
	for i, r := range in.Replicas {
		p := &d.pods[i]
		*p = pod{Replica: r, Verdict: &d.out.Verdicts[i]}
		r.recall(in.Now)
		p.findOwnWord()
		p.serving = r.serves() && (!r.Gated || p.ownWord == nil && r.Config.Override != gatedpod.OverrideClosed)
		d.vote(p)
	}
	for i := range d.pods {
		d.findFailures(&d.pods[i])
	}
	for _, s := range in.Services {
		d.judgeChecks(s)
	}
	// Gates that are closed keep their place in the budget, and a certain failure goes before a doubtful one.
	for turn := range 3 {
		for i := range d.pods {
			if p := &d.pods[i]; p.turn() == turn {
				p.remember(d.Now)
				p.To = d.gate(p)
			}
		}
	}
	if in.Role == Lead {
		d.evict()
	}
	for _, s := range in.Services {
		d.takeTurns(s)
		s.reportDisagreements()
		s.end(in.Role)
	}
	return d.out
}

func (p *pod) turn() int {
	switch {
	case p.Gated && (!p.Gate.Open || p.Closing):
		return 0
	case p.refused:
		return 1
	default:
		return 2
	}
}

func (d *decider) gate(p *pod) gatedpod.Gate {
	const byAnnotation = " by the annotation " + gatedpod.KeyOverride + "; remove it to let the checks decide"
	switch {
	case !p.Gated && d.Role != Observe:
		return p.Gate
	case d.Role == Follow && !d.rescues(p):
		return p.Gate
	case p.Config.Override == gatedpod.OverrideClosed:
		return p.shut(gatedpod.Overridden, "closed"+byAnnotation)
	case p.Gate.Open && p.Gate.Reason == gatedpod.Released:
		return p.Gate
	case p.Config.Override == gatedpod.OverrideOpen:
		return p.open(gatedpod.Overridden, "opened"+byAnnotation)
	case d.Role == Observe:
		return p.observed()
	case p.ownWord == nil && d.checkHasVanished(p):
		return p.Gate
	case p.passes():
		return d.dampen(p, p.ready())
	case p.Gate.Open && p.covered() && p.Gate.Reason == gatedpod.OpenedAfterTimeout:
		return p.Gate
	case p.covered() && p.ownWord != nil:
		return p.shutFor(p.ownWord)
	case p.covered() && p.Gate.Reason == gatedpod.OpenedAsLastResort:
		return d.lastResortGate(p)
	case p.covered() && !p.fellSilent():
		return d.dampen(p, d.servedGate(p))
	default:
		return d.newGate(p)
	}
}

// LooksCutOff reports whether the gate is what a leader leaves that cannot reach the pod.
func LooksCutOff(gate gatedpod.Gate) bool {
	return !gate.Open && gate.Reason.Info().Unreachable
}

// rescues reports whether a follower has found the pod passing for so long that the leader must be cut off.
func (d *decider) rescues(p *pod) bool {
	if !LooksCutOff(p.Gate) || !p.passes() {
		return false
	}
	return d.reached(evidence.Latest(p.lastChange(), p.reasonSeenAt).Add(rescueWait))
}

// checkHasVanished reports whether the gate stays closed for a check whose registration or Service has just gone.
func (d *decider) checkHasVanished(p *pod) bool {
	if p.Gate.Open || p.closedBy == "" || p.isRegistered(p.closedBy) {
		p.vanishedAt = time.Time{}
		return false
	}
	p.vanishedAt = cmp.Or(p.vanishedAt, d.Now)
	return !d.reached(p.vanishedAt.Add(vanishedWait))
}

// fellSilent reports whether the status endpoint said "not ready" and has since stopped answering, which does not
// take that back.
func (p *pod) fellSilent() bool {
	silent := len(p.failures) > 0 && p.failures[0].kind() == probe.Status && p.failures[0].NoReply
	return silent && !p.Gate.Open && !p.Gate.Witnessed && p.Gate.Reason != gatedpod.ContainersNotReady
}

// dampen holds back the reopening of a flapping pod, unless a Service needs it.
func (d *decider) dampen(p *pod, to gatedpod.Gate) gatedpod.Gate {
	if to.Open && !p.Gate.Open && p.covered() && p.flaps.delay > 0 && p.unserved() == nil && !d.reached(p.flaps.reopenAt(p.Config)) {
		return p.Gate
	}
	return to
}

// unserved returns one of the pod's Services in which no other replica can take its place, or nil.
func (p *pod) unserved() *Service {
	if i := slices.IndexFunc(p.Services, func(s *Service) bool { return s.Name != "" && s.others(p) == 0 }); i >= 0 {
		return p.Services[i]
	}
	return nil
}

func (p *pod) observed() gatedpod.Gate {
	switch {
	case p.ownWord != nil:
		return p.shutFor(p.ownWord)
	case len(p.failures) > 0:
		return p.shutFor(&p.failures[0])
	case p.pending:
		return gatedpod.Gate{}
	default:
		return p.ready()
	}
}

func (p *pod) ready() gatedpod.Gate {
	return p.open(gatedpod.Ready, p.describePass())
}

func (p *pod) open(reason gatedpod.Reason, message string) gatedpod.Gate {
	return gatedpod.Gate{Open: true, Reason: reason, Message: message, Covers: cmp.Or(p.Containers.NewestStart, p.Gate.Covers), Canaries: p.canaryResults()}
}

// openInSpiteOf words the message so that Gate.Cause finds the failure.
func (p *pod) openInSpiteOf(f *failure, reason gatedpod.Reason, because string) gatedpod.Gate {
	return p.open(reason, fmt.Sprintf("%s, in spite of %s: %s", because, f.Reason, f.Message))
}

func (d *decider) held(p *pod, f *failure, because string) gatedpod.Gate {
	suspended := p.suspends(f)
	if suspended && f.Reason != gatedpod.InvalidConfig {
		because = "the check is suspended, since it tells no replica from another"
	}
	gate := p.openInSpiteOf(f, gatedpod.Held, "kept open because "+because)
	if gate.Suspended, gate.HeldSince = suspended, p.Gate.HeldSince; p.Gate.Reason != gatedpod.Held {
		gate.HeldSince = d.Now.Truncate(time.Second)
	}
	return gate
}

func (p *pod) shutFor(f *failure) gatedpod.Gate {
	message := f.Message
	switch {
	case f == p.ownWord && p.Config.Invalid != "":
		message += "; also, " + p.Config.Invalid
	case f.Hint != "" && !p.covered():
		message += "; " + f.Hint
	}
	gate := p.shut(f.Reason, message)
	if f.check != nil && len(f.check.Registrations) > 0 && !f.SelfReported {
		p.closedBy = f.check.Registrations[0].String()
	}
	return gate
}

func (p *pod) shut(reason gatedpod.Reason, message string) gatedpod.Gate {
	gate := gatedpod.Gate{Reason: reason, Message: message, Covers: p.Gate.Covers, Canaries: p.canaryResults()}
	// Containers that were let in without passing must not count as having served.
	if p.unproven {
		gate.Covers = time.Time{}
	}
	return gate
}
