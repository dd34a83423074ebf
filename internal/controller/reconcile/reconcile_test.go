package reconcile

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/record"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"syncgate.dev/syncgate/internal/controller/election"
	"syncgate.dev/syncgate/internal/controller/metrics"
	"syncgate.dev/syncgate/internal/gatedpod"
	"syncgate.dev/syncgate/internal/webhooks"
)

// panickyPods records writes, and panics in one pod's.
type panickyPods struct {
	PodClient
	written *[]string
}

func (p panickyPods) Patch(_ context.Context, name string, _ types.PatchType, _ []byte, _ metav1.PatchOptions, _ ...string) (*corev1.Pod, error) {
	if name == "panics-in-write" {
		panic("bug")
	}
	*p.written = append(*p.written, name)
	return &corev1.Pod{}, nil
}

func TestAPanicIsCountedAndTriedAgainAndTakesNoOtherPodWithIt(t *testing.T) {
	var written []string
	var decide []Key
	var sync []types.NamespacedName
	ctx, broken := klog.NewContext(t.Context(), klog.Logger{}), true
	counters, registry, catalog := metrics.New(), prometheus.NewRegistry(), webhooks.NewCatalog(nil, nil)
	cache := map[string]*corev1.Pod{}
	r := New(World{
		Gate: gatedpod.DefaultConditionType, Metrics: counters, Clock: clock.RealClock{}, Events: &record.FakeRecorder{},
		Catalog:     func() *webhooks.Catalog { return catalog },
		Authority:   func() election.Authority { return election.Lead },
		QueueDecide: func(key Key) { decide = append(decide, key) },
		QueueSync:   func(key types.NamespacedName) { sync = append(sync, key) },
		Pods:        func(string) PodClient { return panickyPods{written: &written} },
		CachedPod: func(key types.NamespacedName) *corev1.Pod {
			if key.Name == "panics-in-cache" && broken {
				panic("bug")
			}
			return cache[key.Name]
		},
	})
	if err := counters.Register(registry, r.Snapshot, func() bool { return true }); err != nil {
		t.Fatal(err)
	}
	// work does what is queued, and returns the pods that are to be tried again.
	work := func() (again []string) {
		for _, key := range decide {
			r.Decide(ctx, key)
		}
		for _, key := range sync {
			if !r.Sync(ctx, key).IsZero() {
				again = append(again, key.Name)
			}
		}
		sync = nil
		return again
	}
	for _, name := range []string{"panics-in-cache", "panics-in-write", "fine"} {
		cache[name] = &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name)},
			Spec:       corev1.PodSpec{ReadinessGates: []corev1.PodReadinessGate{{ConditionType: gatedpod.DefaultConditionType}}},
		}
		r.PodChanged(ctx, types.NamespacedName{Name: name})
	}
	if again := work(); !slices.Equal(again, []string{"panics-in-cache", "panics-in-write"}) || !slices.Equal(written, []string{"fine"}) {
		t.Errorf("wrote %q, and will try %q again", written, again)
	}
	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	var counted []string
	for _, family := range families {
		for _, metric := range family.Metric {
			if family.GetName() == "syncgate_panics_total" {
				counted = append(counted, fmt.Sprint(metric.Label[0].GetValue(), "=", metric.Counter.GetValue()))
			}
		}
	}
	if got := strings.Join(counted, " "); got != "decide=1 observe=2" {
		t.Errorf("counted %q", got)
	}

	broken = false
	r.Sync(ctx, types.NamespacedName{Name: "panics-in-cache"})
	if work(); !slices.Contains(written, "panics-in-cache") {
		t.Errorf("once the panic is over, only %q are written", written)
	}
}
