package diagnosis

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"syncgate.dev/syncgate/internal/webhooks"
)

// The checks in this file find the faults between a registration and the pods of its Service. They send nothing.

func registrationsRead(_ context.Context, s *snapshot, rec recorder) {
	if !rec.notChecked(s.KindErrs(webhooks.Kinds...)...) && s.NeedsRegistration &&
		!slices.ContainsFunc(s.services, func(svc *service) bool { return len(svc.registrations) > 0 }) {
		rec.notChecked(fmt.Errorf("no registration names a Service in namespace %s yet", s.Selection.Namespace))
	}
}

// whyNotExamined is empty unless the replicas are out of reach.
func (svc *service) whyNotExamined() string {
	switch {
	case svc.name.Name == "":
		return "its URL names no Service of this cluster, and is not dialled"
	case svc.object == nil || svc.selectsPods():
		return ""
	case svc.object.Spec.Type == corev1.ServiceTypeExternalName:
		return "its Service is an ExternalName, which is not dialled"
	}
	return "its Service selects no pods, and its endpoints are not dialled"
}

func (svc *service) hasEndpoints() bool {
	return svc.object != nil && svc.object.Spec.Type != corev1.ServiceTypeExternalName
}

func (svc *service) hasPort(r webhooks.Registration) bool {
	_, found := webhooks.TargetPort(&svc.object.Spec, r)
	return found
}

func serviceMissing(ctx context.Context, s *snapshot, svc *service, r webhooks.Registration) *fault {
	if svc.name.Name == "" || svc.object != nil || s.ServicesErr != nil {
		return nil
	}
	f := &fault{key: r.String(), problem: "The registration's Service does not exist.",
		fix: "Install the product again, or correct the registration. If the product is gone, remove what it left:"}
	if s.namespace(ctx, svc.name.Namespace).Missing {
		f.problem = "Neither the registration's Service nor its namespace exists."
	}
	switch {
	// Deleting a CRD would delete all its objects.
	case r.Conversion != nil:
		f.command = s.kubectl("patch", r) + ` --type=merge -p '{"spec":{"conversion":{"strategy":"None","webhook":null}}}'`
	// The configuration's other webhooks may work.
	case slices.ContainsFunc(s.Registrations, func(other webhooks.Registration) bool {
		return other.String() == r.String() && !includes(svc.registrations, other)
	}):
		f.command = s.patchWebhook(r, "$patch: delete")
	default:
		f.command = s.kubectl("delete", r)
	}
	return f
}

func servicePortMissing(_ context.Context, _ *snapshot, svc *service, r webhooks.Registration) *fault {
	if !svc.hasEndpoints() || svc.hasPort(r) {
		return nil
	}
	var ports []string
	for _, port := range svc.object.Spec.Ports {
		ports = append(ports, fmt.Sprintf("%d/%s", port.Port, port.Protocol))
	}
	return &fault{key: fmt.Sprint(r.Port),
		problem: fmt.Sprintf("The API server calls TCP port %d, but the Service has only [%s].", r.Port, strings.Join(ports, ", ")),
		fix:     fmt.Sprintf("Add port %d to the Service, or name one of its ports in the registration.", r.Port)}
}

func noReadyReplica(_ context.Context, s *snapshot, svc *service, r webhooks.Registration) *fault {
	if !svc.hasEndpoints() || !svc.hasPort(r) || svc.readyEndpoints(r) > 0 {
		return nil
	}
	f := &fault{problem: "The Service has no ready endpoint", err: s.slicesErr}
	switch selector := labels.Set(svc.object.Spec.Selector).String(); {
	case !svc.selectsPods():
		f.problem, f.fix = f.problem+", and no selector.", "Give it a selector, or mend whatever writes its EndpointSlices."
	case len(svc.replicas) == 0 && s.podsErr == nil:
		f.problem += ": no pod has the labels " + selector + "."
		f.fix = "Scale the workload up, or correct the Service's selector. If pods cannot be created, the Events say why:"
		f.command = fmt.Sprintf("%s get events -n %s --field-selector type=Warning", s.Commands.Kubectl, svc.name.Namespace)
	default:
		f.problem, f.fix = f.problem+".", "Find out what keeps its pods out:"
		f.command = fmt.Sprintf("%s describe pods -n %s -l %s", s.Commands.Kubectl, svc.name.Namespace, selector)
	}
	return f
}

// readyEndpoints counts as kube-proxy does: by the name of the Service's port, in its primary IP family.
func (svc *service) readyEndpoints(r webhooks.Registration) (ready int) {
	spec := svc.object.Spec
	at := slices.IndexFunc(spec.Ports, func(port corev1.ServicePort) bool { return port.Port == r.Port && port.Protocol == corev1.ProtocolTCP })
	for _, slice := range svc.slices {
		// A headless Service that is called by URL need not list the port.
		hasPort := at < 0 || slices.ContainsFunc(slice.Ports, func(port discoveryv1.EndpointPort) bool { return ptr.Deref(port.Name, "") == spec.Ports[at].Name })
		if !hasPort || len(spec.IPFamilies) > 0 && string(spec.IPFamilies[0]) != string(slice.AddressType) {
			continue
		}
		for _, endpoint := range slice.Endpoints {
			if ptr.Deref(endpoint.Conditions.Ready, true) {
				ready++
			}
		}
	}
	return ready
}

// callsPods reports whether the registration's calls go to pods that the Service selects.
func (svc *service) callsPods(r webhooks.Registration) bool {
	return isCalled(r) && svc.selectsPods() && svc.hasPort(r)
}

func singleReplica(_ context.Context, _ *snapshot, svc *service, r webhooks.Registration) *fault {
	if !svc.callsPods(r) || svc.readyEndpoints(r) != 1 {
		return nil
	}
	return &fault{general: true, problem: "One replica is in service, so calls fail whenever it is away.", fix: "Run at least two replicas, with a PodDisruptionBudget."}
}
