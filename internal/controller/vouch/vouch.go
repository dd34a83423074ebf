// Package vouch tells the admission policy which Services this replica of the controller stands ready to open
// gates for. It lists them in annotations of its own pod, which the policy reads for as long as that pod is Ready.
package vouch

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coreapply "k8s.io/client-go/applyconfigurations/core/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/klog/v2"

	"syncgate.dev/syncgate/internal/controller/decision"
	"syncgate.dev/syncgate/internal/webhooks"
)

const (
	// renewInterval is how often the list is written though it is the same. The API server stores nothing then,
	// and its answer shows that this replica could still write a gate.
	renewInterval = 5 * time.Second
	// readyFor lets two writes in a row fail.
	readyFor = 3*renewInterval + time.Second
	// leastInterval turns a burst of changes into few writes.
	leastInterval = 200 * time.Millisecond
)

// World is what a voucher needs of the rest of the controller.
type World struct {
	Catalog  func() *webhooks.Catalog
	Replicas func(service types.NamespacedName) []*corev1.Pod
	// PastLimit is called once for each Service that finds no room.
	PastLimit func(*webhooks.Service)
}

// Voucher is safe for concurrent use.
type Voucher struct {
	pods    corev1client.PodInterface
	pod     types.NamespacedName
	gateAll bool
	changed chan struct{}

	mu        sync.Mutex
	records   map[types.NamespacedName]record
	writtenAt time.Time
	writeErr  error
}

// New returns a voucher for the controller's pod.
func New(client corev1client.PodsGetter, pod types.NamespacedName, gateAll bool) *Voucher {
	return &Voucher{
		pods: client.Pods(pod.Namespace), pod: pod, gateAll: gateAll, changed: make(chan struct{}, 1),
		records: map[types.NamespacedName]record{}, writeErr: errors.New("it has not tried yet"),
	}
}

// Wanted reports whether a Service may come to be covered, so that its replicas must be checked before any has a gate.
func (v *Voucher) Wanted(catalog *webhooks.Catalog, service *webhooks.Service) bool {
	return webhooks.Coverage{All: v.gateAll}.Exclusion(catalog, service, nil).Reason == ""
}

// Report takes what was last found of a Service's replicas. It never waits for a write.
func (v *Voucher) Report(service types.NamespacedName, counts decision.Counts) {
	v.mu.Lock()
	defer v.mu.Unlock()
	now := time.Now()
	before := v.records[service]
	after := before.after(counts, now)
	if after.vouches(now) {
		v.records[service] = after
	} else {
		delete(v.records, service)
	}
	if after.vouches(now) != before.vouches(now) {
		select {
		case v.changed <- struct{}{}:
		default:
		}
	}
}

// Ready fails while this replica cannot write a pod's status. The policy must then add no gate on its word.
func (v *Voucher) Ready() error {
	v.mu.Lock()
	defer v.mu.Unlock()
	if time.Since(v.writtenAt) > readyFor && v.writeErr != nil {
		return fmt.Errorf("the controller cannot write to its own pod: %w", v.writeErr)
	}
	return nil
}

// Run keeps the list current until the context ends.
func (v *Voucher) Run(ctx context.Context, world World) {
	renewal := time.NewTicker(renewInterval)
	defer renewal.Stop()
	list := list{World: world, coverage: webhooks.Coverage{All: v.gateAll}}
	var written map[string]string
	for due := true; ; {
		// The first write clears what an earlier process left, and returns the labels that the choice depends on.
		annotations := map[string]string{}
		if list.coverage.Controller != nil {
			annotations = webhooks.CoveredAnnotations(list.choose(v.vouchedFor()))
		}
		if due || !maps.Equal(annotations, written) {
			if pod, err := v.write(ctx, annotations); err == nil {
				list.coverage.Controller, written = pod, annotations
			} else if ctx.Err() == nil {
				klog.FromContext(ctx).Error(err, "Cannot list the covered Services", "pod", v.pod)
			}
		}
		time.Sleep(leastInterval)
		select {
		case <-ctx.Done():
			return
		case <-v.changed:
			due = false
		case <-renewal.C:
			due = true
		}
	}
}

func (v *Voucher) vouchedFor() []types.NamespacedName {
	v.mu.Lock()
	defer v.mu.Unlock()
	now := time.Now()
	maps.DeleteFunc(v.records, func(_ types.NamespacedName, r record) bool { return !r.vouches(now) })
	return slices.Collect(maps.Keys(v.records))
}

// write uses the status subresource, to which the controller has a right already. Applying removes the keys that are left out.
func (v *Voucher) write(ctx context.Context, annotations map[string]string) (*corev1.Pod, error) {
	ctx, cancel := context.WithTimeout(ctx, renewInterval)
	defer cancel()
	pod, err := v.pods.ApplyStatus(ctx, coreapply.Pod(v.pod.Name, v.pod.Namespace).WithAnnotations(annotations),
		metav1.ApplyOptions{FieldManager: "syncgate-coverage", Force: true})
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.writeErr = err; err == nil {
		v.writtenAt = time.Now()
	}
	return pod, err
}
