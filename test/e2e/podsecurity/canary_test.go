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
	"syncgate.dev/syncgate/test/harness/load"
	"syncgate.dev/syncgate/test/harness/podsecurity"
	"syncgate.dev/syncgate/test/harness/poll"
	"syncgate.dev/syncgate/test/harness/webhook"
)

const (
	// promised is how long after a change of policy a stale replica may go on answering, with a canary.
	promised = 30 * time.Second
	// watched goes on past that, so that a late wrong answer would be seen.
	watched = promised + 5*time.Second
)

// cutOneWatch leaves one replica with the level Privileged for good.
func cutOneWatch(t *testing.T, d *podsecurity.Deployment) corev1.Pod {
	t.Helper()
	stale, heal, err := d.CutOneWatch(t.Context())
	check(t, err)
	t.Cleanup(func() { check(t, heal()) })
	return stale
}

// loadUntilWatched submits forbidden pods, and returns how long after the change the last one was let in.
func loadUntilWatched(t *testing.T, d *podsecurity.Deployment, changed time.Time) (load.Counts, time.Duration) {
	t.Helper()
	calls := d.StartLoad(t.Context(), d.Tenant.CheckDenied)
	poll.Consistently(t, time.Until(changed.Add(watched)), shared.Alive)
	counts := calls.Stop()
	if counts.Wrong == 0 {
		t.Fatalf("the replica that was cut off gave no wrong answer: %s", counts)
	}
	last := counts.LastWrongAt.Sub(changed)
	t.Logf("%s; the last wrong answer came %s after the change", counts, last.Round(100*time.Millisecond))
	return counts, last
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

func TestAStaleReplicaIsClosedAndEvictedAndItsWrongAnswersEnd(t *testing.T) {
	t.Parallel()
	d := podsecurity.MustDeploy(t, shared, podsecurity.Options{Level: podsecurity.Privileged})
	recorder := history.MustRecord(t, shared.Client, d.Webhook.Namespace)
	check(t, d.SetCanary(t.Context(), podsecurity.Privileged))
	stale := cutOneWatch(t, d)
	check(t, checkAll(recorder, "Ready"))

	changed := time.Now()
	// In the other order, the stale replica would for a moment be the only one to pass.
	check(t, d.SetCanary(t.Context(), podsecurity.Baseline))
	check(t, d.Tenant.SetLevel(t.Context(), podsecurity.Baseline))
	if _, last := loadUntilWatched(t, d, changed); last > promised {
		t.Errorf("a wrong answer came %s after the change", last)
	}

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
	if got := removed(recorder); !slices.Equal(got, []string{stale.Name}) {
		t.Errorf("%v were removed, want only %s", got, stale.Name)
	}
	poll.Eventually(t, func() error {
		return errors.Join(checkEvent(t.Context(), stale, "Evicted"), checkAll(recorder, "Ready"))
	})
	if least := recorder.LeastInService(); least < 2 {
		t.Errorf("at one moment only %d replicas were in the Service", least)
	}
}

func TestWithoutACanaryTheWrongAnswersGoOn(t *testing.T) {
	t.Parallel()
	d := podsecurity.MustDeploy(t, shared, podsecurity.Options{Level: podsecurity.Privileged})
	recorder := history.MustRecord(t, shared.Client, d.Webhook.Namespace)
	cutOneWatch(t, d)

	changed := time.Now()
	check(t, d.Tenant.SetLevel(t.Context(), podsecurity.Baseline))
	if _, last := loadUntilWatched(t, d, changed); last <= promised {
		t.Errorf("the wrong answers ended by themselves, %s after the change", last)
	}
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
	w := webhook.MustDeploy(t, shared, webhook.Options{Program: webhook.Plain, Flags: []string{"--policy-after=5s"}, Probe: webhook.HTTPProbe("/readyz", 1)})
	recorder := history.MustRecord(t, shared.Client, w.Namespace)
	check(t, shared.AnnotateService(t.Context(), w.Namespace, webhook.Name, map[string]string{
		"canary.syncgate.dev/forbidden": fmt.Sprintf("{expect: deny, object: {apiVersion: v1, kind: ConfigMap, metadata: {name: forbidden, namespace: %s}}}", w.Namespace),
	}))
	// The first pods opened with no canary, and only the rollout's own answers should count.
	poll.Consistently(t, 5*time.Second, shared.Alive)
	poll.Eventually(t, func() error { return checkAll(recorder, "Ready") })

	rollWithNoWrongAnswer(t, w, recorder, "CanaryFailed", w.StartRollout)
}
