package prober

import (
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"syncgate.dev/syncgate/internal/controller/evidence"
	"syncgate.dev/syncgate/internal/controller/metrics"
	"syncgate.dev/syncgate/internal/gatedpod"
	"syncgate.dev/syncgate/internal/probe"
)

func TestGoroutinesThatQueueForTheProcessorAreCountedAsStalls(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	stalls := newStallCounter()
	before := stalls()
	// Each waits for all the others. The runtime times one wait in eight.
	const goroutines, rounds = 100, 8
	for round := 0; stalls() == before; round++ {
		if round == rounds {
			t.Fatal("no stall was counted")
		}
		var busy sync.WaitGroup
		for range goroutines {
			busy.Go(func() {
				for start := time.Now(); time.Since(start) < 3*stall/goroutines; {
					continue
				}
			})
		}
		busy.Wait()
	}
}

func TestOnlyATimeoutDuringAStallIsInconclusive(t *testing.T) {
	for sentence, test := range map[string]struct {
		reason       gatedpod.Reason
		took         time.Duration
		stalls       uint64
		inconclusive bool
	}{
		"a status that times out in a stall":    {gatedpod.StatusUnreachable, probe.Timeout, 1, true},
		"a handshake that times out in a stall": {gatedpod.WebhookUnreachable, probe.Timeout, 1, true},
		"a timeout with no stall":               {gatedpod.StatusUnreachable, probe.Timeout, 0, false},
		"a refusal in a stall":                  {gatedpod.StatusUnreachable, 0, 1, false},
		"a late answer in a stall":              {gatedpod.InformersNotSynced, probe.Timeout, 1, false},
	} {
		r := &worker{prober: New(t.Context(), probe.Env{}, metrics.New(), noLine{}), check: plainStatus, series: evidence.NewSeries(), onNews: func() {}}
		r.prober.stalls = func() uint64 { return test.stalls }
		r.record(probe.Result{Reason: test.reason, TimedOut: test.reason.Info().Unreachable && test.took >= probe.Timeout}, try{began: time.Now().Add(-test.took)})
		if got := r.series.Latest(); got.Inconclusive != test.inconclusive || got.Reason != test.reason ||
			strings.Contains(got.Message, "short of CPU") != test.inconclusive {
			t.Errorf("%s: got %+v", sentence, got)
		}
	}
}
