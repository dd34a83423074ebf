package diagnosis

import (
	"cmp"
	"context"
	"slices"
	"sync"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"syncgate.dev/syncgate/internal/cli/cluster"
	"syncgate.dev/syncgate/internal/webhooks"
)

// anyNode stands for a kubelet, in matchConditions that exempt them all.
const anyNode = "system:node:any"

// blocksRecovery finds the webhooks that refuse, while they are down, what their own pods need from the rest of the cluster.
func blocksRecovery(ctx context.Context, s *snapshot, rec recorder) {
	critical := sync.OnceValue(func() []need { return s.criticalPods(ctx, rec) })
	others := otherWebhooks{snapshot: s, rec: rec, services: map[types.NamespacedName]*service{}}
	for _, svc := range s.services {
		others.services[svc.name] = svc
	}
	eachRegistration(func(_ context.Context, _ *snapshot, svc *service, r webhooks.Registration) *fault {
		if r.Admission == nil || r.Weight != webhooks.FailClosed || !svc.selectsPods() {
			return nil
		}
		needs := s.clusterNeeds(ctx, svc)
		// The pods are read only if the rules could match them, since that may take a further right.
		rules := webhooks.Registration{Admission: &admissionv1.ValidatingWebhook{Rules: r.Admission.Rules}}
		anyPod := podStart(&corev1.Pod{}, s.namespace(ctx, metav1.NamespaceSystem), "")
		if found, _ := blocked(rules, anyPod); len(found) > 0 {
			needs = append(needs, others.neededBy(ctx, svc)...)
			if anyPod[0].request.Namespace.Matches(r.Admission.NamespaceSelector) != webhooks.No {
				needs = append(needs, critical()...)
			}
		}
		f := s.deadlock(svc, r, needs, "Its own pods depend on those, so they can keep each other down.")
		if f != nil {
			f.when = " for good, if it has no replica when those are needed"
		}
		return f
	})(ctx, s, rec)
}

// clusterNeeds are what any pod of the Service needs: a node, the control plane and the root CA.
func (s *snapshot) clusterNeeds(ctx context.Context, svc *service) []need {
	const nodes, leases = "writes to nodes", "the control plane's Leases"
	system := s.namespace(ctx, metav1.NamespaceSystem)
	needs := slices.Concat(
		[]need{
			{what: nodes, request: webhooks.Request{Operation: admissionv1.Create, Resource: "nodes", ClusterScoped: true, User: anyNode}},
			{what: nodes, request: webhooks.Request{Operation: admissionv1.Update, Resource: "nodes", Subresource: "status", ClusterScoped: true, User: anyNode}},
			// This takes the taint off a node that is Ready again.
			{what: nodes, request: webhooks.Request{Operation: admissionv1.Update, Resource: "nodes", ClusterScoped: true, User: "system:serviceaccount:kube-system:node-controller"}},
		},
		leaseWrites("the nodes' Leases", s.namespace(ctx, corev1.NamespaceNodeLease), "", anyNode),
		leaseWrites(leases, system, "kube-controller-manager", "system:kube-controller-manager"),
		leaseWrites(leases, system, "kube-scheduler", "system:kube-scheduler"))
	if len(svc.replicas) == 0 || slices.ContainsFunc(svc.replicas, func(r *replica) bool { return mountsToken(r.pod) }) {
		const rootCA = "kube-root-ca.crt"
		needs = append(needs, need{what: "the ConfigMap " + rootCA + ", which its pods mount", field: "name", value: rootCA, request: webhooks.Request{
			Operation: admissionv1.Create, Resource: "configmaps", Namespace: s.namespace(ctx, svc.name.Namespace), Name: rootCA,
			User: "system:serviceaccount:kube-system:root-ca-cert-publisher",
		}})
	}
	return needs
}

// criticalPods leaves out static pods, which run whatever the API server says, and the controller's, which have a check of their own.
func (s *snapshot) criticalPods(ctx context.Context, rec recorder) (needs []need) {
	// One pod stands for its workload, which may have one on each of thousands of nodes.
	seen := map[types.UID]bool{}
	rec.notChecked(s.eachPod(ctx, metav1.NamespaceSystem, nil, func(pod *corev1.Pod) {
		_, static := pod.Annotations[corev1.MirrorPodAnnotationKey]
		if slices.Contains([]string{"system-node-critical", "system-cluster-critical"}, pod.Spec.PriorityClassName) && !static &&
			!seen[workloadOf(pod)] && !controllerLabels.AsSelector().Matches(labels.Set(pod.Labels)) {
			seen[workloadOf(pod)] = true
			needs = append(needs, about("Pod "+pod.Namespace+"/"+pod.Name, podStart(pod, s.namespace(ctx, pod.Namespace), "critical pods of kube-system"))...)
		}
	}))
	return needs
}

func about(object string, needs []need) []need {
	for i := range needs {
		needs[i].object = object
	}
	return needs
}

// otherWebhooks follows webhooks to their pods, also outside the chosen namespace.
type otherWebhooks struct {
	*snapshot
	rec      recorder
	services map[types.NamespacedName]*service
}

// neededBy returns the start of the pods of every webhook that must be up for the Service's own to start, however indirectly.
func (o otherWebhooks) neededBy(ctx context.Context, svc *service) (needs []need) {
	reached := []*service{svc}
	for i := 0; i < len(reached); i++ {
		start := o.replicasStart(ctx, reached[i], "its pods")
		for _, r := range o.Registrations {
			if r.Admission == nil || r.Service.Name == "" {
				continue
			}
			if found, _ := blocked(r, start); len(found) == 0 {
				continue
			}
			if other := o.service(ctx, r.Service); other.selectsPods() && !slices.Contains(reached, other) {
				reached = append(reached, other)
				needs = append(needs, about(clean(r.String()), o.replicasStart(ctx, other, "the pods of webhook "+r.Admission.Name+", which its own need"))...)
			}
		}
	}
	return needs
}

func (o otherWebhooks) service(ctx context.Context, name types.NamespacedName) *service {
	svc, known := o.services[name]
	svc = cmp.Or(svc, &service{name: name})
	if o.services[name] = svc; known || o.Selection.Namespace == "" {
		return svc
	}
	byName := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector(metav1.ObjectNameField, name.Name).String()}
	err := cluster.Each(ctx, o.clients.Core.CoreV1().Services(name.Namespace).List, byName, func(object *corev1.Service) { svc.object = object })
	if o.rec.notChecked(cluster.CannotRead("Services", cluster.Needs("list", "services", name.Namespace, err))); svc.selectsPods() {
		o.rec.notChecked(o.eachPod(ctx, name.Namespace, svc.object.Spec.Selector, func(pod *corev1.Pod) { svc.replicas = append(svc.replicas, &replica{pod: pod}) }))
	}
	return svc
}
