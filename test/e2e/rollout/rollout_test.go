// Package rollout_test shows the gate doing its main job on a real node.
package rollout_test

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

	"syncgate.dev/syncgate/test/harness/cluster"
	"syncgate.dev/syncgate/test/harness/history"
	"syncgate.dev/syncgate/test/harness/load"
	"syncgate.dev/syncgate/test/harness/node"
	"syncgate.dev/syncgate/test/harness/poll"
	"syncgate.dev/syncgate/test/harness/webhook"
)

var shared *node.Node

func TestMain(m *testing.M) {
	node.Main(m, node.Options{Builds: []string{webhook.Discovery, webhook.Plain}}, func(ctx context.Context, n *node.Node) error {
		shared = n
		return n.InstallController(ctx)
	})
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func pods(t *testing.T, w *webhook.Webhook) []corev1.Pod {
	t.Helper()
	pods, err := w.Pods(t.Context())
	check(t, err)
	return pods
}

// rollUnderLoad rolls a webhook that has no Guard and whose probe sees only its listener, so that only a gate can save it.
// Calls reach an unsynced replica only by chance, so it also returns those that it saw in the Service unsynced.
func rollUnderLoad(t *testing.T, w *webhook.Webhook) (counts load.Counts, tooEarly []string) {
	t.Helper()
	check(t, w.WaitSynced(t.Context()))
	recorder := history.MustRecord(t, shared.Client, w.Namespace)
	calls := load.Start(t.Context(), shared.Client, w.Namespace, load.Options{Rate: 80, Callers: 8, InStep: true})
	check(t, w.StartRollout(t.Context()))
	check(t, poll.UntilWithin(t.Context(), node.RolloutTimeout, func() error {
		for _, r := range recorder.Replicas() {
			if !r.InService || slices.Contains(tooEarly, r.Name) {
				continue
			}
			// One that has left the Service meanwhile may be stopping.
			if synced, err := webhook.Synced(t.Context(), r.IP); err == nil && !synced && slices.Contains(recorder.Replicas(), r) {
				tooEarly = append(tooEarly, r.Name)
			}
		}
		return shared.CheckRolledOut(t.Context(), w.Namespace, webhook.Name)
	}))
	check(t, w.WaitSynced(t.Context()))
	counts = calls.Stop()
	t.Log(counts)
	if counts.Calls == counts.Failed {
		t.Fatal("the webhook answered no call")
	}
	if least := recorder.LeastInService(); least < 3 {
		t.Errorf("at one moment only %d replicas were in the Service", least)
	}
	return counts, tooEarly
}

func TestARolloutWithTheGateHasNoWrongDenial(t *testing.T) {
	t.Parallel()
	w := webhook.MustDeploy(t, shared, webhook.SlowToSync())
	counts, tooEarly := rollUnderLoad(t, w)
	if counts.Wrong > 0 {
		t.Errorf("%d valid objects were denied", counts.Wrong)
	}
	if len(tooEarly) > 0 {
		t.Errorf("%v were in the Service before they had synced", tooEarly)
	}
}

func TestTheSameRolloutWithoutTheGateDeniesValidObjects(t *testing.T) {
	t.Parallel()
	options := webhook.SlowToSync()
	options.NoGate = true
	w := webhook.MustDeploy(t, shared, options)
	// The API server picks replicas at random, and on a busy machine they may sync before it has picked one.
	const attempts = 4
	for range attempts {
		if counts, tooEarly := rollUnderLoad(t, w); counts.Wrong > 0 && len(tooEarly) > 0 {
			return
		}
	}
	t.Errorf("%d rollouts had no wrong denial, so the test with the gate proves nothing", attempts)
}

// crash kills a replica for the nth time, and waits until it is Ready again. It returns when the new process was last seen unsynced.
func crash(t *testing.T, recorder *history.Recorder, victim corev1.Pod, nth int32) (lastUnsynced time.Time) {
	t.Helper()
	pod, err := shared.Client.CoreV1().Pods(victim.Namespace).Get(t.Context(), victim.Name, metav1.GetOptions{})
	check(t, err)
	check(t, shared.KillContainer(t.Context(), pod))
	poll.Eventually(t, func() error {
		asked := time.Now()
		synced, err := webhook.Synced(t.Context(), victim.Status.PodIP)
		if err == nil && !synced {
			lastUnsynced = asked
		}
		if err == nil && (!synced || lastUnsynced.IsZero()) {
			return errors.New("the new process has not been seen to sync")
		}
		return err
	})
	poll.Eventually(t, func() error {
		if !slices.ContainsFunc(recorder.Replicas(), func(r history.Replica) bool {
			return r.Name == victim.Name && r.Restarts == nth && r.Ready && r.Gate == corev1.ConditionTrue
		}) {
			return errors.New("the replica is not Ready again")
		}
		return nil
	})
	return lastUnsynced
}

func TestACrashedReplicaIsNotReadyUntilItsNewProcessHasSynced(t *testing.T) {
	t.Parallel()
	// With no readinessProbe the kubelet calls the new process ready at once: only the gate is in the way.
	w := webhook.MustDeploy(t, shared, webhook.Options{Replicas: 2, Flags: []string{"--sync-delay=5s", "--guard=false", "--drain=0"}})
	victim := pods(t, w)[0]
	recorder := history.MustRecord(t, shared.Client, w.Namespace)
	// The first restart comes at once, so a busy kubelet may not yet have heard that the gate closed. The second waits 10 s.
	crash(t, recorder, victim, 1)
	lastUnsynced := crash(t, recorder, victim, 2)

	readyAgain := func(c history.Change) bool { return c.Name == victim.Name && c.Restarts == 2 && c.Ready }
	changes := recorder.Changes()
	if first := changes[slices.IndexFunc(changes, readyAgain)]; first.At.Before(lastUnsynced) {
		t.Errorf("the replica was Ready at least %s before it had synced", lastUnsynced.Sub(first.At))
	}
	if i := slices.IndexFunc(changes, func(c history.Change) bool { return c.Name != victim.Name && !c.Ready }); i >= 0 {
		t.Errorf("the other replica stopped being Ready: %+v", changes[i])
	}
}

func TestAWebhookThatUsesNothingOfOursOpensOnceItsContainersAreReady(t *testing.T) {
	t.Parallel()
	w, err := webhook.Create(t.Context(), shared, webhook.Options{
		Program: webhook.Plain, Replicas: 1, Flags: []string{"--ready=false"}, Probe: webhook.HTTPProbe("/readyz", 1),
	})
	check(t, err)
	w.DeleteAfter(t)
	recorder := history.MustRecord(t, shared.Client, w.Namespace)
	poll.Eventually(t, func() error {
		for _, r := range recorder.Replicas() {
			if r.Running && r.Reason == "ContainersNotReady" {
				return webhook.SetReady(t.Context(), r.IP, true)
			}
		}
		return errors.New("the gate does not say that it waits for the running container")
	})
	check(t, w.WaitServing(t.Context()))

	pod := pods(t, w)[0]
	gate := shared.ExpectGate(t, &pod, corev1.ConditionTrue, "Ready")
	if !strings.Contains(gate.Message, w.ServiceName()) {
		t.Errorf("the message %q does not say that the certificate was verified for %s", gate.Message, w.ServiceName())
	}
	if ready := cluster.Condition(&pod, corev1.ContainersReady); gate.LastTransitionTime.Before(&ready.LastTransitionTime) {
		t.Errorf("the gate opened at %s, before the containers were ready at %s", gate.LastTransitionTime, ready.LastTransitionTime)
	}
}

func TestACertificateForAnotherNameHaltsTheRolloutAndOldPodsServeOn(t *testing.T) {
	t.Parallel()
	const otherName = "other.elsewhere.svc"
	w := webhook.MustDeploy(t, shared, webhook.Options{Program: webhook.Plain, Probe: webhook.HTTPProbe("/readyz", 1)})
	recorder := history.MustRecord(t, shared.Client, w.Namespace)
	calls := load.Start(t.Context(), shared.Client, w.Namespace, load.Options{Rate: 50})
	check(t, w.StartRolloutWith(t.Context(), w.CA.Issue(otherName)))

	halted := func() error {
		replicas := recorder.Replicas()
		if len(replicas) != 4 {
			return fmt.Errorf("there are %d pods, want three old and one new", len(replicas))
		}
		i := slices.IndexFunc(replicas, func(r history.Replica) bool { return r.Reason == "CertificateNameMismatch" })
		if i < 0 {
			return errors.New("no gate says CertificateNameMismatch")
		}
		if r := replicas[i]; r.InService || !strings.Contains(r.Message, otherName) || !strings.Contains(r.Message, w.ServiceName()) {
			return fmt.Errorf("the new pod is %+v, want it out of the Service with both names in its message", r)
		}
		return recorder.CheckInService(3)
	}
	poll.Eventually(t, halted)
	poll.Consistently(t, 5*time.Second, halted)
	if counts := calls.Stop(); counts.Calls == 0 || counts.Wrong+counts.Failed > 0 {
		t.Errorf("the old pods did not serve on: %s", counts)
	}

	check(t, w.StartRolloutWith(t.Context(), w.CA.Issue(w.ServiceName())))
	check(t, w.WaitServing(t.Context()))
}
