// Floor uses the adapter and the registrar, in a module that asks for the oldest versions that they allow.
// Its webhook denies everything, and says whether the manager's cache had the namespace.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"net"
	"os"
	"path/filepath"
	"strconv"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/config"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	syncgate "syncgate.dev/syncgate/pkg/controllerruntime"
	"syncgate.dev/syncgate/pkg/registration"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	var options manager.Options
	var server webhook.Options
	gate := syncgate.Options{Preload: []client.Object{&corev1.Namespace{}}, Drain: -1}
	namespace := flag.String("namespace", "", "the namespace to check, and the name of the configuration")
	flag.StringVar(&options.HealthProbeBindAddress, "health-probe-bind-address", "", "")
	flag.StringVar(&gate.StatusAddress, "status-bind-address", "", "")
	flag.StringVar(&server.Host, "webhook-host", "", "")
	flag.IntVar(&server.Port, "webhook-port", 0, "")
	flag.StringVar(&server.CertDir, "webhook-cert-path", "", "")
	flag.Parse()
	ctrllog.SetLogger(klog.Background())

	cfg := must(config.GetConfig())
	options.Metrics.BindAddress, options.WebhookServer = "0", webhook.NewServer(server)
	mgr := must(syncgate.NewManager(cfg, options, gate))
	ctx := syncgate.WithDrain(signals.SetupSignalHandler(), mgr)
	mgr.GetWebhookServer().Register("/validate", &admission.Webhook{Handler: admission.HandlerFunc(func(ctx context.Context, r admission.Request) admission.Response {
		return admission.Denied(fmt.Sprint("read: ", mgr.GetClient().Get(ctx, client.ObjectKey{Name: r.Namespace}, &corev1.Namespace{})))
	})})

	clientset := must(kubernetes.NewForConfig(cfg))
	followed, unknown := informers.NewSharedInformerFactory(clientset, 0), informers.NewSharedInformerFactory(clientset, 0)
	syncgate.Follow(mgr, followed)
	followed.Core().V1().Pods().Informer()
	unknown.Core().V1().Services().Informer()
	followed.Start(ctx.Done())
	unknown.Start(ctx.Done())

	url := "https://" + net.JoinHostPort(server.Host, strconv.Itoa(server.Port)) + "/validate"
	registrar := &registration.Registrar{Client: clientset.AdmissionregistrationV1(), Validating: []*admissionv1.ValidatingWebhookConfiguration{{
		ObjectMeta: metav1.ObjectMeta{Name: *namespace},
		Webhooks: []admissionv1.ValidatingWebhook{{
			Name:              "floor.example.com",
			ClientConfig:      admissionv1.WebhookClientConfig{URL: &url, CABundle: must(os.ReadFile(filepath.Join(server.CertDir, "ca.crt")))},
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: *namespace}},
			Rules: []admissionv1.RuleWithOperations{{
				Operations: []admissionv1.OperationType{admissionv1.Create},
				Rule:       admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"configmaps"}},
			}},
			SideEffects:             ptr.To(admissionv1.SideEffectClassNone),
			AdmissionReviewVersions: []string{"v1"},
		}},
	}}}
	if err := registrar.Register(ctx); err != nil {
		log.Fatal(err)
	}
	if err := mgr.Start(ctx); err != nil {
		log.Fatal(err)
	}
}
