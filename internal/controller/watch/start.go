package watch

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// syncPoll is a tenth of client-go's, since start-up waits several times over.
const syncPoll = 10 * time.Millisecond

type informer interface {
	Run(context.Context)
	HasSynced() bool
}

// start runs the informers, and reports whether they synced before the context ended.
func start[K comparable, I informer](ctx context.Context, running *sync.WaitGroup, all map[K]I) (synced bool) {
	for _, one := range all {
		running.Go(func() { one.Run(ctx) })
	}
	return wait.PollUntilContextCancel(ctx, syncPoll, true, func(context.Context) (bool, error) {
		for _, one := range all {
			if !one.HasSynced() {
				return false, nil
			}
		}
		return true, nil
	}) == nil
}
