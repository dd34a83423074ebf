package controller

import (
	"context"
	"fmt"
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"

	"syncgate.dev/syncgate/internal/controller/reconcile"
)

const (
	// stuckAfter is well over the longest that a worker waits for the API server.
	stuckAfter = 2 * time.Minute
	// refreshWait is how long a worker waits for new evidence. Later evidence queues the pod again.
	refreshWait = 250 * time.Millisecond
	// restFactor keeps the decisions for one Service to a twentieth of a core. Each looks at all its replicas,
	// so one for every change would cost the square of their number.
	restFactor = 20
	// longestRest applies where a decision was slow only because the process had to wait.
	longestRest = 500 * time.Millisecond
)

// progress tells workers that are stuck from those that are idle.
type progress struct {
	mu      sync.Mutex
	busy    int
	movedAt time.Time
}

func (p *progress) add(delta int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	// Taking more work is no progress, unless there was none before.
	if delta < 0 || p.busy == 0 {
		p.movedAt = time.Now()
	}
	p.busy += delta
}

func (p *progress) check() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if stuck := time.Since(p.movedAt); p.busy > 0 && stuck > stuckAfter {
		return fmt.Errorf("%d workers have finished nothing for %s", p.busy, stuck.Round(time.Second))
	}
	return nil
}

// work does one item, and queues it again for the time that do returns, unless that is zero.
func work[K comparable](ctx context.Context, p *progress, queue workqueue.TypedDelayingInterface[K], key K, do func(context.Context, K) time.Time) {
	p.add(1)
	defer p.add(-1)
	if againAt := do(ctx, key); !againAt.IsZero() {
		queue.AddAfter(key, time.Until(againAt))
	}
}

// decideAll works through the Services until the queue shuts down.
func decideAll(ctx context.Context, p *progress, queue workqueue.TypedDelayingInterface[reconcile.Key], decide func(context.Context, reconcile.Key) time.Time) {
	for {
		key, shutDown := queue.Get()
		if shutDown || ctx.Err() != nil {
			return
		}
		began := time.Now()
		work(ctx, p, queue, key, decide)
		// The queue gathers all changes to a key until it is done.
		time.AfterFunc(min(restFactor*time.Since(began), longestRest), func() { queue.Done(key) })
	}
}

func await(ctx context.Context, all []<-chan struct{}) {
	ctx, cancel := context.WithTimeout(ctx, refreshWait)
	defer cancel()
	for _, one := range all {
		select {
		case <-one:
		case <-ctx.Done():
		}
	}
}
