package reconcile

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"syncgate.dev/syncgate/internal/controller/election"
	"syncgate.dev/syncgate/internal/controller/metrics"
	"syncgate.dev/syncgate/internal/gatedpod"
	"syncgate.dev/syncgate/internal/plaintext"
)

// prepareEviction uses the verdict up, so that an eviction is sent once.
func (r *Reconciler) prepareEviction(c *change) *change {
	c.tracked.verdict.Evict = false
	for _, g := range c.groups {
		g.Evicting = true
	}
	return c
}

func (r *Reconciler) evict(ctx context.Context, c *change) {
	sentAt := r.world.Clock.Now()
	defer func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		for _, g := range c.groups {
			g.Evicting = false
			r.world.QueueDecide(g.key)
		}
	}()
	sent, err := r.sendEviction(ctx, c)
	r.mu.Lock()
	defer r.mu.Unlock()
	// Without a clear refusal the pod may have been evicted, so the others wait as if it had been.
	var refusal *apierrors.StatusError
	if sent && (!errors.As(err, &refusal) || apierrors.IsTimeout(err) || apierrors.IsServerTimeout(err)) {
		for _, g := range c.groups {
			g.NoteEviction(c.pod, sentAt)
		}
	}
	logger := klog.FromContext(ctx).WithValues("pod", c.tracked.key, "reason", c.from.Reason)
	if err == nil {
		r.world.Metrics.CountEviction(metrics.Evicted)
		logger.Info("Evicted")
		r.world.Events.Event(c.pod, corev1.EventTypeWarning, "Evicted", plaintext.Clean(fmt.Sprintf(
			"evicted to end its calls, since it has been closed for longer than %s while another replica passes: %s: %s",
			gatedpod.KeyReplaceAfter, c.from.Reason, c.from.Message), gatedpod.MaxMessageBytes))
		return
	}
	if c.tracked.EvictionRefusedAt = r.world.Clock.Now(); !sent || apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return
	}
	result, reason, text := metrics.EvictionFailed, "EvictionFailed", plaintext.Clean(err.Error(), gatedpod.MaxMessageBytes/2)
	if apierrors.IsTooManyRequests(err) {
		result, reason = metrics.EvictionBlocked, "EvictionBlocked"
	}
	if apierrors.HasStatusCause(err, policyv1.DisruptionBudgetCause) {
		text += " Closed pods count against their own budget, unless it has unhealthyPodEvictionPolicy: AlwaysAllow."
	}
	r.world.Metrics.CountEviction(result)
	if text != c.tracked.evictionError {
		c.tracked.evictionError = text
		logger.Error(errors.New(text), "Cannot evict; retrying")
		r.world.Events.Event(c.pod, corev1.EventTypeWarning, reason, "cannot evict the pod, and will try again: "+text)
	}
}

func (r *Reconciler) sendEviction(ctx context.Context, c *change) (sent bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	pods := r.world.Pods(c.pod.Namespace)
	// The pod itself may have restarted or been overridden, unknown to the cache.
	if err := confirmVersions(ctx, pods, append(c.Relies, c.pod)); err != nil {
		return false, err
	}
	if r.world.Authority() != election.Lead {
		return false, errOutdated
	}
	return true, pods.EvictV1(ctx, &policyv1.Eviction{
		ObjectMeta:    metav1.ObjectMeta{Namespace: c.pod.Namespace, Name: c.pod.Name},
		DeleteOptions: &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &c.pod.UID}},
	})
}
