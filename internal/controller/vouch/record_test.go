package vouch

import (
	"testing"
	"time"

	"syncgate.dev/syncgate/internal/controller/decision"
)

func TestAServiceIsVouchedForWhileAReplicaPassesAndAWhileAfterTheLast(t *testing.T) {
	var (
		passing     = decision.Counts{Replicas: 3, Serving: 3, Passing: 1, Unreachable: 2}
		failing     = decision.Counts{Replicas: 3, Serving: 3}
		unreachable = decision.Counts{Replicas: 3, Serving: 3, Unreachable: 1}
		starting    = decision.Counts{Replicas: 3}
		gone        = decision.Counts{}
	)
	// Each step lasts for its duration.
	type step struct {
		counts decision.Counts
		lasts  time.Duration
	}
	for name, test := range map[string]struct {
		steps []step
		want  bool
	}{
		"a first install":              {[]step{{starting, 0}, {failing, 0}}, false},
		"one replica passes":           {[]step{{passing, time.Hour}}, true},
		"a check is asked again":       {[]step{{passing, time.Hour}, {failing, 9 * time.Second}}, true},
		"all go on failing":            {[]step{{passing, 0}, {failing, 6 * time.Second}, {failing, 6 * time.Second}}, false},
		"all fail, and then go":        {[]step{{passing, 0}, {failing, time.Minute}, {gone, 0}}, false},
		"none can be reached":          {[]step{{passing, 0}, {unreachable, 0}}, false},
		"cut off, and then drained":    {[]step{{passing, 0}, {unreachable, 0}, {gone, 0}}, false},
		"reached again":                {[]step{{passing, 0}, {unreachable, 0}, {passing, 0}}, true},
		"made again within 10 minutes": {[]step{{passing, time.Hour}, {gone, 5 * time.Minute}, {starting, 4 * time.Minute}}, true},
		"none serves for 10 minutes":   {[]step{{passing, 0}, {gone, 5 * time.Minute}, {starting, 5 * time.Minute}}, false},
	} {
		var r record
		now := time.Now()
		for _, s := range test.steps {
			r, now = r.after(s.counts, now), now.Add(s.lasts)
		}
		if got := r.vouches(now); got != test.want {
			t.Errorf("%s: got %t, want %t", name, got, test.want)
		}
	}
}
