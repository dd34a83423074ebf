// Package prober repeats checks: each in a goroutine of its own, so that no pod can hold up another, and all
// under one budget.
package prober

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"syncgate.dev/syncgate/internal/controller/evidence"
	"syncgate.dev/syncgate/internal/controller/metrics"
	"syncgate.dev/syncgate/internal/probe"
)

// The budget for repeated tries is split, so that no sort can starve another. A check's first try is bounded
// by a semaphore instead, and a long poll by longPollBurst.
const (
	urgentPerSecond  = 600
	routinePerSecond = 400
	// wantedPerSecond is for tries that a decision asks for. It is above what the API server can write.
	wantedPerSecond = 1500
	budgetBurst     = 100
)

// Prober runs checks until they are stopped or its context ends.
type Prober struct {
	ctx                     context.Context
	env                     probe.Env
	metrics                 *metrics.Metrics
	line                    Line
	started                 time.Time
	urgent, routine, wanted *rate.Limiter
	shares                  shares
	// eager counts the checks that pass and are polled as often as the budget allows.
	eager         atomic.Int64
	cheap, costly semaphores
	stalls        func() uint64
	stallWarning  rate.Sometimes
	running       sync.WaitGroup
}

// Line keeps the tries of a namespace in step with its writes, when thousands of gates open at once.
type Line interface {
	// Await waits until a first try may go on. The caller calls done once the try has begun.
	Await(ctx context.Context, namespace string) (done func())
	// IsLong reports whether many first tries are waiting.
	IsLong(namespace string) bool
}

// New returns a prober whose checks end with the context.
func New(ctx context.Context, env probe.Env, m *metrics.Metrics, line Line) *Prober {
	stalls := newStallCounter()
	return &Prober{
		ctx:          ctx,
		env:          env,
		metrics:      m,
		line:         line,
		started:      time.Now(),
		urgent:       rate.NewLimiter(urgentPerSecond, budgetBurst),
		routine:      rate.NewLimiter(routinePerSecond, budgetBurst),
		wanted:       rate.NewLimiter(wantedPerSecond, budgetBurst),
		cheap:        cheapSemaphores(stalls),
		costly:       costlySemaphores(stalls),
		stalls:       stalls,
		stallWarning: rate.Sometimes{Interval: time.Minute},
	}
}

// Start runs the pod's check into the series, and calls onNews when a verdict could have changed.
func (p *Prober) Start(pod types.NamespacedName, check *probe.Check, series *evidence.Series, onNews func()) (stop func()) {
	ctx, stop := context.WithCancel(p.ctx)
	w := &worker{prober: p, pod: pod, check: check, series: series, onNews: onNews, hurriedSince: time.Now()}
	p.running.Go(func() { w.run(ctx) })
	return stop
}

// Wait returns when every check has ended.
func (p *Prober) Wait() {
	p.running.Wait()
}

func (p *Prober) warnOfStall() {
	p.stallWarning.Do(func() {
		klog.FromContext(p.ctx).Info("Short of CPU, so probes are slowed and their timeouts close no gate; raise the CPU request or limit")
	})
}
