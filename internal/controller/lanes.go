package controller

import (
	"container/list"
	"context"
	"sync"

	"k8s.io/apimachinery/pkg/types"
)

const (
	// writesPerNamespace is about where the API server becomes the limit.
	writesPerNamespace = 16
	// sharedWrites bounds all namespaces together. Each may always have one write besides, so that none waits for
	// another's, should a webhook hang those.
	sharedWrites = 64
	// longestLine is about what is written within a second. Evidence for more would go stale before its turn.
	longestLine = 64
)

// lanes runs the writes of each namespace apart from those of the others.
type lanes struct {
	write func(types.NamespacedName)

	mu          sync.Mutex
	byNamespace map[string]*lane
	writers     int
	running     sync.WaitGroup
}

type lane struct {
	waiting list.List
	writers int
	// tries counts the first tries at the turnstile, which lets one through at a time. shorter wakes that one.
	tries              int
	turnstile, shorter chan struct{}
}

// use runs f on the namespace's lane, which exists only while it is in use.
func (l *lanes) use(namespace string, f func(*lane)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	one := l.byNamespace[namespace]
	if one == nil {
		one = &lane{turnstile: make(chan struct{}, 1), shorter: make(chan struct{}, 1)}
		l.byNamespace[namespace] = one
	}
	f(one)
	for one.waiting.Len() > 0 && (one.writers == 0 || one.writers < writesPerNamespace && l.writers < sharedWrites) {
		pod := one.waiting.Remove(one.waiting.Front()).(types.NamespacedName)
		one.writers, l.writers = one.writers+1, l.writers+1
		l.running.Go(func() {
			l.write(pod)
			l.use(namespace, func(one *lane) { one.writers, l.writers = one.writers-1, l.writers-1 })
		})
		select {
		case one.shorter <- struct{}{}:
		default:
		}
	}
	if one.writers+one.tries == 0 {
		delete(l.byNamespace, namespace)
	}
}

func (l *lanes) add(pod types.NamespacedName, urgent bool) {
	l.use(pod.Namespace, func(one *lane) {
		if urgent {
			one.waiting.PushFront(pod)
		} else {
			one.waiting.PushBack(pod)
		}
	})
}

// IsLong reports whether many of a namespace's first tries are held back.
func (l *lanes) IsLong(namespace string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	one := l.byNamespace[namespace]
	return one != nil && one.tries > longestLine
}

// Await holds a namespace's first tries back while many of its pods wait to be written.
func (l *lanes) Await(ctx context.Context, namespace string) (done func()) {
	var own *lane
	l.use(namespace, func(one *lane) { own, one.tries = one, one.tries+1 })
	leave := func() { l.use(namespace, func(one *lane) { one.tries-- }) }
	select {
	case own.turnstile <- struct{}{}:
	case <-ctx.Done():
		return leave
	}
	for long := true; ; {
		if l.use(namespace, func(one *lane) { long = one.waiting.Len() > longestLine }); !long || ctx.Err() != nil {
			return func() {
				<-own.turnstile
				leave()
			}
		}
		select {
		case <-own.shorter:
		case <-ctx.Done():
		}
	}
}
