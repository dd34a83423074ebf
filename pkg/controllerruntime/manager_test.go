package controllerruntime

import (
	"context"
	"fmt"
	"io"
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

func TestOnlyAdmissionCallsAreGuarded(t *testing.T) {
	mgr, err := NewManager(unused(), manager.Options{}, Options{})
	if err != nil {
		t.Fatal(err)
	}
	server := mgr.GetWebhookServer()
	server.Register("/typed", &admission.Webhook{Handler: admission.HandlerFunc(func(context.Context, admission.Request) admission.Response { return admission.Allowed("") })})
	server.Register("/echo", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.Copy(w, r.Body) }))
	for _, test := range []struct {
		path, body string
		guarded    bool
	}{
		{"/typed", "", true},
		{"/echo", `{"kind":"AdmissionReview","apiVersion":"admission.k8s.io/v1","request":{}}`, true},
		{"/echo", `{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}`, true},
		{"/echo", `{"kind":"ConversionReview","apiVersion":"apiextensions.k8s.io/v1","request":{"uid":"` + strings.Repeat("1", 9000) + `"}}`, false},
		{"/echo", "", false},
	} {
		reply := httptest.NewRecorder()
		server.WebhookMux().ServeHTTP(reply, httptest.NewRequest(http.MethodPost, test.path, strings.NewReader(test.body)))
		if handedOff := reply.Code == http.StatusTemporaryRedirect; handedOff != test.guarded || !handedOff && reply.Body.String() != test.body {
			t.Errorf("%s answered %.40q with %d %.40q before the cache had started", test.path, test.body, reply.Code, reply.Body)
		}
	}
}

func TestAnotherManagerIsRefusedByName(t *testing.T) {
	type wrapper struct{ manager.Manager }
	defer func() {
		if got := fmt.Sprint(recover()); !strings.Contains(got, "wrapper, and not the one that syncgate's NewManager returned") {
			t.Errorf("got %s", got)
		}
	}()
	WithDrain(context.Background(), wrapper{})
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
