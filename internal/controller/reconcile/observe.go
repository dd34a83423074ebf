package reconcile

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"syncgate.dev/syncgate/internal/controller/decision"
	"syncgate.dev/syncgate/internal/controller/evidence"
	"syncgate.dev/syncgate/internal/gatedpod"
	"syncgate.dev/syncgate/internal/probe"
	"syncgate.dev/syncgate/internal/webhooks"
)

// tracked is what this process knows of a pod. All of it may be lost at any time.
type tracked struct {
	// Replica has the newest version of the pod: the cache's, or what our own write returned.
	decision.Replica
	key     types.NamespacedName
	hasGate bool
	groups  []*group
	// stops has a function for each of the checks.
	stops []func()
	// superseded are the resource versions that our writes replaced and the cache may still hold.
	superseded []string
	// stored is the pod's condition or, when observing, the last verdict.
	stored gatedpod.Gate

	// lastRunning is the containers as they last ran.
	lastRunning gatedpod.Containers
	// restartedUnseen marks a restart within the second of the last start, which lastProbeTime cannot show.
	restartedUnseen bool
	// voidBefore is when the pod was last found not ready, by the kubelet or by another controller.
	voidBefore time.Time

	unknownKeys []string
	warned      []warning
	writing
}

// observe brings the pod's checks and groups up to date. After a panic it leaves that to Sync, which keeps trying.
func (r *Reconciler) observe(ctx context.Context, key types.NamespacedName) {
	if !r.tryToObserve(ctx, key, true) {
		r.world.QueueSync(key)
	}
}

func (r *Reconciler) tryToObserve(ctx context.Context, key types.NamespacedName, replan bool) (ok bool) {
	defer r.world.Metrics.Recover(ctx, "observe", key, func() { r.forget(ctx, r.pods[key.Namespace][key.Name]) })
	cached, t := r.world.CachedPod(key), r.pods[key.Namespace][key.Name]
	if t != nil && (cached == nil || cached.UID != t.Pod.UID) {
		r.forget(ctx, t)
		t = nil
	}
	switch {
	case cached == nil:
	case t == nil:
		if r.pods[key.Namespace] == nil {
			r.pods[key.Namespace] = map[string]*tracked{}
		}
		t = &tracked{key: key, hasGate: gatedpod.HasGate(cached, r.world.Gate), lastRunning: gatedpod.InspectContainers(cached)}
		t.Pod, t.Gated, t.FoundRunning = cached, t.hasGate && !r.world.Observe, t.lastRunning.Running
		r.pods[key.Namespace][key.Name] = t
		r.adopt(ctx, t, cached)
	case cached != t.Pod && !slices.Contains(t.superseded, cached.ResourceVersion):
		t.superseded = nil
		r.adopt(ctx, t, cached)
	case replan:
		r.adopt(ctx, t, t.Pod)
	}
	return true
}

func (r *Reconciler) forget(ctx context.Context, t *tracked) {
	if t == nil {
		return
	}
	if delete(r.pods[t.key.Namespace], t.key.Name); len(r.pods[t.key.Namespace]) == 0 {
		delete(r.pods, t.key.Namespace)
	}
	r.runChecks(t, nil)
	r.join(ctx, t, nil)
}

// adopt takes a version of the pod, and all that follows from it and from the catalog.
func (r *Reconciler) adopt(ctx context.Context, t *tracked, pod *corev1.Pod) {
	now := r.world.Clock.Now()
	t.Pod, t.Containers, t.Config, t.Match = pod, gatedpod.InspectContainers(pod), gatedpod.ParseConfig(pod), r.world.Catalog().Match(pod)
	t.Ready, t.unknownKeys = gatedpod.IsTrue(pod, corev1.PodReady), gatedpod.UnknownKeys(pod)
	// An observer opens no gate, so it goes by the containers.
	if r.world.Observe {
		t.Ready = t.Containers.Ready
	} else if t.hasGate {
		t.noteGate(gatedpod.ReadGate(pod, r.world.Gate), now)
	}
	t.noteContainers(now)
	keys := r.keysOf(t)
	if at := evictedAt(pod); !at.IsZero() && !t.stored.Open && !t.stored.Covers.IsZero() {
		for _, key := range keys {
			r.group(key).NoteEviction(pod, at)
			r.world.QueueDecide(key)
		}
	}
	if len(keys) == 0 || gatedpod.Finished(pod) {
		r.forget(ctx, t)
		return
	}
	r.join(ctx, t, keys)
	r.plan(t)
	r.queueGroups(t)
}

// evictedAt reads from the pod when it was evicted, which any controller may have done.
func evictedAt(pod *corev1.Pod) time.Time {
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.DisruptionTarget && c.Status == corev1.ConditionTrue && c.Reason == "EvictionByEvictionAPI" {
			return c.LastTransitionTime.Time
		}
	}
	return time.Time{}
}

// queueGroups needs to queue only one, since they are decided together.
func (r *Reconciler) queueGroups(t *tracked) {
	if len(t.groups) > 0 {
		r.world.QueueDecide(t.groups[0].key)
	}
}

// judges reports whether the pod has a gate or, when observing, could do with one.
func (r *Reconciler) judges(t *tracked) bool {
	return t.hasGate || r.world.Observe && t.hasWebhook()
}

func (t *tracked) hasWebhook() bool {
	return slices.ContainsFunc(t.Match.Services, func(s *webhooks.Service) bool { return len(s.Registrations) > 0 })
}

func (t *tracked) isSelectedBy(service string) bool {
	return slices.ContainsFunc(t.Match.Services, func(s *webhooks.Service) bool { return s.Name == service })
}

func (t *tracked) noteGate(gate gatedpod.Gate, now time.Time) {
	switch {
	case t.stored.Open && !gate.Open:
		// Whoever else has closed the gate may know more than our earlier tries.
		if !now.Before(t.closingUntil) {
			t.voidBefore = now
		}
		t.closingUntil, t.ReachedByAnother = time.Time{}, false
	case !t.stored.Open && gate.Open:
		t.ReachedByAnother = decision.LooksCutOff(t.stored) && gate.Reason == gatedpod.Ready && !t.opening
	}
	t.stored = gate
}

func (t *tracked) noteContainers(now time.Time) {
	switch containers := t.Containers; {
	case !containers.Running:
		t.lastRunning.Ready = false
		return
	case containers.Incarnation != t.lastRunning.Incarnation:
		t.restartedUnseen = containers.NewestStart.Equal(t.lastRunning.NewestStart)
		t.FoundRunning, t.ReachedByAnother = false, false
	case containers.Ready && !t.lastRunning.Ready && t.Config.Status == nil && t.stored.Covers.Equal(containers.NewestStart):
		t.voidBefore = now
	}
	t.lastRunning = t.Containers
}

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
		case isNew && !c.Passes() && !c.Ignorable && c.Began.Before(changedAt):
			// Many webhooks start to listen, or to answer, only once they have synced.
			voidAt = changedAt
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

// adoptVerdict sets the pace of the pod's checks, and has it synced if that would change something.
func (r *Reconciler) adoptVerdict(ctx context.Context, t *tracked, verdict decision.Verdict) {
	t.verdict, t.decidedFor = verdict, t.Pod
	if verdict.To.Reason == gatedpod.Ready {
		t.ReachedByAnother = t.ReachedByAnother && slices.ContainsFunc(t.Checks, func(c decision.Check) bool { return !c.Passes() })
	}
	for _, c := range t.Checks {
		switch {
		case slices.ContainsFunc(verdict.Ignored, func(ignored decision.Check) bool { return ignored.Series == c.Series }):
			c.Series.SetStake(evidence.SetAside)
		case t.stored.Open || !t.Gated:
			c.Series.SetStake(evidence.GateOpen)
		default:
			c.Series.SetStake(evidence.GateClosed)
		}
	}
	switch {
	case !r.judges(t):
	case r.world.Observe:
		r.logObserved(ctx, t)
	default:
		r.warnOfPod(t)
		if !t.needsWrite() && !verdict.Evict {
			t.wrongSince, t.failure = time.Time{}, nil
		} else if !t.queued {
			t.queued = true
			r.world.QueueSync(t.key)
		}
	}
}
