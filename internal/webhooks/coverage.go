package webhooks

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
)

// These limits keep the list of covered Services within the 256 KiB that a pod's annotations may have.
const (
	// MaxCovered is the most Services that one controller covers.
	MaxCovered       = 250
	maxSelectorBytes = 512
)

// Uncovered is why the admission policy adds no gate to a Service's new pods.
type Uncovered string

// The reasons. All but the last three follow from the Service and its pods alone.
const (
	NotRequested    Uncovered = "NotRequested"
	OptedOut        Uncovered = "OptedOut"
	OtherTraffic    Uncovered = "OtherTraffic"
	OwnPods         Uncovered = "OwnPods"
	SelectorTooLong Uncovered = "SelectorTooLong"

	NoController     Uncovered = "NoController"
	LimitReached     Uncovered = "LimitReached"
	NoPassingReplica Uncovered = "NoPassingReplica"
)

// Exclusion is a reason, with a sentence about the Service. The zero value excludes nothing.
type Exclusion struct {
	Reason  Uncovered
	Message string
}

// PastLimit is the exclusion of each Service beyond MaxCovered.
var PastLimit = Exclusion{LimitReached, fmt.Sprintf("the controller covers %d Services, which is its limit; set %s: \"false\" on others to make room", MaxCovered, KeyGate)}

// Coverage says which webhook Services are to be gated with no change to their manifests.
type Coverage struct {
	// All is the controller's --gate-all.
	All bool
	// Controller is a pod of the controller, or nil if none is known.
	Controller *corev1.Pod
}

// Exclusion says why a webhook's Service is left out, whatever its replicas answer. The replicas show which other
// Services share its pods; without any, only the selectors do.
func (c Coverage) Exclusion(catalog *Catalog, service *Service, replicas []*corev1.Pod) Exclusion {
	requested := ptr.Deref(service.Settings.Gate, false)
	switch {
	case !ptr.Deref(service.Settings.Gate, true):
		return Exclusion{OptedOut, fmt.Sprintf("it has the annotation %s: \"false\"", KeyGate)}
	case !requested && !c.All:
		return Exclusion{NotRequested, fmt.Sprintf("gateAll is off, and it lacks the annotation %s: \"true\"", KeyGate)}
	case c.Controller != nil && c.Controller.Namespace == service.Namespace && service.Selects(c.Controller):
		return Exclusion{OwnPods, "it selects the controller's pods, which must not wait for themselves"}
	case len(labels.Set(service.Spec.Selector).String()) > maxSelectorBytes:
		return Exclusion{SelectorTooLong, fmt.Sprintf("its selector is longer than %d bytes", maxSelectorBytes)}
	}
	// The Service itself is among these.
	for _, other := range catalog.In(service.Namespace) {
		shares := other.selectsLabels(service.Spec.Selector) || slices.ContainsFunc(replicas, other.Selects)
		switch {
		case !shares:
		case len(other.Registrations) > 0 && !ptr.Deref(other.Settings.Gate, true):
			return Exclusion{OptedOut, fmt.Sprintf("Service %s selects its pods too, and has the annotation %s: \"false\"", other.Name, KeyGate)}
		case !requested && other.HasOtherTraffic():
			return Exclusion{OtherTraffic, fmt.Sprintf("Service %s sends its pods other traffic, which a closed gate would stop too; %s: \"true\" gates them anyway", other.Name, KeyGate)}
		}
	}
	return Exclusion{}
}
