package reconcile

import (
	"slices"

	"syncgate.dev/syncgate/internal/controller/decision"
	"syncgate.dev/syncgate/internal/controller/evidence"
	"syncgate.dev/syncgate/internal/gatedpod"
	"syncgate.dev/syncgate/internal/webhooks"
)

// canaryVersions lets a canary's last good version stay in force after a bad edit.
type canaryVersions struct {
	current webhooks.Canary
	// problem says why the current one cannot be used. Some problems show only when it is sent.
	problem string
	// good is nil unless an earlier version had no problem.
	good *webhooks.Canary
}

func (g *group) noteCanaries(service *webhooks.Service) {
	before := g.canaries
	g.canaries = map[string]*canaryVersions{}
	for _, canary := range service.Settings.Canaries {
		now := &canaryVersions{current: canary, problem: canary.Invalid}
		switch last := before[canary.Name]; {
		case last == nil:
		case last.current.Digest == canary.Digest && canary.Invalid == "":
			now = last
		case last.problem == "":
			now.good = new(last.current)
		default:
			now.good = last.good
		}
		g.canaries[canary.Name] = now
	}
}

// withGoodCanaries returns the Service with the last good version of each canary after the current ones.
func (g *group) withGoodCanaries(service *webhooks.Service) *webhooks.Service {
	for _, canary := range service.Settings.Canaries {
		if versions := g.canaries[canary.Name]; versions != nil && versions.problem != "" && versions.good != nil {
			service = new(*service)
			service.Settings.Canaries = append(slices.Clip(service.Settings.Canaries), *versions.good)
		}
	}
	return service
}

// keepGoodCanaries learns from the newest try of each canary whether it can be used, and plans anew if that is news.
func (r *Reconciler) keepGoodCanaries(g *group) {
	replan := false
	for name, versions := range g.canaries {
		newest := evidence.None
		for _, t := range g.members {
			if i := slices.IndexFunc(t.Checks, func(c decision.Check) bool { return c.Canary == name && c.Service == g.key.Service }); i >= 0 {
				if latest := t.Checks[i].Series.Latest(); latest.Began.After(newest.Began) {
					newest = latest
				}
			}
		}
		if !newest.Known() {
			continue
		}
		problem := ""
		if newest.Reason == gatedpod.InvalidConfig {
			problem = newest.Message
		}
		replan = replan || versions.good != nil && (problem == "") != (versions.problem == "")
		versions.problem = problem
	}
	if replan {
		for _, t := range g.members {
			r.plan(t)
		}
	}
}
