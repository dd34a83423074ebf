package reconcile

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"syncgate.dev/syncgate/internal/controller/decision"
	"syncgate.dev/syncgate/internal/controller/election"
	"syncgate.dev/syncgate/internal/controller/evidence"
	"syncgate.dev/syncgate/internal/gatedpod"
)

const (
	// writeTimeout outlasts the 30 s that a webhook may take, or one that hangs and fails open would
	// block every write.
	writeTimeout = 35 * time.Second
	// messageSettle is how long a message must have been wrong before it is rewritten. Most pods move on to
	// another reason sooner, and a configuration that is deleted and made again then costs no write.
	messageSettle = 5 * time.Second
	// messageInterval spaces the writes that change only the message.
	messageInterval = 30 * time.Second
)

// errOutdated means that the verdict rests on something that is no longer so.
var errOutdated = errors.New("the verdict is outdated")

// writing is where a pod's last verdict stands.
type writing struct {
	verdict decision.Verdict
	// decidedFor is the version that the verdict is for. It is nil once the pod's checks have been planned anew.
	decidedFor *corev1.Pod
	// queued means that Sync will be called, and refreshing that the gate opens once new evidence has come.
	queued, refreshing bool
	// opening means that our own opening is on its way, and closingUntil is how long a close may yet be stored.
	opening      bool
	closingUntil time.Time
	// wrongSince and rewrittenAt pace the writes that change only the message.
	wrongSince, rewrittenAt time.Time
	failure                 *writeFailure
	evictionError           string
}

// change is a write or an eviction that is about to be sent.
type change struct {
	decision.Verdict
	tracked *tracked
	// pod is the version that the verdict is for.
	pod         *corev1.Pod
	incarnation string
	from        gatedpod.Gate
	groups      []*group
	// closingBefore is what a refusal resets closingUntil to, since an earlier close may still arrive.
	closingBefore time.Time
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

func (t *tracked) needsWrite() bool {
	to := t.verdict.To
	if to == t.Gate {
		return false
	}
	to.Since = t.stored.Since
	return to != t.stored && (!to.SameVerdict(t.stored) || to.Text() != t.stored.Text())
}

// IsUrgent reports whether the pod should be synced before others: a close must not wait behind a thousand
// openings, and new evidence would go stale again at the back of the line.
func (r *Reconciler) IsUrgent(key types.NamespacedName) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	t := r.pods[key.Namespace][key.Name]
	return t != nil && (t.stored.Open || t.refreshing)
}

// Sync carries out the pod's last verdict. It returns when to call it again even if nothing happens, or zero.
func (r *Reconciler) Sync(ctx context.Context, key types.NamespacedName) (retryAt time.Time) {
	defer r.world.Metrics.Recover(ctx, "decide", key, func() { retryAt = r.world.Clock.Now().Add(panicRetry) })
	c, refresh, retryAt := r.prepare(ctx, key)
	// Waiting here, and not in the queue, keeps the evidence from going stale again behind other pods.
	if refresh != nil {
		r.world.Await(ctx, refresh)
		c, _, retryAt = r.prepare(ctx, key)
	}
	switch {
	case c == nil:
		return retryAt
	case c.Evict:
		r.evict(ctx, c)
		return time.Time{}
	default:
		stored, err := r.send(ctx, c)
		return r.settle(ctx, c, stored, err)
	}
}

// prepare returns the change that the verdict calls for now, or else the tries or the time that it waits for.
func (r *Reconciler) prepare(ctx context.Context, key types.NamespacedName) (_ *change, refresh []<-chan struct{}, retryAt time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := r.world.Clock.Now()
	if !r.tryToObserve(ctx, key, false) {
		return nil, nil, now.Add(panicRetry)
	}
	t := r.pods[key.Namespace][key.Name]
	if t == nil {
		return nil, nil, time.Time{}
	}
	// Whatever has outdated the verdict has also queued the next decision.
	if t.queued, t.refreshing = false, false; t.decidedFor != t.Pod {
		return nil, nil, time.Time{}
	}
	c := &change{Verdict: t.verdict, tracked: t, pod: t.Pod, incarnation: t.Containers.Incarnation, from: t.stored, groups: t.groups, closingBefore: t.closingUntil}
	if c.Evict && r.authority == election.Lead {
		return r.prepareEviction(c), nil, time.Time{}
	}
	if c.Evict = false; !t.needsWrite() || !permits(r.authority, c.from, c.To) {
		return nil, nil, time.Time{}
	}
	if c.To.SameVerdict(c.from) {
		t.wrongSince = evidence.Earliest(t.wrongSince, now)
		retryAt = evidence.Latest(t.wrongSince.Add(messageSettle), t.rewrittenAt.Add(messageInterval))
	}
	if retryAt = evidence.Latest(retryAt, t.failure.retryAt(t.Pod, c.To)); now.Before(retryAt) {
		return nil, nil, retryAt
	}
	if isNew := !c.To.Covers.Equal(t.Gate.Covers); !c.from.Open && (c.To.Reason == gatedpod.Ready || c.To.Reason == gatedpod.Held && isNew) {
		if refresh, t.refreshing = t.refresh(now); t.refreshing {
			return nil, refresh, time.Time{}
		}
	}
	// Two replicas must never close with each other for a witness:
	//  1. A fails while B passes. A's close is sent, and times out.
	//  2. A recovers and B fails, while A's gate still reads True.
	//  3. B closes with A for its witness, and then A's close is stored after all.
	// So A does not count as serving for as long as its close may arrive.
	if t.opening = c.To.Open; c.from.Open && !c.To.Open {
		t.closingUntil = now.Add(writeTimeout)
	}
	return c, nil, time.Time{}
}

func permits(authority election.Authority, from, to gatedpod.Gate) bool {
	opens := !from.Open && to.Open
	return authority == election.Lead || authority == election.OpenOnly && opens || opens && to.Reason == gatedpod.Ready && decision.LooksCutOff(from)
}

// refresh asks again for every pass that is too old to open the gate on, or that came before the pod last changed.
// It reports whether there is one, or whether a check has found something else since the decision.
func (t *tracked) refresh(now time.Time) (answered []<-chan struct{}, outdated bool) {
	changedAt := t.voidBefore
	for i := range t.Checks {
		c := &t.Checks[i]
		latest, after := c.Series.Latest(), changedAt
		if changedAt = laterRecovery(changedAt, c); c.Fixed != nil || !c.Passes() {
			continue
		}
		if now.Sub(latest.Ended) > c.Kind.MaxAge {
			after = evidence.Latest(after, latest.Ended)
		}
		if done := c.Series.Want(after); done != nil {
			answered, outdated = append(answered, done), true
		}
		// A try that has ended since the line above has queued the next decision.
		outdated = outdated || !latest.SameFinding(c.Observation) || !latest.Began.After(after)
	}
	return answered, outdated
}

// confirmVersions reads the pods from the API server. The cache may lag, above all after an API outage or a
// change of leader.
func confirmVersions(ctx context.Context, pods PodClient, assumed []*corev1.Pod) error {
	for _, one := range assumed {
		live, err := pods.Get(ctx, one.Name, metav1.GetOptions{})
		if err != nil {
			return fmt.Errorf("read pod %s: %w", one.Name, err)
		}
		if live.ResourceVersion != one.ResourceVersion {
			return errOutdated
		}
	}
	return nil
}

func (r *Reconciler) send(ctx context.Context, c *change) (*corev1.Pod, error) {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	pods := r.world.Pods(c.pod.Namespace)
	if err := confirmVersions(ctx, pods, c.Relies); err != nil {
		return nil, err
	}
	if !permits(r.world.Authority(), c.from, c.To) {
		return nil, errOutdated
	}
	return gatedpod.WriteGate(ctx, pods, c.pod, r.world.Gate, c.To, r.world.Clock.Now())
}

// settle records how a write ended, and returns when to retry it.
func (r *Reconciler) settle(ctx context.Context, c *change, stored *corev1.Pod, err error) (retryAt time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	t := c.tracked
	defer func() { t.opening = false }()
	defer r.queueGroups(t)
	if err != nil {
		return r.failed(ctx, c, err)
	}
	if t.lastRunning.Incarnation == c.incarnation {
		t.restartedUnseen = false
	}
	// The cache may have brought a still newer version meanwhile, or the pod's end.
	if t.Pod.ResourceVersion == c.pod.ResourceVersion && len(t.groups) > 0 {
		t.superseded = append(t.superseded, c.pod.ResourceVersion)
		r.adopt(ctx, t, stored)
	}
	t.failure, t.closingUntil, t.wrongSince = nil, time.Time{}, time.Time{}
	if c.from.SameVerdict(c.To) {
		t.rewrittenAt = r.world.Clock.Now()
	}
	r.announce(ctx, c)
	return time.Time{}
}
