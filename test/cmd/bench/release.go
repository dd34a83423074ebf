package main

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"syncgate.dev/syncgate/test/harness/controller"
	"syncgate.dev/syncgate/test/harness/node"
	"syncgate.dev/syncgate/test/harness/repo"
)

// noise is how far two runs of one binary differ in the figures that are compared with the release's.
const noise = 1.1

// The two builds run as processes beside the node, each for a gate of its own.
const (
	byToday   way = "today's controller"
	byRelease way = "the released controller"
)

var gateOf = map[way]corev1.PodConditionType{byToday: "bench.syncgate.dev/today", byRelease: "bench.syncgate.dev/release"}

func buildFor(ctx context.Context, w way) (string, error) {
	if w == byRelease {
		return repo.Target{Dir: controller.Dir, Release: repo.ReleasedCommit}.Build(ctx)
	}
	return repo.Build(ctx, controller.Dir)
}

// withRelease has the measurement use the released controller.
func withRelease[T any](ctx context.Context, b *bench, measure func() (T, error)) (measured T, err error) {
	today := b.binary
	defer func() { b.binary = today }()
	if b.binary, err = buildFor(ctx, byRelease); err != nil {
		return measured, err
	}
	return measure()
}

func noWorse(what, unit string, today, released float64) line {
	return line{
		what: what, measured: sprintf("%.0f %s, %.2fx", today, unit, today/released), baseline: sprintf("the release: %.0f %s", released, unit),
		target: sprintf("at most %vx", noise), met: today <= noise*released,
	}
}

// release compares the way into a Service, and the cost at rest, with those of the last release.
func (b *bench) release(ctx context.Context) error {
	// The node cannot build it.
	if _, err := buildFor(ctx, byRelease); err != nil {
		return err
	}
	measured, ran, err := fromNode[lags](ctx, b, "release")
	if err != nil {
		return err
	}
	if ran {
		inMillis := func(w way) float64 { return median(measured.Added[w]).Seconds() * 1000 }
		b.report.add(noWorse(sprintf("Synced to endpoint ready, median of %d pods", len(measured.Added[byToday])), "ms", inMillis(byToday), inMillis(byRelease)))
	}
	for _, l := range []layout{{pods: b.size.gated}, {pods: b.size.gated, canary: true}} {
		measure := func() (cost, error) { return b.costOf(ctx, l, b.size.restWindow) }
		today, todayErr := measure()
		released, releasedErr := withRelease(ctx, b, measure)
		if err := errors.Join(todayErr, releasedErr); err != nil {
			return err
		}
		b.report.add(noWorse("At rest, "+l.String(), "millicores", today.millicores, released.millicores), noWorse("  peak RSS", "MiB", today.peakMiB, released.peakMiB))
	}
	return nil
}

func measureBesideRelease(ctx context.Context, n *node.Node, size size) (lags, error) {
	for w, gate := range gateOf {
		binary, err := buildFor(ctx, w)
		if err != nil {
			return lags{}, err
		}
		running, err := controller.LaunchBinary(binary, n.Kubeconfig, fmt.Sprint("--condition-type=", gate))
		if err != nil {
			return lags{}, err
		}
		defer running.Kill()
	}
	// Only two ways share the node, so there is room for more pods.
	size.lagReplicas *= 2
	return lagPlan{ways: []way{byToday, byRelease}}.measure(ctx, n, size)
}
