package decision

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"syncgate.dev/syncgate/internal/answer"
	"syncgate.dev/syncgate/internal/controller/evidence"
	"syncgate.dev/syncgate/internal/gatedpod"
	"syncgate.dev/syncgate/internal/probe"
)

// outcome is what became of a Service whose replicas were compared for a while.
type outcome struct {
	closed    []int
	disagreed bool
	// calls has the second of each try, after the first ones.
	calls []int
}

// play runs ten minutes in which each replica answers as it is told, whenever a decision asks it.
func play(replicas, callsPerTry int, answerOf func(replica, second int) answer.Answer) (result outcome) {
	in := input(isOpen, check(probe.Sample, "", 0), siblings(replicas-1, check(probe.Sample, "", 0)))
	ask := func(replica, second int) {
		in.Now = in.Now.Add(time.Millisecond)
		c := &in.Replicas[replica].Checks[1]
		c.Series.Record(probe.Result{Calls: callsPerTry, Answers: answer.Sheet{"sample": answerOf(replica, second)}}, in.Now, in.Now)
		c.Observation = c.Series.Latest()
	}
	for i, r := range in.Replicas {
		r.Checks[1].Series = evidence.NewSeries()
		ask(i, 0)
	}
	for second := range 600 {
		in.Now = now.Add(time.Duration(second)*time.Second + 100*time.Millisecond)
		out := Decide(in)
		result.disagreed = result.disagreed || out.Reports[0].Disagreement != ""
		for i, r := range in.Replicas {
			if r.Gate = out.Verdicts[i].To; !r.Gate.Open && !slices.Contains(result.closed, i) {
				result.closed = append(result.closed, i)
			}
			if slices.ContainsFunc(out.Asks, func(a Ask) bool { return a.Series == r.Checks[1].Series }) {
				ask(i, second)
				result.calls = append(result.calls, second)
			}
		}
	}
	return result
}

func denial(text ...any) answer.Answer {
	return answer.Answer{Verdict: answer.Deny, Digest: fmt.Sprint(text...)}
}

func TestComparingClosesOnlyAReplicaThatIsBehind(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	// policy gives the answer of replicas that follow a change at second 100 after the given delays. Negative is never.
	policy := func(delays ...int) func(int, int) answer.Answer {
		return func(replica, second int) answer.Answer {
			return denial(delays[replica] >= 0 && second >= 100+delays[replica])
		}
	}
	for sentence, test := range map[string]struct {
		replicas  int
		answerOf  func(replica, second int) answer.Answer
		closed    []int
		disagreed bool
	}{
		"one of three misses a policy":    {3, policy(0, -1, 0), []int{1}, false},
		"two of five do":                  {5, policy(-1, 0, 0, -1, 0), []int{0, 3}, false},
		"one follows ten seconds late":    {3, policy(0, 10, 0), nil, false},
		"one of two misses it":            {2, policy(0, -1), nil, true},
		"only one of three follows it":    {3, policy(-1, 0, -1), nil, true},
		"one has differed from the start": {3, func(replica, _ int) answer.Answer { return denial(replica == 0) }, nil, true},
		"each names itself":               {3, func(replica, _ int) answer.Answer { return denial(replica) }, nil, false},
		"each tells the time":             {3, func(_, second int) answer.Answer { return denial(second) }, nil, false},
		"each tells the minute":           {3, func(_, second int) answer.Answer { return denial(second / 60) }, nil, false},
		"each draws one of many answers":  {3, func(int, int) answer.Answer { return denial(random.IntN(1000)) }, nil, false},
		"one misses a policy, and the next": {3, func(replica, second int) answer.Answer {
			return denial(replica > 0 && second > 100, replica > 0 && second > 110)
		}, []int{0}, false},
		"one misses a new verdict, and all tell the time": {3, func(replica, second int) answer.Answer {
			if replica > 0 && second > 100 {
				return answer.Answer{Verdict: answer.Allow}
			}
			return denial(second)
		}, []int{0}, false},
	} {
		if got := play(test.replicas, 1, test.answerOf); !slices.Equal(got.closed, test.closed) || got.disagreed != test.disagreed {
			t.Errorf("%s: closed %v and disagreed %t, want %v and %t", sentence, got.closed, got.disagreed, test.closed, test.disagreed)
		}
	}
}

func TestOnlyTheAnswersOfOthersLetAPodIn(t *testing.T) {
	answering := func(text string) given {
		return func(in *Input, r *Replica) {
			check(probe.Sample, "", time.Second)(in, r)
			r.Checks[1].Answers = answer.Sheet{"sample": denial(text)}
		}
	}
	old, current, behind := answering("old"), answering("current"), closedAs(gatedpod.AnswersStale)
	unreachable := check(probe.Sample, gatedpod.WebhookUnreachable, time.Minute)
	for sentence, test := range map[string]struct {
		in   Input
		want string
	}{
		"a new controller keeps a stale pod out":  {input(behind, old, siblings(2, current)), "False/AnswersStale"},
		"also if that pod is the first to answer": {input(behind, old, siblings(2, current, noResult)), "False/AnswersStale"},
		"or the second":                                   {input(behind, old, sibling(current), sibling(current, noResult)), "False/AnswersStale"},
		"or if the others miss one call":                  {input(behind, old, siblings(2, current, oneMiss)), "False/AnswersStale"},
		"another failure does not take its reason":        {input(behind, silent, old, siblings(2, current)), "False/AnswersStale"},
		"nor while the others have yet to answer":         {input(behind, silent, old, siblings(2, current, noResult)), "False/AnswersStale"},
		"it opens once it has followed":                   {input(behind, current, siblings(2, current)), "True/Ready"},
		"or once the others are known to give no answer":  {input(behind, old, siblings(2, unreachable)), "True/Ready"},
		"or if no other serves":                           {input(behind, old, siblings(2, current, noResult, notReady)), "True/Ready"},
		"one miss of the others lets no new pod in":       {input(old, siblings(2, current, oneMiss)), "False/"},
		"but their lasting silence holds no new pod back": {input(old, siblings(2, unreachable)), "True/Ready"},
	} {
		if got := describe(Decide(test.in).Verdicts[0].To); got != test.want {
			t.Errorf("%s: got %s, want %s", sentence, got, test.want)
		}
	}
}

func TestAServiceAtRestGetsAtMostTwelveSampleCallsInAnyMinute(t *testing.T) {
	for _, replicas := range []int{1, 3, 50} {
		for _, callsPerTry := range []int{1, 4, 5, 12} {
			tries := play(replicas, callsPerTry, func(int, int) answer.Answer { return denial(gatedpod.Ready) }).calls
			for i, second := range tries {
				inMinute := len(slices.DeleteFunc(slices.Clone(tries[i:]), func(other int) bool { return other >= second+60 }))
				if inMinute*callsPerTry > samplesPerMinute {
					t.Fatalf("%d replicas, %d calls in a try: tries at %v", replicas, callsPerTry, tries)
				}
			}
			if len(tries) < 9 {
				t.Errorf("%d replicas, %d calls in a try: only %d tries", replicas, callsPerTry, len(tries))
			}
		}
	}
}
