package evidence

import (
	"testing"
	"time"

	"syncgate.dev/syncgate/internal/gatedpod"
	"syncgate.dev/syncgate/internal/probe"
)

func at(second int64) time.Time { return time.Unix(1e9+second, 0) }

func TestOnlyThreeMissesInARowAreConfirmed(t *testing.T) {
	const miss = gatedpod.StatusUnreachable
	series := NewSeries()
	for i, step := range []struct {
		reason          gatedpod.Reason
		news, confirmed bool
		since           int64
	}{
		{"", true, true, 0}, {"", false, true, 0}, {miss, true, false, 2}, {miss, false, false, 2}, {"", true, true, 4},
		{miss, true, false, 5}, {miss, false, false, 5}, {miss, true, true, 7}, {miss, false, true, 7},
	} {
		news := series.Record(probe.Result{Reason: step.reason, Transient: step.reason == miss}, at(int64(i)), at(int64(i)))
		if got := series.Latest(); news != step.news || got.Confirmed() != step.confirmed || !got.Since.Equal(at(step.since)) {
			t.Errorf("try %d: news %t, %+v, want %+v", i, news, got, step)
		}
	}
}

func TestAnInconclusiveMissNeitherConfirmsNorClearsTheOthers(t *testing.T) {
	series := NewSeries()
	for i, step := range []struct {
		inconclusive, confirmed bool
		since                   int64
	}{
		{true, false, 0}, {true, false, 0}, {true, false, 0},
		{false, false, 0}, {false, false, 0}, {true, false, 0}, {false, true, 6}, {true, true, 6},
	} {
		series.Record(probe.Result{Reason: gatedpod.StatusUnreachable, Transient: true, Inconclusive: step.inconclusive}, at(int64(i)), at(int64(i)))
		if got := series.Latest(); got.Passes() || got.Confirmed() != step.confirmed || !got.Since.Equal(at(step.since)) {
			t.Errorf("try %d: %+v, want %+v", i, got, step)
		}
	}
}

func TestOnlyAWrongAnswerFromBeforeIsForgiven(t *testing.T) {
	for wrongAt, passes := range map[int64]bool{1: true, 3: false} {
		series := NewSeries()
		series.Forgive(at(2))
		series.Record(probe.Result{Reason: gatedpod.CanaryFailed}, at(wrongAt), at(wrongAt))
		if series.Record(probe.Result{}, at(4), at(4)); series.Latest().Passes() != passes {
			t.Errorf("wrong at %d, and then right once: %+v", wrongAt, series.Latest())
		}
	}
}

func TestOnlyATryBegunLaterAnswersAWant(t *testing.T) {
	series := NewSeries()
	series.Record(probe.Result{}, at(1), at(1))
	if series.Want(at(0)); series.Wanted() {
		t.Error("wanted, though a later try exists")
	}
	series.Want(at(5))
	if series.Record(probe.Result{}, at(4), at(6)); !series.Wanted() {
		t.Error("a try that began earlier answered it")
	}
	if news := series.Record(probe.Result{}, at(7), at(8)); !news || series.Wanted() {
		t.Errorf("after a later try: news %t, wanted %t", news, series.Wanted())
	}
}

func TestAWantEndsTheWorkersContextWhicheverComesFirst(t *testing.T) {
	series := NewSeries()
	series.Record(probe.Result{}, at(1), at(1))
	held, cancel := series.UntilWanted(t.Context())
	defer cancel()
	if series.Want(at(0)); held.Err() != nil {
		t.Error("ended by a want that is answered already")
	}
	if series.Want(at(2)); held.Err() == nil {
		t.Error("not ended by a later want")
	}
	late, cancel := series.UntilWanted(t.Context())
	defer cancel()
	if late.Err() == nil {
		t.Error("not ended by an earlier want")
	}
	series.Record(probe.Result{}, at(3), at(3))
	next, cancel := series.UntilWanted(t.Context())
	defer cancel()
	if next.Err() != nil {
		t.Error("ended, though the want has been answered")
	}
}
