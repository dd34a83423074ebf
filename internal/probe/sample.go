package probe

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/utils/ptr"

	"syncgate.dev/syncgate/internal/gatedpod"
	"syncgate.dev/syncgate/internal/webhooks"
)

// Sample sends requests whose right answers no one has written down. Any answer passes, and the caller compares
// Result.Answers with those of the other replicas. A pod has one such check for each Service.
var Sample = &Kind{Name: "sample", NoReply: gatedpod.WebhookUnreachable, Costly: true, Interval: callInterval, MaxAge: callMaxAge, plan: planSamples}

func (t *Target) compares(service *webhooks.Service) bool {
	return ptr.Deref(service.Settings.Compare, t.Compare)
}

func planSamples(t *Target) (checks []Check) {
	for _, service := range t.Match.Services {
		prober := sampler{builtIn: t.compares(service)}
		claim := fmt.Sprint("samples ", service.Name, " ", prober.builtIn)
		for _, canary := range service.Settings.Canaries {
			if canary.IsSample() {
				prober.own, claim = append(prober.own, canary), claim+" "+canary.Name+" "+canary.Digest
			}
		}
		if !prober.builtIn && len(prober.own) == 0 {
			continue
		}
		ports, check := t.servicePorts(service, claim)
		if !slices.ContainsFunc(check.Registrations, takesSamples) {
			continue
		}
		if why := t.whyNoCalls(); why != "" {
			return []Check{remark(why)}
		}
		check.open = func(env Env) Prober { return sampler{newAsker(env, ports...), prober.builtIn, prober.own} }
		checks = append(checks, check)
	}
	return checks
}

func takesSamples(registration webhooks.Registration) bool {
	return registration.Admission != nil && isCalled(registration)
}

type sampler struct {
	*asker
	// builtIn means that samples are made from the rules too.
	builtIn bool
	own     []webhooks.Canary
}

func (p sampler) Probe(ctx context.Context) Result {
	wanted := func(to webhooks.Registration) bool { return p.builtIn && takesSamples(to) }
	questions, notSent := p.forEachPath(wanted, func(to *webhooks.Registration) (questions []question, _ error) {
		samples, err := p.resolver.Samples(ctx, *to)
		for _, sample := range samples {
			questions = append(questions, question{what: "sample " + sample.Name, review: sample.Review})
		}
		return questions, err
	})
	for _, canary := range p.own {
		// The canary's own check reports one that cannot be used.
		own, _ := p.canaryQuestions(ctx, canary)
		questions = append(questions, own...)
	}
	return p.survey(ctx, questions, notSent, func(answered int) string {
		if answered == 1 {
			return "a sample is answered"
		}
		return fmt.Sprintf("%d samples are answered", answered)
	})
}
