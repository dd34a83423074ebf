package library

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr/funcr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"syncgate.dev/syncgate/pkg/controllerruntime"
	"syncgate.dev/syncgate/pkg/informers"
	"syncgate.dev/syncgate/test/harness/poll"
)

const answered = "the handler has answered"

func denyAll() *admission.Webhook {
	return &admission.Webhook{Handler: admission.HandlerFunc(func(context.Context, admission.Request) admission.Response { return admission.Denied(answered) })}
}

// lacksOnly checks that a tracker's cache has synced, and that it is unready all the same.
func lacksOnly(tracker *informers.Tracker, phrase string) func() error {
	return func() error {
		err := tracker.Check(nil)
		if strings.Contains(fmt.Sprint(err), "check cache failed") {
			return err
		}
		return mentions(err, phrase)
	}
}

func TestManagerWaitsForHandlersThatComeAfterStart(t *testing.T) {
	t.Parallel()
	namespace := shared.MustNamespace(t)
	server, url := newWebhookServer(t)
	mgr, tracker := newManager(t, rest.CopyConfig(shared.Config), manager.Options{WebhookServer: server}, controllerruntime.Options{})
	runManager(t, mgr)
	poll.Eventually(t, lacksOnly(tracker, "set NoWebhooks"))

	// A server that listens is not enough, for it would answer 404.
	listening := mgr.GetWebhookServer()
	poll.Eventually(t, func() error { return listening.StartedChecker()(nil) })
	poll.Consistently(t, 2*time.Second, lacksOnly(tracker, "no handler has been registered"))

	listening.Register("/late", denyAll())
	poll.Eventually(t, shows(tracker, true))
	registerWebhook(t, namespace, url+"/late")
	poll.Eventually(t, func() error { return mentions(dryRun(t, namespace, metav1.ObjectMeta{}), answered) })
}

func TestManagerInAModeWithNoWebhooksIsReady(t *testing.T) {
	t.Parallel()
	server, _ := newWebhookServer(t)
	mgr, tracker := newManager(t, rest.CopyConfig(shared.Config), manager.Options{WebhookServer: server}, controllerruntime.Options{NoWebhooks: true})
	runManager(t, mgr)
	poll.Eventually(t, shows(tracker, true))
}

func TestReadyzChecksOfTheProgramCount(t *testing.T) {
	t.Parallel()
	namespace := shared.MustNamespace(t)
	server, url := newWebhookServer(t)
	mgr, tracker := newManager(t, rest.CopyConfig(shared.Config), manager.Options{WebhookServer: server}, controllerruntime.Options{})
	var loaded atomic.Bool
	check(t, mgr.AddReadyzCheck("policies", func(*http.Request) error {
		if !loaded.Load() {
			return errors.New("loading")
		}
		return nil
	}))
	check(t, mgr.AddReadyzCheck("the-tracker-again", tracker.Check))
	// Middleware, on a path that does not tell what it is.
	mgr.GetWebhookServer().Register("/v1/admit", http.HandlerFunc(denyAll().ServeHTTP))
	runManager(t, mgr)
	registerWebhook(t, namespace, url+"/v1/admit")

	for range 2 {
		loaded.Store(false)
		poll.Eventually(t, lacksOnly(tracker, "check readyz/policies failed: loading"))
		poll.Eventually(t, func() error { return mentions(dryRun(t, namespace, metav1.ObjectMeta{}), "this replica is not ready") })
		loaded.Store(true)
		poll.Eventually(t, shows(tracker, true))
		check(t, mentions(dryRun(t, namespace, metav1.ObjectMeta{}), answered))
	}
}

func TestInformersOutsideTheCacheAreTrackedOrLogged(t *testing.T) {
	t.Parallel()
	namespace, lines := shared.MustNamespace(t), make(chan string, 1000)
	grant := func(resources string) *rest.Config {
		return account(t, namespace, `{apiGroups: ["", absent.example.com], resources: [widgets, `+resources+`], verbs: [list, watch]}`)
	}
	var log strings.Builder
	logged := func(phrase, name string) {
		t.Helper()
		poll.Eventually(t, func() error {
			for len(lines) > 0 {
				log.WriteString(<-lines + "\n")
			}
			for line := range strings.Lines(log.String()) {
				if strings.Contains(line, phrase) && strings.Contains(line, name) {
					return nil
				}
			}
			return fmt.Errorf("no line has %q and %q:\n%s", phrase, name, &log)
		})
	}
	config, logger := grant("services, pods"), funcr.New(func(_, line string) { lines <- line }, funcr.Options{})
	mgr, tracker := newManager(t, config, manager.Options{Logger: logger}, controllerruntime.Options{})
	// The program's own config, and not the manager's.
	outside := dynamic.NewForConfigOrDie(config)
	factory := dynamicinformer.NewDynamicSharedInformerFactory(outside, 0)
	store := factory.ForResource(namespaces).Informer().GetStore()
	factory.ForResource(schema.GroupVersionResource{Group: "absent.example.com", Version: "v1", Resource: "widgets"})
	factory.Start(t.Context().Done())
	const unserved = "widgets.absent.example.com Syncing optional list failed with 404"
	poll.Eventually(t, shows(tracker, false, "namespaces Syncing list is forbidden", unserved))
	runManager(t, mgr)
	poll.Eventually(t, lacksOnly(tracker, "1 of 1 informers not synced: namespaces"))
	logged("known only by their requests", "namespaces")

	grant("services, pods, namespaces")
	poll.Eventually(t, shows(tracker, true, "namespaces Synced", unserved))
	if _, exists, _ := store.GetByKey(namespace); !exists {
		t.Error("the replica is ready, and the cache is not filled")
	}
	logged(`"Ready"`, "")

	running, stop := context.WithCancel(t.Context())
	defer stop()
	factory.ForResource(corev1.SchemeGroupVersion.WithResource("services"))
	factory.Start(running.Done())
	poll.Eventually(t, shows(tracker, true, "namespaces Synced", "services Synced", unserved))
	logged("started after the replica was ready", "services")
	_, err := outside.Resource(corev1.SchemeGroupVersion.WithResource("pods")).Watch(running, metav1.ListOptions{})
	check(t, err)
	logged("Not tracking a watch", "pods")
	stop()
	poll.Eventually(t, shows(tracker, true, "namespaces Synced", unserved))
}

func TestLostWatchThatNoHandlerNeedsHandsOffNoCall(t *testing.T) {
	t.Parallel()
	for name, gate := range map[string]controllerruntime.Options{
		"Needs":  {Needs: map[string][]string{"/validate": {"namespaces"}}},
		"Counts": {Tracker: &informers.Tracker{Counts: func(resource string) bool { return resource == "namespaces" }}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			namespace, proxy := shared.MustNamespace(t), startFaultProxy(t)
			server, url := newWebhookServer(t)
			gate.Preload = []client.Object{&corev1.Namespace{}}
			mgr, tracker := newManager(t, rest.CopyConfig(shared.Config), manager.Options{WebhookServer: server}, gate)
			mgr.GetWebhookServer().Register("/validate", denyAll())
			faulty := proxy.config()
			faulty.Wrap(tracker.WrapTransport)
			factoryKinds["dynamic"](t, tracker, faulty)(corev1.SchemeGroupVersion.WithResource("services"))
			runManager(t, mgr)
			registerWebhook(t, namespace, url+"/validate")
			services := func(message string) func() error {
				return func() error {
					if got := tracker.Status(); !got.Ready || got.Informers[1].State == informers.Syncing || !strings.Contains(got.Informers[1].Message, message) {
						return fmt.Errorf("got %+v", got)
					}
					return mentions(dryRun(t, namespace, metav1.ObjectMeta{}), answered)
				}
			}
			poll.Eventually(t, services(""))
			proxy.set(forbidden)
			poll.Eventually(t, services("is forbidden"))
			if got := tracker.HandOffs(); got.Behind > 0 {
				t.Errorf("got %+v", got)
			}
		})
	}
}

func TestProgramsContextLastsThroughTheDrain(t *testing.T) {
	t.Parallel()
	const drain = time.Second
	mgr, tracker := newManager(t, rest.CopyConfig(shared.Config), manager.Options{}, controllerruntime.Options{Drain: drain})
	terminated, terminate := context.WithCancel(t.Context())
	defer terminate()
	ctx, stopped := controllerruntime.WithDrain(terminated, mgr), make(chan error, 1)
	go func() { stopped <- mgr.Start(terminated) }()
	poll.Eventually(t, shows(tracker, true))
	start := time.Now()
	terminate()
	<-ctx.Done()
	if lasted := time.Since(start); lasted < drain {
		t.Errorf("the context ended after %v", lasted)
	}
	check(t, <-stopped)
}
