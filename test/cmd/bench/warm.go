package main

import (
	"context"
	"errors"
	"time"

	"syncgate.dev/syncgate/test/harness/history"
	"syncgate.dev/syncgate/test/harness/load"
	"syncgate.dev/syncgate/test/harness/node"
	"syncgate.dev/syncgate/test/harness/poll"
	"syncgate.dev/syncgate/test/harness/webhook"
)

const (
	// poolFill is enough calls at once to leave idle connections to every replica.
	poolFill = 50
	// routesSettle is ample for kube-proxy and the API server to hear of a changed endpoint.
	routesSettle = 2 * time.Second
)

// warm counts the calls that still reach a replica after its gate has closed.
func (b *bench) warm(ctx context.Context) error {
	for _, way := range []struct{ row, what string }{
		{"warm", "Calls that reach a closed replica, one of three"},
		{"warm-routed", "  with --enable-aggregator-routing"},
	} {
		counts, ran, err := fromNode[load.Counts](ctx, b, way.row)
		if !ran {
			return err
		}
		b.report.add(line{what: way.what, measured: sprintf("%d of %d; %d failed", counts.Wrong, counts.Calls, counts.Failed)})
	}
	return nil
}

// measureWarm closes each replica in turn. With no Guard, each call that reaches it gets a wrong answer.
func measureWarm(ctx context.Context, n *node.Node, size size) (total load.Counts, err error) {
	if err := n.InstallController(ctx); err != nil {
		return total, err
	}
	w, err := webhook.Deploy(ctx, n, webhook.Options{Flags: []string{"--guard=false", "--allow-rebuild"}})
	if err != nil {
		return total, err
	}
	recorder, err := history.Record(ctx, n.Client, w.Namespace)
	if err != nil {
		return total, err
	}
	replicas := recorder.Replicas()
	rebuild := func(ip string, delay time.Duration, inService int) error {
		settled := func() error { return recorder.CheckInService(inService) }
		return errors.Join(webhook.Rebuild(ctx, ip, delay), poll.Until(ctx, settled), poll.Throughout(ctx, routesSettle, settled))
	}
	pace := load.Options{Rate: 100, Callers: 8, InStep: true}
	for _, replica := range replicas {
		before := load.Start(ctx, n.Client, w.Namespace, pace)
		before.Burst(ctx, poolFill)
		err := rebuild(replica.IP, time.Hour, len(replicas)-1)
		before.Stop()
		if err != nil {
			return total, err
		}
		after := load.Start(ctx, n.Client, w.Namespace, pace)
		err = poll.Throughout(ctx, size.shortWindow, n.Alive)
		counts := after.Stop()
		total.Calls, total.Wrong, total.Failed = total.Calls+counts.Calls, total.Wrong+counts.Wrong, total.Failed+counts.Failed
		if err := errors.Join(err, rebuild(replica.IP, 0, len(replicas))); err != nil {
			return total, err
		}
	}
	return total, nil
}
