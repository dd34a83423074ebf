package diagnosis

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"syncgate.dev/syncgate/internal/cli/cluster"
	"syncgate.dev/syncgate/internal/gatedpod"
	"syncgate.dev/syncgate/internal/webhooks"
)

// snapshot is what the checks know of the cluster. Terminal and terminating pods are left out of it.
type snapshot struct {
	Options
	*cluster.Webhooks
	clients  cluster.Clients
	resolver *webhooks.Resolver

	// services are those that a registration names or that select a gated pod, in the order of their names.
	services []*service
	// gated holds the selected pods with the gate, and gateless those that only look as if they had it.
	gated, gateless    []*corev1.Pod
	podsErr, slicesErr error

	// These are read when they are first needed.
	install    func() *installation
	history    func() (history, error)
	namespaces sync.Map
	policies   map[string][]networkingv1.NetworkPolicy

	faults []*fault
}

// service is a Service, with what calls it and what is behind it. The one with no name has the URLs that lead to none.
type service struct {
	name types.NamespacedName
	// object is nil if the Service is missing or cannot be read.
	object        *corev1.Service
	registrations []webhooks.Registration
	slices        []discoveryv1.EndpointSlice
	// replicas are all the pods that it selects, if a registration names it.
	replicas []*replica
	// gated are those of snapshot.gated that it selects, and hasUngated means that it selects a pod with no gate.
	gated      []*corev1.Pod
	hasUngated bool

	faults []*fault
}

func (svc *service) String() string {
	return "Service " + clean(svc.name.String())
}

func (svc *service) selectsPods() bool {
	return svc.object != nil && cluster.HasSelector(svc.object)
}

func takeSnapshot(ctx context.Context, clients cluster.Clients, options Options) (_ *snapshot, err error) {
	options.Progress("Reading the cluster")
	s := &snapshot{Options: options, clients: clients, policies: map[string][]networkingv1.NetworkPolicy{}}
	s.install = sync.OnceValue(func() *installation {
		return findInstallation(ctx, clients.Core, options.Selection.Gate, options.ControllerNamespace)
	})
	s.history = sync.OnceValues(func() (history, error) { return s.readHistory(ctx) })
	if s.resolver, err = webhooks.NewResolver(clients.Config); err != nil {
		return nil, err
	}
	s.Webhooks = cluster.ReadWebhooks(ctx, clients, options.Selection.Namespace)
	byName := s.groupByService()
	s.readPods(ctx, byName)
	for _, err := range []error{s.ServicesErr, s.podsErr} {
		if err != nil && !apierrors.IsForbidden(err) {
			return nil, err
		}
	}
	maps.DeleteFunc(byName, func(_ types.NamespacedName, svc *service) bool { return len(svc.registrations)+len(svc.gated) == 0 })
	s.services = slices.SortedFunc(maps.Values(byName), func(a, b *service) int { return cmp.Compare(a.name.String(), b.name.String()) })
	if options.GatesOnly {
		return s, nil
	}
	// The API server takes a while over its metrics.
	go func() { _, _ = s.history() }()
	s.readSlices(ctx, byName)
	return s, s.probeAll(ctx, s.services)
}

func (s *snapshot) groupByService() map[types.NamespacedName]*service {
	byName := map[types.NamespacedName]*service{}
	for name, object := range s.Services {
		byName[name] = &service{name: name, object: object}
	}
	for _, r := range s.Registrations {
		name := r.Service
		if namespace := s.Selection.Namespace; namespace != "" && name.Namespace != namespace {
			continue
		}
		// The API server resolves a URL with its own DNS, which on a hosted control plane is another cluster's.
		if r.URL != "" && s.Services[name] == nil && s.ServicesErr == nil {
			name = types.NamespacedName{}
		}
		byName[name] = cmp.Or(byName[name], &service{name: name})
		byName[name].registrations = append(byName[name].registrations, r)
	}
	return byName
}

// readPods keeps only the pods that matter. It sends no selector, since the other pods behind a Service do too.
func (s *snapshot) readPods(ctx context.Context, services map[types.NamespacedName]*service) {
	byNamespace := map[string][]*service{}
	for name, svc := range services {
		if svc.selectsPods() {
			byNamespace[name.Namespace] = append(byNamespace[name.Namespace], svc)
		}
	}
	namespace := s.Selection.Namespace
	s.podsErr = s.eachPod(ctx, namespace, nil, func(pod *corev1.Pod) {
		hasGate, chosen := gatedpod.HasGate(pod, s.Selection.Gate), s.Selection.Selector.Matches(labels.Set(pod.Labels))
		if chosen && hasGate {
			s.gated = append(s.gated, pod)
		} else if chosen && (asksForGate(pod) || hasAnnotations(pod)) {
			s.gateless = append(s.gateless, pod)
		}
		for _, svc := range byNamespace[pod.Namespace] {
			if !cluster.Selects(svc.object, pod.Labels) {
				continue
			}
			if svc.hasUngated = svc.hasUngated || !hasGate; chosen && hasGate {
				svc.gated = append(svc.gated, pod)
			}
			if len(svc.registrations) > 0 {
				svc.replicas = append(svc.replicas, &replica{pod: pod})
			}
		}
	})
	if apierrors.IsForbidden(s.podsErr) && namespace == "" {
		s.podsErr = fmt.Errorf("%w, or try one namespace, with -n", s.podsErr)
	}
}

// eachPod visits the pods that have not finished. Each is a copy, which does not keep its page alive.
func (s *snapshot) eachPod(ctx context.Context, namespace string, selector labels.Set, visit func(*corev1.Pod)) error {
	err := cluster.Each(ctx, s.clients.Core.CoreV1().Pods(namespace).List, metav1.ListOptions{LabelSelector: selector.String()}, func(item *corev1.Pod) {
		if pod := *item; !gatedpod.Finished(&pod) {
			pod.ManagedFields = nil
			visit(&pod)
		}
	})
	return cluster.CannotRead("pods", cluster.Needs("list", "pods", namespace, err))
}

func (s *snapshot) readSlices(ctx context.Context, services map[types.NamespacedName]*service) {
	namespace := s.Selection.Namespace
	err := cluster.Each(ctx, s.clients.Core.DiscoveryV1().EndpointSlices(namespace).List, metav1.ListOptions{}, func(slice *discoveryv1.EndpointSlice) {
		if svc := services[types.NamespacedName{Namespace: slice.Namespace, Name: slice.Labels[discoveryv1.LabelServiceName]}]; svc != nil {
			svc.slices = append(svc.slices, *slice)
		}
	})
	s.slicesErr = cluster.CannotRead("EndpointSlices", cluster.Needs("list", "endpointslices", namespace, err))
}

// quietConfig keeps the warnings of deprecated versions and of webhooks out of the output.
func (s *snapshot) quietConfig() *rest.Config {
	config := rest.CopyConfig(s.clients.Config)
	config.WarningHandlerWithContext = rest.NoWarnings{}
	return config
}

// namespace is safe for concurrent use.
func (s *snapshot) namespace(ctx context.Context, name string) webhooks.Namespace {
	read, _ := s.namespaces.LoadOrStore(name, sync.OnceValue(func() webhooks.Namespace { return s.clients.Namespace(ctx, name) }))
	return read.(func() webhooks.Namespace)()
}
