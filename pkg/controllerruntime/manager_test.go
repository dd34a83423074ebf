package controllerruntime

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

// A manager makes no request until it starts.
func unused() *rest.Config { return &rest.Config{Host: "https://127.0.0.1:1"} }

func TestOnlyAdmissionHandlersAreGuarded(t *testing.T) {
	config := unused()
	mgr, err := NewManager(config, manager.Options{}, Options{})
	if err != nil || config.WrapTransport != nil {
		t.Fatalf("got %v, or the config was changed", err)
	}
	admit := &admission.Webhook{Handler: admission.HandlerFunc(func(context.Context, admission.Request) admission.Response { return admission.Allowed("") })}
	convert := http.NotFoundHandler()
	for path, test := range map[string]struct {
		handler http.Handler
		guarded bool
	}{
		"/any-path":        {admit, true},
		"/validate-v1-pod": {http.StripPrefix("", http.HandlerFunc(admit.ServeHTTP)), true},
		"/mutate":          {http.HandlerFunc(admit.ServeHTTP), true},
		"/convert":         {convert, false},
		"/crd-conversion":  {convert, false},
		"/healthz":         {http.NotFoundHandler(), false},
	} {
		mgr.GetWebhookServer().Register(path, test.handler)
		reply := httptest.NewRecorder()
		mgr.GetWebhookServer().WebhookMux().ServeHTTP(reply, httptest.NewRequest(http.MethodPost, path, nil))
		if handedOff := reply.Code == http.StatusTemporaryRedirect; handedOff != test.guarded {
			t.Errorf("%s answered %d before the cache had started", path, reply.Code)
		}
	}
}

func TestBadArgumentsAreNamed(t *testing.T) {
	type unregistered struct{ corev1.Pod }
	for want, object := range map[string]client.Object{
		"Preload[1] is nil":                 nil,
		"Preload[1]: no kind is registered": &unregistered{},
		"Preload[1]: Object 'Kind' is miss": &unstructured.Unstructured{},
	} {
		_, err := NewManager(unused(), manager.Options{}, Options{Preload: []client.Object{&corev1.Pod{}, object}})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if _, err := NewManager(nil, manager.Options{}, Options{}); err == nil {
		t.Error("a nil config was accepted")
	}
}
