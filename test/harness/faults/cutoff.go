package faults

// This file has the faults that strike while the controller cannot reach a healthy webhook, as behind a NetworkPolicy.

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"syncgate.dev/syncgate/test/harness/history"
	"syncgate.dev/syncgate/test/harness/pki"
	"syncgate.dev/syncgate/test/harness/poll"
	"syncgate.dev/syncgate/test/harness/webhook"
)

const (
	firstOwnPort = 10000
	// kubeletSettles is ample for a new kubelet to report on its pods.
	kubeletSettles = 12 * time.Second
	// leaderGivesUp outlasts the failed probes after which a leader would close a gate.
	leaderGivesUp = 10 * time.Second
)

var ownPorts atomic.Int32

// plain is a webhook whose readiness is the kubelet's word. It has a port of its own, so that a cut leaves other faults alone.
func plain(pace Pace) webhook.Options {
	port := firstOwnPort + ownPorts.Add(1)
	probe := webhook.HTTPProbe("/readyz", 2)
	probe.FailureThreshold = 1
	return webhook.Options{
		Program: webhook.Plain, Probe: probe, Flags: []string{fmt.Sprintf("--webhook-bind-address=:%d", port)},
		Change: func(deployment *appsv1.Deployment) {
			deployment.Spec.Template.Spec.Containers[0].Ports[0].ContainerPort = port
			metav1.SetMetaDataAnnotation(&deployment.Spec.Template.ObjectMeta, "syncgate.dev/last-resort", pace.LastResort.String())
		},
	}
}

// whileCutOff keeps the controllers from the webhook's port during meanwhile.
func (t *trial) whileCutOff(ctx context.Context, controllers []corev1.Pod, meanwhile func() error) error {
	heal, err := t.node.CutPort(ctx, controllers, t.pods[0].Spec.Containers[0].Ports[0].ContainerPort)
	if err != nil {
		return err
	}
	return errors.Join(meanwhile(), heal())
}

// whileAllHeld cuts off both controllers, and waits for its effect before it calls meanwhile.
func (t *trial) whileAllHeld(ctx context.Context, meanwhile func() error) error {
	controllers, err := t.node.ControllerPods(ctx)
	if err != nil {
		return err
	}
	return t.whileCutOff(ctx, controllers, func() error {
		// One more CA in the bundle has the controller shake hands now, and not at its next round.
		if err := t.webhook.Register(ctx, slices.Concat(t.webhook.CA.CertPEM, pki.NewCA().CertPEM)); err != nil {
			return err
		}
		if err := poll.Until(ctx, t.allAre(corev1.ConditionTrue, "Held")); err != nil {
			return err
		}
		return meanwhile()
	})
}

func (t *trial) cutThenBlip(ctx context.Context) error {
	return t.whileAllHeld(ctx, func() error {
		if err := t.each(func(w *twin) error { return w.blip(ctx) }); err != nil {
			return err
		}
		return t.reachAndHold(ctx, t.allAre(corev1.ConditionTrue, "Held"), func() error { return t.checkServing(ctx) })
	})
}

func (t *trial) cutThenKubeletRestart(ctx context.Context) error {
	return t.whileAllHeld(ctx, func() error {
		if err := t.node.RestartKubelet(); err != nil {
			return err
		}
		// In its first seconds a kubelet reports each pod as not ready: once, twice, or by chance not at all.
		if err := poll.Throughout(ctx, kubeletSettles, t.node.Alive); err != nil {
			return err
		}
		return t.reachAndHold(ctx, t.allAre(corev1.ConditionTrue, "Held"), func() error { return t.checkServing(ctx) })
	})
}

// blip fails every readinessProbe until the Service is empty. A slow kubelet would never tell of a blip of fixed length.
func (w *twin) blip(ctx context.Context) error {
	setReady := func(ready bool) error {
		var errs []error
		for _, pod := range w.pods {
			errs = append(errs, webhook.SetReady(ctx, pod.Status.PodIP, ready))
		}
		return errors.Join(errs...)
	}
	return errors.Join(setReady(false), poll.Until(ctx, func() error { return w.recorder.CheckInService(0) }), setReady(true))
}

func (t *trial) cutThenDrain(ctx context.Context) error {
	return t.whileAllHeld(ctx, func() error {
		if err := t.each(func(w *twin) error { return w.drain(ctx, w.pods) }); err != nil {
			return err
		}
		if err := t.reachAndHold(ctx, t.allAre(corev1.ConditionTrue, "Held"), func() error { return t.checkServing(ctx) }); err != nil {
			return err
		}
		// The new replicas count once their failures are confirmed, which is after they have opened.
		return poll.Until(ctx, func() error { return t.checkSuspensionIsReported(ctx) })
	})
}

// drain evicts the pods one by one, and like kubectl waits until each is gone.
func (w *twin) drain(ctx context.Context, pods []corev1.Pod) error {
	for _, pod := range pods {
		eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}}
		if err := w.node.Client.CoreV1().Pods(pod.Namespace).EvictV1(ctx, eviction); err != nil {
			return err
		}
		if err := poll.Until(ctx, func() error {
			if slices.ContainsFunc(w.recorder.Replicas(), func(r history.Replica) bool { return r.Name == pod.Name }) {
				return fmt.Errorf("%s is still there", pod.Name)
			}
			return nil
		}); err != nil {
			return err
		}
	}
	return nil
}

// checkSuspensionIsReported looks for the series on which the alert fires.
func (t *trial) checkSuspensionIsReported(ctx context.Context) error {
	leader, err := t.node.Leader(ctx)
	if err != nil {
		return err
	}
	metrics, err := t.node.Client.CoreV1().Pods(leader.Namespace).ProxyGet("http", leader.Name, "8080", "/metrics", nil).DoRaw(ctx)
	series := fmt.Sprintf(`syncgate_checks_suspended{namespace=%q,service=%q} 1`, t.webhook.Namespace, webhook.Name)
	if err == nil && !strings.Contains(string(metrics), series) {
		return fmt.Errorf("the leader's metrics lack %s", series)
	}
	return err
}

func (t *trial) leaderCutOff(ctx context.Context) error {
	leader, err := t.node.Leader(ctx)
	if err != nil {
		return err
	}
	return t.whileCutOff(ctx, []corev1.Pod{*leader}, func() error {
		started := time.Now()
		if err := t.each(func(w *twin) error { return w.drain(ctx, w.pods[:1]) }); err != nil {
			return err
		}
		allInService := func() error { return t.recorder.CheckInService(replicas) }
		if err := poll.Until(ctx, allInService); err != nil {
			return err
		}
		t.reaction = time.Since(started)
		return poll.Throughout(ctx, max(t.pace.Hold, leaderGivesUp), allInService)
	})
}
