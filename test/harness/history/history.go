// Package history records what happens to the pods of a namespace: their gates, and whether a Service sends them calls.
package history

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/client-go/kubernetes"

	"syncgate.dev/syncgate/test/harness/cluster"
)

// Replica is the state of one pod.
type Replica struct {
	Name    string
	IP      string
	Created time.Time

	Gate    corev1.ConditionStatus // empty until the gate has a condition
	Reason  string
	Message string

	Running     bool // its first container runs
	Restarts    int32
	Ready       bool
	InService   bool // a ready endpoint of some Service
	Terminating bool
	Gone        bool
}

// Change is a replica's new state, and when the recorder heard of it.
type Change struct {
	At time.Time
	Replica
	// AllInService counts the namespace's replicas that are in a Service after this change.
	AllInService int
	// closes means that the gate was open before.
	closes bool
}

// Recorder follows one namespace.
type Recorder struct {
	mutex    sync.Mutex
	pods     map[string]*corev1.Pod
	slices   map[string]*discoveryv1.EndpointSlice
	replicas map[string]Replica
	changes  []Change
}

// Record records until ctx ends. It returns once it knows the present state, which is not counted as changes.
func Record(ctx context.Context, client kubernetes.Interface, namespace string) (*Recorder, error) {
	r := &Recorder{replicas: map[string]Replica{}}
	if err := follow(ctx, client.CoreV1().RESTClient(), "pods", namespace, func(pods map[string]*corev1.Pod) {
		r.update(func() { r.pods = pods })
	}); err != nil {
		return nil, err
	}
	if err := follow(ctx, client.DiscoveryV1().RESTClient(), "endpointslices", namespace, func(all map[string]*discoveryv1.EndpointSlice) {
		r.update(func() { r.slices = all })
	}); err != nil {
		return nil, err
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.changes = nil
	return r, nil
}

// MustRecord records for the length of a test, and shows the history if the test fails.
func MustRecord(t testing.TB, client kubernetes.Interface, namespace string) *Recorder {
	t.Helper()
	r, err := Record(t.Context(), client, namespace)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("history of %s:\n%s", namespace, r)
		}
	})
	return r
}

// Replicas returns the pods that exist now, oldest first.
func (r *Recorder) Replicas() []Replica {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return slices.SortedFunc(maps.Values(r.replicas), func(a, b Replica) int {
		return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.Name, b.Name))
	})
}

// Changes returns every change so far, oldest first.
func (r *Recorder) Changes() []Change {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return slices.Clone(r.changes)
}

// Closings returns the changes in which an open gate closed.
func (r *Recorder) Closings() []Change {
	return slices.DeleteFunc(r.Changes(), func(c Change) bool { return !c.closes })
}

// CheckInService fails unless exactly that many replicas are in a Service now.
func (r *Recorder) CheckInService(want int) error {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if got := r.countInService(); got != want {
		return fmt.Errorf("%d replicas are in the Service, want %d", got, want)
	}
	return nil
}

// LeastInService returns the fewest replicas that were in a Service at once.
func (r *Recorder) LeastInService() int {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	least := r.countInService()
	for _, change := range r.changes {
		least = min(least, change.AllInService)
	}
	return least
}

func (r *Recorder) String() string {
	var out strings.Builder
	for _, c := range r.Changes() {
		fmt.Fprintf(&out, "%s %s running=%t restarts=%d ready=%t inService=%t terminating=%t gone=%t gate=%s/%s %s\n",
			c.At.Format("15:04:05.000"), c.Name, c.Running, c.Restarts, c.Ready, c.InService, c.Terminating, c.Gone, c.Gate, c.Reason, c.Message)
	}
	return out.String()
}

func (r *Recorder) update(store func()) {
	now := time.Now()
	r.mutex.Lock()
	defer r.mutex.Unlock()
	store()
	inService := r.readyEndpoints()
	var changed []Change
	for name, pod := range r.pods {
		if replica := describe(pod, inService[name]); replica != r.replicas[name] {
			changed = append(changed, Change{Replica: replica, closes: r.replicas[name].Gate == corev1.ConditionTrue && replica.Gate == corev1.ConditionFalse})
			r.replicas[name] = replica
		}
	}
	for name, replica := range r.replicas {
		if r.pods[name] == nil {
			delete(r.replicas, name)
			replica.Gone, replica.Running, replica.Ready, replica.InService = true, false, false, false
			changed = append(changed, Change{Replica: replica})
		}
	}
	// Counted after all of them, since one EndpointSlice update can swap two replicas.
	count := r.countInService()
	for _, change := range changed {
		change.At, change.AllInService = now, count
		r.changes = append(r.changes, change)
	}
}

func (r *Recorder) readyEndpoints() map[string]bool {
	ready := map[string]bool{}
	for _, slice := range r.slices {
		for _, endpoint := range slice.Endpoints {
			// An unset condition means ready.
			if endpoint.TargetRef != nil && (endpoint.Conditions.Ready == nil || *endpoint.Conditions.Ready) {
				ready[endpoint.TargetRef.Name] = true
			}
		}
	}
	return ready
}

func (r *Recorder) countInService() int { return len(r.readyEndpoints()) }

func describe(pod *corev1.Pod, inService bool) Replica {
	gate := cluster.Condition(pod, cluster.Gate)
	replica := Replica{
		Name: pod.Name, IP: pod.Status.PodIP, Created: pod.CreationTimestamp.Time,
		Gate: gate.Status, Reason: gate.Reason, Message: gate.Message,
		Ready: cluster.IsReady(pod), InService: inService, Terminating: pod.DeletionTimestamp != nil,
	}
	if containers := pod.Status.ContainerStatuses; len(containers) > 0 {
		replica.Running, replica.Restarts = containers[0].State.Running != nil, containers[0].RestartCount
	}
	return replica
}
