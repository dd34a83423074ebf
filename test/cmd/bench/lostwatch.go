package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/go-logr/logr"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientinformers "k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/connrotation"
	"k8s.io/klog/v2"

	"syncgate.dev/syncgate/pkg/informers"
	"syncgate.dev/syncgate/test/cmd/bench/replica"
	"syncgate.dev/syncgate/test/harness/load"
	"syncgate.dev/syncgate/test/harness/loopback"
	"syncgate.dev/syncgate/test/harness/pki"
	"syncgate.dev/syncgate/test/harness/poll"
)

const (
	guardedReplicas = 3
	// lostWatchRate is low, because hand-offs pause for a time and so weigh most on few calls.
	lostWatchRate = 10
)

// guardedWebhook is replicas with Guard and one real informer each, behind one address
// that gives each connection to any of them, as kube-proxy does.
type guardedWebhook struct {
	namespace string
	trackers  []*informers.Tracker
	// cut ends the informers' watches, and lets them have no new one.
	cut   func()
	times []time.Duration
}

// lostWatch times calls through the API server to two such webhooks at once, of which one has lost its watches.
func (b *bench) lostWatch(ctx context.Context) error {
	plane, err := b.apiServer(ctx)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	whole, wholeErr := startGuardedWebhook(ctx, plane)
	lost, lostErr := startGuardedWebhook(ctx, plane)
	if err := errors.Join(wholeErr, lostErr); err != nil {
		return err
	}
	defer func() {
		ctx := context.WithoutCancel(ctx)
		_, _ = plane.unregister(ctx, whole.namespace), plane.unregister(ctx, lost.namespace) // no later row uses their namespaces
	}()
	lost.cut()
	if err := poll.Until(ctx, func() error { return lost.checkAll(informers.Stale) }); err != nil {
		return err
	}

	pace := time.NewTicker(time.Second / lostWatchRate)
	defer pace.Stop()
	for range int(2 * b.size.shortWindow.Seconds() * lostWatchRate) {
		<-pace.C
		turn := []*guardedWebhook{whole, lost}
		// The call that comes second finds the API server awake.
		rand.Shuffle(len(turn), func(i, j int) { turn[i], turn[j] = turn[j], turn[i] })
		for _, w := range turn {
			began := time.Now()
			if err := w.call(ctx, plane, replica.Valid); err != nil {
				return err
			}
			w.times = append(w.times, time.Since(began))
		}
	}
	var handOffs uint64
	for _, tracker := range lost.trackers {
		handOffs += tracker.HandOffs().Behind
	}
	b.report.add(compared("The median call with one watch lost in all replicas", median(lost.times), "none lost", median(whole.times), 1.5))
	b.report.note("With the watch lost, %d calls made %d hand-offs, and the slowest took %s; with none lost, %s.",
		len(lost.times), handOffs, millis(slices.Max(lost.times)), millis(slices.Max(whole.times)))
	return lost.checkAll(informers.Stale)
}

func startGuardedWebhook(ctx context.Context, plane *controlPlane) (*guardedWebhook, error) {
	namespace, namespaceErr := plane.NewNamespace(ctx, "guarded")
	address, addressErr := loopback.Address()
	if err := errors.Join(namespaceErr, addressErr); err != nil {
		return nil, err
	}
	reachable, cut := context.WithCancel(ctx)
	dialer := connrotation.NewDialer(func(_ context.Context, network, address string) (net.Conn, error) {
		return new(net.Dialer).DialContext(reachable, network, address)
	})
	w := &guardedWebhook{namespace: namespace, cut: func() { cut(); dialer.CloseAll() }}
	policy := replica.New("", false)
	policy.Set(replica.Window{From: time.Now()})
	var guards []http.Handler
	for range guardedReplicas {
		tracker, config := &informers.Tracker{StaleAfter: time.Second}, rest.CopyConfig(plane.Config)
		tracker.SetLogger(slog.New(slog.DiscardHandler))
		config.Dial = dialer.DialContext
		config.Wrap(tracker.WrapTransport)
		client, err := kubernetes.NewForConfig(config)
		if err != nil {
			return nil, err
		}
		informer := clientinformers.NewSharedInformerFactory(client, 0).Core().V1().LimitRanges().Informer()
		tracker.Add("limitranges", informer)
		tracker.Seal()
		go informer.RunWithContext(klog.NewContext(ctx, logr.Discard()))
		w.trackers, guards = append(w.trackers, tracker), append(guards, tracker.Guard(http.HandlerFunc(policy.Review)))
	}

	ca := pki.NewCA()
	if err := serveAsService(ctx, address.String(), ca.Issue(address.Addr().String()).TLS, guards); err != nil {
		return nil, err
	}
	if err := plane.register(ctx, namespace, admissionv1.ValidatingWebhook{
		Name:              "guarded.example.com",
		ClientConfig:      admissionv1.WebhookClientConfig{URL: new("https://" + address.String() + "/validate"), CABundle: ca.CertPEM},
		NamespaceSelector: onlyNamespace(namespace), Rules: ruleFor(admissionv1.Create, "configmaps"),
		SideEffects: new(admissionv1.SideEffectClassNone), AdmissionReviewVersions: []string{"v1"},
	}); err != nil {
		return nil, err
	}
	return w, poll.Until(ctx, func() error {
		return errors.Join(w.checkAll(informers.Synced), load.WantDenied(w.call(ctx, plane, "forbidden")))
	})
}

// serveAsService picks a replica for each connection, until ctx ends.
func serveAsService(ctx context.Context, address string, certificate tls.Certificate, replicas []http.Handler) error {
	type replicaKey struct{}
	// With no HTTP/2, as between the API server and a webhook that it calls through a Service.
	listener, err := tls.Listen("tcp", address, &tls.Config{Certificates: []tls.Certificate{certificate}})
	if err != nil {
		return err
	}
	server := &http.Server{
		ConnContext: func(ctx context.Context, _ net.Conn) context.Context {
			return context.WithValue(ctx, replicaKey{}, replicas[rand.N(len(replicas))])
		},
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			r.Context().Value(replicaKey{}).(http.Handler).ServeHTTP(w, r)
		}),
	}
	context.AfterFunc(ctx, func() { server.Close() })
	go func() { _ = server.Serve(listener) }() // the calls notice
	return nil
}

func (w *guardedWebhook) call(ctx context.Context, plane *controlPlane, name string) error {
	return load.DryRun(ctx, plane.Client, w.namespace, "configmaps", &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}})
}

func (w *guardedWebhook) checkAll(want informers.State) error {
	for _, tracker := range w.trackers {
		if got := tracker.Status().Informers[0]; got.State != want {
			return fmt.Errorf("an informer is %+v, want %s", got, want)
		}
	}
	return nil
}
