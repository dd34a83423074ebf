package faults

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"syncgate.dev/syncgate/test/harness/controller"
	"syncgate.dev/syncgate/test/harness/history"
	"syncgate.dev/syncgate/test/harness/kubelet"
	"syncgate.dev/syncgate/test/harness/load"
	"syncgate.dev/syncgate/test/harness/node"
	"syncgate.dev/syncgate/test/harness/poll"
	"syncgate.dev/syncgate/test/harness/webhook"
)

const (
	replicas = 3
	// recoveryTimeout covers client-go's longest backoff after an API outage, a minute, several times over.
	recoveryTimeout = 5 * time.Minute
)

// NodeOptions is what the faults need of the node.
func NodeOptions() node.Options {
	return node.Options{Builds: []string{webhook.Discovery, webhook.Plain}, AuditWrites: true}
}

// Result is what one fault did.
type Result struct {
	// Outcome is the gated webhook's, and Ungated that of its twin, if the pace has one.
	Outcome
	Ungated Outcome
	// Writes counts the controller's writes to the replicas, from the fault's start.
	Writes int
	// Recovery runs from the fault's end until all is as before. It is zero if that never happened.
	Recovery time.Duration
	// Reaction is how long there was no leader, or how long a leader that was cut off held up a new pod.
	Reaction time.Duration
	// Problems are the rules that were broken. Speed is not among them.
	Problems []error
	// Evidence is the history of the replicas, and with problems also the logs.
	Evidence string
}

// trial is one fault being injected, with webhooks of its own.
type trial struct {
	// twin is the gated one, which is the one that is judged.
	*twin
	twins []*twin
	pace  Pace

	// controllers are the ids of the processes that must not exit.
	controllers []int
	// ended is when the fault ended, if that is not when inject returned.
	ended    time.Time
	reaction time.Duration
}

// Run injects a fault on a node that has the controller installed. An error means that it could not begin.
func (f Fault) Run(ctx context.Context, n *node.Node, pace Pace) (result Result, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	t := &trial{twin: &twin{node: n, outcome: &result.Outcome}, pace: pace}
	if t.twins = []*twin{t.twin}; pace.Ungated {
		t.twins = append(t.twins, &twin{node: n, outcome: &result.Ungated})
	}
	if err := t.prepareControllers(ctx); err != nil {
		return result, err
	}
	defer func() {
		for _, w := range t.twins {
			if w.webhook != nil {
				err = errors.Join(err, w.webhook.Delete(ctx))
			}
		}
	}()
	if f.workload == nil {
		f.workload = guarded
	}
	gated := f.workload(pace)
	if err := t.each(func(w *twin) error {
		options := gated
		options.NoGate = w != t.twin || f.Automatic
		w.automatic = w == t.twin && f.Automatic
		return w.deploy(ctx, options)
	}); err != nil {
		return result, err
	}
	t.run(ctx, f, &result)
	return result, nil
}

func (t *trial) run(ctx context.Context, f Fault, result *Result) {
	note := func(err error) {
		if err != nil {
			result.Problems = append(result.Problems, err)
		}
	}
	started := time.Now()
	for _, w := range t.twins {
		w.calls = load.Start(ctx, t.node.Client, w.webhook.Namespace, load.Options{Rate: t.pace.Rate, InStep: true})
	}
	err := f.inject(t, ctx)
	if t.ended.IsZero() {
		t.ended = time.Now()
	}
	if err == nil {
		err = t.waitRecovered(ctx)
	}
	if err == nil {
		result.Recovery = time.Since(t.ended)
		// What the fault set in motion, such as a timer, must not undo the recovery.
		err = t.hold(ctx, t.allAre(corev1.ConditionTrue, "Ready"))
	}
	note(err)
	for _, w := range t.twins {
		w.finish()
	}
	result.Reaction = t.reaction

	if result.Wrong > 0 {
		note(fmt.Errorf("%d wrong answers, such as: %s", result.Wrong, result.FirstWrong))
	}
	if result.LeastReady < f.leastReady {
		note(fmt.Errorf("at one moment %d replicas were in the Service, want at least %d", result.LeastReady, f.leastReady))
	}
	if now := controllerProcesses(); !slices.Equal(now, t.controllers) {
		note(fmt.Errorf("a controller exited: its processes were %v and are %v", t.controllers, now))
	}
	writes, err := t.node.ControllerWrites(t.webhook.Namespace)
	note(err)
	if !f.stopsReadiness {
		note(checkLastGateStaysOpen(writes, t.recorder.Changes()))
	}
	note(checkWritesChangeVerdicts(writes, f.changesEvidence))
	result.Writes = len(slices.DeleteFunc(writes, func(w node.Write) bool { return w.At.Before(started) }))

	result.Evidence = t.recorder.String()
	if len(result.Problems) > 0 {
		result.Evidence += t.node.Describe(ctx, t.webhook.Namespace) + t.node.Describe(ctx, controller.Namespace)
	}
}

// waitRecovered waits until all replicas serve with the reason Ready, and the controller leads and sees new pods.
func (t *trial) waitRecovered(ctx context.Context) error {
	// No node takes this pod, so how soon it gets a verdict depends on the controller alone.
	unscheduled := kubelet.GatedPod(t.webhook.Namespace)
	unscheduled.Spec.SchedulerName = "none"
	pods := t.node.Client.CoreV1().Pods(metav1.NamespaceDefault)
	unscheduled, err := pods.Create(ctx, unscheduled, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	err = poll.UntilWithin(ctx, recoveryTimeout, func() error {
		_, unscheduledErr := t.node.CheckGate(ctx, unscheduled, corev1.ConditionFalse, "ContainersNotReady")
		if err := errors.Join(unscheduledErr, t.allAre(corev1.ConditionTrue, "Ready")()); err != nil {
			return err
		}
		return errors.Join(t.each(func(w *twin) error { return w.checkServing(ctx) }), t.checkLeaseRenewedAfter(ctx, t.ended))
	})
	if err != nil {
		err = fmt.Errorf("no recovery: %w", err)
	}
	return errors.Join(err, pods.Delete(ctx, unscheduled.Name, metav1.DeleteOptions{}))
}

// gateIs is the condition that the gates of the pods have the status and reason.
func (t *trial) gateIs(status corev1.ConditionStatus, reason string, pods ...corev1.Pod) func() error {
	return t.gates(status, reason, func(replica history.Replica) bool {
		return slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return pod.Name == replica.Name })
	})
}

// allAre is gateIs for every replica that is not terminating.
func (t *trial) allAre(status corev1.ConditionStatus, reason string) func() error {
	return t.gates(status, reason, func(replica history.Replica) bool { return !replica.Terminating })
}

func (t *trial) gates(status corev1.ConditionStatus, reason string, chosen func(history.Replica) bool) func() error {
	return func() error {
		for _, r := range t.recorder.Replicas() {
			// A pod that is Ready with no condition was born while the Service was not covered.
			if t.automatic && r.Gate == "" && r.Ready {
				continue
			}
			if chosen(r) && (r.Gate != status || r.Reason != reason) {
				return fmt.Errorf("the gate of %s is %s/%s (%s), want %s/%s", r.Name, r.Gate, r.Reason, r.Message, status, reason)
			}
		}
		return nil
	}
}

// reachAndHold waits until the conditions hold, and then checks that they go on holding.
func (t *trial) reachAndHold(ctx context.Context, conditions ...func() error) error {
	all := func() error {
		var errs []error
		for _, condition := range conditions {
			errs = append(errs, condition())
		}
		return errors.Join(errs...)
	}
	if err := poll.Until(ctx, all); err != nil {
		return err
	}
	return t.hold(ctx, all)
}

func (t *trial) hold(ctx context.Context, condition func() error) error {
	return poll.Throughout(ctx, t.pace.Hold, condition)
}
