package decision

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"syncgate.dev/syncgate/internal/controller/evidence"
	"syncgate.dev/syncgate/internal/gatedpod"
)

// maxRivals bounds the other closed pods that are read before an eviction, in case one has just been evicted.
const maxRivals = 16

// eviction is a Service's last one.
type eviction struct {
	pod   *corev1.Pod
	at    time.Time
	pause time.Duration
}

// NoteEviction tells the Service that a closed pod has been evicted, by whichever controller. It may be repeated.
func (s *Service) NoteEviction(pod *corev1.Pod, at time.Time) {
	last, pause := s.evicted, firstEvictionPause
	switch {
	case last.pod != nil && last.pod.UID == pod.UID:
		pause = last.pause
	case at.Before(last.at):
		return
	case at.Sub(last.at) < replacementWait:
		pause = min(2*last.pause, longestEvictionPause)
	}
	s.evicted = eviction{pod: pod, at: at, pause: pause}
}

// evict picks at most one pod that has served, has been closed for long enough, and would be closed now.
func (d *decider) evict() {
	var closed []*pod
	for i := range d.pods {
		if p := &d.pods[i]; p.replaceAfter() != nil && p.isEvictable() {
			closed = append(closed, p)
		}
	}
	// An ordered StatefulSet makes no pod while one with a lower ordinal is not Ready.
	slices.SortFunc(closed, func(a, b *pod) int { return byOrdinal(a.Pod, b.Pod) })
	for _, p := range closed {
		// The stored time is cut to a whole second.
		due := evidence.Latest(p.Gate.Since.Add(*p.replaceAfter()+time.Second), p.EvictionRefusedAt.Add(evictionRetry))
		if !d.reached(due) || slices.ContainsFunc(p.Services, func(s *Service) bool { return !d.isReplaced(s, p) }) {
			continue
		}
		if p.Evict = d.isWitnessed(p, cmp.Or(p.ownWord, p.closedFor), d.Now.Add(-freshFor)); p.Evict {
			for _, rival := range closed[:min(len(closed), maxRivals)] {
				p.Relies = append(p.Relies, rival.Pod)
			}
			return
		}
	}
}

// isEvictable leaves out a pod that nothing would replace, and one whose failure may be the controller's.
func (p *pod) isEvictable() bool {
	f := cmp.Or(p.ownWord, p.closedFor)
	return p.Gated && !p.Gate.Open && p.To.SameVerdict(p.Gate) && p.covered() && p.Config.Override == "" && p.Gate.Reason != gatedpod.Overridden &&
		f != nil && f.confirmed && !f.NoReply && metav1.GetControllerOfNoCopy(p.Pod) != nil
}

// replaceAfter returns the shortest time that the pod's Services ask for, or nil.
func (p *pod) replaceAfter() (after *time.Duration) {
	for _, s := range p.Services {
		if s.ReplaceAfter != nil && (after == nil || *s.ReplaceAfter < *after) {
			after = s.ReplaceAfter
		}
	}
	return after
}

// isReplaced reports whether the Service has made up for its last eviction, so that it is the next pod's turn.
func (d *decider) isReplaced(s *Service, next *pod) bool {
	last := s.evicted
	if s.Evicting || last.pod != nil && !d.reached(last.at.Add(last.pause)) {
		return false
	}
	replaced, starting := false, false
	for _, p := range s.pods {
		created := p.Pod.CreationTimestamp.Time
		isNewer := last.pod != nil && !created.Before(last.at.Truncate(time.Second)) && (statefulSetOf(last.pod) == "" || p.Pod.Name == last.pod.Name)
		// A pod that is still here after the pause was not evicted after all.
		replaced = replaced || isNewer && p.serving || last.pod != nil && p.Pod.UID == last.pod.UID
		// An eviction from before this controller's time shows only in a replacement that has yet to serve.
		unseen := created.Before(s.since) && !created.Before(next.Gate.Since)
		if (isNewer || unseen) && p != next && p.Gate.Covers.IsZero() && !p.serving && !d.reached(created.Add(replacementWait)) {
			starting = true
		}
	}
	switch {
	case starting:
		return false
	case last.pod == nil || replaced:
		return true
	default:
		waitsForNext := statefulSetOf(next.Pod) != "" && statefulSetOf(next.Pod) == statefulSetOf(last.pod) && byOrdinal(next.Pod, last.pod) < 0
		return waitsForNext || d.reached(last.at.Add(replacementWait))
	}
}

func statefulSetOf(pod *corev1.Pod) types.UID {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil && owner.Kind == "StatefulSet" {
		return owner.UID
	}
	return ""
}

func byOrdinal(a, b *corev1.Pod) int {
	return cmp.Or(cmp.Compare(len(a.Name), len(b.Name)), cmp.Compare(a.Name, b.Name))
}
