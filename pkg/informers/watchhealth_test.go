package informers

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"
)

const (
	firstListOfPods = "/api/v1/pods?limit=500&resourceVersion=0"
	informerWatch   = "watch=true&timeoutSeconds=300"
)

func (s script) wantUnready(message string) {
	s.Helper()
	if got := s.tracker.Status(); got.Ready || s.tracker.fitness(everything).ready || got.Informers[0].State != Syncing || got.Informers[0].Message != message {
		s.Fatalf("got %+v, want Syncing and %q", got, message)
	}
}

func (s script) wantBehind(want bool) {
	s.Helper()
	if got := s.tracker.fitness(everything).behind; got != want {
		s.Fatalf("behind is %t in %+v", got, s.tracker.Status())
	}
}

// broken opens a watch whose next read fails.
func (s script) broken(err error) func() string {
	return request(s.T, s.tracker.WrapTransport(roundTripFunc(func(*http.Request) (*http.Response, error) {
		return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(iotest.ErrReader(err))}, nil
	})), watchPods)
}

func TestFirstWatch(t *testing.T) {
	for name, play := range map[string]func(script){
		"there is no moment of readiness between the list and a refused watch": func(s script) {
			s.send(firstListOfPods, http.StatusOK)()
			s.wantUnready("no watch has been established")
			s.send(watchPods, http.StatusForbidden)()
			s.pass(time.Hour)
			s.wantUnready("watch is forbidden")
			defer s.send(watchPods, http.StatusOK)()
			s.want(Synced, "")
		},
		"a refusal before Add is remembered": func(s script) {
			s.tracker = &Tracker{}
			s.send(watchPods, http.StatusForbidden)()
			s.tracker.Add("pods", synced())
			s.tracker.Seal()
			s.wantUnready("watch is forbidden")
		},
		"every namespace needs one": func(s script) {
			defer s.send("/api/v1/namespaces/a/pods?watch=true", http.StatusOK)()
			s.send("/api/v1/namespaces/b/pods?watch=true", http.StatusForbidden)()
			s.wantUnready("namespace b: watch is forbidden")
		},
		"a list that only looks like an informer's holds nothing up for long": func(s script) {
			s.send(firstListOfPods, http.StatusOK)()
			s.pass(watchFollowsList)
			s.send(firstListOfPods, http.StatusOK)()
			s.want(Synced, "")
		},
		"a late informer counts once its watch is refused, and not before": func(s script) {
			s.tracker.Remove("pods")
			s.tracker.Add("services", synced())
			s.send(firstListOfPods, http.StatusOK)()
			s.tracker.Add("pods", synced())
			s.want(Syncing, "no watch has been established")
			s.send(watchPods, http.StatusForbidden)()
			s.wantUnready("watch is forbidden")
		},
	} {
		t.Run(name, func(t *testing.T) { play(script{t, sealedWith(synced())}) })
	}
}

func TestOneLostWatchAmongSeveral(t *testing.T) {
	for target, scope := range map[string]string{
		"/api/v1/namespaces/b/pods?":               "namespace b",
		"/api/v1/pods?labelSelector=a%3Db&":        "labels a=b",
		"/api/v1/pods?fieldSelector=spec.x%3Done&": "fields spec.x=one",
	} {
		s := afterFirstWatch(t)
		defer s.send(watchPods, http.StatusOK)()
		end := s.send(target+informerWatch, http.StatusOK)
		s.pass(time.Hour)
		end()
		s.wantBehind(false)
		// An informer lists again after a watch that ends with an error event.
		s.send(target+"limit=500", http.StatusForbidden)()
		s.wantBehind(true)
		s.pass(time.Minute)
		s.want(Stale, scope+": list is forbidden")
		if got := s.tracker.Status().Informers[0].StaleSeconds; got < 60 || got > 90 {
			t.Errorf("stale for %d s, want 60", got)
		}
		// No informer waits this long to ask again.
		s.pass(forgetAfter)
		s.want(Synced, "")
	}
}

func TestWatchesOfOtherCodeLeaveAnInformerAlone(t *testing.T) {
	const onePod = watchPods + "&fieldSelector=metadata.name%3Done"
	s := afterFirstWatch(t)
	defer s.send(watchPods, http.StatusOK)()
	s.send(onePod, http.StatusOK)()
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	cancelled := s.tracker.WrapTransport(roundTripFunc(func(*http.Request) (*http.Response, error) { return nil, ctx.Err() }))
	_, _ = cancelled.RoundTrip(httptest.NewRequest(http.MethodGet, onePod+"2", nil).WithContext(ctx)) //nolint:bodyclose // there is none
	s.pass(time.Minute)
	s.want(Synced, "")
	s.wantBehind(false)
}

func TestWhichEndsOfAWatchAreDeaths(t *testing.T) {
	s := afterFirstWatch(t)
	end := s.broken(errors.New("connection reset"))
	s.pass(time.Hour)
	s.wantBehind(false)
	end()
	s.wantBehind(true)
	s.send(watchPods, http.StatusNotFound)()
	s.wantBehind(false)
	end = s.send(watchPods, http.StatusOK)
	s.pass(time.Hour)
	end()
	s.wantBehind(false)
}

func TestQuietWatchesAreLostWhileTheAPIServerDoesNotAnswer(t *testing.T) {
	s := afterFirstWatch(t)
	var cut atomic.Bool
	var pinged atomic.Value
	wrapped := s.tracker.WrapTransport(roundTripFunc(func(r *http.Request) (*http.Response, error) {
		if pinged.Store(r.URL.String()); cut.Load() {
			return nil, context.DeadlineExceeded
		}
		return replyWith(http.StatusOK, "").RoundTrip(r)
	}))
	defer request(t, wrapped, "/proxy"+watchPods)()
	s.pass(time.Hour)
	pinger := &wrapped.(*transport).pinger
	cut.Store(true)
	pinger.heard.Add(-int64(defaultStaleAfter))
	awaitSummary(t, s.tracker, "true pods=Stale")
	s.want(Stale, "watch failed: the API server does not answer")
	s.wantBehind(true)
	cut.Store(false)
	awaitSummary(t, s.tracker, "true pods=Synced")
	if got := pinged.Load(); got != "/proxy/version" {
		t.Errorf("the ping went to %s", got)
	}
}

func TestCacheThatListsAgainIsBehindUntilTheListEnds(t *testing.T) {
	const page = "/api/v1/pods?limit=500&resourceVersion=7"
	behind := func() script {
		s := afterFirstWatch(t)
		end := s.send("/api/v1/pods?"+informerWatch, http.StatusOK)
		s.pass(time.Hour)
		end()
		s.pass(time.Minute)
		return s
	}
	s := behind()
	s.send(page, http.StatusOK)()
	s.want(Stale, "the informer is listing again")

	for contentType, parts := range map[string][2]string{
		"application/json":                    {`{"data":"\"k8s.io/initial-events-end\""}`, `{"k8s.io/initial-events-end":"true"}`},
		"application/vnd.kubernetes.protobuf": {`"k8s.io/initial-events-end"`, "\x0a\x19k8s.io/initial-events-end\x12\x04true"},
	} {
		for _, readSize := range []int{1, 7, 1000} {
			s := behind()
			response, err := s.tracker.WrapTransport(roundTripFunc(func(*http.Request) (*http.Response, error) {
				return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {contentType}}, Body: io.NopCloser(strings.NewReader(parts[0] + parts[1]))}, nil
			})).RoundTrip(httptest.NewRequest(http.MethodGet, streamPods, nil))
			if err != nil {
				t.Fatal(err)
			}
			read := func(size int) {
				for ; size > 0; size -= readSize {
					_, _ = response.Body.Read(make([]byte, min(size, readSize)))
				}
			}
			read(len(parts[0]))
			s.want(Stale, "the informer is listing again")
			s.wantBehind(true)
			read(len(parts[1]))
			s.want(Synced, "")
			response.Body.Close()
		}
	}
}

func TestNamesThatDifferAfterAHashBothCountAndBothSeeErrors(t *testing.T) {
	tracker := &Tracker{}
	tracker.Add("pods", synced())
	tracker.Add("pods#metadata", &fakeInformer{})
	tracker.Seal()
	request(t, tracker.WrapTransport(replyWith(http.StatusForbidden, "")), listPods)()
	if err := tracker.Check(nil); err == nil || !strings.HasSuffix(err.Error(), "1 of 2 informers not synced: pods#metadata (list is forbidden)") {
		t.Errorf("Check = %v", err)
	}
}

func TestWhatNobodyTracksOrAsksForIsForgotten(t *testing.T) {
	s := script{t, &Tracker{}}
	s.send(watchPods, http.StatusForbidden)()
	s.pass(2 * forgetAfter)
	s.tracker.feeds.sweptAt = time.Time{}
	s.tracker.Add("services", synced())
	if got := s.tracker.feeds.names(); len(got) != 1 {
		t.Errorf("the feeds are %q", got)
	}
}

func TestGuardAllocatesNothingOverOpenWatches(t *testing.T) {
	s := afterFirstWatch(t)
	defer s.send(watchPods, http.StatusOK)()
	defer s.send("/api/v1/namespaces/b/pods?watch=true", http.StatusOK)()
	guarded, r := s.tracker.Guard(allow), httptest.NewRequest(http.MethodPost, "/?timeout=10s", nil)
	var w http.ResponseWriter = discardWriter{}
	if allocations := testing.AllocsPerRun(1000, func() { guarded.ServeHTTP(w, r) }); allocations != 0 {
		t.Errorf("%v allocations a call", allocations)
	}
}
