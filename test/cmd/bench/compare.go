package main

import (
	"context"
	"errors"
	"time"
)

const (
	compareKey = "syncgate.dev/compare"
	// maxCompareLag is what comparing may add on the way into a Service.
	maxCompareLag         = 100 * time.Millisecond
	maxSampleCallsAMinute = 12
)

func (b *bench) compareLag(ctx context.Context) error {
	measured, ran, err := fromNode[lags](ctx, b, "compare-lag")
	if ran {
		b.report.add(measured.addedBy(byComparing, "with comparing", maxCompareLag))
	}
	return err
}

// compareRest counts the calls at the replicas.
func (b *bench) compareRest(ctx context.Context) error {
	for _, pods := range b.size.comparedCounts {
		l := layout{pods: pods, perService: pods, compare: true}
		c, err := b.costOf(ctx, l, b.size.comparedWindow)
		if err != nil {
			return err
		}
		if c.reviews == 0 && b.size.comparedWindow >= time.Minute {
			return errors.New("the controller sent no sample to the open gates")
		}
		rate := float64(c.reviews) / b.size.comparedWindow.Minutes()
		b.report.add(line{
			what: "At rest, " + l.String(), measured: sprintf("%.1f sample calls a minute", rate),
			target: sprintf("at most %d", maxSampleCallsAMinute), met: rate <= maxSampleCallsAMinute,
		})
	}
	return nil
}
