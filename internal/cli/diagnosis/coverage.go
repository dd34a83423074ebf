package diagnosis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"syncgate.dev/syncgate/internal/cli/cluster"
	"syncgate.dev/syncgate/internal/webhooks"
)

// ServiceCoverage says whether the admission policy adds the gate to a webhook Service's new pods. Its JSON form is public.
type ServiceCoverage struct {
	Namespace string             `json:"namespace"`
	Name      string             `json:"name"`
	Covered   bool               `json:"covered"`
	Reason    webhooks.Uncovered `json:"reason,omitempty"`
	Message   string             `json:"message,omitempty"`
	// Replicas counts its pods, and Gated those that have the gate, by any route.
	Replicas int `json:"replicas"`
	Gated    int `json:"gated"`
}

// Coverage describes each webhook Service that selects pods. It probes nothing.
func Coverage(ctx context.Context, clients cluster.Clients, selection cluster.Selection, controllerNamespace string) ([]ServiceCoverage, error) {
	s, err := takeSnapshot(ctx, clients, Options{Selection: selection, ControllerNamespace: controllerNamespace, GatesOnly: true, Progress: func(string) {}})
	if err != nil {
		return nil, err
	}
	controllers, err := s.policyControllers(ctx)
	if err := errors.Join(append(s.Errs(), s.podsErr, err)...); err != nil {
		return nil, err
	}
	var all []ServiceCoverage
	for _, svc := range s.services {
		if len(svc.registrations) > 0 && svc.selectsPods() {
			why := s.whyUncovered(svc, controllers)
			all = append(all, ServiceCoverage{
				Namespace: svc.name.Namespace, Name: svc.name.Name, Covered: why.Reason == "", Reason: why.Reason, Message: why.Message,
				Replicas: len(svc.replicas), Gated: len(svc.gated),
			})
		}
	}
	return all, nil
}

// noGate advises on webhooks that have pods with no gate, by what gateAll does or would do for them.
func noGate(ctx context.Context, s *snapshot, rec recorder) {
	var controllers []controller
	asked := false
	eachRegistration(func(_ context.Context, s *snapshot, svc *service, r webhooks.Registration) *fault {
		if !svc.callsPods(r) || !svc.hasUngated {
			return nil
		}
		if !asked {
			// If they cannot be read, the advice on what gateAll would do still holds.
			controllers, _ = s.policyControllers(ctx)
			asked = true
		}
		f := &fault{general: true, problem: "The pods have no readiness gate, so a replica with a bad certificate would be put in service."}
		why := s.whyUncovered(svc, controllers)
		if why.Reason == webhooks.NoController || why.Reason == webhooks.NotRequested {
			why = cmp.Or(s.exclusion(svc, webhooks.Coverage{All: true}), webhooks.Exclusion{Reason: webhooks.NotRequested})
		}
		switch why.Reason {
		case "":
			f.fix = "None is needed: the Service is covered, so its next rollout is gated."
		case webhooks.NotRequested:
			f.fix = "Install syncgate with gateAll=true, which gates their next rollout. Before Kubernetes 1.36, add the gate to the manifests with " + s.Commands.Syncgate + " inject."
		default:
			f.fix = fmt.Sprintf("gateAll leaves the Service out as %s: %s.", why.Reason, why.Message)
		}
		f.key = f.fix
		return f
	})(ctx, s, rec)
}

// whyUncovered goes by what the controllers list, which is what the policy reads, and explains the rest by their rules.
func (s *snapshot) whyUncovered(svc *service, controllers []controller) webhooks.Exclusion {
	controllers = slices.DeleteFunc(slices.Clone(controllers), func(c controller) bool {
		return len(c.namespaces) > 0 && !slices.Contains(c.namespaces, svc.name.Namespace)
	})
	if len(controllers) == 0 {
		return webhooks.Exclusion{Reason: webhooks.NoController, Message: "no controller for its namespace is Ready, or the policy that adds the gate is not installed"}
	}
	if slices.ContainsFunc(controllers, func(c controller) bool { return slices.Contains(webhooks.CoveredBy(c.pod), svc.name) }) {
		return webhooks.Exclusion{}
	}
	first := controllers[0]
	if why := s.exclusion(svc, webhooks.Coverage{All: first.gateAll, Controller: first.pod}); why.Reason != "" {
		return why
	}
	if len(webhooks.CoveredBy(first.pod)) >= webhooks.MaxCovered {
		return webhooks.PastLimit
	}
	return webhooks.Exclusion{Reason: webhooks.NoPassingReplica, Message: "the controller finds no serving replica that passes; if they work, let it reach them"}
}

func (s *snapshot) exclusion(svc *service, coverage webhooks.Coverage) webhooks.Exclusion {
	pods := make([]*corev1.Pod, len(svc.replicas))
	for i, r := range svc.replicas {
		pods[i] = r.pod
	}
	return coverage.Exclusion(s.Catalog, s.Catalog.Service(svc.name), pods)
}

// policyControllers returns the Ready controllers in the namespaces that the policy's bindings name.
func (s *snapshot) policyControllers(ctx context.Context) ([]controller, error) {
	client, err := dynamic.NewForConfig(s.clients.Config)
	if err != nil {
		return nil, err
	}
	bindings := schema.GroupResource{Group: admissionv1.GroupName, Resource: "mutatingadmissionpolicybindings"}
	var namespaces []string
	for _, version := range []string{"v1", "v1beta1"} {
		err = cluster.Each(ctx, client.Resource(bindings.WithVersion(version)).List, metav1.ListOptions{LabelSelector: controllerLabels.String()},
			func(binding *unstructured.Unstructured) {
				namespace, _, _ := unstructured.NestedString(binding.Object, "spec", "paramRef", "namespace")
				namespaces = append(namespaces, namespace)
			})
		if !apierrors.IsNotFound(err) {
			break
		}
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, cluster.CannotRead("the admission policy", cluster.Needs("list", bindings.String(), "", err))
	}
	if len(namespaces) == 0 {
		return nil, nil
	}
	in := s.install()
	return slices.DeleteFunc(slices.Clone(in.replicas), func(c controller) bool { return !c.ready() || !slices.Contains(namespaces, c.pod.Namespace) }), in.podsErr
}
