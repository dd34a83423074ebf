package diagnosis

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/ptr"

	"syncgate.dev/syncgate/internal/cli/cluster"
	"syncgate.dev/syncgate/internal/gatedpod"
)

const (
	// renewalWait spans a few of the leader's renewals, which come every second.
	renewalWait = 3 * time.Second
	renewalPoll = 250 * time.Millisecond
)

var controllerLabels = labels.Set{"app.kubernetes.io/name": "syncgate"}

// controller is a replica's pod or, in case none can be created, its Deployment's template.
type controller struct {
	pod            *corev1.Pod
	gate           corev1.PodConditionType
	namespaces     []string
	selector       string
	observe, elect bool
	allowEviction  bool
	gateAll        bool
	leaseNamespace string
}

// installation is what could be found of the controllers of one gate.
type installation struct {
	// replicas leaves out observers, which write nothing.
	replicas, observers []controller
	// otherGates are those that other controllers manage.
	otherGates []corev1.PodConditionType
	// leases has an entry for each namespace in which a Lease is expected.
	leases []lease
	// podsErr means that there may be more replicas.
	podsErr error
	// doubt replaces a fix that would grant something to replicas outside the controller's namespace.
	doubt string
}

type lease struct {
	namespace, holder string
	renewed           time.Time
	live              bool
	err               error
}

func findInstallation(ctx context.Context, client kubernetes.Interface, gate corev1.PodConditionType, home string) *installation {
	in, atHome := &installation{}, false
	add := func(pod *corev1.Pod) {
		switch found, isController := parseController(pod); {
		case !isController:
		case found.gate != gate:
			in.otherGates = append(in.otherGates, found.gate)
		// Any tenant can give a pod the label, so other namespaces count only if the controller's own has none.
		case atHome:
		case found.observe:
			in.observers = append(in.observers, found)
		default:
			in.replicas = append(in.replicas, found)
		}
	}
	for _, namespace := range []string{home, metav1.NamespaceAll} {
		labelled := metav1.ListOptions{LabelSelector: controllerLabels.String()}
		atHome = len(in.replicas)+len(in.observers) > 0
		err := cluster.CannotRead("the controller's pods", cluster.Each(ctx, client.CoreV1().Pods(namespace).List, labelled, func(pod *corev1.Pod) {
			if !gatedpod.Finished(pod) {
				add(pod.DeepCopy())
			}
		}))
		if !atHome {
			in.podsErr = err
		}
		if len(in.replicas) == 0 {
			// A failure leaves the controller unknown, which the checks report.
			_ = cluster.Each(ctx, client.AppsV1().Deployments(namespace).List, labelled, func(deployment *appsv1.Deployment) {
				template := deployment.Spec.Template.DeepCopy()
				template.Namespace, template.Name = deployment.Namespace, ""
				add(&corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec})
			})
		}
	}
	if !atHome && len(in.replicas) > 0 {
		in.doubt = fmt.Sprintf("No controller was found in %s, and anyone can label a pod as one. For the fix, name its namespace with --controller-namespace.", home)
	}
	var namespaces []string
	for _, r := range in.replicas {
		if r.elect {
			namespaces = appendNew(namespaces, r.leaseNamespace)
		}
	}
	if len(in.replicas) == 0 {
		namespaces = []string{home}
	}
	for _, namespace := range namespaces {
		in.leases = append(in.leases, readLease(ctx, client, namespace, gatedpod.LeaseName(gate)))
	}
	return in
}

// parseController reads a pod's command line. One that runs a subcommand is no controller.
func parseController(pod *corev1.Pod) (_ controller, isController bool) {
	r := controller{pod: pod}
	container := pod.Spec.Containers[max(0, slices.IndexFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == "gatecontroller" }))]
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	gate := flags.String("condition-type", string(gatedpod.DefaultConditionType), "")
	namespaces := flags.StringSlice("namespaces", nil, "")
	flags.StringVar(&r.selector, "selector", "", "")
	flags.BoolVar(&r.observe, "observe", false, "")
	flags.BoolVar(&r.allowEviction, "allow-eviction", false, "")
	flags.BoolVar(&r.gateAll, "gate-all", false, "")
	flags.BoolVar(&r.elect, "leader-elect", true, "")
	flags.StringVar(&r.leaseNamespace, "leader-elect-namespace", "", "")
	err := flags.Parse(slices.Concat(container.Command[min(1, len(container.Command)):], container.Args))
	r.gate = corev1.PodConditionType(strings.TrimSpace(*gate))
	// The kubelet expands $(VARIABLE), which here most likely names the pod's own namespace.
	if len(validation.IsDNS1123Label(r.leaseNamespace)) > 0 {
		r.leaseNamespace = pod.Namespace
	}
	for _, namespace := range *namespaces {
		if namespace = strings.TrimSpace(namespace); namespace != "" {
			r.namespaces = append(r.namespaces, namespace)
		}
	}
	return r, err == nil && flags.NArg() == 0
}

// covers reports whether the pod is in the replica's scope.
func (r controller) covers(pod *corev1.Pod) (bool, error) {
	selector, err := labels.Parse(r.selector)
	if err != nil || strings.Contains(strings.Join(r.namespaces, ""), "$(") {
		return false, fmt.Errorf("cannot tell the controller's scope from --namespaces=%s --selector=%s", strings.Join(r.namespaces, ","), r.selector)
	}
	return (len(r.namespaces) == 0 || slices.Contains(r.namespaces, pod.Namespace)) && selector.Matches(labels.Set(pod.Labels)), nil
}

// managerOf returns a replica that is known to have the pod in its scope.
func (in *installation) managerOf(pod *corev1.Pod) (controller, bool) {
	for _, r := range in.replicas {
		if covers, _ := r.covers(pod); covers {
			return r, true
		}
	}
	return controller{}, false
}

func (r controller) ready() bool {
	return gatedpod.IsTrue(r.pod, corev1.PodReady)
}

// holds compares with the host name, which may be the pod's name cut short.
func (r controller) holds(l lease) bool {
	host, _, _ := strings.Cut(l.holder, "_")
	return host != "" && (strings.HasPrefix(r.pod.Name, host) || r.pod.Spec.HostNetwork && r.pod.Spec.NodeName == host)
}

func (r controller) user() string {
	return "system:serviceaccount:" + r.pod.Namespace + ":" + cmp.Or(r.pod.Spec.ServiceAccountName, "default")
}

// readLease calls a Lease dead only after seeing it stand still, since this machine's clock may be wrong.
func readLease(ctx context.Context, client kubernetes.Interface, namespace, name string) lease {
	found := lease{namespace: namespace}
	var first *coordinationv1.Lease
	// A timeout leaves it not live.
	_ = wait.PollUntilContextTimeout(ctx, renewalPoll, renewalWait, true, func(context.Context) (done bool, _ error) {
		read, err := client.CoordinationV1().Leases(namespace).Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			if !apierrors.IsNotFound(err) {
				found.err = cluster.CannotRead("the controller's Lease", err)
			}
			return true, nil
		}
		first = cmp.Or(first, read)
		found.holder, found.renewed = ptr.Deref(read.Spec.HolderIdentity, ""), ptr.Deref(read.Spec.RenewTime, metav1.MicroTime{}).Time
		recent := time.Since(found.renewed).Abs() < time.Duration(ptr.Deref(read.Spec.LeaseDurationSeconds, 0))*time.Second
		found.live = found.holder != "" && (recent || !read.Spec.RenewTime.Equal(first.Spec.RenewTime))
		return found.live, nil
	})
	return found
}

// unknown says why the pods that do the controller's work are not known, or returns nil.
func (in *installation) unknown() error {
	for _, l := range in.leases {
		if l.live && !slices.ContainsFunc(in.replicas, func(r controller) bool { return r.holds(l) }) {
			return cmp.Or(in.podsErr, fmt.Errorf("the Lease's holder %s is no pod with the label %s, so its flags and identity are not known", l.holder, controllerLabels))
		}
	}
	if len(in.replicas) == 0 {
		return in.podsErr
	}
	return nil
}
