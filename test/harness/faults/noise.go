package faults

// This file has the fault in which nothing is wrong, but no two answers are worded alike.

import (
	"context"
	"errors"
	"fmt"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"syncgate.dev/syncgate/test/harness/load"
	"syncgate.dev/syncgate/test/harness/poll"
	"syncgate.dev/syncgate/test/harness/webhook"
)

func noisy(Pace) webhook.Options {
	return webhook.Options{Program: webhook.Plain, Flags: []string{"--noisy", "--require=" + load.Annotation}, Probe: webhook.HTTPProbe("/readyz", 1)}
}

// noisyAnswers asks at the quickest pace, to give chance many tries, and rolls the webhook halfway through.
func (t *trial) noisyAnswers(ctx context.Context) (err error) {
	configurations := t.node.Client.AdmissionregistrationV1()
	validating, err := configurations.ValidatingWebhookConfigurations().Get(ctx, t.webhook.Namespace, metav1.GetOptions{})
	if err != nil {
		return err
	}
	like := validating.Webhooks[0]
	like.ClientConfig.Service.Path = new("/mutate")
	mutating := &admissionv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: validating.Name}, Webhooks: []admissionv1.MutatingWebhook{{
		Name: like.Name, ClientConfig: like.ClientConfig, Rules: like.Rules, NamespaceSelector: like.NamespaceSelector, MatchConditions: like.MatchConditions,
		SideEffects: like.SideEffects, AdmissionReviewVersions: like.AdmissionReviewVersions,
	}}}
	if _, err := configurations.MutatingWebhookConfigurations().Create(ctx, mutating, metav1.CreateOptions{}); err != nil {
		return err
	}
	defer func() {
		err = errors.Join(err, configurations.MutatingWebhookConfigurations().Delete(ctx, mutating.Name, metav1.DeleteOptions{}))
	}()
	if err := t.webhook.Compare(ctx, map[string]string{"syncgate.dev/ask-every": "1s"}); err != nil {
		return err
	}
	closesNothing := func() error {
		if closed := t.recorder.Closings(); len(closed) > 0 {
			return fmt.Errorf("the gate of %s closed as %s: %s", closed[0].Name, closed[0].Reason, closed[0].Message)
		}
		return nil
	}
	if err := poll.Throughout(ctx, t.pace.Noise/2, closesNothing); err != nil {
		return err
	}
	if err := t.each(func(w *twin) error { return w.webhook.Rollout(ctx) }); err != nil {
		return err
	}
	return poll.Throughout(ctx, t.pace.Noise/2, closesNothing)
}
