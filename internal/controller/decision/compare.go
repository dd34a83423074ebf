package decision

import (
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"syncgate.dev/syncgate/internal/answer"
	"syncgate.dev/syncgate/internal/controller/evidence"
	"syncgate.dev/syncgate/internal/gatedpod"
	"syncgate.dev/syncgate/internal/probe"
)

// question is what a Service remembers of one request to one of its webhooks.
type question struct {
	name string
	// agreedInFull means that most replicas have once given the very same answer.
	agreedInFull bool
	// splitSince is when the serving replicas began to answer differently.
	splitSince time.Time
}

// difference is a failure that comparing has found.
type difference struct {
	since time.Time
	// others give the answer that the pod does not.
	others []reply
}

// reply is one replica's answers to one question.
type reply struct {
	voter
	*history
}

// poll is the replies of the replicas that have served to one question.
type poll struct {
	*question
	tally   *tally
	replies []reply
	// inFull is false if only the verdicts count.
	inFull bool
}

// compare finds the replicas that answer unlike the others, with no expected answer.
func (d *decider) compare(s *Service, t *tally) {
	if len(t.served) == 0 || t.served[0].check.Kind != probe.Sample && !s.Compare {
		return
	}
	asked := map[string]*question{}
	for _, v := range t.served {
		for name := range v.check.Answers {
			if asked[name] = t.questions[name]; asked[name] == nil {
				asked[name] = &question{name: name}
			}
		}
	}
	// Only the others' answers let a pod in, and one miss must not count as having none.
	if slices.ContainsFunc(t.served, func(v voter) bool { return v.serving && len(v.check.Answers) == 0 && !v.check.Confirmed() }) {
		for _, v := range slices.Concat(t.waiting, t.served) {
			if !v.hasServed() || v.isClosedFor(gatedpod.AnswersStale) {
				v.awaitAnswer()
			}
		}
	}
	if len(asked) > 0 && !slices.ContainsFunc(t.served, func(v voter) bool { return !v.check.Known() }) {
		t.questions = asked
	}
	for _, name := range slices.Sorted(maps.Keys(asked)) {
		q := newPoll(t, asked[name])
		serving := slices.DeleteFunc(slices.Clone(q.replies), func(r reply) bool { return !r.serving })
		most := commonest(serving, q.inFull)
		for _, r := range q.replies {
			if r.isClosedFor(gatedpod.AnswersStale) {
				d.keepOutUntilAlike(q, r, most, q.inFull, gatedpod.AnswersStale)
			} else if len(most) > 0 && !r.latest().Same(most[0].latest(), q.inFull) {
				d.findBehind(q, r, most)
			}
		}
		d.findSplit(s, q, serving, most)
		for _, w := range t.waiting {
			if r, answered := replyOf(w, q.question); answered && w.ownWord == nil && (!w.Gate.Open || !w.covered()) {
				d.compareNew(q, r, serving)
			}
		}
	}
}

func newPoll(t *tally, asked *question) *poll {
	q, steady := &poll{question: asked, tally: t}, true
	for _, v := range t.served {
		if r, answered := replyOf(v, asked); answered {
			q.replies, steady = append(q.replies, r), steady && r.steady()
		}
	}
	if alike := len(commonest(q.replies, true)); steady && alike > 1 && 2*alike > len(q.replies) {
		q.agreedInFull = true
	}
	q.inFull = steady && q.agreedInFull
	for _, r := range q.replies {
		if since := r.givenSince(q.inFull); since.After(r.firstAt) && since.After(r.Gate.Since) {
			t.turns.noteChange(since.Add(-time.Nanosecond))
		}
	}
	return q
}

// commonest returns those that give the commonest answer, or the first such answer.
func commonest(replies []reply, inFull bool) (most []reply) {
	alike := map[string][]reply{}
	for _, r := range replies {
		key := string(r.latest().Verdict)
		if inFull {
			key = r.latest().Digest
		}
		if alike[key] = append(alike[key], r); len(alike[key]) > len(most) {
			most = alike[key]
		}
	}
	return most
}

// findBehind looks whether most replicas have moved on from the answer that this one still gives. A cache that
// is stale does not change its answer, so it is they who follow the policy.
func (d *decider) findBehind(q *poll, r reply, most []reply) {
	var moved []reply
	var movedAt time.Time
	since := r.givenSince(q.inFull)
	for _, other := range most {
		if left := other.left(r.latest(), q.inFull); left.After(since) && sameImages(r.Pod, other.Pod) {
			moved, movedAt = append(moved, other), evidence.Latest(movedAt, left)
		}
	}
	if 2*len(moved) <= len(q.tally.served) {
		return
	}
	if due := movedAt.Add(behindWait); r.check.Began.After(due) {
		r.differ(q, gatedpod.AnswersStale, due, moved)
	} else {
		// One that merely answers at random gives itself away meanwhile.
		d.triedAfter(r.check, evidence.Earliest(due, r.check.Ended.Add(freshFor)))
	}
}

// findSplit reports a lasting difference between replicas that serve.
func (d *decider) findSplit(s *Service, q *poll, serving, most []reply) {
	if len(most) == len(serving) {
		q.splitSince = time.Time{}
		return
	}
	if q.splitSince.IsZero() {
		q.splitSince = d.Now
	}
	lasts := d.reached(q.splitSince.Add(behindWait + witnessWait))
	for _, r := range serving {
		lasts = d.triedAfter(r.check, q.splitSince.Add(behindWait)) && lasts
	}
	for _, r := range serving {
		if lasts && !r.latest().Same(most[0].latest(), q.inFull) {
			s.disagree(r.pod, q.name+": "+answer.Difference(most[0].latest(), r.latest()))
		}
	}
}

// compareNew keeps a new or restarted pod out until it answers as the serving replicas do, for a while.
func (d *decider) compareNew(q *poll, r reply, serving []reply) {
	// Another release may word its answers differently.
	others := slices.DeleteFunc(slices.Clone(serving), func(other reply) bool { return !sameImages(r.Pod, other.Pod) })
	inFull := q.inFull && r.steady() && len(others) > 0
	if len(others) == 0 {
		others = serving
	}
	if len(others) == 0 {
		return
	}
	newest := slices.MaxFunc(others, func(a, b reply) int { return a.check.Began.Compare(b.check.Began) })
	if !d.triedAfter(newest.check, r.check.Began.Add(-freshFor)) ||
		slices.ContainsFunc(others, func(other reply) bool { return !other.check.Began.After(q.tally.turns.changedAt) }) {
		r.awaitAnswer()
		return
	}
	most := commonest(others, inFull)
	// With no majority, either side will do.
	if same := slices.DeleteFunc(slices.Clone(others), func(o reply) bool { return !o.latest().Same(r.latest(), inFull) }); len(same) == len(most) {
		most = same
	}
	if !r.differsSince.IsZero() && d.reached(r.differsSince.Add(differWait)) && !r.latest().Same(most[0].latest(), inFull) {
		r.Differs = fmt.Sprintf("opened after %s, since a release may mean to differ, though for %s %s", differWait, q.name, answer.Difference(most[0].latest(), r.latest()))
		return
	}
	d.keepOutUntilAlike(q, r, most, inFull, gatedpod.AnswersDiffer)
}

// keepOutUntilAlike asks a closed pod again until it has answered as the others do, several times if it has differed.
func (d *decider) keepOutUntilAlike(q *poll, r reply, others []reply, inFull bool, reason gatedpod.Reason) {
	if len(others) == 0 {
		return
	}
	pause := probe.CallPause
	if r.note(r.latest().Same(others[0].latest(), inFull), r.check.Began); r.differsSince.IsZero() {
		return
	} else if r.alike == 0 {
		pause = min(max(d.Now.Sub(r.differsSince)/20, pause), r.check.Kind.Interval)
	}
	d.triedAfter(r.check, r.check.Ended.Add(pause))
	r.differ(q, reason, r.differsSince, others)
}

// differ gives the pod a failure, unless it has one from comparing already.
func (r reply) differ(q *poll, reason gatedpod.Reason, since time.Time, others []reply) {
	if slices.ContainsFunc(r.failures, func(f failure) bool { return f.difference != nil }) {
		return
	}
	if r.alike == 0 {
		r.message = q.name + ": " + answer.Difference(others[0].latest(), r.latest())
	}
	r.failures = append(r.failures, failure{
		Result: &probe.Result{Reason: reason, Message: r.message}, check: r.check, claim: q.tally.claim, confirmed: r.alike == 0,
		difference: &difference{since: since, others: others},
	})
}

// awaitAnswer keeps a pod out until another replica has answered.
func (p *pod) awaitAnswer() {
	p.pending, p.pendingFirst = true, p.pendingFirst || len(p.failures) == 0
}

func sameImages(a, b *corev1.Pod) bool {
	return slices.EqualFunc(a.Spec.Containers, b.Spec.Containers, func(a, b corev1.Container) bool { return a.Image == b.Image })
}
