package prober

import (
	"context"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/util/wait"

	"syncgate.dev/syncgate/internal/controller/evidence"
	"syncgate.dev/syncgate/internal/gatedpod"
)

const (
	// fastest adds 25 ms on average to a rollout step, less than the kubelet takes to follow the gate.
	fastest = 50 * time.Millisecond
	// slowdown makes the pause a hundredth of the wait so far: 100 ms after 10 s, 600 ms after a minute.
	slowdown = 100
	// callSlowdown is steeper, and ends only at the kind's interval, since webhooks log the calls that they deny.
	callSlowdown = 20
	// slowestClosed leaves time to open within a second, however long the pod took.
	slowestClosed = 750 * time.Millisecond
	// missInterval spreads the misses that confirm an open pod unreachable over two seconds.
	missInterval = time.Second
	// eagerPerSecond is what all passing status endpoints without a long poll share.
	eagerPerSecond = 200
	// routineJitter keeps pods that started together from being probed together for ever.
	routineJitter = 0.1
	// routineBeat gathers routine tries into batches: waking an idle process costs more than a poll does.
	// A beat's share of the routine budget must fit in budgetBurst.
	routineBeat = 250 * time.Millisecond
	// closedSkips is how many routine tries of a passing, costly check are left out while its gate, or many, are yet to open.
	closedSkips = 9
	// heldCost is the least that a try is charged when an open gate keeps failing. No one waits for its result.
	heldCost = time.Millisecond
)

// pause returns the time until the next try, and whether that try is routine: one for which no gate waits.
func (w *worker) pause(latest *evidence.Observation) (_ time.Duration, routine bool) {
	kind, stake := w.check.Kind, w.series.Stake()
	delay, cost := time.Duration(0), latest.Cost
	switch {
	case kind.Advisory || stake == evidence.SetAside || latest.Passes() && !kind.Eager:
		return kind.Interval, true
	case latest.Passes():
		shared := time.Duration(w.prober.eager.Load()+1) * time.Second / eagerPerSecond
		delay, routine = min(max(shared, routineBeat), kind.Interval), true
	case stake == evidence.GateOpen && !latest.SelfReported:
		if delay = missInterval; !latest.Confirmed() && !latest.Inconclusive {
			return delay, false
		}
		cost = max(cost, heldCost)
	case latest.Reason == gatedpod.StatusInvalid:
		delay = slowestClosed
	case kind.IsCall() && latest.Right == 0:
		delay = min(max(time.Since(w.hurriedSince)/callSlowdown, w.check.Pause), kind.Interval)
	default:
		delay = min(max(time.Since(w.hurriedSince)/slowdown, fastest, w.check.Pause), slowestClosed)
	}
	owed, withinShare := w.prober.shares.charge(w.pod.Namespace, cost, kind.Interval)
	if !withinShare {
		return kind.Interval, true
	}
	return max(delay, owed), routine
}

// nextTry is when and how a check is tried again.
type nextTry struct {
	delay                         time.Duration
	routine, passed, afterTimeout bool
}

func (w *worker) schedule() nextTry {
	latest := w.series.Latest()
	next := nextTry{passed: latest.Passes(), afterTimeout: latest.TimedOut}
	if next.delay, next.routine = w.pause(latest); next.routine {
		next.delay = wait.Jitter(next.delay, routineJitter) - routineBeat/2
		next.delay += routineBeat - (time.Since(w.prober.started)+next.delay)%routineBeat
	}
	if expiry := latest.ValidUntil(); next.passed && !expiry.IsZero() && time.Until(expiry) < next.delay {
		// A certificate is still valid at its NotAfter.
		next.delay, next.routine = time.Until(expiry)+time.Millisecond, false
	}
	return next
}

// rest waits until the next try is due and within the budget, or the context ends.
func (w *worker) rest(ctx context.Context) nextTry {
	w.awaitTurn(ctx)
	p, kind, next := w.prober, w.check.Kind, w.schedule()
	if next.passed && kind.Eager {
		p.eager.Add(1)
		defer p.eager.Add(-1)
	}
	budget, due := p.urgent, w.sleep(ctx, next.delay)
	if next.routine {
		budget = p.routine
		// A pass is asked for again before a gate opens on it. Repeating any would only slow a mass opening.
		canWait := func() bool { return w.series.Stake() == evidence.GateClosed || p.line.IsLong(w.pod.Namespace) }
		for skipped := 0; due && skipped < closedSkips && next.passed && kind.Costly && canWait(); skipped++ {
			due = w.sleep(ctx, kind.Interval)
		}
		w.hurriedSince = time.Now()
	}
	if !due || !w.awaitBudget(ctx, budget) {
		// Wait fails only when the context ends, which the caller checks.
		_ = p.wanted.Wait(ctx)
		next.routine = false
	}
	return next
}

// awaitTurn keeps a call quiet while no gate waits for it to pass. The decision asks a Service's replicas in turn.
func (w *worker) awaitTurn(ctx context.Context) {
	for w.check.Kind.IsCall() && ctx.Err() == nil && !w.series.Wanted() {
		if latest := w.series.Latest(); !latest.Confirmed() || !latest.Passes() && w.series.Stake() == evidence.GateClosed {
			return
		}
		select {
		case <-ctx.Done():
		case <-w.series.Wake():
		}
		w.hurriedSince = time.Now()
	}
}

func (w *worker) awaitBudget(ctx context.Context, budget *rate.Limiter) bool {
	reserved := budget.Reserve()
	if delay := reserved.Delay(); delay == 0 || w.sleep(ctx, delay) {
		return true
	}
	reserved.Cancel()
	return false
}

// sleep reports whether the whole delay passed. A wanted try cuts it short.
func (w *worker) sleep(ctx context.Context, delay time.Duration) bool {
	timer := time.NewTimer(delay)
	defer timer.Stop()
	for !w.series.Wanted() {
		select {
		case <-timer.C:
			return true
		case <-ctx.Done():
			return false
		case <-w.series.Wake():
		}
	}
	return false
}
