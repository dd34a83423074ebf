package podsecurity_test

// These tests are about the rules that decide for a Service, where a Deployment or StatefulSet plays a part.

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"syncgate.dev/syncgate/test/harness/history"
	"syncgate.dev/syncgate/test/harness/load"
	"syncgate.dev/syncgate/test/harness/node"
	"syncgate.dev/syncgate/test/harness/pki"
	"syncgate.dev/syncgate/test/harness/podsecurity"
	"syncgate.dev/syncgate/test/harness/poll"
	"syncgate.dev/syncgate/test/harness/webhook"
)

// countGates fails unless that many pods have the reason.
func countGates(recorder *history.Recorder, reason string, want int) func() error {
	return func() error {
		if got := len(slices.DeleteFunc(recorder.Replicas(), func(r history.Replica) bool { return r.Reason != reason })); got != want {
			return fmt.Errorf("%d gates are %s, want %d", got, reason, want)
		}
		return nil
	}
}

func TestAStaleReplicaThatAlonePassesTheCanaryCostsNoMoreThanWithNoGate(t *testing.T) {
	t.Parallel()
	const calls = 400
	gated := podsecurity.MustDeploy(t, shared, podsecurity.Options{Level: podsecurity.Privileged})
	twin := podsecurity.MustDeploy(t, shared, podsecurity.Options{Level: podsecurity.Privileged, NoGate: true})
	recorder := history.MustRecord(t, shared.Client, gated.Webhook.Namespace)
	check(t, gated.SetCanary(t.Context(), podsecurity.Privileged))
	var loads []*load.Load
	for _, d := range []*podsecurity.Deployment{gated, twin} {
		cutOneWatch(t, d)
		check(t, d.Tenant.SetLevel(t.Context(), podsecurity.Baseline))
		loads = append(loads, d.StartLoad(t.Context(), d.Tenant.CheckDenied))
	}
	poll.Eventually(t, countGates(recorder, "Held", 2))
	poll.Consistently(t, 3*podsecurity.ReplaceAfter, countGates(recorder, "Held", 2))
	t.Logf("through the API server, with the gate: %s; with none: %s", loads[0].Stop(), loads[1].Stop())
	if got, least := removed(recorder), recorder.LeastInService(); len(got) > 0 || least < 3 {
		t.Errorf("%v were removed, and at one moment only %d replicas were in the Service", got, least)
	}

	// Which replicas the API server has warm connections to is chance, so the shares are taken over new ones.
	withGate, gatedErr := gated.CountAllowed(t.Context(), calls)
	without, twinErr := twin.CountAllowed(t.Context(), calls)
	check(t, errors.Join(gatedErr, twinErr))
	t.Logf("of %d calls over new connections, %d were wrong with the gate, and %d with none", calls, withGate, without)
	// kube-proxy draws an endpoint at random. The margin is six standard deviations.
	if without == 0 || withGate > without+calls/5 {
		t.Errorf("%d wrong answers with the gate, and %d with none", withGate, without)
	}

	// The canary is out of date, and must hold back none of the pods that replace these.
	check(t, gated.Webhook.Rollout(t.Context()))
	poll.Eventually(t, func() error { return checkAll(recorder, "Held") })
}

func TestTwoStaleReplicasOfAnOrderedStatefulSetAreBothReplaced(t *testing.T) {
	t.Parallel()
	const replicas = 5
	d := podsecurity.MustDeploy(t, shared, podsecurity.Options{Level: podsecurity.Privileged, Replicas: 1})
	namespace := d.Webhook.Namespace
	recorder := history.MustRecord(t, shared.Client, namespace)
	set := &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Name: "ordered"}}
	check(t, d.Webhook.Update(t.Context(), func(deployment *appsv1.Deployment) {
		set.Spec = appsv1.StatefulSetSpec{Replicas: new(int32(replicas)), Selector: deployment.Spec.Selector, Template: deployment.Spec.Template}
		deployment.Spec.Replicas = new(int32(0))
	}))
	_, err := shared.Client.AppsV1().StatefulSets(namespace).Create(t.Context(), set, metav1.CreateOptions{})
	check(t, err)
	allServe := func() error {
		return errors.Join(recorder.CheckInService(replicas), countGates(recorder, "Ready", replicas)())
	}
	check(t, poll.UntilWithin(t.Context(), node.RolloutTimeout, allServe))

	pods, err := d.Webhook.Pods(t.Context())
	check(t, err)
	stale := slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return pod.Name != "ordered-1" && pod.Name != "ordered-3" })
	for _, pod := range stale {
		heal, err := shared.CutFromAPIServer(t.Context(), pod)
		check(t, err)
		t.Cleanup(func() { check(t, heal()) })
	}
	check(t, d.Tenant.SetLevel(t.Context(), podsecurity.Baseline))
	check(t, d.SetCanary(t.Context(), podsecurity.Baseline))
	for _, pod := range stale {
		poll.Eventually(t, func() error { return checkEvent(t.Context(), pod, "Evicted") })
	}
	check(t, poll.UntilWithin(t.Context(), node.RolloutTimeout, allServe))
	if got := slices.DeleteFunc(removed(recorder), func(name string) bool { return name[:len(webhook.Name)] == webhook.Name }); !slices.Equal(got, []string{"ordered-1", "ordered-3"}) {
		t.Errorf("%v were removed", got)
	}
}

// halted deploys one replica, and starts a rollout whose new pod stays closed for the reason.
func halted(t *testing.T, reason string, startRollout func(*webhook.Webhook) error) (w *webhook.Webhook, good corev1.Pod, stillHalted func() error) {
	t.Helper()
	w = webhook.MustDeploy(t, shared, webhook.Options{Program: webhook.Plain, Replicas: 1, Probe: webhook.HTTPProbe("/readyz", 1)})
	recorder := history.MustRecord(t, shared.Client, w.Namespace)
	pods, err := w.Pods(t.Context())
	check(t, err)
	check(t, startRollout(w))
	poll.Eventually(t, countGates(recorder, reason, 1))
	return w, pods[0], func() error {
		if slices.ContainsFunc(recorder.Changes(), func(c history.Change) bool { return c.Terminating || c.InService && c.Name != pods[0].Name }) {
			return errors.New("the rollout has gone on")
		}
		return nil
	}
}

func TestARolloutStaysHaltedWhileItsConfigurationIsMadeAgain(t *testing.T) {
	t.Parallel()
	w, _, stillHalted := halted(t, "CertificateUntrusted", func(w *webhook.Webhook) error {
		return w.StartRolloutWith(t.Context(), pki.NewCA().Issue(w.ServiceName()))
	})
	check(t, w.Unregister(t.Context()))
	poll.Consistently(t, 5*time.Second, stillHalted)
	check(t, w.Register(t.Context(), w.CA.CertPEM))
	poll.Eventually(t, func() error { return load.CheckAnswers(t.Context(), shared.Client, w.Namespace) })
	poll.Consistently(t, 3*time.Second, stillHalted)
}

func TestARolloutStaysHaltedThroughACrashOfItsGoodPod(t *testing.T) {
	t.Parallel()
	const lastResort = 45 * time.Second
	w, good, stillHalted := halted(t, "CanaryFailed", func(w *webhook.Webhook) error {
		return errors.Join(
			setForbiddenCanary(t.Context(), w),
			w.Update(t.Context(), func(deployment *appsv1.Deployment) {
				withNoPolicy(deployment)
				metav1.SetMetaDataAnnotation(&deployment.Spec.Template.ObjectMeta, "syncgate.dev/last-resort", lastResort.String())
			}))
	})
	// By then the new pod has failed for long enough, were its wait counted from the start of its failure.
	poll.Consistently(t, lastResort, stillHalted)
	check(t, shared.KillContainer(t.Context(), &good))
	poll.Eventually(t, func() error {
		pod, err := shared.Client.CoreV1().Pods(w.Namespace).Get(t.Context(), good.Name, metav1.GetOptions{})
		if err == nil && pod.Status.ContainerStatuses[0].RestartCount == 0 {
			return errors.New("the container has not restarted")
		}
		return errors.Join(err, load.CheckAnswers(t.Context(), shared.Client, w.Namespace))
	})
	check(t, stillHalted())
}
