package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"syncgate.dev/syncgate/internal/webhooks"
	"syncgate.dev/syncgate/test/harness/cluster"
	"syncgate.dev/syncgate/test/harness/controller"
	"syncgate.dev/syncgate/test/harness/kubelet"
	"syncgate.dev/syncgate/test/harness/loopback"
	"syncgate.dev/syncgate/test/harness/poll"
)

const (
	coveredServices = 100
	maxPolicyCost   = 2 * time.Millisecond
)

// policy measures what the admission policy adds to the creation of a pod that it does not gate. It has an API server
// of its own, so that the other rows do not pay for the policy.
func (b *bench) policy(ctx context.Context) error {
	c, err := cluster.Start(ctx, cluster.Options{})
	if err != nil {
		return err
	}
	defer c.Stop()
	if !c.HasMutatingAdmissionPolicy() {
		b.report.note("The row policy is skipped: this Kubernetes has no MutatingAdmissionPolicy.")
		return nil
	}
	if _, err := controller.Install(ctx, c); err != nil {
		return err
	}
	if err := controller.InstallPolicy(ctx, c); err != nil {
		return err
	}
	for _, layout := range []struct {
		what string
		// together is how many of the Services are in the pod's namespace.
		together int
	}{
		{sprintf("Policy's cost for another pod, %d Services covered", coveredServices), 0},
		{"  with 5 of them in the pod's namespace", 5},
		{"  with all in the pod's namespace", coveredServices},
	} {
		with, without, err := timeCreation(ctx, c, layout.together, b.size.guardCalls/10)
		if err != nil {
			return err
		}
		b.report.add(line{
			what: layout.what, measured: sprintf("%+.2f ms", (with-without).Seconds()*1000), baseline: sprintf("policy skipped: %.2f ms", without.Seconds()*1000),
			target: "at most " + millis(maxPolicyCost), met: with-without <= maxPolicyCost,
		})
	}
	return nil
}

// timeCreation returns the median times of dry runs, which leave out etcd's noise. It takes turns between a pod that
// the policy is evaluated for, and one whose label opts out before that.
func timeCreation(ctx context.Context, c *cluster.Cluster, together, calls int) (with, without time.Duration, err error) {
	namespace, namespaceErr := c.NewNamespace(ctx, "team")
	ordinary, podErr := ordinaryPod()
	if err := errors.Join(namespaceErr, podErr); err != nil {
		return 0, 0, err
	}
	services := make([]*webhooks.Service, coveredServices)
	for i := range services {
		name := "product-" + strconv.Itoa(i)
		services[i] = &webhooks.Service{Namespace: name, Name: name, Spec: &corev1.ServiceSpec{Selector: map[string]string{
			"app.kubernetes.io/name": name, "app.kubernetes.io/instance": name, "app.kubernetes.io/component": "webhook",
		}}}
		if i < together {
			services[i].Namespace = namespace
		}
	}
	// A marker shows that the policy has loaded, and reads both replicas' lists.
	markers, err := playControllers(ctx, c, services)
	if err != nil {
		return 0, 0, err
	}
	create := func(namespace string, labels map[string]string) (*corev1.Pod, error) {
		pod := ordinary.DeepCopy()
		pod.Namespace = namespace
		maps.Copy(pod.Labels, labels)
		return c.Client.CoreV1().Pods(namespace).Create(ctx, pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	}
	for _, marker := range markers {
		if err := poll.Until(ctx, func() error {
			pod, err := create(marker.Namespace, marker.Spec.Selector)
			if err == nil && len(pod.Spec.ReadinessGates) == 0 {
				err = errors.New("a covered pod gets no gate")
			}
			return err
		}); err != nil {
			return 0, 0, err
		}
	}
	times := map[string][]time.Duration{}
	for range calls {
		for _, inject := range []string{"unset", "false"} {
			began := time.Now()
			if pod, err := create(namespace, map[string]string{"syncgate.dev/inject": inject}); err != nil || len(pod.Spec.ReadinessGates) > 0 {
				return 0, 0, errors.Join(errors.New("an ordinary pod was not admitted as it is"), err)
			}
			times[inject] = append(times[inject], time.Since(began))
		}
	}
	return median(times["unset"]), median(times["false"]), nil
}

// playControllers replaces the controller's pods with two that list the Services, and one more each, which it returns.
func playControllers(ctx context.Context, c *cluster.Cluster, services []*webhooks.Service) (markers []*webhooks.Service, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	deployment, err := c.Client.AppsV1().Deployments(controller.Namespace).Get(ctx, controller.Name, metav1.GetOptions{})
	if err := errors.Join(err, c.Client.CoreV1().Pods(controller.Namespace).DeleteCollection(ctx, *metav1.NewDeleteOptions(0), metav1.ListOptions{})); err != nil {
		return nil, err
	}
	for range *deployment.Spec.Replicas {
		marker := &webhooks.Service{Namespace: metav1.NamespaceDefault, Name: "marker", Spec: &corev1.ServiceSpec{Selector: map[string]string{"marker": loopback.IP()}}}
		pod := controller.PodOf(deployment)
		maps.Copy(pod.Annotations, webhooks.CoveredAnnotations(append(services, marker)))
		if _, err := kubelet.Start(ctx, c.Client, controller.Namespace).Create(ctx, pod, kubelet.Running(loopback.IP()), kubelet.Ready()); err != nil {
			return nil, fmt.Errorf("play a controller: %w", err)
		}
		markers = append(markers, marker)
	}
	return markers, nil
}
