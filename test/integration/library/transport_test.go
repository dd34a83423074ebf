package library

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"syncgate.dev/syncgate/pkg/informers"
	"syncgate.dev/syncgate/test/harness/poll"
)

type listWatcher[L runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (L, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// listStyle chooses for one informer what a feature gate would choose for all.
type listStyle string

const (
	streaming listStyle = "streaming"
	plain     listStyle = "plain"
)

func (s listStyle) IsWatchListSemanticsUnSupported() bool { return s == plain }

func newInformer[L runtime.Object](client listWatcher[L], object runtime.Object, style listStyle) cache.SharedInformer {
	return cache.NewSharedInformer(cache.ToListWatcherWithWatchListSemantics(&cache.ListWatch{
		ListWithContextFunc:  func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) { return client.List(ctx, o) },
		WatchFuncWithContext: client.Watch,
	}, style), object, 0)
}

var namespaces = corev1.SchemeGroupVersion.WithResource("namespaces")

var informerKinds = map[string]func(*rest.Config, listStyle) cache.SharedInformer{
	"typed": func(config *rest.Config, style listStyle) cache.SharedInformer {
		return newInformer(kubernetes.NewForConfigOrDie(config).CoreV1().Namespaces(), &corev1.Namespace{}, style)
	},
	"dynamic": func(config *rest.Config, style listStyle) cache.SharedInformer {
		return newInformer(dynamic.NewForConfigOrDie(config).Resource(namespaces), &unstructured.Unstructured{}, style)
	},
	"metadata": func(config *rest.Config, style listStyle) cache.SharedInformer {
		return newInformer(metadata.NewForConfigOrDie(config).Resource(namespaces), &metav1.PartialObjectMetadata{}, style)
	},
}

// trackers has a tracker for each kind of informer and style of list.
type trackers map[string]*informers.Tracker

const shortStaleAfter = time.Second

func trackEveryKind(t *testing.T, proxy *faultProxy) trackers {
	all := trackers{}
	for kind, build := range informerKinds {
		for _, style := range []listStyle{streaming, plain} {
			name, tracker, config := kind+"-"+string(style), &informers.Tracker{StaleAfter: shortStaleAfter}, proxy.config()
			config.UserAgent = name
			config.Wrap(tracker.WrapTransport)
			informer := build(config, style)
			tracker.Add("namespaces", informer)
			tracker.Seal()
			go informer.RunWithContext(t.Context())
			all[name] = tracker
		}
	}
	return all
}

// are checks that every informer is in the state, and has the message, or none if it is empty.
func (all trackers) are(state informers.State, message string) func() error {
	return func() error {
		for name, tracker := range all {
			status := tracker.Status()
			got := status.Informers[0]
			if got.State != state || status.Ready != (state != informers.Syncing) || !strings.Contains(got.Message, message) || message == "" && got.Message != "" {
				return fmt.Errorf("%s: got %+v, want %s and %q", name, status, state, message)
			}
		}
		return nil
	}
}

func TestTransportSeesEachFaultBeforeAndAfterSync(t *testing.T) {
	t.Parallel()
	for fault, message := range map[fault]string{
		forbidden:       `is forbidden: namespaces is forbidden: User "nobody" cannot`,
		notFound:        "failed with 404 Not Found",
		tooManyRequests: "failed with 429 Too Many Requests",
		refused:         "connection refused",
	} {
		t.Run(string(fault), func(t *testing.T) {
			t.Parallel()
			proxy := startFaultProxy(t)
			proxy.set(fault)
			all := trackEveryKind(t, proxy)
			poll.Eventually(t, all.are(informers.Syncing, message))
			proxy.set(noFault)
			poll.Eventually(t, all.are(informers.Synced, ""))
			proxy.set(fault)
			poll.Eventually(t, all.are(informers.Stale, message))
			proxy.set(noFault)
			poll.Eventually(t, all.are(informers.Synced, ""))

			for name := range all {
				if _, streamed := proxy.streamed.Load(name); streamed != strings.HasSuffix(name, string(streaming)) {
					t.Errorf("%s: asked for a streaming list: %t", name, streamed)
				}
			}
		})
	}
}

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestQuietWatchIsHealthyWhileTheAPIServerAnswers(t *testing.T) {
	t.Parallel()
	namespace, tracker := shared.MustNamespace(t), &informers.Tracker{StaleAfter: shortStaleAfter}
	config := account(t, namespace, `{apiGroups: [""], resources: [limitranges], verbs: [list, watch]}`)
	var pings atomic.Int64
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripFunc(func(r *http.Request) (*http.Response, error) {
			response, err := next.RoundTrip(r)
			if err == nil && r.URL.Path == "/version" && response.StatusCode == http.StatusOK {
				pings.Add(1)
			}
			return response, err
		})
	})
	config.Wrap(tracker.WrapTransport)
	informer := newInformer(kubernetes.NewForConfigOrDie(config).CoreV1().LimitRanges(namespace), &corev1.LimitRange{}, streaming)
	tracker.Add("limitranges", informer)
	tracker.Seal()
	go informer.RunWithContext(t.Context())
	healthy := trackers{"quiet": tracker}.are(informers.Synced, "")
	poll.Eventually(t, healthy)
	poll.Eventually(t, func() error {
		if err := healthy(); err != nil {
			return poll.Abort(err)
		}
		if got := pings.Load(); got < 2 {
			return fmt.Errorf("%d pings have been answered", got)
		}
		return nil
	})
}

func TestTransportSeesADeadConnectionBeforeClientGoDoes(t *testing.T) {
	t.Parallel()
	proxy := startFaultProxy(t)
	all := trackEveryKind(t, proxy)
	poll.Eventually(t, all.are(informers.Synced, ""))
	proxy.set(deadConnection)
	poll.Eventually(t, all.are(informers.Stale, "watch failed: the API server does not answer"))
}

func TestStaleCacheStaysSoUntilItsNewListHasEnded(t *testing.T) {
	t.Parallel()
	proxy := startFaultProxy(t)
	all := trackEveryKind(t, proxy)
	poll.Eventually(t, all.are(informers.Synced, ""))
	proxy.set(forbidden)
	poll.Eventually(t, all.are(informers.Stale, "is forbidden"))
	proxy.set(stalledList)
	poll.Eventually(t, func() error {
		for name := range all {
			if _, ok := proxy.stalled.Load(name); !ok {
				return fmt.Errorf("%s has not begun to list", name)
			}
		}
		return nil
	})
	poll.Consistently(t, 2*time.Second, all.are(informers.Stale, "is forbidden"))
	proxy.set(noFault)
	poll.Eventually(t, all.are(informers.Synced, ""))
}
