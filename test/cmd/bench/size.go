package main

import (
	"fmt"
	"time"
)

// handshakeCycle is the mean time between two handshakes with a pod at rest. A window of whole cycles holds
// its fair share of them, wherever it starts.
const handshakeCycle = 31625 * time.Millisecond

// size says how much a run measures.
type size struct {
	name string
	// caveat says what is scaled down from the sizes that the targets are set for.
	caveat string

	// lagBatches of lagReplicas pods are started for each way of getting ready.
	lagBatches, lagReplicas int
	// registrations is how many webhooks the row check examines.
	registrations int
	// gated is the number of gated pods in the rows burst, rest and memory.
	gated int
	// rounds is how often burst, release and memory are repeated. It is odd, to have a median.
	rounds                  int
	fewOthers, manyOthers   int
	scaleCounts             []int
	restWindow, scaleWindow time.Duration
	guardCalls              int
	// starvedWindow is zero to leave the row out: it takes minutes for probes to pile up.
	starvedWindow time.Duration

	// heldPods share one Service, stuckPods have their writes hang, and each of polledCounts is a fleet with no long poll.
	heldPods, stuckPods int
	polledCounts        []int
	// openingCounts are each compared with ten times as many.
	openingCounts []int
	// otherServices stand beside the one that keeps changing.
	otherServices int
	// comparedCounts are the sizes of Service whose sample calls are counted, each for comparedWindow.
	comparedCounts []int
	comparedWindow time.Duration
	// shortWindow is for what shows at once.
	shortWindow time.Duration
}

var sizes = []size{
	{
		name:          "full",
		registrations: 50, lagBatches: 5, lagReplicas: 8, gated: 1000, rounds: 3, fewOthers: 5000, manyOthers: 50000,
		scaleCounts: []int{100, 1000, 10000}, restWindow: 2 * handshakeCycle, scaleWindow: handshakeCycle, guardCalls: 10000,
		comparedCounts: []int{3, 30, 300}, comparedWindow: 2 * time.Minute,
		starvedWindow: 3 * handshakeCycle,
		heldPods:      500, stuckPods: 100, polledCounts: []int{100, 1000}, openingCounts: []int{500, 1000}, shortWindow: 10 * time.Second, otherServices: 2000,
	},
	{
		name:          "quick",
		caveat:        "Scaled down: lag has under 30 pods, scale stops at 1,000 and opening at 5,000, rest is half as long, and nothing is repeated.",
		registrations: 50, lagBatches: 1, lagReplicas: 10, gated: 1000, rounds: 1, fewOthers: 5000, manyOthers: 50000,
		scaleCounts: []int{100, 1000}, restWindow: handshakeCycle, scaleWindow: handshakeCycle, guardCalls: 2000,
		comparedCounts: []int{3, 300}, comparedWindow: time.Minute,
		heldPods: 500, stuckPods: 100, polledCounts: []int{100}, openingCounts: []int{500}, shortWindow: 10 * time.Second, otherServices: 2000,
	},
	{
		name:          "smoke",
		caveat:        "Scaled down so far that the figures and verdicts mean nothing.",
		registrations: 5, lagBatches: 1, lagReplicas: 2, gated: 30, rounds: 1, fewOthers: 100, manyOthers: 1000,
		scaleCounts: []int{10, 30}, restWindow: 2 * time.Second, scaleWindow: 2 * time.Second, guardCalls: 200,
		comparedCounts: []int{3}, comparedWindow: 2 * time.Second,
		starvedWindow: 2 * time.Second,
		heldPods:      10, stuckPods: 2, polledCounts: []int{10}, openingCounts: []int{10}, shortWindow: 2 * time.Second, otherServices: 20,
	},
}

func findSize(name string) (size, error) {
	for _, s := range sizes {
		if s.name == name {
			return s, nil
		}
	}
	return size{}, fmt.Errorf("--size is %q: use full, quick or smoke", name)
}
