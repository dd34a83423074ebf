package controller

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"

	"syncgate.dev/syncgate/internal/controller/reconcile"
)

func TestOnlyWorkersThatFinishNothingAreUnhealthy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var p progress
		queue, unstick := workqueue.NewTypedDelayingQueue[reconcile.Key](), make(chan struct{})
		defer queue.ShutDown()
		go decideAll(t.Context(), &p, queue, func(_ context.Context, key reconcile.Key) time.Time {
			if key.Service == "stuck" {
				<-unstick
			} else {
				time.Sleep(35 * time.Second)
			}
			return time.Time{}
		})
		expect := func(when string, after time.Duration, healthy bool) {
			t.Helper()
			if time.Sleep(after); (p.check() == nil) != healthy {
				t.Errorf("%s: got %v", when, p.check())
			}
		}
		expect("idle", time.Hour, true)
		for i := range 20 {
			queue.Add(reconcile.Key{Service: fmt.Sprint(i)})
		}
		expect("just woken", time.Second, true)
		expect("with slow work", 5*time.Minute, true)
		time.Sleep(time.Hour)
		queue.Add(reconcile.Key{Service: "stuck"})
		expect("stuck", stuckAfter+time.Second, false)
		close(unstick)
		expect("moving again", time.Second, true)
	})
}

func TestNamespacesWhoseWritesHangHoldUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var mu sync.Mutex
		var written []string
		unhang := make(chan struct{})
		l := &lanes{byNamespace: map[string]*lane{}, write: func(pod types.NamespacedName) {
			if pod.Name == "hangs" {
				<-unhang
				return
			}
			mu.Lock()
			defer mu.Unlock()
			written = append(written, pod.Name)
		}}
		for i := range 10 * (writesPerNamespace + longestLine + 1) {
			l.add(types.NamespacedName{Namespace: fmt.Sprint("busy-", i%10), Name: "hangs"}, false)
		}
		l.add(types.NamespacedName{Namespace: "busy-0", Name: "closes"}, true)
		l.add(types.NamespacedName{Namespace: "other", Name: "other"}, false)
		tried := make(chan string, 2)
		for _, namespace := range []string{"busy-0", "other"} {
			go func() {
				l.Await(t.Context(), namespace)()
				tried <- namespace
			}()
		}
		if synctest.Wait(); !slices.Equal(written, []string{"other"}) || len(tried) != 1 || <-tried != "other" {
			t.Fatalf("written: %q", written)
		}
		if first := l.byNamespace["busy-0"].waiting.Front().Value.(types.NamespacedName); first.Name != "closes" {
			t.Errorf("%s goes before the close", first.Name)
		}
		close(unhang)
		if synctest.Wait(); len(written) != 2 || len(tried) != 1 || len(l.byNamespace) > 0 {
			t.Errorf("written: %q; %d lanes are left", written, len(l.byNamespace))
		}
	})
}
