// Package decision holds all of the controller's policy. Decide takes a Service's replicas and its short memory,
// and gives every gate, at most one eviction, the checks to try again, and when to decide next. It reads no
// clock, and changes nothing but that memory.
package decision

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"syncgate.dev/syncgate/internal/controller/evidence"
	"syncgate.dev/syncgate/internal/gatedpod"
	"syncgate.dev/syncgate/internal/probe"
	"syncgate.dev/syncgate/internal/webhooks"
)

// Role is what the controller is deciding for.
type Role int

const (
	// Lead gives every gate.
	Lead Role = iota
	// Follow changes only a gate that the leader has closed because it cannot reach the pod.
	Follow
	// Observe judges each pod by its checks alone, so that no failure hides behind an open gate.
	Observe
)

// Input is a Service and its replicas. Services that share a pod are decided together.
type Input struct {
	Now      time.Time
	Role     Role
	Services []*Service
	Replicas []*Replica
}

// Service is a webhook's Service. A pod with no webhook has all the Services that select it, and its owner.
type Service struct {
	// Name is empty for an owner.
	Name string
	// Compare means that the replies to canaries are compared, like those to samples.
	Compare bool
	// AskEvery is zero for the default pace.
	AskEvery time.Duration
	// ReplaceAfter is nil if no pod may be evicted.
	ReplaceAfter *time.Duration
	// Evicting means that an eviction is on its way.
	Evicting bool

	serviceMemory
}

// Replica is a pod that has not begun to terminate.
type Replica struct {
	Pod *corev1.Pod
	// Gated is false for a pod that is checked and counted, but never written.
	Gated bool
	// Ready is the pod's Ready condition.
	Ready      bool
	Gate       gatedpod.Gate
	Containers gatedpod.Containers
	Config     gatedpod.Config
	Match      webhooks.Match
	Services   []*Service
	// Checks has one entry for each planned check, in the order of the plan.
	Checks []Check

	// FoundRunning means that these containers already ran when the controller first saw the pod.
	FoundRunning bool
	// Closing means that a close has been sent, and may yet be stored.
	Closing bool
	// ReachedByAnother means that another controller has opened the gate since this one lost its way to the pod.
	ReachedByAnother bool
	// EvictionRefusedAt is when the API server last refused to evict it.
	EvictionRefusedAt time.Time

	replicaMemory
}

// Check is a planned check and what it has found, which may be nothing yet.
type Check struct {
	*probe.Check
	*evidence.Observation
	Series *evidence.Series
}

// Output is what should be so.
type Output struct {
	// Verdicts has one for each replica, and Reports one for each Service, in the order of the input.
	Verdicts []Verdict
	Reports  []Report
	// Asks are the tries that the next decision needs.
	Asks []Ask
	// Deadline is when to decide again even if nothing happens, or zero.
	Deadline time.Time
}

// Verdict is what should become of one replica.
type Verdict struct {
	// To is the replica's own gate when nothing should change.
	To    gatedpod.Gate
	Evict bool
	// Relies has the other pods on which a close or an eviction rests. They must not have changed by then.
	Relies []*corev1.Pod
	// Ignored has the handshakes that fail only for registrations that do not matter.
	Ignored []Check
	// Differs is the difference in spite of which a new pod opens.
	Differs string
}

// Ask is for a try that begins after the given time.
type Ask struct {
	Series *evidence.Series
	After  time.Time
}

// Report is the state of a Service as a whole.
type Report struct {
	Counts
	// Suspended says what each suspended check finds, and Disagreement how the replicas' answers differ.
	Suspended    []string
	Disagreement string
}

// Counts sums up a Service's replicas.
type Counts struct {
	Replicas, Serving int
	// Passing and Unreachable count serving replicas, by their status and handshakes.
	Passing, Unreachable int
}

// covered reports whether the gate was open, at some time, for the containers that run now.
func (r *Replica) covered() bool {
	return r.Containers.Running && r.Gate.Covers.Equal(r.Containers.NewestStart)
}

// hasServed reports whether the containers that run now have been let in, other than as a last resort.
func (r *Replica) hasServed() bool {
	if !r.Gated {
		return r.serves()
	}
	return r.covered() && r.Gate.Reason != gatedpod.OpenedAsLastResort
}

// serves reports whether the Services send the pod calls, and will go on doing so.
func (r *Replica) serves() bool {
	ordered := r.Gate.Reason == gatedpod.Released || r.Gate.Reason == gatedpod.Overridden
	letIn := !r.Gated || r.Gate.Open && !r.Closing && (ordered || r.hasServed())
	return letIn && r.Containers.Running && r.Ready
}
