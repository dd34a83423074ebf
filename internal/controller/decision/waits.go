package decision

import "time"

// Every time that changes a verdict is here. The reference has the same table.
const (
	// Before a gate opens without evidence.

	// lastResortWait outlasts an ordinary start, so that a first install still waits for evidence.
	lastResortWait = 60 * time.Second
	// uncheckedWait is for a pod that allows what a fail-closed webhook denied: the user chose refusals over that.
	uncheckedWait = 10 * time.Minute
	// bundleWait is how long an injector gets. Past it, the bundle is probably filled only once the pods are Ready.
	bundleWait = 60 * time.Second
	// automaticWait lets a product roll whose pods each make a CA, or listen only while they lead.
	automaticWait = 2 * time.Minute
	// differWait ends, since a release may mean to answer differently.
	differWait = 60 * time.Second
	// vanishedWait outlasts a registration or Service that is deleted and made again.
	vanishedWait = 60 * time.Second
	// rescueWait is how long a follower lets the leader report as unreachable a pod that it finds passing.
	rescueWait = 15 * time.Second

	// Before the gate of a pod that has served closes.

	// spreadWait lets a new policy reach every replica, so that the first to follow it does not count as wrong.
	spreadWait = 2 * time.Second
	// behindWait is how long a replica gets to follow the others to a new answer.
	behindWait = 15 * time.Second
	// staleWait outlasts the 30 to 60 s for which informers back off after an API outage, during which
	// replicas turn stale and recover at different moments.
	staleWait = 90 * time.Second
	// witnessWait is one probe timeout and some slack. It saves a Held, and its Warning, on the way to a close.
	witnessWait = 5 * time.Second

	// Before a gate reopens that has closed three times within flapWindow. The delay triples with each close.
	flapWindow       = time.Minute
	firstFlapDelay   = 2 * time.Second
	longestFlapDelay = 30 * time.Second

	// Before an eviction. The pause doubles with each, so that a bad node or release causes no loop.
	firstEvictionPause   = 10 * time.Second
	longestEvictionPause = 30 * time.Minute
	// replacementWait is how long a replacement may take to serve, and for how long the pause is remembered.
	replacementWait = time.Hour
	// evictionRetry follows a refusal, such as a PodDisruptionBudget's.
	evictionRetry = 10 * time.Second

	// freshFor is the oldest evidence on which a pod is evicted, or with which a new pod is compared.
	freshFor = 5 * time.Second
	// MemorySpan is how long a Service remembers a check that no replica has, and itself with no replica.
	MemorySpan = 10 * time.Minute
)

// reached reports whether the time has come, and otherwise has the Service decided again then. Zero is never.
func (d *decider) reached(at time.Time) bool {
	if at.After(d.Now) && (d.out.Deadline.IsZero() || at.Before(d.out.Deadline)) {
		d.out.Deadline = at
	}
	return !at.IsZero() && !at.After(d.Now)
}

// triedAfter reports whether the check's latest try began after the given time, and otherwise asks for one.
func (d *decider) triedAfter(c *Check, after time.Time) bool {
	if c.Fixed != nil || c.Began.After(after) {
		return true
	}
	if d.reached(after) {
		d.out.Asks = append(d.out.Asks, Ask{c.Series, after})
	}
	return false
}
