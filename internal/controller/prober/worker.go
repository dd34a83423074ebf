package prober

import (
	"context"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/types"

	"syncgate.dev/syncgate/internal/controller/evidence"
	"syncgate.dev/syncgate/internal/probe"
)

// A pod may follow each change with a new long poll at once, since informers sync in bursts. One that
// never stops changing falls back to the polling schedule.
const (
	longPollBurst  = 100
	longPollRefill = 5 * time.Second
)

// worker repeats one check.
type worker struct {
	prober       *Prober
	pod          types.NamespacedName
	check        *probe.Check
	series       *evidence.Series
	onNews       func()
	hurriedSince time.Time
}

// try is how things stood when a try began.
type try struct {
	began  time.Time
	stalls uint64
}

// outcome is what the loop needs to know of a try that has ended.
type outcome struct {
	took         time.Duration
	news, costly bool
}

// run is the one probe loop, for every kind of check.
func (w *worker) run(ctx context.Context) {
	one := w.check.Open(w.prober.env)
	defer one.Close()
	poller, _ := one.(probe.LongPoller)
	canLongPoll := func() bool { return poller != nil && poller.CanLongPoll() }
	longPolls := rate.NewLimiter(rate.Every(longPollRefill), longPollBurst)
	done := w.prober.line.Await(ctx, w.pod.Namespace)
	release := w.semaphores().first.acquire(ctx, w.series)
	done()
	// A slot that was won just as the check was stopped must be given back too.
	defer func() { release() }()
	for ctx.Err() == nil {
		held := canLongPoll() && !w.series.Wanted()
		var ended outcome
		if held {
			release()
			var interrupted bool
			if ended, interrupted = w.awaitChange(ctx, poller); interrupted {
				continue
			}
		} else {
			ended = w.askAside(ctx, one.Probe)
			release()
		}
		if ctx.Err() != nil {
			return
		}
		if !held {
			w.prober.metrics.TimeProbe(w.check.Kind, ended.took)
		}
		// A server may send an ETag and yet ignore ?wait.
		useful := !held || ended.news || ended.took > probe.LongPollWait/2
		if !canLongPoll() || !useful || !longPolls.Allow() || held && ended.costly {
			release = w.awaitNext(ctx)
		}
	}
}

func (w *worker) semaphores() *semaphores {
	if w.check.Kind.Costly {
		return &w.prober.costly
	}
	return &w.prober.cheap
}

// askAside makes a try in a goroutine of its own, so that the large stack which that takes is not kept between
// tries. There are several workers for each pod.
func (w *worker) askAside(ctx context.Context, send func(context.Context) probe.Result) outcome {
	ended := make(chan outcome, 1)
	go func() { ended <- w.ask(ctx, send) }()
	return <-ended
}

// ask makes a try and records it, unless the context has ended.
func (w *worker) ask(ctx context.Context, send func(context.Context) probe.Result) outcome {
	began := try{began: time.Now(), stalls: w.prober.stalls()}
	result := w.attempt(ctx, send)
	return outcome{took: time.Since(began.began), news: ctx.Err() == nil && w.record(result, began), costly: result.Cost > 0}
}

func (w *worker) attempt(ctx context.Context, send func(context.Context) probe.Result) (result probe.Result) {
	defer w.prober.metrics.Recover(ctx, "probe", w.pod, func() {
		result = probe.Result{
			Reason: w.check.Kind.NoReply, Message: "the controller panicked in this check; see its log",
			NoReply: true, Transient: true, Inconclusive: true, Cost: time.Second,
		}
	})
	return send(ctx)
}

// awaitChange holds a long poll. It is interrupted when a newer try is wanted, since its silence may just
// as well be a dead connection.
func (w *worker) awaitChange(ctx context.Context, poller probe.LongPoller) (_ outcome, interrupted bool) {
	ctx, cancel := w.series.UntilWanted(ctx)
	defer cancel()
	ended := w.ask(ctx, poller.AwaitChange)
	return ended, ctx.Err() != nil
}

func (w *worker) record(result probe.Result, t try) (news bool) {
	if w.prober.stalls() > t.stalls {
		if result.TimedOut {
			result.Inconclusive = true
			result.Message += "; the controller is short of CPU, so the delay may be its own"
		}
		w.prober.warnOfStall()
	}
	w.prober.metrics.CountProbe(w.check.Kind, result.Reason)
	if news = w.series.Record(result, t.began, time.Now()); news {
		w.onNews()
	}
	return news
}

// awaitNext rests, and then waits for a slot if the next try is of a sort that needs one.
func (w *worker) awaitNext(ctx context.Context) (release func()) {
	switch next := w.rest(ctx); {
	case next.routine:
		return w.semaphores().routine.acquire(ctx, w.series)
	case next.afterTimeout:
		return w.semaphores().afterTimeout.acquire(ctx, w.series)
	default:
		return func() {}
	}
}
