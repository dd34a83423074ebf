package gate

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"syncgate.dev/syncgate/internal/gatedpod"
)

// Options configures a Controller. The zero value gates pods in all namespaces, with leader election.
type Options struct {
	// ConditionType is the gate to manage. The default is [ConditionType].
	ConditionType corev1.PodConditionType
	// Namespaces limits the controller to these. It then makes do with handshakes if it may not read
	// webhook registrations, which are cluster-wide.
	Namespaces []string
	// Selector limits the controller to the pods that match this label selector.
	Selector string
	// Observe judges every pod behind a webhook Service, gated or not, and only logs and counts the
	// verdicts. It writes nothing, and takes no Lease.
	Observe bool
	// TestCalls sends each webhook a small dry-run review, unless its Service opts out.
	TestCalls bool
	// Compare sends samples to each webhook's replicas and compares their answers, unless its Service opts out.
	Compare bool
	// AllowEviction lets a Service's syncgate.dev/replace-after evict pods that have begun to fail.
	AllowEviction bool
	// OwnPod is the pod that the controller runs in. In its annotations the controller lists the Services whose new
	// pods the chart's admission policy is to gate. Without it, it lists none.
	OwnPod types.NamespacedName
	// GateAll lists every webhook Service that has not opted out, and not only those with syncgate.dev/gate: "true".
	GateAll bool
	// DisableLeaderElection is safe only if no second replica ever runs.
	DisableLeaderElection bool
	// LeaderElectionNamespace holds the Lease. The default is kube-system.
	LeaderElectionNamespace string
	// Registerer receives the controller's metrics, if it is set.
	Registerer prometheus.Registerer
}

func (o Options) withDefaults() Options {
	o.ConditionType = cmp.Or(o.ConditionType, ConditionType)
	o.LeaderElectionNamespace = cmp.Or(o.LeaderElectionNamespace, metav1.NamespaceSystem)
	var namespaces []string
	for _, namespace := range o.Namespaces {
		if namespace = strings.TrimSpace(namespace); namespace != "" {
			namespaces = append(namespaces, namespace)
		}
	}
	o.Namespaces = namespaces
	return o
}

func (o Options) validate() error {
	if err := gatedpod.ValidateConditionType(o.ConditionType); err != nil {
		return fmt.Errorf("condition type: %w", err)
	}
	for _, namespace := range slices.Concat(o.Namespaces, []string{o.LeaderElectionNamespace}) {
		if len(validation.IsDNS1123Label(namespace)) > 0 {
			return fmt.Errorf("%q is not a namespace name: use at most 63 lower-case letters, digits and dashes", namespace)
		}
	}
	switch own := o.OwnPod; {
	case own == types.NamespacedName{}:
		if o.GateAll {
			return errors.New("to gate all webhooks, the controller must be told its own pod (--own-pod)")
		}
	case len(validation.IsDNS1123Label(own.Namespace))+len(validation.IsDNS1123Subdomain(own.Name)) > 0:
		return fmt.Errorf("the own pod %q is not a namespace and a pod's name", own)
	case o.Observe:
		return errors.New("an observer writes nothing, so it takes no own pod (--own-pod)")
	}
	if _, err := labels.Parse(o.Selector); err != nil {
		return fmt.Errorf("selector %q: %w", o.Selector, err)
	}
	return nil
}
