package main

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
)

const (
	maxRestingMillicores = 150
	maxCanaryMillicores  = 100
)

// cost is what the controller takes to start and open a fleet's gates, and then to look after them.
type cost struct {
	openingCPUSeconds float64
	// openingWrites counts patches and Events.
	openingWrites float64

	// These are for the window at rest.
	activity
	handshakes, reviews int64

	// logLines is from the start.
	logLines int64
}

// costKey lets rows share a measurement that they all need.
type costKey struct {
	layout
	window time.Duration
}

func (b *bench) costOf(ctx context.Context, l layout, window time.Duration) (cost, error) {
	if known, ok := b.costs[costKey{l, window}]; ok {
		return known, nil
	}
	c, err := b.measureCost(ctx, l, window)
	if err == nil {
		b.costs[costKey{l, window}] = c
	}
	return c, err
}

func (b *bench) measureCost(ctx context.Context, l layout, window time.Duration) (c cost, err error) {
	progress("%s: opening the gates", l)
	err = b.withFleet(ctx, l, func(f *fleet) error {
		f.setSynced(true)
		return b.withGates(ctx, f, corev1.ConditionTrue, l.String(), func(s *controllerProcess, _ map[string]*corev1.Pod) error {
			opening, openingErr := usageOf(s.PID())
			sent, sentErr := s.requests(ctx)
			handshakes, reviews := f.handshakes.Load(), f.reviews.Load()
			resting, restingErr := s.observe(ctx, l.String()+" at rest", window)
			c = cost{
				openingCPUSeconds: opening.cpuSeconds,
				openingWrites:     sent.writes,
				activity:          resting,
				handshakes:        f.handshakes.Load() - handshakes,
				reviews:           f.reviews.Load() - reviews,
				logLines:          f.log.lines.Load(),
			}
			progress("%s: %.1f CPU s and %.0f writes to open, %.0f millicores at rest with %d handshakes and %.0f writes, peak %.0f MiB",
				l, c.openingCPUSeconds, c.openingWrites, c.millicores, c.handshakes, c.writes, c.peakMiB)
			if first := f.log.first.Load(); first != nil {
				progress("the webhooks logged %d lines, the first: %s", c.logLines, *first)
			}
			return errors.Join(openingErr, sentErr, restingErr)
		})
	})
	return c, err
}

func (b *bench) rest(ctx context.Context) error {
	for _, l := range []layout{{pods: b.size.gated}, {pods: b.size.gated, noLongPoll: true}} {
		c, err := b.costOf(ctx, l, b.size.restWindow)
		if err != nil {
			return err
		}
		b.report.add(
			line{
				what: "At rest, " + l.String(), measured: sprintf("%.0f millicores", c.millicores),
				target: sprintf("at most %d", maxRestingMillicores), met: c.millicores <= maxRestingMillicores,
			},
			line{what: "  API writes, other than the Lease", measured: sprintf("%.0f", c.writes), target: "none", met: c.writes == 0},
			line{what: "  Lease renewals", measured: sprintf("%.0f in %.0f s", c.leaseRenewals, b.size.restWindow.Seconds())},
			line{what: "  lines in the webhooks' logs", measured: sprintf("%d, for %d handshakes", c.logLines, c.handshakes), target: "none", met: c.logLines == 0},
		)
	}
	return nil
}

func (b *bench) canaryRest(ctx context.Context) error {
	without, err := b.costOf(ctx, layout{pods: b.size.gated}, b.size.restWindow)
	if err != nil {
		return err
	}
	l := layout{pods: b.size.gated, canary: true}
	with, err := b.costOf(ctx, l, b.size.restWindow)
	if err != nil {
		return err
	}
	if with.reviews == 0 && b.size.restWindow >= handshakeCycle {
		return errors.New("the controller sent no canary to the open gates")
	}
	added := with.millicores - without.millicores
	b.report.add(
		line{
			what: "At rest, " + l.String(), measured: sprintf("%.0f millicores, %+.0f", with.millicores, added), baseline: sprintf("no canary: %.0f", without.millicores),
			target: sprintf("at most +%d", maxCanaryMillicores), met: added <= maxCanaryMillicores,
		},
		line{what: "  canaries and handshakes", measured: sprintf("%d and %d", with.reviews, with.handshakes), baseline: sprintf("no canary: %d and %d", without.reviews, without.handshakes)},
		line{what: "  peak RSS", measured: sprintf("%.0f MiB", with.peakMiB), baseline: sprintf("no canary: %.0f MiB", without.peakMiB)},
	)
	return nil
}

func (b *bench) scale(ctx context.Context) error {
	for _, oneService := range []bool{false, true} {
		var smaller cost
		for i, pods := range b.size.scaleCounts {
			l := layout{pods: pods}
			if oneService {
				l.perService = pods
			}
			c, err := b.costOf(ctx, l, b.size.scaleWindow)
			if err != nil {
				return err
			}
			result := line{what: l.String(), measured: sprintf("%.1f CPU s, %.0f millicores, %.0f MiB", c.openingCPUSeconds, c.millicores, c.peakMiB)}
			if i > 0 {
				fewer := b.size.scaleCounts[i-1]
				limit := float64(pods) / float64(fewer)
				opening, resting, memory := c.openingCPUSeconds/smaller.openingCPUSeconds, c.millicores/smaller.millicores, c.peakMiB/smaller.peakMiB
				result.baseline = sprintf("%.1fx, %.1fx, %.1fx of %d", opening, resting, memory, fewer)
				result.target, result.met = sprintf("each at most %vx", limit), max(opening, resting, memory) <= limit
			}
			b.report.add(result)
			smaller = c
		}
	}
	b.report.note("By number of gated pods: CPU time to start and open every gate, CPU at rest, and peak RSS.")
	return nil
}
