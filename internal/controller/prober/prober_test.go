package prober

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"syncgate.dev/syncgate/internal/controller/evidence"
	"syncgate.dev/syncgate/internal/controller/metrics"
	"syncgate.dev/syncgate/internal/gatedpod"
	"syncgate.dev/syncgate/internal/probe"
)

var plainStatus = &probe.Check{Kind: probe.Status}

func statusCheck(t *testing.T, address string, format gatedpod.Format) *probe.Check {
	t.Helper()
	at := netip.MustParseAddrPort(address)
	return &probe.Plan(probe.Target{
		Pod: &corev1.Pod{Status: corev1.PodStatus{PodIP: at.Addr().String()}}, Containers: gatedpod.Containers{Running: true},
		Config: gatedpod.Config{Status: &gatedpod.StatusEndpoint{Port: int32(at.Port()), Scheme: "http", Path: "/", Format: format}},
	})[0]
}

// The clock is synctest's, so these are exact figures, not timings.
func TestTheTimeBetweenTries(t *testing.T) {
	status, handshake, health := plainStatus, &probe.Check{Kind: probe.Handshake}, statusCheck(t, "127.0.0.1:1", gatedpod.FormatHealth)
	for sentence, test := range map[string]struct {
		probe             *probe.Check
		others            int64
		reason            gatedpod.Reason
		open              bool
		waited, expiresIn time.Duration
		least, most       time.Duration
	}{
		"a new pod is asked often":                {probe: status, reason: gatedpod.InformersNotSynced, least: 10 * time.Millisecond, most: 100 * time.Millisecond},
		"a health endpoint less often":            {probe: health, reason: gatedpod.CheckFailed, least: 250 * time.Millisecond, most: 250 * time.Millisecond},
		"after 20 minutes, still each second":     {probe: status, reason: gatedpod.InformersNotSynced, waited: 20 * time.Minute, least: 500 * time.Millisecond, most: 900 * time.Millisecond},
		"an open pod twice a second":              {probe: status, open: true, others: 99, least: 500 * time.Millisecond, most: 500 * time.Millisecond},
		"a wrong answer ever more rarely":         {probe: &probe.Check{Kind: probe.Canary}, reason: gatedpod.CanaryFailed, waited: time.Hour, least: 10 * time.Second, most: 10 * time.Second},
		"one of thousands every few seconds":      {probe: status, open: true, others: 5000, least: 2 * time.Second, most: 6 * time.Second},
		"a certificate rarely":                    {probe: handshake, open: true, expiresIn: time.Hour, least: 30 * time.Second, most: 70 * time.Second},
		"more rarely still if it decides nothing": {probe: handshake, least: 5 * time.Minute, most: 6 * time.Minute},
		"but right after it expires":              {probe: handshake, open: true, expiresIn: 7 * time.Second, least: 7*time.Second + 1, most: 7010 * time.Millisecond},
	} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			r := &worker{prober: New(t.Context(), probe.Env{}, metrics.New(), noLine{}), check: test.probe, series: evidence.NewSeries(), hurriedSince: start.Add(-test.waited)}
			finding := probe.Result{Reason: test.reason}
			if test.expiresIn > 0 {
				finding.Certificate.NotAfter, finding.CA.NotAfter = start.Add(test.expiresIn), start.Add(2*time.Hour)
			}
			r.series.Record(finding, start, start)
			r.prober.eager.Store(test.others)
			if test.open {
				r.series.SetStake(evidence.GateOpen)
			}
			r.rest(t.Context())
			if got := time.Since(start); got < test.least || got > test.most {
				t.Errorf("%s: waited %s, want %s to %s", sentence, got, test.least, test.most)
			}
		})
	}
}

func TestRoutineTriesAreSpreadOverAFewBatches(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const pods = 100
		p, woke := New(t.Context(), probe.Env{}, metrics.New(), noLine{}), make(chan time.Duration, pods)
		for range pods {
			time.Sleep(7 * time.Millisecond)
			r := &worker{prober: p, check: plainStatus, series: evidence.NewSeries()}
			r.series.Record(probe.Result{}, time.Now(), time.Now())
			r.series.SetStake(evidence.GateOpen)
			go func() {
				r.rest(t.Context())
				woke <- time.Since(p.started)
			}()
		}
		moments := map[time.Duration]int{}
		for range pods {
			moments[<-woke]++
		}
		if len(moments) < 3 || len(moments) > 5 {
			t.Errorf("%d pods that were asked within 0.7 s are asked again at %v", pods, moments)
		}
	})
}

func TestAllProbesShareOneBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		defer cancel()
		p := New(ctx, probe.Env{}, metrics.New(), noLine{})
		var tries atomic.Int64
		for range 500 {
			r := &worker{prober: p, check: plainStatus, series: evidence.NewSeries(), hurriedSince: time.Now()}
			p.running.Go(func() {
				for r.rest(context.WithoutCancel(ctx)); ctx.Err() == nil; r.rest(context.WithoutCancel(ctx)) {
					tries.Add(1)
				}
			})
		}
		p.Wait()
		if got := tries.Load(); got < 1000 || got > 10*1000 {
			t.Errorf("%d tries in 10 s", got)
		}
	})
}

const passingDocument = `{"apiVersion":"syncgate.dev/v1","ready":true,"checks":[{"name":"c","ok":true}]}`

// probeOf runs a status probe of the handler, and returns a channel that receives at each piece of news.
func probeOf(t *testing.T, handler http.HandlerFunc) (*evidence.Series, <-chan struct{}) {
	server := httptest.NewServer(handler)
	p, series, news := New(t.Context(), probe.Env{}, metrics.New(), noLine{}), evidence.NewSeries(), make(chan struct{}, 10)
	p.Start(types.NamespacedName{}, statusCheck(t, server.Listener.Addr().String(), gatedpod.FormatSyncStatus),
		series, func() { news <- struct{}{} })
	t.Cleanup(func() { p.Wait(); server.Close() })
	return series, news
}

func TestAWantedTryInterruptsALongPoll(t *testing.T) {
	held := make(chan struct{}, 10)
	series, news := probeOf(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Has("wait") {
			held <- struct{}{}
			<-r.Context().Done()
			return
		}
		w.Header().Set("ETag", `"1"`)
		fmt.Fprint(w, passingDocument)
	})
	<-news
	<-held
	wanted := time.Now()
	series.Want(wanted)
	<-news
	if got := series.Latest(); !got.Passes() || !got.Began.After(wanted) {
		t.Errorf("got %+v, want a pass begun after %s", got, wanted)
	}
}

func TestAServerThatIgnoresTheWaitIsNotAskedInALoop(t *testing.T) {
	const requests = 6
	asked := make(chan time.Time, 1000)
	probeOf(t, func(w http.ResponseWriter, _ *http.Request) {
		asked <- time.Now()
		w.Header().Set("ETag", `"1"`)
		fmt.Fprint(w, passingDocument)
	})
	first, last := <-asked, time.Time{}
	for range requests - 1 {
		last = <-asked
	}
	if got, least := last.Sub(first), (requests-2)*fastest; got < least {
		t.Errorf("%d requests in %s, want them at least %s apart", requests, got, fastest)
	}
}

func TestCostlyTriesSlowOnlyTheirOwnNamespace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		p := New(ctx, probe.Env{}, metrics.New(), noLine{})
		var held, neighbour atomic.Int64
		start := func(namespace string, tries *atomic.Int64) {
			w := &worker{prober: p, pod: types.NamespacedName{Namespace: namespace}, check: &probe.Check{Kind: probe.Handshake}, series: evidence.NewSeries()}
			w.series.Record(probe.Result{Reason: gatedpod.CertificateUntrusted, Cost: time.Millisecond}, time.Now(), time.Now())
			w.series.SetStake(evidence.GateOpen)
			p.running.Go(func() {
				for w.rest(context.WithoutCancel(ctx)); ctx.Err() == nil; w.rest(context.WithoutCancel(ctx)) {
					tries.Add(1)
				}
			})
		}
		for range 500 {
			start("held", &held)
		}
		start("neighbour", &neighbour)
		p.Wait()
		if held.Load() < 2*500 || held.Load() > 60*40 || neighbour.Load() < 59 {
			t.Errorf("in a minute 500 held pods got %d tries, and one in another namespace %d", held.Load(), neighbour.Load())
		}
	})
}

func TestAPanicInATryIsAMissThatClosesNothing(t *testing.T) {
	w := &worker{prober: New(t.Context(), probe.Env{}, metrics.New(), noLine{}), check: plainStatus}
	got := w.attempt(klog.NewContext(t.Context(), klog.Logger{}), func(context.Context) probe.Result { panic("bug") })
	if got.Reason != gatedpod.StatusUnreachable || !got.Inconclusive {
		t.Errorf("got %+v", got)
	}
}

type noLine struct{}

func (noLine) Await(context.Context, string) (done func()) { return func() {} }
func (noLine) IsLong(string) bool                          { return false }
