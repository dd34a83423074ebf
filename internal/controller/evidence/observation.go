// Package evidence keeps what the checks of a pod have found.
package evidence

import (
	"maps"
	"time"

	"syncgate.dev/syncgate/internal/gatedpod"
	"syncgate.dev/syncgate/internal/probe"
)

const (
	// missesToConfirm rides out a dropped packet or a server that reloads.
	missesToConfirm = 3
	// RightInARow is how often a pod that has answered wrongly must be right, since it may be so by chance.
	RightInARow = 3
)

// Observation is the latest result of a check, with its history. It is never changed once it is recorded.
type Observation struct {
	probe.Result
	// Began and Ended bracket the latest try.
	Began, Ended time.Time
	// Since is when the reason was first found; for a transient failure, when that was confirmed.
	Since time.Time
	// Changed means that another result came before Since.
	Changed bool
	// Misses counts transient failures in a row, passing over those that were inconclusive.
	Misses int
	// BeforeMisses is the last confirmed finding, for as long as the misses after it are not confirmed.
	BeforeMisses Finding
	// Wrong is the last wrong answer, until RightInARow right ones have followed. Right counts those, and
	// until then each is reported as that wrong answer, unconfirmed.
	Wrong *probe.Result
	Right int
}

// None is the observation of a check that has no answer yet.
var None = &Observation{}

// Finding is the gist of a result.
type Finding struct {
	Reason       gatedpod.Reason
	SelfReported bool
}

// LastConfirmed passes over misses that may be a blip.
func (o *Observation) LastConfirmed() Finding {
	if o.Confirmed() {
		return Finding{Reason: o.Reason, SelfReported: o.SelfReported}
	}
	return o.BeforeMisses
}

// Known reports whether there is a result.
func (o *Observation) Known() bool {
	return !o.Ended.IsZero()
}

// Passes reports whether the latest try passed.
func (o *Observation) Passes() bool {
	return o.Known() && o.Reason == ""
}

// Confirmed reports whether the result is solid enough to act on for an open gate.
func (o *Observation) Confirmed() bool {
	return o.Known() && (!o.Transient || o.Misses >= missesToConfirm) && (o.Reason != gatedpod.CanaryFailed || o.Right == 0)
}

// SameFinding reports whether the two differ only in when they were made.
func (o *Observation) SameFinding(other *Observation) bool {
	return o.Since.Equal(other.Since) && o.Reason == other.Reason && o.Message == other.Message && o.SelfReported == other.SelfReported &&
		o.Right == other.Right && o.Certificate.Fingerprint == other.Certificate.Fingerprint && o.ValidUntil().Equal(other.ValidUntil()) &&
		maps.Equal(o.Answers, other.Answers)
}

func (o *Observation) then(result probe.Result, began, ended time.Time) *Observation {
	next := &Observation{Result: result, Began: began, Ended: ended, Since: o.Since, Changed: o.Changed, BeforeMisses: o.LastConfirmed()}
	switch {
	case result.Reason == gatedpod.CanaryFailed:
		next.Wrong = new(result)
	case result.Reason != "" && result.Reason != gatedpod.InvalidConfig:
		next.Wrong = o.Wrong
	case result.Reason == "" && o.Wrong != nil && o.Right+1 < RightInARow:
		next.Result, next.Wrong, next.Right = *o.Wrong, o.Wrong, o.Right+1
	}
	if result.Transient {
		if next.Misses = o.Misses; !result.Inconclusive {
			next.Misses++
		}
	}
	if !o.Known() || next.Reason != o.Reason || next.Transient && next.Confirmed() != o.Confirmed() {
		next.Since, next.Changed = ended.Add(-result.FailingFor), o.Known()
	}
	return next
}

// Earliest returns the earlier of two times, where zero means none.
func Earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// Latest returns the later of two times.
func Latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
