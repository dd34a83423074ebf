package decision

import (
	"maps"
	"slices"
	"time"

	"syncgate.dev/syncgate/internal/answer"
	"syncgate.dev/syncgate/internal/controller/evidence"
)

const (
	// maxGiven is how many changes of policy a replica can miss within behindWait, and still be found.
	maxGiven = 8
	// historySpan lets go of the answers to questions that are no longer asked.
	historySpan = 24 * time.Hour
)

// history is how one set of containers has answered one question.
type history struct {
	// given has each answer in turn, the latest last.
	given []dated
	// firstAt and triedAt are when the first and the latest try began.
	firstAt, triedAt time.Time
	// changes counts the latest tries in a row that each changed the answer, but not the verdict.
	changes int

	// differsSince is when a closed pod began to answer unlike the others, and message says how. alike counts
	// the tries in a row in which it has not, the last of which began at comparedAt.
	differsSince, comparedAt time.Time
	message                  string
	alike                    int
}

type dated struct {
	answer.Answer
	from time.Time
}

// replyOf adds the voter's latest answer to its history. It is false if there is none.
func replyOf(v voter, q *question) (_ reply, answered bool) {
	latest, answered := v.check.Answers[q.name]
	if !answered {
		return reply{}, false
	}
	began, key := v.check.Began, v.check.Service+" "+q.name
	h := v.answers[key]
	if h == nil {
		if v.answers == nil {
			v.answers = map[string]*history{}
		}
		maps.DeleteFunc(v.answers, func(_ string, old *history) bool { return began.Sub(old.triedAt) > historySpan })
		h = &history{given: []dated{{latest, began}}, firstAt: began}
		v.answers[key] = h
	}
	if began.After(h.triedAt) {
		h.add(latest, began)
	}
	return reply{v, h}, true
}

func (h *history) add(latest answer.Answer, at time.Time) {
	last := &h.given[len(h.given)-1]
	if h.changes++; last.Verdict != latest.Verdict || last.Digest == latest.Digest {
		h.changes = 0
	}
	if h.triedAt = at; last.Digest == latest.Digest || last.Verdict == latest.Verdict && (latest.Unsteady || !h.steady()) {
		last.Answer = latest
	} else {
		h.given = append(h.given[max(0, len(h.given)+1-maxGiven):], dated{latest, at})
	}
}

func (h *history) latest() answer.Answer {
	return h.given[len(h.given)-1].Answer
}

// steady is false for a replica that does not agree with itself: within a try, or from each to the next.
func (h *history) steady() bool {
	return !h.latest().Unsteady && h.changes < 2
}

// givenSince is since when it has given its latest answer.
func (h *history) givenSince(inFull bool) (since time.Time) {
	for _, one := range slices.Backward(h.given) {
		if !one.Same(h.latest(), inFull) {
			break
		}
		since = one.from
	}
	return since
}

// left is when it last moved on from the answer, or zero if it is not known to have given it.
func (h *history) left(old answer.Answer, inFull bool) time.Time {
	for i := len(h.given) - 2; i >= 0; i-- {
		if h.given[i].Same(old, inFull) {
			return h.given[i+1].from
		}
	}
	return time.Time{}
}

// note records whether the try that began at the given time answered as the others do.
func (h *history) note(alike bool, began time.Time) {
	switch {
	case !alike:
		h.alike, h.differsSince = 0, evidence.Earliest(h.differsSince, began)
	case !h.differsSince.IsZero() && (h.alike == 0 || began.After(h.comparedAt)):
		if h.alike++; h.alike == evidence.RightInARow {
			h.alike, h.differsSince = 0, time.Time{}
		}
	}
	h.comparedAt = began
}
