package reconcile

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"syncgate.dev/syncgate/internal/webhooks"
)

// Replicas returns the known pods of a Service, which must not be changed.
func (r *Reconciler) Replicas(service types.NamespacedName) (pods []*corev1.Pod) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if g := r.groups[Key{Namespace: service.Namespace, Service: service.Name}]; g != nil {
		for _, t := range g.members {
			pods = append(pods, t.Pod)
		}
	}
	return pods
}

// WarnPastLimit tells that there is no room to cover the Service.
func (r *Reconciler) WarnPastLimit(ctx context.Context, service *webhooks.Service) {
	r.mu.Lock()
	defer r.mu.Unlock()
	w := warning{"NotCovered", "its new pods get no gate: " + webhooks.PastLimit.Message}
	klog.FromContext(ctx).Info(w.reason, "service", klog.KRef(service.Namespace, service.Name), "message", w.text)
	r.warn(referenceTo(service), nil, []warning{w})
}
