package vouch

import (
	"time"

	"syncgate.dev/syncgate/internal/controller/decision"
)

const (
	// afterLastReplica covers a workload that is made again, or whose pods are all lost at once.
	afterLastReplica = 10 * time.Minute
	// whileAskingAgain covers the moment in which a changed check has no result.
	whileAskingAgain = 10 * time.Second
)

// record is what has been seen of a Service since a replica last passed.
type record struct {
	counts decision.Counts
	// lapsed is when no serving replica passed any more.
	lapsed time.Time
}

// after returns the record that follows from new counts. The zero record vouches for nothing.
func (r record) after(counts decision.Counts, now time.Time) record {
	switch {
	case counts.Passing > 0:
		return record{counts: counts}
	case counts.Unreachable > 0 || !r.vouches(now):
		return record{}
	case r.counts.Passing > 0:
		return record{counts: counts, lapsed: now}
	default:
		return record{counts: counts, lapsed: r.lapsed}
	}
}

func (r record) vouches(now time.Time) bool {
	switch {
	case r.counts.Passing > 0:
		return true
	case r.counts.Serving > 0:
		return now.Before(r.lapsed.Add(whileAskingAgain))
	default:
		return now.Before(r.lapsed.Add(afterLastReplica))
	}
}
