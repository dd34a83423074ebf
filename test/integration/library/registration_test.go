package library

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	admissionclient "k8s.io/client-go/kubernetes/typed/admissionregistration/v1"
	"k8s.io/client-go/rest"

	"syncgate.dev/syncgate/pkg/registration"
	"syncgate.dev/syncgate/test/harness/cluster"
	"syncgate.dev/syncgate/test/harness/poll"
	"syncgate.dev/syncgate/test/harness/repo"
)

type writeCounter struct {
	next   http.RoundTripper
	writes *atomic.Int64
}

func (c writeCounter) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Method != http.MethodGet {
		c.writes.Add(1)
	}
	return c.next.RoundTrip(r)
}

type validatingListCounter struct {
	next  http.RoundTripper
	lists *atomic.Int64
}

func (c validatingListCounter) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Method == http.MethodGet && strings.HasSuffix(r.URL.Path, "/validatingwebhookconfigurations") {
		defer c.lists.Add(1)
	}
	return c.next.RoundTrip(r)
}

// newRegistrar registers one configuration of each kind, for a resource that does not exist.
// It leaves out every field that has a default.
func newRegistrar(config *rest.Config, name string) (*registration.Registrar, *atomic.Int64) {
	writes := &atomic.Int64{}
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return writeCounter{next, writes} })
	meta := metav1.ObjectMeta{Name: name, Labels: map[string]string{"ours": "yes"}}
	target := admissionv1.WebhookClientConfig{Service: &admissionv1.ServiceReference{Namespace: name, Name: "webhook"}}
	rules := []admissionv1.RuleWithOperations{{
		Operations: []admissionv1.OperationType{admissionv1.Create},
		Rule:       admissionv1.Rule{APIGroups: []string{"absent.example.com"}, APIVersions: []string{"v1"}, Resources: []string{"widgets"}},
	}}
	none, versions := new(admissionv1.SideEffectClassNone), []string{"v1"}
	return &registration.Registrar{
		Client: admissionclient.NewForConfigOrDie(config),
		Validating: []*admissionv1.ValidatingWebhookConfiguration{{ObjectMeta: meta, Webhooks: []admissionv1.ValidatingWebhook{
			{Name: "a.example.com", ClientConfig: target, Rules: rules, SideEffects: none, AdmissionReviewVersions: versions},
		}}},
		Mutating: []*admissionv1.MutatingWebhookConfiguration{{ObjectMeta: meta, Webhooks: []admissionv1.MutatingWebhook{
			{Name: "a.example.com", ClientConfig: target, Rules: rules, SideEffects: none, AdmissionReviewVersions: versions},
		}}},
	}, writes
}

func TestRegistrationWritesOnlyChangesAndKeepsWhatOthersAdded(t *testing.T) {
	t.Parallel()
	name, ctx := shared.MustNamespace(t), t.Context()
	// The rights that the documentation asks for, and no more.
	const resources = `apiGroups: [admissionregistration.k8s.io], resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]`
	config := account(t, name, `{`+resources+`, verbs: [create]}, {`+resources+`, verbs: [list, update], resourceNames: [`+name+`]}`)
	register := func(wantWrites int64, change func(*registration.Registrar)) {
		t.Helper()
		registrar, writes := newRegistrar(config, name)
		change(registrar)
		given := registrar.Validating[0].DeepCopy()
		check(t, registrar.Register(ctx))
		check(t, registrar.Check())
		if writes.Load() != wantWrites || !reflect.DeepEqual(given, registrar.Validating[0]) {
			t.Fatalf("%d writes, want %d; or the object given was changed", writes.Load(), wantWrites)
		}
	}
	validating := shared.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations()
	mutating := shared.Client.AdmissionregistrationV1().MutatingWebhookConfigurations()
	register(2, func(*registration.Registrar) {})

	injection := []byte(`{"metadata":{"labels":{"theirs":"yes"}},"webhooks":[{"name":"a.example.com","clientConfig":{"caBundle":"aW5qZWN0ZWQ="}}]}`)
	_, err := validating.Patch(ctx, name, types.StrategicMergePatchType, injection, metav1.PatchOptions{})
	check(t, err)
	_, err = mutating.Patch(ctx, name, types.StrategicMergePatchType, injection, metav1.PatchOptions{})
	check(t, err)
	register(0, func(*registration.Registrar) {})

	register(2, func(r *registration.Registrar) {
		same, own := r.Validating[0].Webhooks[0], r.Validating[0].Webhooks[0]
		same.Name, own.Name, own.ClientConfig.CABundle = "new.example.com", "own.example.com", []byte("own")
		r.Validating[0].Webhooks = append(r.Validating[0].Webhooks, same, own)
		r.Mutating[0].Webhooks[0].TimeoutSeconds = new(int32(3))
	})
	v, err := validating.Get(ctx, name, metav1.GetOptions{})
	check(t, err)
	var bundles []string
	for _, webhook := range v.Webhooks {
		bundles = append(bundles, string(webhook.ClientConfig.CABundle))
	}
	if got := strings.Join(bundles, " "); got != "injected injected own" || len(v.Labels) != 2 {
		t.Errorf("the bundles are %q and the labels %v", got, v.Labels)
	}
	m, err := mutating.Get(ctx, name, metav1.GetOptions{})
	check(t, err)
	if got := m.Webhooks[0]; string(got.ClientConfig.CABundle) != "injected" || *got.TimeoutSeconds != 3 {
		t.Errorf("the mutating webhook is %+v", got)
	}
	// Going back removes the added webhooks and restores the default.
	register(2, func(*registration.Registrar) {})
}

func TestReplicasRegisterAtOnceWithNoPause(t *testing.T) {
	t.Parallel()
	name := shared.MustNamespace(t)
	for generation, timeout := range []int32{5, 7} {
		var replicas errgroup.Group
		for range 8 {
			registrar, _ := newRegistrar(shared.Config, name)
			registrar.Validating[0].Webhooks[0].TimeoutSeconds = &timeout
			registrar.Backoff = &registration.Backoff{Retries: 0}
			replicas.Go(func() error { return registrar.Register(t.Context()) })
		}
		check(t, replicas.Wait())
		got, err := shared.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations().Get(t.Context(), name, metav1.GetOptions{})
		check(t, err)
		if got.Generation != int64(generation+1) || *got.Webhooks[0].TimeoutSeconds != timeout {
			t.Errorf("generation %d has the timeout %d", got.Generation, *got.Webhooks[0].TimeoutSeconds)
		}
	}
}

func TestInvalidConfigurationIsNotRetriedAndStopsNoOther(t *testing.T) {
	t.Parallel()
	name := shared.MustNamespace(t)
	registrar, writes := newRegistrar(shared.Config, name)
	registrar.Validating[0].Webhooks[0].SideEffects = nil
	err := registrar.Register(t.Context())
	if !apierrors.IsInvalid(err) || !strings.Contains(err.Error(), "sideEffects") || writes.Load() != 2 {
		t.Errorf("got %v after %d writes", err, writes.Load())
	}
	_, err = shared.Client.AdmissionregistrationV1().MutatingWebhookConfigurations().Get(t.Context(), name, metav1.GetOptions{})
	check(t, err)
}

func TestRegistrationAndTheExamplesStartAcrossAnOutage(t *testing.T) {
	t.Parallel()
	c := cluster.MustStart(t, cluster.Options{})
	c.StopAPIServer()
	registrar, _ := newRegistrar(c.Config, "outage")
	// More retries than the default, because a busy machine may take minutes over a start.
	registrar.Backoff = &registration.Backoff{Retries: 150, Initial: time.Second, Max: 2 * time.Second}
	result := make(chan error, 1)
	go func() { result <- registrar.Register(t.Context()) }()
	example := startDiscoveryWebhook(t, c.Kubeconfig, "--name=example")
	manager, _ := startManager(t, repo.MustBuild(t, managerExample), c.Kubeconfig, "--drain=-1s")

	poll.Eventually(t, func() error { return mentions(registrar.Check(), "connection refused") })
	poll.Eventually(t, func() error { _, err := example.status(); return err })
	poll.Eventually(t, func() error { return mentions(manager.isReady(), "start the informer for ServiceAccount") })
	// Longer than the retries of Register last by default.
	poll.Consistently(t, time.Minute, func() error {
		if err := mentions(manager.isReady(), "not ready"); err != nil {
			return err
		}
		if status, err := example.status(); err != nil || status.Ready || registrar.Check() == nil {
			return fmt.Errorf("with no API server, the example says %+v, and the registrar %v: %w", status, registrar.Check() == nil, err)
		}
		return nil
	})
	check(t, c.StartAPIServer(t.Context()))
	check(t, <-result)
	_, err := c.Client.AdmissionregistrationV1().MutatingWebhookConfigurations().Get(t.Context(), "outage", metav1.GetOptions{})
	check(t, err)
	poll.Eventually(t, example.isReady)
	poll.Eventually(t, manager.isReady)
	_, err = c.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations().Get(t.Context(), "example", metav1.GetOptions{})
	check(t, err)
}

func TestRunRestoresADeletedConfigurationWithItsBundleAndUndoesNoChange(t *testing.T) {
	t.Parallel()
	name := shared.MustNamespace(t)
	config := account(t, name, "")
	var lists atomic.Int64
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return validatingListCounter{next, &lists} })
	registrar, writes := newRegistrar(config, name)
	registrar.Backoff = &registration.Backoff{Retries: 1, Initial: 50 * time.Millisecond, Max: 50 * time.Millisecond}
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	result := make(chan error, 1)
	go func() { result <- registrar.Run(ctx) }()
	awaitLists := func(more int64) {
		want := lists.Load() + more
		poll.Eventually(t, func() error {
			if lists.Load() < want {
				return errors.New("it has not looked again")
			}
			return nil
		})
	}
	awaitLists(5)
	check(t, mentions(registrar.Check(), "forbidden"))
	const resources = `apiGroups: [admissionregistration.k8s.io], resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]`
	account(t, name, `{`+resources+`, verbs: [create]}, {`+resources+`, verbs: [list, update], resourceNames: [`+name+`]}`)
	poll.Eventually(t, registrar.Check)

	before := writes.Load()
	validating := shared.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations()
	change := []byte(`{"webhooks":[{"name":"a.example.com","timeoutSeconds":3,"clientConfig":{"caBundle":"aW5qZWN0ZWQ="}}]}`)
	_, err := validating.Patch(ctx, name, types.StrategicMergePatchType, change, metav1.PatchOptions{})
	check(t, err)
	awaitLists(2)
	if writes.Load() != before {
		t.Error("Run undid another's change")
	}
	check(t, validating.Delete(ctx, name, metav1.DeleteOptions{}))
	poll.Eventually(t, func() error {
		restored, err := validating.Get(ctx, name, metav1.GetOptions{})
		if err == nil && string(restored.Webhooks[0].ClientConfig.CABundle) != "injected" {
			return poll.Abort(fmt.Errorf("restored as %+v", restored))
		}
		return errors.Join(err, registrar.Check())
	})
	stop()
	check(t, <-result)
}
