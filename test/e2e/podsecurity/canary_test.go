package podsecurity_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"syncgate.dev/syncgate/test/harness/history"
	"syncgate.dev/syncgate/test/harness/node"
	"syncgate.dev/syncgate/test/harness/podsecurity"
	"syncgate.dev/syncgate/test/harness/poll"
	"syncgate.dev/syncgate/test/harness/webhook"
)

// callsAfterwards are made at once, so that they reach every replica.
const callsAfterwards = 32

// cutOneWatch leaves one replica with the level Privileged for good.
func cutOneWatch(t *testing.T, d *podsecurity.Deployment) corev1.Pod {
	t.Helper()
	stale, heal, err := d.CutOneWatch(t.Context())
	check(t, err)
	t.Cleanup(func() { check(t, heal()) })
	return stale
}

// loadUntilReplaced submits forbidden pods until the stale replica has been replaced, and wants its wrong answers to end with it.
func loadUntilReplaced(t *testing.T, d *podsecurity.Deployment, recorder *history.Recorder, stale corev1.Pod) {
	t.Helper()
	changed := time.Now()
	calls := d.StartLoad(t.Context(), d.Tenant.CheckDenied)
	check(t, poll.UntilWithin(t.Context(), node.RolloutTimeout, func() error {
		if !slices.ContainsFunc(recorder.Changes(), func(c history.Change) bool { return c.Name == stale.Name && c.Gone }) {
			return fmt.Errorf("%s is still there", stale.Name)
		}
		return checkAll(recorder, "Ready")
	}))
	counts := calls.Stop()
	if counts.Wrong == 0 {
		t.Fatalf("no call reached the stale replica: %s", counts)
	}
	t.Logf("%s; the last wrong answer came %s after the change", counts, counts.LastWrongAt.Sub(changed).Round(100*time.Millisecond))
	if calls.Burst(t.Context(), callsAfterwards); calls.Counts().Wrong > counts.Wrong {
		t.Errorf("the wrong answers go on without the stale replica: %s", calls.Counts())
	}
	if got := removed(recorder); !slices.Equal(got, []string{stale.Name}) {
		t.Errorf("%v were removed, want only %s", got, stale.Name)
	}
}

// checkEvent fails unless the namespace has an Event with the reason, about the pod.
func checkEvent(ctx context.Context, pod corev1.Pod, reason string) error {
	events, err := shared.Client.CoreV1().Events(pod.Namespace).List(ctx, metav1.ListOptions{FieldSelector: "reason=" + reason + ",involvedObject.name=" + pod.Name})
	if err == nil && len(events.Items) == 0 {
		return fmt.Errorf("pod %s has no Event %s", pod.Name, reason)
	}
	return err
}

// removed returns the names of the pods that have been told to stop.
func removed(recorder *history.Recorder) []string {
	names := sets.New[string]()
	for _, change := range recorder.Changes() {
		if change.Terminating || change.Gone {
			names.Insert(change.Name)
		}
	}
	return sets.List(names)
}

func checkAll(recorder *history.Recorder, reason string) error {
	for _, replica := range recorder.Replicas() {
		if replica.Reason != reason {
			return fmt.Errorf("the gate of %s is %s (%s), want %s", replica.Name, replica.Reason, replica.Message, reason)
		}
	}
	return recorder.CheckInService(3)
}

// awaitCanary waits until every gate says that its replica passes the canary.
func awaitCanary(t *testing.T, recorder *history.Recorder, name string) {
	t.Helper()
	poll.Eventually(t, func() error {
		for _, replica := range recorder.Replicas() {
			if !strings.Contains(replica.Message, name+"=Passed") {
				return fmt.Errorf("the gate of %s is %s: %s", replica.Name, replica.Reason, replica.Message)
			}
		}
		return checkAll(recorder, "Ready")
	})
}

func TestAStaleReplicaIsClosedAndEvictedAndItsWrongAnswersEnd(t *testing.T) {
	t.Parallel()
	d := podsecurity.MustDeploy(t, shared, podsecurity.Options{Level: podsecurity.Privileged})
	recorder := history.MustRecord(t, shared.Client, d.Webhook.Namespace)
	check(t, d.SetCanary(t.Context(), podsecurity.Privileged))
	stale := cutOneWatch(t, d)
	awaitCanary(t, recorder, podsecurity.CanaryName)

	changed := time.Now()
	// In the other order, the stale replica would for a moment be the only one to pass.
	check(t, d.SetCanary(t.Context(), podsecurity.Baseline))
	check(t, d.Tenant.SetLevel(t.Context(), podsecurity.Baseline))
	loadUntilReplaced(t, d, recorder, stale)

	changes := recorder.Changes()
	closed := slices.IndexFunc(changes, func(c history.Change) bool { return c.Name == stale.Name && c.Gate == corev1.ConditionFalse })
	evicted := slices.IndexFunc(changes, func(c history.Change) bool { return c.Terminating })
	if closed < 0 || evicted < closed {
		t.Fatalf("want the gate of %s closed, and then its pod evicted", stale.Name)
	}
	t.Logf("closed after %s and evicted after %s: %s", changes[closed].At.Sub(changed), changes[evicted].At.Sub(changed), changes[closed].Message)
	if gate := changes[closed]; gate.Reason != "CanaryFailed" || !strings.Contains(gate.Message, podsecurity.CanaryName) {
		t.Errorf("the gate closed as %s, and must name the canary: %s", gate.Reason, gate.Message)
	}
	poll.Eventually(t, func() error { return checkEvent(t.Context(), stale, "Evicted") })
	if least := recorder.LeastInService(); least < 2 {
		t.Errorf("at one moment only %d replicas were in the Service", least)
	}
}

func TestWithoutACanaryTheWrongAnswersGoOn(t *testing.T) {
	t.Parallel()
	d := podsecurity.MustDeploy(t, shared, podsecurity.Options{Level: podsecurity.Privileged})
	recorder := history.MustRecord(t, shared.Client, d.Webhook.Namespace)
	cutOneWatch(t, d)

	// With a canary they have ended by then, unless the machine is busy.
	late := time.Now().Add(30 * time.Second)
	check(t, d.Tenant.SetLevel(t.Context(), podsecurity.Baseline))
	calls := d.StartLoad(t.Context(), d.Tenant.CheckDenied)
	poll.Eventually(t, func() error {
		if counts := calls.Counts(); counts.LastWrongAt.Before(late) {
			return fmt.Errorf("the wrong answers ended by themselves: %s", counts)
		}
		return nil
	})
	t.Log(calls.Stop())
	check(t, checkAll(recorder, "Ready"))
}

func TestNoReplicaIsEvictedForASharedFailureNorAgainstABudget(t *testing.T) {
	t.Parallel()
	d := podsecurity.MustDeploy(t, shared, podsecurity.Options{Level: podsecurity.Privileged})
	namespace := d.Webhook.Namespace
	recorder := history.MustRecord(t, shared.Client, namespace)
	staysSo := func(condition func() error) {
		t.Helper()
		poll.Eventually(t, condition)
		poll.Consistently(t, 2*podsecurity.ReplaceAfter, condition)
		if got := removed(recorder); len(got) > 0 {
			t.Fatalf("%v were removed", got)
		}
	}

	// The canary is ahead of the policy, so all replicas fail it. No budget protects them yet.
	check(t, d.SetCanary(t.Context(), podsecurity.Baseline))
	staysSo(func() error { return checkAll(recorder, "Held") })
	if least := recorder.LeastInService(); least < 3 {
		t.Errorf("at one moment only %d replicas were in the Service", least)
	}

	shared.MustApply(t, namespace, `{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: all}, spec: {minAvailable: 3, selector: {matchLabels: {app: webhook}}}}`)
	stale := cutOneWatch(t, d)
	check(t, d.Tenant.SetLevel(t.Context(), podsecurity.Baseline))
	staysSo(func() error {
		_, err := shared.CheckGate(t.Context(), &stale, corev1.ConditionFalse, "CanaryFailed")
		return errors.Join(err, checkEvent(t.Context(), stale, "EvictionBlocked"))
	})

	check(t, shared.Client.PolicyV1().PodDisruptionBudgets(namespace).Delete(t.Context(), "all", metav1.DeleteOptions{}))
	poll.Eventually(t, func() error {
		return errors.Join(checkEvent(t.Context(), stale, "Evicted"), checkAll(recorder, "Ready"))
	})
	if got := removed(recorder); !slices.Equal(got, []string{stale.Name}) {
		t.Errorf("%v were removed, want only %s", got, stale.Name)
	}
}

func TestAWebhookThatIsReadyBeforeItCanAnswerRollsWithNoWrongAnswer(t *testing.T) {
	t.Parallel()
	w := webhook.MustDeploy(t, shared, webhook.Options{Program: webhook.Plain, Probe: webhook.HTTPProbe("/readyz", 1)})
	recorder := history.MustRecord(t, shared.Client, w.Namespace)
	check(t, setForbiddenCanary(t.Context(), w))
	awaitCanary(t, recorder, "forbidden")
	rollWithNoWrongAnswer(t, w, recorder, "CanaryFailed")
}

// setForbiddenCanary sets a canary that a replica of webhook.Plain passes once it has its policy.
func setForbiddenCanary(ctx context.Context, w *webhook.Webhook) error {
	return shared.AnnotateService(ctx, w.Namespace, webhook.Name, map[string]string{
		"canary.syncgate.dev/forbidden": fmt.Sprintf("{expect: deny, object: {apiVersion: v1, kind: ConfigMap, metadata: {name: forbidden, namespace: %s}}}", w.Namespace),
	})
}
