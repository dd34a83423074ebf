package informers

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"
	"time"
)

const (
	listPods   = "/api/v1/pods?limit=500"
	watchPods  = "/api/v1/pods?watch=true"
	streamPods = "/api/v1/pods?watch=true&sendInitialEvents=true&allowWatchBookmarks=true"
)

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func replyWith(code int, body string) http.RoundTripper {
	return roundTripFunc(func(*http.Request) (*http.Response, error) {
		return &http.Response{StatusCode: code, Body: io.NopCloser(strings.NewReader(body))}, nil
	})
}

// request sends a GET, and returns a function that reads the reply to its end.
func request(t *testing.T, transport http.RoundTripper, target string) (finish func() string) {
	response, err := transport.RoundTrip(httptest.NewRequest(http.MethodGet, target, nil)) //nolint:bodyclose // finish closes it
	return func() string {
		if err != nil {
			return err.Error()
		}
		body, _ := io.ReadAll(response.Body)
		if err := response.Body.Close(); err != nil {
			t.Error(err)
		}
		return string(body)
	}
}

func TestInformerNames(t *testing.T) {
	for path, want := range map[string][]string{
		"/api/v1/namespaces":                          {"namespaces"},
		"/apis/apps/v1/deployments":                   {"deployments.apps"},
		"/api/v1/namespaces/api/secrets":              {"secrets", "secrets/api"},
		"/k8s/clusters/c1/apis/example.com/v1/things": {"things.example.com"},
		"/api/v1/namespaces/default":                  nil,
		"/api/v1/namespaces/default/pods/one":         nil,
		"/api/v1/nodes/one/status":                    nil,
		"/apis/apps/v1":                               nil,
		"/api":                                        nil,
		"/version":                                    nil,
	} {
		if got := parseRequest(httptest.NewRequest(http.MethodGet, path, nil)).informerNames(); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %q, want %q", path, got, want)
		}
	}
	if got := parseRequest(httptest.NewRequest(http.MethodPost, "/api/v1/pods", nil)).informerNames(); got != nil {
		t.Errorf("a create: got %q", got)
	}
}

func TestRefusalsAreWordedAndPassedOn(t *testing.T) {
	for body, want := range map[string]string{
		`{"kind":"Status","message":"no role"}`:                               "list is forbidden: no role",
		"k8s\x00\x0a\x02\x0a\x00\x12\x0d\x0a\x00\x12\x00\x1a\x07no role":      "list is forbidden: no role",
		"k8s\x00\x0a\x02\x0a\x00\x12\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01": "list is forbidden",
		"k8s\x00\x0a": "list is forbidden",
		"<html>" + strings.Repeat("x", 2*maxStatusBytes): "list is forbidden",
	} {
		tracker := sealedWith(&fakeInformer{})
		if got := request(t, tracker.WrapTransport(replyWith(http.StatusForbidden, body)), listPods)(); got != body {
			t.Errorf("the informer read %.40q, want %.40q", got, body)
		}
		if got := tracker.Status().Informers[0].Message; got != want {
			t.Errorf("%.40q: got %q, want %q", body, got, want)
		}
	}
}

// script plays requests for pods against a tracker whose informer has synced.
type script struct {
	*testing.T
	tracker *Tracker
}

func (s script) send(target string, code int) func() string {
	return request(s.T, s.tracker.WrapTransport(replyWith(code, "")), target)
}

// pass lets time go by.
func (s script) pass(d time.Duration) {
	f := s.tracker.feeds.byName["pods"]
	f.mu.Lock()
	defer f.mu.Unlock()
	f.settled.Store(nil)
	for _, stream := range f.streams {
		for _, at := range []*time.Time{&stream.openedAt, &stream.downSince, &stream.activeAt, &stream.firstListed} {
			if !at.IsZero() {
				*at = at.Add(-d)
			}
		}
	}
}

// afterFirstWatch returns a script whose informer has had a watch, of which no trace is left.
func afterFirstWatch(t *testing.T) script {
	s := script{t, sealedWith(synced())}
	end := s.send(watchPods, http.StatusOK)
	s.want(Synced, "")
	end()
	clear(s.tracker.feeds.byName["pods"].streams)
	return s
}

func (s script) want(state State, message string) {
	s.Helper()
	if got := s.tracker.Status(); !got.Ready || got.Informers[0].State != state || got.Informers[0].Message != message {
		s.Fatalf("got %+v, want ready, %s and %q", got, state, message)
	}
}

func TestWatchHealth(t *testing.T) {
	for name, play := range map[string]func(script){
		"an informer that the transport never sees is not stale": func(s script) {
			s.send(listPods, http.StatusOK)()
			s.pass(time.Hour)
			s.want(Synced, "")
		},
		"a quiet open watch is healthy, whatever another list meets": func(s script) {
			defer s.send(watchPods, http.StatusOK)()
			s.send(listPods, http.StatusForbidden)()
			s.pass(time.Hour)
			s.want(Synced, "")
		},
		"a minute with no watch is stale, until the next one opens": func(s script) {
			end := s.send(watchPods, http.StatusOK)
			s.pass(time.Hour)
			end()
			s.send(watchPods, http.StatusTooManyRequests)()
			s.pass(30 * time.Second)
			s.want(Synced, "watch failed with 429 Too Many Requests")
			s.pass(30 * time.Second)
			s.want(Stale, "watch failed with 429 Too Many Requests")
			defer s.send(watchPods, http.StatusOK)()
			s.want(Synced, "")
		},
		"a watch that is never answered is stale": func(s script) {
			request(s.T, s.tracker.WrapTransport(roundTripFunc(func(*http.Request) (*http.Response, error) {
				s.pass(time.Minute)
				s.want(Stale, "no watch has been established")
				return nil, errors.New("timeout")
			})), watchPods)()
			s.want(Stale, "watch failed: timeout")
		},
		"a dead connection is named": func(s script) {
			end := request(s.T, s.tracker.WrapTransport(roundTripFunc(func(*http.Request) (*http.Response, error) {
				return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(iotest.ErrReader(errors.New("connection lost")))}, nil
			})), watchPods)
			s.pass(time.Hour)
			end()
			s.want(Synced, "watch failed: connection lost")
		},
		"watches that end at once do not count": func(s script) {
			s.send(watchPods, http.StatusOK)()
			s.pass(time.Minute)
			defer s.send(watchPods, http.StatusOK)()
			s.want(Stale, "watch failed: the API server ended it at once")
			s.pass(time.Second)
			s.want(Synced, "")
		},
		"lists that work do not hide a forbidden watch": func(s script) {
			s.send(watchPods, http.StatusForbidden)()
			s.pass(time.Minute)
			s.send(streamPods, http.StatusForbidden)()
			s.send(listPods, http.StatusOK)()
			s.want(Stale, "watch is forbidden")
		},
		"a list that works at last is not stale while its watch opens": func(s script) {
			s.send(streamPods, http.StatusForbidden)()
			s.send(listPods, http.StatusForbidden)()
			s.pass(time.Hour)
			s.send(listPods, http.StatusOK)()
			s.want(Synced, "")
		},
		"a server with no streaming lists is no error": func(s script) {
			s.send(streamPods, http.StatusUnprocessableEntity)()
			s.want(Synced, "")
		},
		"a watch that opened before Add is seen": func(s script) {
			s.tracker.Remove("pods")
			end := s.send(watchPods, http.StatusOK)
			s.tracker.Add("pods", synced())
			s.pass(time.Hour)
			end()
			s.pass(time.Minute)
			s.want(Stale, "no watch has been established")
		},
	} {
		t.Run(name, func(t *testing.T) { play(afterFirstWatch(t)) })
	}
}

func TestInformersOfOneResourceAreToldApartByNamespace(t *testing.T) {
	tracker := &Tracker{}
	tracker.Add("secrets/a", &fakeInformer{})
	tracker.Add("secrets/b", &fakeInformer{})
	request(t, tracker.WrapTransport(replyWith(http.StatusForbidden, "")), "/api/v1/namespaces/b/secrets")()
	if got := tracker.Status().Informers; got[0].Message != "" || got[1].Message != "list is forbidden" {
		t.Errorf("got %+v", got)
	}
}
