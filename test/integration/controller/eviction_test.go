package controller_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"syncgate.dev/syncgate/test/harness/poll"
)

const (
	replaceAfterKey = "syncgate.dev/replace-after"
	askEveryKey     = "syncgate.dev/ask-every"
)

func expectEvicted(t *testing.T, want int, among ...*replica) func() error {
	t.Helper()
	return func() error {
		if got := len(slices.DeleteFunc(slices.Clone(among), func(r *replica) bool { return !r.evicted() })); got != want {
			return fmt.Errorf("%d pods are evicted, want %d", got, want)
		}
		return nil
	}
}

func TestStaleReplicasAreClosedAndThenReplacedOneAtATime(t *testing.T) {
	w := newWorkload(t)
	c := w.startEvictingController()
	w.withPolicy(canaryKey, needsOwner, replaceAfterKey, "1s", askEveryKey, "1s")
	all := w.serving(w.replica("a").owned(), w.replica("b").owned(), w.replica("good").owned(), w.replica("d").owned(), w.replica("e").owned())
	stale := all[:2]
	for _, r := range stale {
		r.enforce(allowAll)
	}
	for _, r := range stale {
		r.expect(closed, "CanaryFailed", "Closed while other replicas pass")
	}
	poll.Eventually(t, expectEvicted(t, 1, stale...))
	// This outlasts the pause after a first eviction.
	poll.Consistently(t, 13*time.Second, expectEvicted(t, 1, stale...))

	w.serving(w.replica("replacement").owned())
	poll.Eventually(t, expectEvicted(t, 2, stale...))
	stale[0].expectEvent(corev1.EventTypeWarning, "Evicted", "CanaryFailed", replaceAfterKey)
	w.expectMetric(c, 2, "syncgate_evictions_total", "result", "evicted")
}

func TestOnlyAPodThatServedAndIsKnownToFailAloneIsEvicted(t *testing.T) {
	w := newWorkload(t)
	c := w.startEvictingController()
	w.withPolicy(canaryKey, needsOwner, replaceAfterKey, "0s", askEveryKey, "1s")
	all := w.serving(w.replica("good").owned(), w.replica("bare"), w.replica("unreachable").owned(), w.replica("overridden").owned())
	all[1].enforce(allowAll)
	all[2].statusServer.Close()
	all[3].setAnnotation("override", "closed")
	all[3].expect(closed, "Overridden").enforce(allowAll)
	all = append(all, w.replica("never-served").owned().enforce(allowAll).start().expect(closed, "CanaryFailed"))
	all[1].expect(closed, "CanaryFailed")
	all[2].expect(closed, "StatusUnreachable")
	poll.Consistently(t, 2*awhile, expectEvicted(t, 0, all...))
	w.expectMetric(c, 0, "syncgate_evictions_total")
}

func TestWhenAllFailACanaryAllAreHeldAndNoneIsEvicted(t *testing.T) {
	w := newWorkload(t)
	w.startEvictingController()
	w.withPolicy(canaryKey, needsOwner, replaceAfterKey, "0s")
	all := w.serving(w.replica("a").owned(), w.replica("b").owned(), w.replica("c").owned())
	w.annotateService(canaryKey, strings.Replace(needsOwner, "message: owner", "message: quota", 1))
	for _, r := range all {
		r.expect(open, "Held", "CanaryFailed")
	}
	poll.Consistently(t, awhile, expectEvicted(t, 0, all...))
	for _, r := range all {
		r.neverTurned(closed)
	}
}
