package library

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"syncgate.dev/syncgate/pkg/gate"
	"syncgate.dev/syncgate/pkg/informers"
	"syncgate.dev/syncgate/test/harness/cluster"
	"syncgate.dev/syncgate/test/harness/kubelet"
	"syncgate.dev/syncgate/test/harness/poll"
)

func TestControllerRunsInAManagerAndSharesItsRegistry(t *testing.T) {
	t.Parallel()
	// A gate of its own, so that the package's controller cannot be the one that opens it.
	const condition = "example.com/embedded"
	namespace, address := shared.MustNamespace(t), newAddress(t).String()
	mgr, err := manager.New(shared.Config, manager.Options{
		Metrics: metricsserver.Options{BindAddress: address}, Controller: config.Controller{SkipNameValidation: new(true)},
	})
	check(t, err)
	idle := reconcile.Func(func(context.Context, reconcile.Request) (reconcile.Result, error) { return reconcile.Result{}, nil })
	check(t, builder.ControllerManagedBy(mgr).For(&corev1.Namespace{}).Complete(idle))
	registry := &undoable{Registerer: metrics.Registry, t: t}
	controller, err := gate.New(mgr.GetConfig(), gate.Options{
		ConditionType: condition, Namespaces: []string{namespace}, LeaderElectionNamespace: namespace, Registerer: registry,
	})
	check(t, err)
	check(t, mgr.Add(controller))
	runManager(t, mgr)

	tracker := &informers.Tracker{}
	tracker.Add("namespaces", syncedInformer())
	tracker.Seal()
	status := serveStatus(t, tracker)
	pod := kubelet.GatedPod("webhook", corev1.ContainerPort{Name: "sync-status", ContainerPort: int32(status.Port())})
	pod.Spec.ReadinessGates[0].ConditionType = condition
	pod = kubelet.Start(t.Context(), shared.Client, namespace).MustCreate(t, pod, kubelet.Running(status.Addr().String()), kubelet.Ready())
	poll.Eventually(t, func() error {
		now, err := shared.Client.CoreV1().Pods(namespace).Get(t.Context(), pod.Name, metav1.GetOptions{})
		if err == nil && cluster.Condition(now, condition).Status != corev1.ConditionTrue {
			err = fmt.Errorf("the gate is %+v", cluster.Condition(now, condition))
		}
		return err
	})

	poll.Eventually(t, hasSeries(address,
		"syncgate_leader 1", `syncgate_workqueue_adds_total{name="pods"}`, `workqueue_adds_total{controller="namespace"`, "rest_client_requests_total{"))
}

// hasSeries checks that the metrics at an address have a line that begins with each of want.
func hasSeries(address string, want ...string) func() error {
	return func() error {
		response, err := http.Get("http://" + address + "/metrics")
		if err != nil {
			return err
		}
		defer response.Body.Close()
		page, err := io.ReadAll(response.Body)
		for _, series := range want {
			if !strings.Contains(string(page), "\n"+series) {
				return fmt.Errorf("the page, with %s, lacks %s", response.Status, series)
			}
		}
		return err
	}
}

// undoable takes its metrics out of the process's registry again, so that the test can run twice.
type undoable struct {
	prometheus.Registerer
	t *testing.T
}

func (u *undoable) Register(collector prometheus.Collector) error {
	err := u.Registerer.Register(collector)
	if err == nil {
		u.t.Cleanup(func() { u.Unregister(collector) })
	}
	return err
}
