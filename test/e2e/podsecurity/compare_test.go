package podsecurity_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"syncgate.dev/syncgate/test/harness/history"
	"syncgate.dev/syncgate/test/harness/load"
	"syncgate.dev/syncgate/test/harness/node"
	"syncgate.dev/syncgate/test/harness/podsecurity"
	"syncgate.dev/syncgate/test/harness/poll"
	"syncgate.dev/syncgate/test/harness/webhook"
)

// The built-in samples find the tenant's namespace by the webhook's selector, so no one writes any object.
func TestComparingFindsAStaleReplicaWithNoExpectedAnswer(t *testing.T) {
	t.Parallel()
	for _, askEvery := range []time.Duration{0, 2 * time.Second} {
		t.Run(fmt.Sprint("ask-every=", askEvery), func(t *testing.T) {
			t.Parallel()
			d := podsecurity.MustDeploy(t, shared, podsecurity.Options{Level: podsecurity.Privileged})
			recorder := history.MustRecord(t, shared.Client, d.Webhook.Namespace)
			stale := cutOneWatch(t, d)
			check(t, d.Compare(t.Context(), askEvery))

			changed := time.Now()
			check(t, d.Tenant.SetLevel(t.Context(), podsecurity.Baseline))
			loadUntilReplaced(t, d, recorder, stale)

			closed := recorder.Closings()
			if len(closed) != 1 || closed[0].Name != stale.Name || closed[0].Reason != "AnswersStale" || !strings.Contains(closed[0].Message, podsecurity.Denial) {
				t.Fatalf("want only %s closed, as AnswersStale and with the denial that it lacks; got %+v", stale.Name, closed)
			}
			t.Logf("closed after %s: %s", closed[0].At.Sub(changed).Round(100*time.Millisecond), closed[0].Message)
		})
	}
}

// deployCompared deploys a webhook that denies a bare ConfigMap, and has only compare set on its Service.
func deployCompared(t *testing.T) (*webhook.Webhook, *history.Recorder) {
	w := webhook.MustDeploy(t, shared, webhook.Options{Program: webhook.Plain, Flags: []string{"--require=" + load.Annotation}, Probe: webhook.HTTPProbe("/readyz", 1)})
	check(t, w.Compare(t.Context(), nil))
	return w, history.MustRecord(t, shared.Client, w.Namespace)
}

// checkHeldBack fails unless the pod was closed for the reason before it was ever in the Service.
func checkHeldBack(recorder *history.Recorder, pod, reason string) error {
	changes := slices.DeleteFunc(recorder.Changes(), func(c history.Change) bool { return c.Name != pod })
	failed := slices.IndexFunc(changes, func(c history.Change) bool { return c.Reason == reason })
	if joined := slices.IndexFunc(changes, func(c history.Change) bool { return c.InService }); failed < 0 || joined >= 0 && joined < failed {
		return fmt.Errorf("%s was not kept out of the Service as %s", pod, reason)
	}
	return nil
}

func withNoPolicy(deployment *appsv1.Deployment) {
	container := &deployment.Spec.Template.Spec.Containers[0]
	container.Args = append(container.Args, webhook.NoPolicy)
}

// rollWithNoWrongAnswer submits forbidden objects during a rollout. A new pod gets its policy only once it is held back for the reason.
func rollWithNoWrongAnswer(t *testing.T, w *webhook.Webhook, recorder *history.Recorder, reason string) {
	t.Helper()
	calls := load.Start(t.Context(), shared.Client, w.Namespace, load.Options{Rate: 24, Callers: 8, InStep: true, Call: func(ctx context.Context) error {
		return load.CheckDenied(ctx, shared.Client, w.Namespace)
	}})
	check(t, w.Update(t.Context(), withNoPolicy))
	check(t, poll.UntilWithin(t.Context(), node.RolloutTimeout, func() error {
		var errs []error
		for _, replica := range recorder.Replicas() {
			if replica.Reason == reason {
				errs = append(errs, webhook.LoadPolicy(t.Context(), replica.IP))
			}
		}
		return errors.Join(append(errs, shared.CheckRolledOut(t.Context(), w.Namespace, webhook.Name))...)
	}))
	counts := calls.Stop()
	t.Log(counts)
	if counts.Wrong > 0 || counts.Failed*10 >= counts.Calls {
		t.Errorf("want no wrong answer, and few failed calls: %s", counts)
	}
	// Calls reach a new replica only by chance, so each must also be seen held back.
	for _, replica := range recorder.Replicas() {
		if !replica.Terminating {
			check(t, checkHeldBack(recorder, replica.Name, reason))
		}
	}
}

func TestComparingRollsAWebhookThatIsReadyBeforeItHasItsPolicies(t *testing.T) {
	t.Parallel()
	w, recorder := deployCompared(t)
	rollWithNoWrongAnswer(t, w, recorder, "AnswersDiffer")
}

func TestAReleaseThatMeansToDifferRollsToItsEndAndClosesNoOldPod(t *testing.T) {
	t.Parallel()
	w, recorder := deployCompared(t)
	check(t, w.Update(t.Context(), func(deployment *appsv1.Deployment) {
		deployment.Spec.Template.Spec.Containers[0].Args = nil
		// The last old pod is then outvoted for longer than a replica may take to follow the others.
		deployment.Spec.Strategy.RollingUpdate.MaxSurge, deployment.Spec.MinReadySeconds = new(intstr.FromInt32(2)), 20
	}))
	began := time.Now()
	check(t, poll.UntilWithin(t.Context(), 3*poll.Timeout, func() error {
		return errors.Join(shared.CheckRolledOut(t.Context(), w.Namespace, webhook.Name), recorder.CheckInService(3))
	}))
	t.Logf("the rollout took %s", time.Since(began).Round(time.Second))
	if closed := recorder.Closings(); len(closed) > 0 {
		t.Errorf("open gates closed: %+v", closed)
	}
	if !slices.ContainsFunc(recorder.Replicas(), func(r history.Replica) bool { return checkHeldBack(recorder, r.Name, "AnswersDiffer") == nil }) {
		t.Error("no new pod was seen to answer differently")
	}
}
