package decision

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"syncgate.dev/syncgate/internal/controller/evidence"
	"syncgate.dev/syncgate/internal/gatedpod"
	"syncgate.dev/syncgate/internal/probe"
	"syncgate.dev/syncgate/internal/webhooks"
)

// findings is what one pod's checks amount to, whatever its gate is.
type findings struct {
	// ownWord is set if the pod or its kubelet says that it is not ready.
	ownWord *failure
	// failures has the others, in the order of the plan.
	failures []failure
	// pending means that a check has yet to answer, and pendingFirst that it comes before every failure.
	pending, pendingFirst bool
	// verified and refused mean that some registration accepts the certificate, and that calls fail for it.
	verified, refused bool
}

// failure is a check that does not pass.
type failure struct {
	*probe.Result
	// check is nil for the kubelet's word and for a bad annotation.
	check *Check
	// claim is what a witness must have passed.
	claim     string
	confirmed bool
	// difference is set for a failure that comparing has found.
	difference *difference
}

func (f *failure) kind() *probe.Kind {
	if f.check == nil {
		return nil
	}
	return f.check.Kind
}

func (p *pod) passes() bool {
	return p.ownWord == nil && len(p.failures) == 0 && !p.pending
}

func (p *pod) findOwnWord() {
	// With a status endpoint, waiting for a readinessProbe would only add to the delay. The kubelet waits for it anyway.
	if !p.Containers.Running || p.Config.Status == nil && !p.Containers.Ready {
		message := p.Containers.Problem
		for _, c := range p.Checks {
			if c.Kind.Advisory && c.Reason != "" {
				message += "; its readinessProbe " + c.Message
			}
		}
		p.ownWord = &failure{Result: &probe.Result{Reason: gatedpod.ContainersNotReady, Message: message}, claim: probe.ContainersReady, confirmed: true}
	} else if i := slices.IndexFunc(p.Checks, func(c Check) bool { return c.SelfReported && !c.Kind.Advisory }); i >= 0 {
		p.ownWord = new(failureOf(&p.Checks[i]))
	}
}

// saysNotReady is wider than the pod's own word: one miss does not take that back, and the kubelet counts too.
func (p *pod) saysNotReady() bool {
	return !p.Containers.Ready || slices.ContainsFunc(p.Checks, func(c Check) bool { return c.LastConfirmed().SelfReported && !c.Kind.Advisory })
}

// failureOf lets a wrong answer stand while the pod gives no other.
func failureOf(c *Check) failure {
	result := cmp.Or(c.Wrong, &c.Result)
	return failure{Result: result, check: c, claim: c.Claim(*result), confirmed: c.Confirmed() || c.Wrong != nil && c.Right == 0}
}

// repeatsHandshake reports whether a call says no more than the pod's failing handshake does.
func (p *pod) repeatsHandshake(c *Check) bool {
	if !c.Kind.IsCall() || c.Wrong != nil || c.Passes() || c.Fixed != nil {
		return false
	}
	if info := c.Reason.Info(); c.Known() && !info.Unreachable && !info.Certificate {
		return false
	}
	return slices.ContainsFunc(p.Checks, func(h Check) bool {
		return h.Kind == probe.Handshake && h.Service == c.Service && h.Reason != "" && !h.Ignorable
	})
}

func (d *decider) findFailures(p *pod) {
	if p.Config.Invalid != "" {
		p.failures = append(p.failures, failure{Result: &probe.Result{Reason: gatedpod.InvalidConfig, Message: p.Config.Invalid}, confirmed: true})
	}
	for i := range p.Checks {
		switch c := &p.Checks[i]; {
		case c.Kind.Advisory || c.Passes() || c.SelfReported || p.repeatsHandshake(c) || p.hasGoodVersion(c):
		case !c.Known():
			p.pending, p.pendingFirst = true, p.pendingFirst || len(p.failures) == 0
		case p.isSetAside(c):
			p.Ignored = append(p.Ignored, *c)
		default:
			p.failures = append(p.failures, failureOf(c))
		}
	}
	// A bad canary must hide no real failure, and CABundleMissing must mean that all else passes.
	last := []gatedpod.Reason{gatedpod.InvalidConfig, gatedpod.CABundleMissing}
	if len(p.failures) > 1 && p.Config.Invalid == "" {
		slices.SortStableFunc(p.failures, func(a, b failure) int { return slices.Index(last, a.Reason) - slices.Index(last, b.Reason) })
	}
}

// hasGoodVersion reports whether the check is that of a canary after a bad edit, whose last good version is asked too.
func (p *pod) hasGoodVersion(c *Check) bool {
	return c.Reason == gatedpod.InvalidConfig && slices.ContainsFunc(p.Checks, func(other Check) bool {
		return other.Canary == c.Canary && other.Service == c.Service && other.Reason != gatedpod.InvalidConfig
	})
}

// isSetAside reports whether the check fails only for registrations that do not matter, and that no replica meets.
func (p *pod) isSetAside(c *Check) bool {
	if !c.Ignorable {
		return false
	}
	for t := range p.tallies(c, c.Claim(c.Result)) {
		if t.mayHaveWitness(p) {
			return false
		}
	}
	return slices.ContainsFunc(p.Checks, func(other Check) bool {
		// A call does not report the certificate. Its port's handshake does.
		return other.verifies() && (c.Certificate == probe.Certificate{} || c.Certificate.Fingerprint == other.Certificate.Fingerprint)
	})
}

func (c *Check) verifies() bool {
	return c.Passes() && c.CA != probe.Certificate{}
}

// isRegistered reports whether the registration leads to the pod. anyRegistration matches each.
func (p *pod) isRegistered(name string) bool {
	return slices.ContainsFunc(p.Match.Services, func(s *webhooks.Service) bool {
		return slices.ContainsFunc(s.Registrations, func(r webhooks.Registration) bool { return name == anyRegistration || r.String() == name })
	})
}

// lastChange is when the last of the pod's checks came to find what it finds now.
func (p *pod) lastChange() (at time.Time) {
	for _, c := range p.Checks {
		if c.Fixed == nil && !c.Kind.Advisory && (c.Passes() || c.Reason == gatedpod.CABundleMissing) {
			at = evidence.Latest(at, c.Since)
		}
	}
	return at
}

func (p *pod) describePass() string {
	checked := make([]string, 0, len(p.Checks))
	for _, c := range p.Checks {
		if !c.Kind.Advisory && c.Passes() && !slices.Contains(checked, c.Message) {
			checked = append(checked, c.Message)
		}
	}
	return strings.Join(append(checked, p.Notices()...), "; ")
}

// Notices says which registrations are set aside.
func (v *Verdict) Notices() (notices []string) {
	for _, c := range v.Ignored {
		if c.Kind != probe.Handshake {
			continue
		}
		by, why, advice := c.Registrations[0], "it fails open", "delete it if it is a leftover, or correct it"
		if by.Weight == webhooks.NeverCalled {
			why = "it is never called"
		}
		if by.Conversion != nil {
			advice = "correct it before the CRD gets a second version"
		}
		notices = append(notices, fmt.Sprintf("%s refuses the certificate as %s, and is ignored because %s; %s", by, c.Reason, why, advice))
	}
	return notices
}

func (p *pod) canaryResults() (results gatedpod.CanaryResults) {
	for _, c := range p.Checks {
		if c.Canary == "" {
			continue
		}
		result := cmp.Or(string(c.Reason), gatedpod.CanaryPassed)
		switch info := c.Reason.Info(); {
		case !c.Known():
			result = gatedpod.CanaryPending
		case c.Skipped || info.Certificate || info.Unreachable:
			result = gatedpod.CanaryNotSent
		}
		results = results.With(c.Canary, result)
	}
	return results
}
