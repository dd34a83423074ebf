package library

import (
	"testing"

	"syncgate.dev/syncgate/pkg/informers"
	"syncgate.dev/syncgate/test/harness/poll"
)

func TestCallGetsPastManyUnreadyReplicas(t *testing.T) {
	t.Parallel()
	s := startService(t)
	var unready []*replica
	for range 7 {
		unready = append(unready, s.startReplica(t, "http/1.1", true))
	}
	ready := s.startReplica(t, "http/1.1", true)
	s.register(t, unready[0])
	for _, r := range unready {
		r.cache.synced.Store(false)
	}
	// Each sees the call too seldom to know, by itself, that the redirects are running out.
	for i := range 3 * len(unready) {
		s.queue <- unready[i%len(unready)]
	}
	s.endpoint.Store(ready)
	check(t, s.call(t))
	check(t, ready.hasAnswered(1))
	if left := len(s.queue); left > 0 {
		t.Errorf("the call went past %d replicas fewer than it should", left)
	}
}

// startWatchingReplica also has a real informer, which watches through a proxy.
func (s *service) startWatchingReplica(t *testing.T) (*replica, *faultProxy) {
	proxy := startFaultProxy(t)
	return s.startReplica(t, "http/1.1", true, func(tracker *informers.Tracker) {
		config := proxy.config()
		config.Wrap(tracker.WrapTransport)
		informer := informerKinds["typed"](config, streaming)
		tracker.Add("namespaces", informer)
		go informer.RunWithContext(t.Context())
	}), proxy
}

func (s *service) calls(t *testing.T, count int) {
	t.Helper()
	for range count {
		check(t, s.call(t))
	}
}

func TestReplicaThatIsCutOffAnswersNoCallWhileAnotherCan(t *testing.T) {
	t.Parallel()
	s := startService(t)
	cutOff, proxy := s.startWatchingReplica(t)
	healthy := s.startReplica(t, "http/1.1", true)
	s.register(t, cutOff)
	s.burst(t, cutOff)
	proxy.set(deadConnection)
	poll.Eventually(t, shows(cutOff.tracker, true, "cache Synced", "namespaces Stale"))
	// The controller counts from the last sign of life, not from the failed ping.
	if got := cutOff.tracker.Status().Informers[1].StaleSeconds; got < 9 {
		t.Errorf("staleSeconds is %d after 10 s of silence", got)
	}

	answered := cutOff.answered.Load()
	// It is still in the Service, and gets the next connections too.
	for range 5 {
		s.queue <- cutOff
	}
	s.endpoint.Store(healthy)
	s.calls(t, 20)
	check(t, healthy.hasAnswered(20))
	if got := cutOff.answered.Load() - answered; got > 0 {
		t.Errorf("the replica that is cut off answered %d calls", got)
	}
}

func TestWatchThatAllReplicasHaveLostCostsFewHandOffs(t *testing.T) {
	t.Parallel()
	const calls = 300
	s := startService(t)
	first, firstProxy := s.startWatchingReplica(t)
	second, secondProxy := s.startWatchingReplica(t)
	s.register(t, first)
	for r, proxy := range map[*replica]*faultProxy{first: firstProxy, second: secondProxy} {
		proxy.set(forbidden)
		poll.Eventually(t, shows(r.tracker, true, "cache Synced", "namespaces Stale"))
	}
	for range idlePool {
		s.queue <- second
		s.queue <- first
	}
	s.calls(t, calls)
	// Each pause is longer, so a slow machine meets only a few more.
	if got := s.connections.Load(); got > calls/2 {
		t.Errorf("%d calls took %d connections: %+v, %+v", calls, got, first.tracker.HandOffs(), second.tracker.HandOffs())
	}

	// The pauses end, so that a replica which recovers gets the calls.
	secondProxy.set(noFault)
	poll.Eventually(t, shows(second.tracker, true, "cache Synced", "namespaces Synced"))
	s.endpoint.Store(second)
	poll.Eventually(t, func() error {
		want := second.answered.Load() + 5
		s.calls(t, 5)
		return second.hasAnswered(want)
	})
}
