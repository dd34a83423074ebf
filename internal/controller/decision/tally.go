package decision

import (
	"iter"
	"slices"
	"time"

	"syncgate.dev/syncgate/internal/controller/evidence"
	"syncgate.dev/syncgate/internal/gatedpod"
	"syncgate.dev/syncgate/internal/probe"
)

// witnessesAsked bounds the work for a failing pod, however many replicas there are. One witness is enough;
// the others stand in should it be slow to answer.
const witnessesAsked = 3

// tally is how one Service's replicas fare in one check.
type tally struct {
	votes
	claim string
	// suspendedFor has the reasons with which the replicas fail, while the check is suspended.
	suspendedFor []gatedpod.Reason
	usedAt       time.Time
	canary       canaryMemory
	turns        turnMemory
	questions    map[string]*question
}

// votes is the part of a tally that each decision counts anew.
type votes struct {
	// passing, pending and failing have the serving replicas. unusable has those that pass this check, but whose
	// certificate is refused.
	passing, unusable, pending, failing []voter
	// served and waiting have, for a call, the replicas that have served and those that have not.
	served, waiting []voter
	// failedAt is when the newest failure began, of any replica.
	failedAt time.Time
}

// voter is one replica in one check.
type voter struct {
	*pod
	check *Check
}

// tallies yields the check's tally in its own Service, or in all of the pod's if it is about the pod itself.
func (p *pod) tallies(c *Check, claim string) iter.Seq[*tally] {
	return func(yield func(*tally) bool) {
		for _, s := range p.Services {
			if (c == nil || c.Service == "" || c.Service == s.Name) && !yield(s.tally(claim)) {
				return
			}
		}
	}
}

// vote counts the pod in its Services, and in the tally of each of its checks.
func (d *decider) vote(p *pod) {
	basicsPass, unreachable, ignorable := p.ownWord == nil, false, false
	for i := range p.Checks {
		if c := &p.Checks[i]; c.Kind.Basic {
			last := c.LastConfirmed().Reason.Info()
			basicsPass = basicsPass && (c.Passes() || c.Ignorable)
			unreachable, p.refused = unreachable || last.Unreachable, p.refused || last.Certificate && !c.Ignorable
			p.verified, ignorable = p.verified || c.verifies(), ignorable || c.Ignorable
		}
	}
	p.refused = p.refused || ignorable && !p.verified
	for _, s := range p.Services {
		s.count(p, basicsPass && !p.refused, unreachable)
	}
	for i := range p.Checks {
		c := &p.Checks[i]
		if c.Kind.Advisory || c.SelfReported || c.Skipped && c.Fixed != nil {
			continue
		}
		if c.Kind.IsCall() && c.Fixed == nil {
			for t := range p.tallies(c, c.Claims[0]) {
				t.enrol(voter{p, c})
			}
		}
		switch f := failureOf(c); {
		case c.Skipped || p.repeatsHandshake(c) || p.hasGoodVersion(c):
		case c.Passes() && p.refused:
			p.cast(c, c.Claims, func(t *tally) *[]voter { return &t.unusable })
		case c.Passes():
			p.cast(c, c.Claims, func(t *tally) *[]voter { return &t.passing })
		case !c.Known() || !f.confirmed && p.serving:
			p.cast(c, c.Claims, func(t *tally) *[]voter { return &t.pending })
		default:
			p.cast(c, []string{f.claim}, func(t *tally) *[]voter {
				t.failedAt = evidence.Latest(t.failedAt, c.Since)
				return &t.failing
			})
		}
	}
}

func (p *pod) cast(c *Check, claims []string, list func(*tally) *[]voter) {
	for _, claim := range claims {
		for t := range p.tallies(c, claim) {
			if voters := list(t); p.serving {
				*voters = append(*voters, voter{p, c})
			}
		}
	}
}

func (t *tally) enrol(v voter) {
	if v.hasServed() {
		t.served = append(t.served, v)
	} else if v.Gated {
		t.waiting = append(t.waiting, v)
	}
}

// judgeChecks finds which of the Service's checks are suspended, and which replicas answer unlike the others.
func (d *decider) judgeChecks(s *Service) {
	s.noteLoss(d.Now)
	for _, t := range s.tallies {
		switch {
		case len(t.passing)+len(t.unusable) > 0:
			t.suspendedFor = nil
		case len(t.failing) > 0 && len(t.pending) == 0:
			t.suspendedFor = t.suspendedFor[:0]
			for _, v := range t.failing {
				if reason := failureOf(v.check).Reason; reason != gatedpod.CanaryFailed && !slices.Contains(t.suspendedFor, reason) {
					t.suspendedFor = append(t.suspendedFor, reason)
				}
			}
		}
		// A pass from before another replica's failure may be about to end as well.
		if !t.failedAt.IsZero() && d.Role != Follow {
			for _, v := range firstServing(&t.passing) {
				d.triedAfter(v.check, t.failedAt)
			}
		}
		if len(t.served) > 0 && t.served[0].check.Kind == probe.Canary {
			d.judgeCanary(s, t)
		}
		d.compare(s, t)
		if finding := t.suspension(); finding != "" {
			s.report.Suspended = append(s.report.Suspended, finding)
		}
	}
}

// suspension says what a suspended check finds. It is empty for one that is in force, or that no replica fails now.
func (t *tally) suspension() string {
	if len(t.failing) == 0 || len(t.suspendedFor) == 0 && t.canary.suspendedAt.IsZero() {
		return ""
	}
	f := failureOf(t.failing[0].check)
	return string(f.Reason) + ": " + f.Message
}

// suspends reports whether the failure is one that tells this pod from no other.
func (p *pod) suspends(f *failure) (suspended bool) {
	if f.check == nil || f.difference != nil {
		return false
	}
	for t := range p.tallies(f.check, f.claim) {
		switch {
		case f.Reason == gatedpod.InvalidConfig:
			return true
		case f.Reason == gatedpod.CanaryFailed:
			return !t.canary.suspendedAt.IsZero()
		case len(t.passing) > 0:
			return false
		}
		// An object of our own making holds a pod back only if another replica copes with it.
		suspended = suspended || slices.Contains(t.suspendedFor, f.Reason) || f.MaybeOurFault && len(t.pending) == 0
	}
	return suspended
}

// firstServing returns the first few that the decision has not closed, and drops those that it has.
func firstServing(voters *[]voter) []voter {
	for i := 0; i < min(len(*voters), witnessesAsked); {
		if (*voters)[i].serving {
			i++
		} else {
			(*voters)[i] = (*voters)[0]
			*voters = (*voters)[1:]
		}
	}
	return (*voters)[:min(len(*voters), witnessesAsked)]
}

// witnesses returns serving replicas that pass. One that cannot be called is no witness against one that can.
func (t *tally) witnesses(against *pod) []voter {
	if found := firstServing(&t.passing); len(found) > 0 || against.verified && !against.refused {
		return found
	}
	return firstServing(&t.unusable)
}

// mayHaveWitness asks less than closing does, so that a gate does not flap between the two.
func (t *tally) mayHaveWitness(against *pod) bool {
	return len(t.witnesses(against)) > 0 || len(firstServing(&t.pending)) > 0
}

func (s *Service) tally(claim string) *tally {
	t := s.byClaim[claim]
	if t == nil {
		t = &tally{claim: claim, canary: canaryMemory{sawItSet: s.watched}}
		s.byClaim[claim] = t
		s.tallies = append(s.tallies, t)
	}
	t.usedAt = s.now
	return t
}
