package informers

import (
	"context"
	"time"
)

const (
	// drainQuiet is how long no call must have come for the drain to end.
	drainQuiet = time.Second
	// maxDrainPeriods ends the drain of a pod that is never taken out of its
	// Service, as when it fails its liveness probe.
	maxDrainPeriods = 3
)

// WithDrain returns a context that ends only when the replica has drained after
// ctx has ended. Give it the context that SIGTERM ends, and run the servers and
// informers, or controller-runtime's manager, on the one that it returns.
//
// During the drain [Tracker.Guard] goes on serving but closes each connection
// after its reply, while the pod's removal from the Service takes effect. The
// drain lasts for period; 5 seconds suits most clusters. If calls are still
// coming then, it lasts until none has come for a second, but no longer than
// three periods, which the pod's terminationGracePeriodSeconds should exceed.
//
// A tracker drains once, however often WithDrain is called.
func (t *Tracker) WithDrain(ctx context.Context, period time.Duration) context.Context {
	drained, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	context.AfterFunc(ctx, func() {
		defer cancel(context.Cause(ctx))
		if t == nil {
			return
		}
		t.drained.Do(func() { t.drain(period) })
	})
	return drained
}

func (t *Tracker) drain(period time.Duration) {
	start := time.Now()
	t.draining.Store(true)
	t.notify()
	t.logger().Info("Draining", "period", period.String())
	deadline := start.Add(maxDrainPeriods * period)
	for pause := period; pause > 0; pause = min(t.untilQuiet(), time.Until(deadline)) {
		time.Sleep(pause)
	}
	t.logger().Info("Drained", "after", time.Since(start).Round(time.Millisecond).String(), "callsStillComing", t.untilQuiet() > 0)
}

func (t *Tracker) untilQuiet() time.Duration {
	if last := t.lastCall.Load(); last != nil {
		return drainQuiet - time.Since(*last)
	}
	return 0
}
